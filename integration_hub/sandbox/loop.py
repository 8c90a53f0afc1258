"""The base of the stand-ins that run on asyncio."""

import asyncio
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Self

HOST = "127.0.0.1"


class LoopServer(ABC):
    """Serves on loopback, from a thread of its own, for the length of a `with` block."""

    def __init__(self, port: int) -> None:
        self.port = port
        self._loop: asyncio.AbstractEventLoop | None = None

    @abstractmethod
    async def _listen(self) -> int:
        """Returns the port."""

    @abstractmethod
    async def _stop(self) -> None: ...

    def __enter__(self) -> Self:
        self._loop = loop = asyncio.new_event_loop()
        try:
            self.port = loop.run_until_complete(self._listen())
        except BaseException:
            loop.close()
            raise
        self._thread = threading.Thread(target=loop.run_forever, name=type(self).__name__, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        if loop := self._loop:
            asyncio.run_coroutine_threadsafe(self._finish(), loop).result()
            self._loop = None
            loop.call_soon_threadsafe(loop.stop)
            self._thread.join()
            loop.close()

    async def _finish(self) -> None:
        await self._stop()
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    def _call[T](self, work: Callable[[], T]) -> T:
        """Runs `work` on the server's thread, the only one that may touch its state."""

        async def run() -> T:
            return work()

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result() if self._loop else work()
