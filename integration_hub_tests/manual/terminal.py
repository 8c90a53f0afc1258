"""Runs the manual's shell commands. `ihub` runs in this process, since starting Python takes seconds."""

import io
import os
import shlex
import signal
import subprocess
import sys
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from unittest import mock

from integration_hub.cli.main import main
from integration_hub_tests.manual.examples import commands_of


def shell(script, *, typed="", meanwhile=None):
    """What each command printed. All must exit with 0.

    A lasting command gets Ctrl-C once it has started and `meanwhile` has been called with what it printed.
    """
    return [_run(command, typed, meanwhile) for command in commands_of(script)]


def _run(command, typed, meanwhile):
    program, *arguments = shlex.split(command, comments=True)
    if program == "cd":
        os.chdir(*arguments)
        return ""
    if program != "ihub":
        return subprocess.run(command, shell=True, check=True, stdout=subprocess.PIPE, text=True).stdout
    screen, errors, code = _Screen(meanwhile), io.StringIO(), None
    with (
        mock.patch.multiple(sys, argv=[program, *arguments], stdin=io.StringIO(typed)),
        redirect_stdout(screen),
        redirect_stderr(errors),
        _signals_kept(),
    ):
        try:
            main()
        except SystemExit as exit:
            code = exit.code
    assert not code, f"{command}\n{screen.text()}{errors.getvalue()}"
    return screen.text()


class _Screen(io.TextIOWrapper):
    def __init__(self, meanwhile):
        super().__init__(io.BytesIO(), encoding="utf-8", write_through=True)
        self._meanwhile, self._stopped = meanwhile, False

    def text(self):
        return self.buffer.getvalue().decode()

    def write(self, text):
        written = super().write(text)
        if "Ctrl-C stops" in text and not self._stopped:
            self._stopped = True
            if self._meanwhile:
                self._meanwhile(self.text())
            signal.raise_signal(signal.SIGINT)
        return written


@contextmanager
def _signals_kept():
    """A command that has been stopped ignores further signals."""
    handlers = {each: signal.getsignal(each) for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
