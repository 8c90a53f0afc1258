"""Reads the next part of a large payload while the last is being converted."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor


def ahead[T](items: Iterator[T]) -> Iterator[T]:
    """NumPy and Arrow let go of the interpreter, so a second core helps. Closing waits for the thread."""
    with ThreadPoolExecutor(1, "read") as reader:
        coming = reader.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = reader.submit(next, items, None)
            yield item
