"""Why a run failed, and how long its work waits for the next."""

import time
from collections.abc import Sequence
from itertools import takewhile

import dagster as dg

from integration_hub.orchestration.names import STATUS_TAG

CAUSE_TAG = "hub/cause"
REPEATS_TAG = "hub/repeats"
INTERRUPTED = "interrupted"  # Its process died, or Dagster could not start or record it.
OUTAGE = "outage"  # A connection or the store was down.

# Seconds to wait after one such run in a row, two, and so on.
_BACK_OFF = (10, 30, 60, 120, 300)
_AFTER_INTERRUPTIONS = (0, 0, 10, 30, 60)
REMEMBERED = len(_BACK_OFF)


def cause(run: dg.DagsterRun) -> str | None:
    """None if the flow itself failed, in a way that waiting does not mend."""
    own = run.tags.get(STATUS_TAG) == "error" and is_of_a_step(run)
    return run.tags.get(CAUSE_TAG, None if own else INTERRUPTED)


def is_of_a_step(run: dg.DagsterRun) -> bool:
    return run.tags.get("dagster/failure_reason") == "STEP_FAILURE"


def reason(instance: dg.DagsterInstance, run: dg.DagsterRun) -> str:
    """In the words of its first failure, without the traceback."""
    kinds = {dg.DagsterEventType.STEP_FAILURE, dg.DagsterEventType.RUN_FAILURE}
    for record in instance.get_records_for_run(run.run_id, of_type=kinds, limit=1).records:
        event = record.event_log_entry.get_dagster_event()
        error = getattr(event.event_specific_data, "error", None)
        if own := getattr(event.event_specific_data, "user_failure_data", None):
            return str(own.description)
        if "from outside the execution context" in (event.message or ""):  # All Dagster says of a death.
            return "The run's process ended part-way, as when it is killed or runs out of memory."
        return " ".join(filter(None, [event.message, error and (error.cause or error).message])).strip()
    return "The run failed."


def repeated(run: dg.DagsterRun) -> list[str]:
    """The ids of the runs that were cut short, and whose work this one takes up."""
    # A person's re-execution has the same tags, and is new work.
    return [] if run.parent_run_id else run.tags.get(REPEATS_TAG, "").split()


def has_rested(latest: Sequence[dg.RunRecord]) -> bool:
    """Whether the next run may start after these, which are newest first."""
    failed = list(takewhile(lambda record: record.dagster_run.is_failure, latest[:REMEMBERED]))
    if not failed:
        return True
    interrupted = [cause(record.dagster_run) == INTERRUPTED for record in failed]
    pauses = _AFTER_INTERRUPTIONS if interrupted[0] else _BACK_OFF
    return time.time() - (failed[0].end_time or 0) >= pauses[interrupted.count(interrupted[0]) - 1]
