"""Lets a connector ask, at the last moment before a write, whether its caller still holds its lock."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from integration_hub.errors import TransientError

_check: ContextVar[Callable[[], None]] = ContextVar("check", default=lambda: None)


class LockLostError(TransientError):
    """Another run may be doing the same work, so only a new run can try again."""


@contextmanager
def fenced(check: Callable[[], None]) -> Iterator[None]:
    """Holds for this thread alone."""
    token = _check.set(check)
    try:
        yield
    finally:
        _check.reset(token)


def before_write() -> None:
    _check.get()()
