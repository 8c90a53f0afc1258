"""What a server answered, and which of the hub's errors that is."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import msgspec

from integration_hub.errors import DataError, HubError, SetupError, TransientError, UnknownOutcomeError

_EXACT_JSON = msgspec.json.Decoder(float_hook=Decimal)
MAX_PAUSE = 86_400  # Seconds. A mistaken Retry-After must not silence a connection for good.


class TooSlowError(TransientError):
    """A read ran out of time, and a smaller one may not."""


@dataclass(frozen=True)
class Answer:
    status: int
    headers: httpx.Headers = field(repr=False)
    content: bytes = field(repr=False)
    links: Mapping[str, str] = field(default_factory=dict, repr=False)  # The Link header, by relation.
    seconds: float = 0

    def json(self) -> Any:
        return exact_json(self.content)

    @property
    def date(self) -> datetime | None:
        return _http_date(self.headers.get("Date", ""))

    @property
    def retry_after(self) -> float | None:
        text = self.headers.get("Retry-After", "")
        if until := _http_date(text):
            text = str((until - (self.date or datetime.now(UTC))).total_seconds())
        try:
            return min(max(0, seconds), MAX_PAUSE) if math.isfinite(seconds := float(text)) else None
        except ValueError:
            return None

    def error(self, message: str, *, write: bool, repeatable: bool) -> HubError:
        """The error that this status stands for."""
        if self.status == 429:
            return TransientError(message, retry_after=self.retry_after)
        if self.status == 408 or (self.status >= 500 and self.status not in (501, 505)):
            # A gateway can give up on a request that the server behind it then completes.
            if not repeatable:
                return UnknownOutcomeError(f"{message} It may have landed.", retry_after=self.retry_after)
            kind = TooSlowError if self.status in (408, 504) else TransientError
            return kind(message, retry_after=self.retry_after)
        if self.status < 400:
            return SetupError(f"{message} Redirects are not followed: set url to the final address.")
        if self.status in (401, 403):
            return SetupError(f"{message} Check the credentials and what they are allowed to do.")
        if write and self.status in (400, 409, 410, 412, 413, 414, 422):
            return DataError(message)
        return SetupError(message)


def exact_json(content: bytes | msgspec.Raw) -> Any:
    """An answer or a part of one, with fractions as `Decimal`."""
    try:
        return _EXACT_JSON.decode(content)
    except (ValueError, RecursionError, ArithmeticError) as error:
        raise DataError(f"The answer is not JSON: {error}.") from None


def _http_date(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except ValueError:
        return None
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
