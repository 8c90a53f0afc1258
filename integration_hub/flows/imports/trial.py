"""A process that takes one message at a time, under the lease of the run that watches it."""

import faulthandler
import mmap
import os
import pickle
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from pathlib import Path
from typing import IO, Any

import sqlalchemy as sa

from integration_hub.connectors.fencing import LockLostError, fenced
from integration_hub.errors import HubError, SetupError, TransientError
from integration_hub.flows.imports.attempts import Process, describe_error, is_the_messages_fault
from integration_hub.flows.imports.message_result import MessageResult
from integration_hub.flows.imports.watchdog import STACK_HEADER, start_stack_reporter
from integration_hub.project import Project
from integration_hub.storage.store import Lease
from integration_hub.storage.store.messages import Status

_SWELLING = 256 << 20  # Bytes. Well above what the libraries take that a first message loads.
_LOOK_EVERY = 0.01  # Seconds.
_WAITING = re.compile("/(integration_hub/connectors|sqlalchemy)/")  # For another system, which is an outage.
_FRAME = re.compile(r'File "(.*)", line (\d+)')


@dataclass(frozen=True)
class Death:
    cause: str
    place: str
    hung: bool


class Trial:
    """Its process starts when it is first needed, and again after a death."""

    def __init__(self, project: Project, route_id: str) -> None:
        self._task = (project.root, route_id, os.getpid())
        self._time_limit = project.definitions.inbound[route_id].time_limit
        self._code = project.definitions.folder
        self._open = ExitStack()
        self._child: subprocess.Popen[bytes] | None = None

    def start(self) -> None:
        """Apart from `process`, since a death before there is a message is no message's fault."""
        if self._child:
            return
        self._log = self._open.enter_context(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
        # Not multiprocessing, which a Celery worker's process may not use.
        command = [sys.executable, "-Pu", "-c", f"from {__name__} import serve; serve()"]
        child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._log)
        self._child = self._open.enter_context(child)
        try:
            death = self._ask(self._task)
        except HubError:
            self.close()
            raise
        if death:
            place = f" ({death.place})" if death.place else ""
            raise TransientError(f"No process could be started to try messages apart: {death.cause}{place}.")

    def process(
        self, lease: Lease, result: MessageResult, on_swelling: Callable[[], None]
    ) -> MessageResult | Death:
        """`on_swelling` is called once, as soon as the message has taken much memory."""
        response: MessageResult | Death = self._ask((lease.name, lease.fence, result), on_swelling)
        return response

    def close(self) -> None:
        if self._child:
            self._child.kill()
        self._child = None
        with suppress(BrokenPipeError):
            self._open.close()

    def _ask(self, question: object, on_swelling: Callable[[], None] | None = None) -> Any:
        child: Any = self._child
        try:
            before = _memory(child.pid)
            _send(child.stdin, question)
            while before and on_swelling and not wait([child.stdout], _LOOK_EVERY):
                if _memory(child.pid) > before + _SWELLING:
                    on_swelling()
                    break
            answer = pickle.load(child.stdout)
            self._pass_on_output()
        except EOFError, BrokenPipeError, pickle.UnpicklingError:
            with closing(self):
                answer = self._death(child.wait())
        if isinstance(answer, HubError):
            raise answer
        return answer

    def _pass_on_output(self) -> None:
        self._log.seek(0)
        with suppress(OSError):
            sys.stderr.write(self._log.read().decode(errors="replace"))
        self._log.truncate(self._log.seek(0))

    def _death(self, code: int) -> Death:
        self._log.seek(max(self._log.seek(0, os.SEEK_END) - 100_000, 0))
        log = self._log.read().decode(errors="replace")
        # faulthandler lists the main thread last. A line of the user's own code tells them the most.
        _, found, stack = log.rpartition("(most recent call first)")
        if hung := bool(re.search(r"^Timeout \(\d", log, re.MULTILINE)):
            _, is_reported, reported = log.rpartition(STACK_HEADER)
            stack += reported.partition("Timeout (")[0] if is_reported else ""
        frames = [(Path(file), line) for file, line in _FRAME.findall(stack if found else "")]
        own = [frame for frame in frames if frame[0].is_relative_to(self._code)]
        place = next((f"{file.name}, line {line}" for file, line in own or frames), "")
        if hung:
            if any(_WAITING.search(file.as_posix()) for file, _ in frames):
                raise TransientError(
                    f"A handler got no answer from a connection within the time_limit ({place})."
                )
            cause = f"it took longer than the route's time_limit of {self._time_limit:g} seconds"
        elif code >= 0:
            cause = f"its process ended with exit code {code}"
        elif -code == signal.SIGKILL:
            cause = "its process was killed, as one is for lack of memory"
        else:
            cause = f"its process crashed with signal {-code}, {signal.strsignal(-code)}"
        return Death(cause, place, hung)


@dataclass(frozen=True)
class _Borrowed(Lease):
    watcher: int = 0  # Its process id.

    def _prove(self, connection: sa.Connection, *, keep: bool) -> None:
        if os.name == "posix" and os.getppid() != self.watcher:
            raise LockLostError(f"The run that held {self.name} has ended.")
        super()._prove(connection, keep=keep)


def serve() -> None:
    from integration_hub.flows.imports.processor import Processor

    # A handler may print or read, and must not disturb the conversation.
    questions, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    faulthandler.enable(all_threads=False)
    start_stack_reporter()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The watcher decides what Ctrl-C ends.
    with suppress(OSError):  # Short of memory, Linux then takes this process and leaves the watcher.
        Path("/proc/self/oom_score_adj").write_text("1000")
    root, route_id, watcher = pickle.load(questions)
    try:
        with Project.load(root) as project:
            process = Processor(project, route_id).method.process
            _send(answers, None)
            while True:
                name, fence, result = pickle.load(questions)
                _send(
                    answers, _tried(process, _Borrowed(project.store, name, fence, watcher=watcher), result)
                )
    except Exception as error:
        with suppress(BrokenPipeError):
            _send(answers, _plain(error))


def _tried(process: Process, lease: Lease, result: MessageResult) -> MessageResult | HubError:
    try:
        with fenced(lease.check):
            process(lease, [result])
    except Exception as error:
        if not is_the_messages_fault(error):
            return _plain(error)
        result.set_status(Status.PARKED, describe_error(error))
    return result


def _plain(error: Exception) -> HubError:
    """One that can be pickled."""
    return (SetupError if isinstance(error, SetupError | ImportError) else TransientError)(str(error))


def _memory(pid: int) -> int:
    """Resident bytes, or 0 where the system does not tell."""
    try:
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE
    except OSError:
        return 0


def _send(pipe: IO[bytes], value: object) -> None:
    pickle.dump(value, pipe)
    pipe.flush()
