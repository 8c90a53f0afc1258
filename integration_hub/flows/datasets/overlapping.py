"""Fetching, parsing and writing at the same time."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice

_AHEAD = 3  # Items of a stream that are fetched and not yet handed on, which bounds memory.
_WORKERS = 2


def overlapped[T, R](streams: Iterable[Iterable[T]], work: Callable[[T], R], width: int) -> Generator[R]:
    """Like `map` over the chained streams, with `width` of them drawn at once and `work` done on threads.

    Results keep their order, and a failure is raised in its turn.
    """
    pool = ThreadPoolExecutor(_WORKERS, "parse")
    waiting = (_Stream(items, lambda item: pool.submit(work, item)) for items in streams)
    running = deque(islice(waiting, width))
    try:
        while running:
            yield from running[0]
            running.popleft()
            running.extend(islice(waiting, 1))
    finally:
        for stream in running:
            stream.stop()
        pool.shutdown(cancel_futures=True)


class _Stream[T, R]:
    def __init__(self, items: Iterable[T], submit: Callable[[T], Future[R]]) -> None:
        self._results: queue.SimpleQueue[Future[R] | Exception | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(_AHEAD - 1)
        self._stopped = False
        # Never joined: a load that has failed should not wait minutes for a page that nobody wants.
        threading.Thread(target=self._fetch, args=(items, submit), name="fetch", daemon=True).start()

    def __iter__(self) -> Iterator[R]:
        while (result := self._results.get()) is not None:
            if isinstance(result, Exception):
                raise result
            value = result.result()
            self._room.release()
            yield value

    def stop(self) -> None:
        self._stopped = True
        self._room.release()

    def _fetch(self, items: Iterable[T], submit: Callable[[T], Future[R]]) -> None:
        try:
            for item in items:
                self._results.put(submit(item))
                del item
                self._room.acquire()
                if self._stopped:
                    break
            self._results.put(None)
        except Exception as error:
            self._results.put(error)
