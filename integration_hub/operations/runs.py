"""Notes in the store how each run ended, so that status and alerts need no Dagster."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import count

from integration_hub.errors import HubError, NotAllowedError, TransientError
from integration_hub.storage.store import Store, last_runs
from integration_hub.storage.store.last_runs import LastRun, Subject

_LONGEST = 2000
_CONNECTION = re.compile(r"\bConnection '?([\w-]+)")  # As every connector's errors begin.
_HELD = ("Held, not sent:", "Held: this load")  # As the warnings of an export and of a load begin.
_SAME_FAULT = timedelta(hours=1)
# A person's acts on an export, which send the partner no payload of today's data.
ACTIONS = ("release", "resend", "abandon", "dismiss", "baseline", "copy")
# For each mode that an increment does not make up for, the words in the modes that do.
_MADE_UP_BY = {
    "full": {"full", "reconcile"},
    "reconcile": {"full", "reconcile"},
    "delete": {"full", "reconcile", "delete"},
}


@dataclass(frozen=True)
class Success:
    mode: str = ""
    warnings: Sequence[str] = ()
    redelivered: bool = False
    # Of a load.
    held: bool = False
    rows: int | None = None
    watermark: datetime | None = None


def succeeded(store: Store, subject: Subject, run_id: str, success: Success) -> None:
    now = datetime.now(UTC)
    # A held result is a cause of its own.
    warnings = [text for text in success.warnings if not text.startswith(_HELD)]
    with store.transaction() as connection:
        run = last_runs.get(connection, subject) or LastRun(run_id, now)
        run = run._replace(run_id=run_id, ended_at=now, rows=success.rows, watermark=success.watermark)
        if _makes_up(success.mode, run.failed_mode):
            run = run._replace(error=None, fault=None, unreachable=None, failed_mode=None, failing_since=None)
        if success.held:
            run = run._replace(held_since=run.held_since or now)
        elif warnings == [*success.warnings] and success.mode not in ("resend", "abandon", "copy"):
            run = run._replace(held_since=None, succeeded_at=now)
        if warnings:
            run = run._replace(warning="\n".join(warnings)[:_LONGEST], warned_at=now)
        if success.redelivered:
            run = run._replace(redelivered_at=now)
        last_runs.put(connection, subject, run)


def _makes_up(mode: str, failed_mode: str | None) -> bool:
    if failed_mode in ACTIONS:
        return True
    return mode not in ACTIONS and not (failed_mode and _MADE_UP_BY[failed_mode].isdisjoint(mode.split()))


def standing_error(store: Store, subject: Subject) -> str | None:
    with store.reading() as connection:
        run = last_runs.get(connection, subject)
    return run.error if run else None


def failed(
    store: Store,
    subject: Subject,
    run_id: str,
    error: BaseException,
    *,
    mode: str = "",
    at: datetime | None = None,
) -> None:
    """With `at`, this is late news of a run, which counts only if the store has nothing as recent."""
    if isinstance(error, NotAllowedError):
        return
    text = (str(error) if isinstance(error, HubError) else f"{type(error).__name__}: {error}")[:_LONGEST]
    named = _CONNECTION.search(text)
    unreachable = named[1] if named and isinstance(error, TransientError) else None
    now = at or datetime.now(UTC)
    # Under a lock, or two that fail at once would each begin a fault.
    with store.lock("faults") as lease, lease.transaction() as connection:
        run = last_runs.get(connection, subject)
        if at and run and (run.run_id == run_id or run.ended_at >= at):
            return
        if mode in ACTIONS and run and run.fault and run.failed_mode not in ACTIONS:
            return  # The export's own error is the one to mend.
        run = (run or LastRun(run_id, now))._replace(run_id=run_id, ended_at=now, error=text)
        if not run.fault:
            run = run._replace(unreachable=unreachable, failed_mode=mode if mode in ACTIONS else None)
            failing = last_runs.failing(connection).values()
            own = run._replace(fault=_name_fault(subject, unreachable, failing), failing_since=now)
            first = next((other for other in failing if _is_alike(run, other)), own)
            run = run._replace(fault=first.fault, failing_since=first.failing_since)
        if run.failed_mode not in _MADE_UP_BY and mode not in ACTIONS:
            run = run._replace(failed_mode=mode if mode in _MADE_UP_BY else None)
        last_runs.put(connection, subject, run)


def _name_fault(subject: Subject, unreachable: str | None, failing: Iterable[LastRun]) -> str:
    """The same each time, so that one good run between failures does not begin another alert."""
    name = f"connection {unreachable}" if unreachable else f"{subject.kind} {subject.name}"
    taken = {run.fault for run in failing}
    return next(each for number in count(1) if (each := f"{name} {number}") not in taken)


def _is_alike(run: LastRun, other: LastRun) -> bool:
    # A nightly route stays failed long after its outage, and must not hide the next one.
    if run.succeeded_at and run.succeeded_at > other.ended_at + _SAME_FAULT:
        return False
    if run.unreachable:
        return run.unreachable == other.unreachable
    return _gist(run.error or "") == _gist(other.error or "")


def _gist(error: str) -> str:
    """Without the name of the dataset that met it."""
    named = _CONNECTION.search(error)
    return error[named.start() :] if named else error
