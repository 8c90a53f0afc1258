"""Reads the bodies of calls, within limits of size and time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

MAX_HELD = 256 << 20  # Bytes of one caller's requests that may be under way at once.


class Bodies:
    """Those of one caller. Used only on the event loop, so its count needs no lock."""

    def __init__(self, megabytes: int, timeout: float) -> None:
        self._megabytes = megabytes
        self._timeout = timeout
        self._held = 0

    @asynccontextmanager
    async def read(self, request: Request) -> AsyncIterator[bytes]:
        parts: list[bytes] = []
        try:
            await self._gather(request, parts)
            # The list goes on holding the body's size, but not a second copy of it.
            parts[:] = [body := b"".join(parts)]
            yield body
        finally:
            self._held -= sum(map(len, parts))

    async def _gather(self, request: Request, parts: list[bytes]) -> None:
        most, too_large = self._megabytes << 20, f"The limit for a body is {self._megabytes} MB."
        if int(request.headers.get("Content-Length", 0)) > most:
            raise HTTPException(413, too_large)
        size = 0
        try:
            async with asyncio.timeout(self._timeout):
                async for part in request.stream():
                    parts.append(part)
                    size += len(part)
                    self._held += len(part)
                    if size > most:
                        raise HTTPException(413, too_large)
                    if self._held > MAX_HELD:
                        message = f"The limit is {MAX_HELD >> 20} MB of requests under way at once."
                        raise HTTPException(429, message, {"Retry-After": "1"})
        except TimeoutError, ClientDisconnect:
            message = f"The body did not arrive whole within {self._timeout:g} s."
            raise HTTPException(408, message, {"Connection": "close"}) from None
