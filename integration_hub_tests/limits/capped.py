"""The register of limits, and a child process with capped memory and time to try each in."""

import multiprocessing
import pkgutil
import re
import resource
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from integration_hub.errors import HubError

CPU_SECONDS = 10
MB = 1 << 20
FORMS = {
    "": lambda n: f"{n:,g}" if isinstance(n, float) else f"{n:,}",
    "KB": lambda n: f"{n >> 10} KB",
    "MB": lambda n: f"{n >> 20} MB",
    "GB": lambda n: f"{n >> 30} GB",
}


@dataclass(frozen=True)
class Case:
    row: str  # The first cell in the table.
    constant: str  # As module:NAME under integration_hub, or module:Model.setting.
    shown: str  # The second cell, with {} for the value, or {MB} and the like for a number of bytes.
    refusal: str
    past: Callable  # Takes the value and a folder. Raises one of our errors, or returns the refusal.
    megabytes: int

    @property
    def value(self):
        module, _, name = self.constant.partition(":")
        owner, _, setting = name.partition(".")
        found = pkgutil.resolve_name(
            f"{module}:{owner}" if "azure." in module else f"integration_hub.{module}:{owner}"
        )
        if setting and hasattr(found, "model_fields"):
            return found.model_fields[setting].default
        return getattr(found, setting) if setting else found

    @property
    def cell(self):
        return re.sub(r"\{(\w*)\}", lambda form: FORMS[form[1]](self.value), self.shown)


CASES: dict[str, Case] = {}


def limit(row, constant, shown, refusal, megabytes=150):
    def register(past):
        CASES[past.__name__] = Case(row, constant, shown, refusal, past, megabytes)
        return past

    return register


def outcome(past, value, folder, megabytes):
    """What `past` raised or returned. The child is killed once it has grown by `megabytes`."""
    # A fork of pytest itself would inherit locks that other tests' threads hold.
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["integration_hub_tests.limits.test_limits"])
    ours, theirs = context.Pipe()
    child = context.Process(target=_child, args=(past, value, folder, theirs))
    child.start()
    theirs.close()
    try:
        most = ours.recv() + megabytes * MB
        while not ours.poll(0.01) and _peak(child.pid) <= most:
            pass
        return f"over {megabytes} MB" if _peak(child.pid) > most else ours.recv()
    except EOFError:
        child.join()
        return f"ended by signal {-child.exitcode}"
    finally:
        child.kill()
        child.join()


def _peak(pid):
    try:
        found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    except OSError:
        return 0
    return int(found[1]) << 10 if found else 0


def _child(past, value, folder, pipe):
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))
    pipe.send(_peak("self"))
    try:
        pipe.send(f"refused: {past(value, folder)}")
    except HubError as error:
        pipe.send(f"refused: {error}")
    except BaseException:
        pipe.send(traceback.format_exc())
    pipe.recv()  # Its peak can be read only while it lives.
