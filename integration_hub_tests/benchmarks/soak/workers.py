"""Forks that run `ihub` commands side by side, and are killed at work."""

import multiprocessing
import re
import signal
from collections import Counter, deque
from itertools import count
from multiprocessing.connection import wait

from integration_hub_tests.benchmarks.soak.fuse import Note

_AT_ONCE = 3
_DOOMED = 0.8  # The share of runs that get a fuse.
_RIVALS = 0.15  # The share of runs that compete with one under way.
_SERVER_STEPS = 600
_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([f"{__package__}.command"])


def _run(*arguments):
    from integration_hub_tests.benchmarks.soak.command import run

    run(*arguments)


class Workers:
    """`server` is the command that is always kept running, and the `commands` take turns."""

    def __init__(self, root, logs, variables, server, commands, chance):
        self.kills = Counter()  # Of runs, by the module of flows that they were in.
        self.server_kills = 0
        self.endings = Counter()
        self.errors = Counter()
        self.signalled = Counter()  # Ended by a signal that no fuse sent, such as SIGSEGV.
        self._root, self._logs, self._variables = root, logs, variables
        self._server, self._commands, self._chance = server, commands, chance
        self._due = deque()
        self._steps = dict.fromkeys(commands, 40)  # Of the last run that ended by itself.
        self._running = {}
        self._numbers = count(1)

    def tend(self):
        """Fills the free places, and waits a moment for a run to end."""
        if self._server not in [command for command, *_ in self._running.values()]:
            self._start(self._server, self._chance.randint(1, _SERVER_STEPS))
        while len(self._runs) < _AT_ONCE:
            command = self._next()
            doomed = self._chance.random() < _DOOMED
            # Later steps are favoured, since the first ones only open connections.
            length = max(self._chance.randint(1, self._steps[command]) for _ in range(2))
            self._start(command, length if doomed else None)
        self._reap()

    def run_each(self, commands):
        """One round without kills, after the runs under way. Yields while it waits."""
        while self._runs:
            yield self._reap()
        due = list(commands)
        while due or self._runs:
            while due and len(self._runs) < _AT_ONCE:
                self._start(due.pop(), None)
            yield self._reap()

    def close(self):
        for process in self._running:
            process.kill()
            process.join()

    @property
    def _runs(self):
        return [command for command, *_ in self._running.values() if command != self._server]

    def _next(self):
        if self._runs and self._chance.random() < _RIVALS:
            return self._chance.choice(self._runs)
        if not self._due:
            self._due.extend(self._chance.sample(self._commands, len(self._commands)))
        return self._due.popleft()

    def _start(self, command, length):
        note, log = (
            _processes.RawValue(Note),
            self._logs / f"{next(self._numbers):05}-{'-'.join(command)}.log",
        )
        log.touch()
        arguments = self._root, command, self._variables, log, note, length
        process = _processes.Process(target=_run, args=arguments)
        process.start()
        self._running[process] = command, note, log

    def _reap(self):
        wait([process.sentinel for process in self._running], 0.1)
        for process in [process for process in self._running if process.exitcode is not None]:
            command, note, log = self._running.pop(process)
            killed = process.exitcode == -signal.SIGKILL and note.place
            if killed and command == self._server:
                self.server_kills += 1
            elif killed:
                self.kills[note.place.decode()] += 1
                self.endings["killed"] += 1
            elif process.exitcode < 0:
                self.signalled[f"{signal.Signals(-process.exitcode).name} in {log.stem}"] += 1
            elif process.exitcode:
                self.endings["failed"] += 1
                self.errors[_cause(log.read_text(errors="replace"), process.exitcode)] += 1
            else:
                self.endings["done"] += 1
                self._steps[command] = max(note.steps, 1)
            process.close()


def _cause(output, code):
    """Without what differs from run to run."""
    lines = [line for line in output.splitlines() if line.strip()] or [f"exit code {code}"]
    crash = "Traceback" in output or "Stack Trace" in output
    named = [line for line in lines if re.match(r"(\w+(, \w+)?: )?[\w.]+(Error|Exception)\b", line)]
    line = f"A crash: {named[-1]}" if crash and named else lines[-1]
    return re.sub(r"[\w/.-]*\d[\w/.-]*", "N", re.sub(r"^[a-z_]+(, \w+)?: ", "", line))[:130]
