"""Who is calling, and whether the call is within that partner's limits."""

import base64
import hashlib
import hmac
import logging
import math
import re
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request

from integration_hub.config.connections.http import Hmac, HttpSettings, Inbound
from integration_hub.errors import SetupError
from integration_hub.project import Project
from integration_hub.web.inbound.bodies import Bodies

log = logging.getLogger(__name__)

_CLOCK_SKEW = 300  # Seconds by which a signature's time may differ from ours.


def unauthorized() -> HTTPException:
    """The same for every cause, so that a stranger learns nothing of the partners."""
    return HTTPException(
        401,
        "The partner's name, key or signature is missing or wrong, or X-Timestamp is over 5 minutes off.",
        {"WWW-Authenticate": "Bearer"},
    )


def unavailable() -> HTTPException:
    return HTTPException(503, "The hub is not available. Send the same request again.", {"Retry-After": "5"})


def load_partners(project: Project) -> dict[str, Partner | None]:
    """None for a partner whose settings cannot be used, which must not keep the others out."""
    partners: dict[str, Partner | None] = {}
    owners: dict[bytes, str] = {}
    for name, connection in project.definitions.connections.items():
        if connection.type != "http" or not connection.source.data.get("inbound"):
            continue
        try:
            settings = connection.settings(project.environment)
        except SetupError as error:
            log.warning(
                "The partner %s gets 503 until this is fixed and the server restarted: %s", name, error
            )
            partners[name] = None
            continue
        assert isinstance(settings, HttpSettings)
        assert settings.inbound
        partner = partners[name] = Partner(settings.inbound, settings.timeout)
        for secret in partner.secrets:
            if (first := owners.setdefault(secret, name)) != name:
                raise SetupError(
                    f"The partners {first} and {name} share a secret, so each could act as the other."
                    " Give each its own."
                )
    return partners


class Partner:
    """Used only on the event loop, so its counts need no lock."""

    def __init__(self, settings: Inbound, timeout: float) -> None:
        secrets = settings.hmac.secret if settings.hmac else settings.key
        self.secrets = [secret.get_secret_value().encode() for secret in secrets]
        self._settings = settings
        self._bodies = Bodies(settings.max_body_mb, timeout)
        self._allowance = self._burst = max(1, settings.max_rate)
        self._counted_at = time.monotonic()

    @asynccontextmanager
    async def admitted(self, request: Request) -> AsyncIterator[bytes]:
        """Yields the body of a call that is this partner's. Strangers' calls use up none of its rate."""
        signing = self._settings.hmac
        if signing:
            signature, preamble = _signature(request, signing)
        elif _is_among(_key(request), self.secrets):
            self._count_request()
        else:
            raise unauthorized()
        async with self._bodies.read(request) as body:
            if signing:
                if not _is_among(signature, self._signatures(preamble, body)):
                    raise unauthorized()
                self._count_request()
            yield body

    def _signatures(self, preamble: bytes, body: bytes) -> list[bytes]:
        spellings = []
        for secret in self.secrets:
            digest = hmac.new(secret, preamble, hashlib.sha256)
            digest.update(body)
            text = digest.hexdigest().encode()
            spellings += [text, text.upper(), base64.b64encode(digest.digest())]
        return spellings

    def _count_request(self) -> None:
        now, rate = time.monotonic(), self._settings.max_rate
        self._allowance = min(self._burst, self._allowance + (now - self._counted_at) * rate)
        self._counted_at = now
        if self._allowance < 1:
            pause = {"Retry-After": str(math.ceil((1 - self._allowance) / rate))}
            raise HTTPException(429, f"The limit is {rate:g} requests a second.", pause)
        self._allowance -= 1


def _key(request: Request) -> bytes:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    key = request.headers.get("X-API-Key") or (token.strip() if scheme.lower() == "bearer" else "")
    return key.encode("latin-1")


def _signature(request: Request, signing: Hmac) -> tuple[bytes, bytes]:
    """The signature that was given, and what it must cover before the body."""
    given = request.headers.get(signing.header, "").removeprefix("sha256=").encode("latin-1")
    if not given:
        raise unauthorized()
    path = request.scope["path"]
    if signing.signs == "body" and request.method == "POST":
        return given, b""
    stamp = request.headers.get("X-Timestamp", "")
    if not re.fullmatch(r"[0-9]{1,12}", stamp) or abs(time.time() - int(stamp)) > _CLOCK_SKEW:
        raise unauthorized()
    key = request.headers.get("Idempotency-Key", "")
    return given, f"{stamp}\n{request.method}\n{path}\n{key}\n".encode()


def _is_among(given: bytes, valid: list[bytes]) -> bool:
    return any(hmac.compare_digest(given, one) for one in valid)
