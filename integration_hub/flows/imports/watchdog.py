"""Ends the process when reading a message takes too long. Nothing gentler stops a hang inside a library."""

import faulthandler
import os
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

STACK_HEADER = "Stack before the timeout:"
_STANDARD_ERROR = 2
_POLL_SECONDS = 0.25

# A process has one timer, which all its threads share.
_deadlines: dict[object, float] = {}
_turn = threading.Lock()


@contextmanager
def watched(seconds: float) -> Iterator[None]:
    own = object()
    try:
        with _turn:
            _deadlines[own] = time.monotonic() + seconds
            _wind_up()
        yield
    finally:
        with _turn:
            _deadlines.pop(own, None)
            _wind_up()


def each_watched[T](items: Iterator[T], seconds: float) -> Iterator[T]:
    """The time that the caller spends on an item does not count."""
    while True:
        with watched(seconds):
            item = next(items, None)
        if item is None:
            return
        yield item


def start_stack_reporter() -> None:
    """Write the calling thread's stack to standard error shortly before each timeout, innermost frame first.

    faulthandler's own dump ends at the first inlined constructor call, so it can lack the handler's frames.
    """
    thread_id = threading.get_ident()

    def report_stacks() -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with _turn:
                is_near = any(each < time.monotonic() + 2 * _POLL_SECONDS for each in _deadlines.values())
            if is_near:
                frames = traceback.walk_stack(sys._current_frames()[thread_id])
                lines = [f'File "{frame.f_code.co_filename}", line {line}' for frame, line in frames]
                os.write(_STANDARD_ERROR, "\n".join([STACK_HEADER, *lines, ""]).encode(errors="replace"))

    threading.Thread(target=report_stacks, name="stack-reporter", daemon=True).start()


def _wind_up() -> None:
    if _deadlines:
        left = max(min(_deadlines.values()) - time.monotonic(), 0.001)
        faulthandler.dump_traceback_later(left, exit=True, file=_STANDARD_ERROR)
    else:
        faulthandler.cancel_dump_traceback_later()
