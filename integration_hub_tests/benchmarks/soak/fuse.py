"""Kills this process with SIGKILL at a chosen step of its work, and leaves word of where it was.

A kill at a random time would nearly always hit Dagster's bookkeeping or a wait. So a thread looks at the
other threads' stacks, and each new position inside a flow is a step. No code of the hub is replaced.
"""

import ctypes
import os
import signal
import sys
import threading
import time
from pathlib import Path

import integration_hub

_PACKAGE = f"{Path(integration_hub.__file__).parent}/"
_WORK = ("flows/", "web/inbound/")
_LOOK_EVERY = 0.003  # Seconds.


class Note(ctypes.Structure):
    """In memory that the parent shares."""

    _fields_ = (("steps", ctypes.c_int), ("place", ctypes.c_char * 200))


def light(note, length):
    """With a length of None it only counts."""
    threading.Thread(target=_burn, args=(note, length), daemon=True).start()


def _burn(note, length):
    before = set()
    while True:
        time.sleep(_LOOK_EVERY)
        now = _positions()
        if new := now - before:
            note.steps += 1
            if length is not None and note.steps >= length:
                note.place = next(file for file, _ in min(new) if file.startswith(_WORK)).encode()
                os.kill(os.getpid(), signal.SIGKILL)
        before = now


def _positions():
    return set(filter(None, map(_position, sys._current_frames().values())))


def _position(frame):
    """The hub's own frames, innermost first, if the thread is at work."""
    own = []
    while frame:
        file = frame.f_code.co_filename
        if file.startswith("<frozen importlib"):
            return None
        if file.startswith(_PACKAGE):
            own.append((file.removeprefix(_PACKAGE), frame.f_lasti))
        frame = frame.f_back
    return tuple(own) if any(file.startswith(_WORK) for file, _ in own) else None
