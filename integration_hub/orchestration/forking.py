"""Under `ihub dev`, a run is a fork of a process that has imported the libraries, as it is on a worker."""

import multiprocessing
import os
import sys

VARIABLE = "IHUB_FORK_RUNS"


def fork_runs_if_asked() -> None:
    """Dagster's code server spawns each run, and has no setting for that."""
    # Taken away, since the runs load the definitions too. Elsewhere than on Linux, forks are not safe.
    if os.environ.pop(VARIABLE, None) and sys.platform == "linux":
        from multiprocessing import forkserver

        forks = multiprocessing.get_context("forkserver")
        forks.set_forkserver_preload(["integration_hub.orchestration.warm"])
        forkserver.ensure_running()
        multiprocessing.get_context("spawn").Process = forks.Process  # type: ignore[assignment,misc]
