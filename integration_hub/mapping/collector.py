"""Keeps Python's garbage collector out of work that makes many objects and no cycles."""

import gc
from collections.abc import Generator, Iterator
from contextlib import contextmanager

# The collector still runs at this threshold, since other threads create garbage while this one waits for an
# ERP. An incremental collector spends its first run on marking, so a pause delays a collection by two runs.
_MOST = 250_000


@contextmanager
def paused() -> Iterator[None]:
    """Its passes over a chunk's nodes or a batch's documents find nothing, and take a fifth of the time."""
    usual, *older = gc.get_threshold()
    if usual == _MOST:  # Another thread may end its pause right now, and we must not undo that.
        yield
        return
    gc.set_threshold(_MOST, *older)
    try:
        yield
    finally:
        gc.set_threshold(usual, *older)


def each_paused[T](items: Iterator[T]) -> Generator[T]:
    """Pauses only while an item is made, so that garbage cannot pile up over a long stream."""
    while True:
        with paused():
            item = next(items, None)
        if item is None:
            return
        yield item
