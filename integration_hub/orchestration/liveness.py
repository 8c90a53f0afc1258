"""Each run shows in the store that its process lives."""

import threading
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from typing import Any

import dagster as dg

from integration_hub.errors import HubError
from integration_hub.project import Project

EXECUTOR = "hub_in_process"
WATCHED_TAG = ".dagster/hub_watched"  # On runs that show it without the executor. The UI hides this prefix.
_CHECK_SECONDS = 1


@contextmanager
def alive(project: Project, run_id: str) -> Iterator[None]:
    from integration_hub.storage.store import presence

    ended = threading.Event()

    def show() -> None:
        while not ended.is_set():
            # While the store is down no run is judged, and the run's own work names the cause.
            with suppress(HubError), project.reopen() as own, presence.present(own.store, run_id) as check:
                while not ended.wait(_CHECK_SECONDS):
                    check()
            ended.wait(_CHECK_SECONDS)

    thread = threading.Thread(target=show, name="alive", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join(_CHECK_SECONDS)


def executor(project: Project) -> dg.ExecutorDefinition:
    """Dagster's in-process one. A run has one step, so a process for each would only add start-up time."""
    plain: Any = dg.in_process_executor

    @dg.executor(name=EXECUTOR, config_schema=plain.config_schema)
    def create(context: dg.InitExecutorContext) -> dg.Executor:
        return _Watched(project, plain.executor_creation_fn(context))

    return create


class _Watched(dg.Executor):
    def __init__(self, project: Project, inner: dg.Executor) -> None:
        self._project = project
        self._inner = inner

    @property
    def retries(self) -> Any:
        return self._inner.retries

    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        # Users' code finds its files as it does under `ihub run`.
        with chdir(self._project.root), alive(self._project, plan_context.run_id):
            yield from self._inner.execute(plan_context, execution_plan)
