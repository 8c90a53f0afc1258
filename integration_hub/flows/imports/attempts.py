"""One attempt at some messages: noted in the store before it begins, and ended with their statuses."""

import errno
import re
import traceback
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa

from integration_hub.connectors.fencing import fenced
from integration_hub.errors import DataError, HubError, SetupError, TransientError
from integration_hub.flows.imports.message_result import MessageResult
from integration_hub.flows.imports.reasons import Reason, ReasonCode
from integration_hub.storage.store import Lease, messages, open_attempts
from integration_hub.storage.store.messages import Message, Status
from integration_hub.storage.store.open_attempts import OpenAttempt

Process = Callable[[Lease, Sequence[MessageResult]], None]

# Also a missing driver and a busy pool.
_OUTAGES = (TransientError, SetupError, ConnectionError, TimeoutError, ImportError, sa.exc.TimeoutError)


@dataclass(frozen=True)
class Attempts:
    lease: Lease
    route: str
    run_id: str | None
    snapshot_id: int

    def together(
        self, process: Process, batch: Sequence[Message], left: OpenAttempt | None
    ) -> list[MessageResult]:
        """`left` is what an attempt that died has left of these messages."""
        begun = OpenAttempt(self.route, batch[-1].id, left.begun + 1 if left else 1, datetime.now(UTC))
        results = self.begin(batch, begun)
        try:
            with fenced(self.lease.check):
                process(self.lease, results)
        except Exception as error:
            if not is_the_messages_fault(error):
                self.note(left)  # An outage is no death.
                raise
            # One message must not block those behind it. Starting again is as safe as it is after a crash.
            if half := len(batch) // 2:
                return self.together(process, batch[:half], left) + self.together(process, batch[half:], left)
            results[0].set_status(Status.PARKED, describe_error(error))
        self.finish(results, None)
        return results

    def begin(self, batch: Sequence[Message], attempt: OpenAttempt) -> list[MessageResult]:
        with self.lease.transaction() as connection:
            messages.begin_attempt(connection, [message.id for message in batch])
            open_attempts.save(connection, self.route, attempt)
        return [MessageResult(message) for message in batch]

    def finish(self, results: Sequence[MessageResult], still_open: OpenAttempt | None) -> None:
        with self.lease.transaction() as connection:
            endings = {result.message.id: result.build_ending() for result in results}
            messages.finish(connection, endings, self.run_id, self.snapshot_id)
            open_attempts.save(connection, self.route, still_open)

    def note(self, still_open: OpenAttempt | None) -> None:
        """If the store fails, its outage passes for a death, which by itself blames nobody."""
        with suppress(HubError), self.lease.transaction() as connection:
            open_attempts.save(connection, self.route, still_open)


def is_the_messages_fault(error: Exception) -> bool:
    if isinstance(error, _OUTAGES):
        return False
    if isinstance(error, OSError):  # Libraries raise these two kinds for damaged bytes.
        return error.errno in (None, errno.EINVAL)
    # No thread is to be had, or the process is ending.
    return not (isinstance(error, RuntimeError) and re.search("new thread|shutdown", str(error)))


def describe_error(error: Exception) -> Reason:
    if isinstance(error, DataError):
        return Reason.from_error(error)
    frame = traceback.extract_tb(error.__traceback__)[-1]
    location = f"{Path(frame.filename).name}, line {frame.lineno}"
    parameters = {"error_type": type(error).__name__, "error": str(error)[:300], "location": location}
    return Reason(ReasonCode.INTERNAL_ERROR, parameters)
