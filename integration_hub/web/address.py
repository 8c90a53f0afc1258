"""Publishes a running console's URL in the project directory, for `ihub sign-in`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

_URL_FILE = ".ihub/console.url"
_LOCK_FILE = ".ihub/console.lock"  # Held by the server, so that a killed server's URL is ignored.


@contextmanager
def publish_console_url(root: Path, url: str) -> Iterator[None]:
    """Publish `url` for the duration of the context, unless another console of the project is running."""
    with ExitStack() as stack:
        # Timeout is an OSError. A read-only or full disk must not keep the server from starting either.
        with suppress(OSError):
            stack.enter_context(FileLock(root / _LOCK_FILE, timeout=0))
            (root / _URL_FILE).write_text(url, encoding="utf-8")
        yield


def find_console_url(root: Path) -> str | None:
    """Return the URL of the console that is serving the project in `root`, or None."""
    if not (root / _URL_FILE).exists():
        return None
    try:
        with FileLock(root / _LOCK_FILE, timeout=0):
            return None
    except Timeout:
        return (root / _URL_FILE).read_text(encoding="utf-8")
