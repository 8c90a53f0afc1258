"""Lets requests that arrive together share one costly call, such as a commit."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

_MAX_ITEMS = 500
_MAX_BYTES = 16 << 20


class Batcher[T, R]:
    """A lone item goes at once. Those that come while `work` runs make up the next batch."""

    def __init__(self, work: Callable[[list[T]], Sequence[R]]) -> None:
        self._work = work
        self._queue: deque[tuple[T, int, asyncio.Future[R]]] = deque()
        self._thread = ThreadPoolExecutor(1)
        self._draining: asyncio.Task[None] | None = None

    async def submit(self, item: T, size: int) -> R:
        result: asyncio.Future[R] = asyncio.get_running_loop().create_future()
        self._queue.append((item, size, result))
        if self._draining is None or self._draining.done():
            self._draining = asyncio.create_task(self._drain())
        return await result

    def close(self) -> None:
        self._thread.shutdown()

    async def _drain(self) -> None:
        while self._queue:
            items: list[T] = []
            waiting, total = [], 0
            while self._queue and len(items) < _MAX_ITEMS and total < _MAX_BYTES:
                item, size, result = self._queue.popleft()
                items.append(item)
                waiting.append(result)
                total += size
            try:
                values = await asyncio.wrap_future(self._thread.submit(self._work, items))
                for result, value in zip(waiting, values, strict=True):
                    if not result.done():
                        result.set_result(value)
            except Exception as error:
                for result in waiting:
                    if not result.done():
                        result.set_exception(error)
