"""The Celery workers over which Dagster's `CeleryRunLauncher` spreads runs."""

import importlib
import os
import socket
from contextlib import suppress
from typing import Any

import dagster as dg

from integration_hub.config.code import forget_functions
from integration_hub.config.storage import Storage
from integration_hub.errors import SetupError, TransientError
from integration_hub.orchestration import dead_runs
from integration_hub.orchestration.instance import open_instance, process_variables
from integration_hub.project import Project

WORKER_TAG = "hub/worker"

_SETTINGS = {
    # A fresh fork for each run reads today's definitions, and gives its memory back.
    "worker_max_tasks_per_child": 1,
    # A run that a busy worker had reserved would wait unseen, and be lost with that worker.
    "worker_disable_prefetch": True,
    "worker_lost_wait": 1,
    "broker_connection_retry_on_startup": True,
    "broker_connection_max_retries": None,
}


def work(project: Project, concurrency: int, name: str) -> int:
    """Executes runs until it is stopped, and gives the exit code."""
    if project.settings(Storage).store.get_secret_value().startswith("sqlite"):
        raise SetupError(
            "Workers share their record of what was sent and written through PostgreSQL,"
            " and store in hub.yaml is a SQLite file. See docs/deployment.md."
        )
    os.environ.update(process_variables(project.root))
    with open_instance(project.root) as instance:
        launcher = _launcher(instance)
        from celery import signals
        from dagster_celery.tasks import create_execute_job_task

        create_execute_job_task(launcher.celery)
        launcher.celery.conf.update(_SETTINGS)

        def taken(kwargs: dict[str, Any], **_: object) -> None:
            instance.add_run_tags(_run_id(kwargs), {WORKER_TAG: _node(name)})

        # The worker knows at once what the sensor would take seconds to find.
        def died(kwargs: dict[str, Any], **_: object) -> None:
            dead_runs.end(instance, _run_id(kwargs))

        # The launcher only signals a run that a person terminates, which would then pass for a death.
        def terminated(request: Any, **_: object) -> None:
            if (run := instance.get_run_by_id(_run_id(request.kwargs))) and not run.is_success:
                instance.report_run_canceling(run)
                dead_runs.end(instance, run.run_id)

        signals.task_prerun.connect(taken)
        signals.task_failure.connect(died)
        signals.task_revoked.connect(terminated)
        patch_child_tracking()
        forget_functions()
        importlib.import_module("integration_hub.orchestration.warm")
        worker = launcher.celery.Worker(
            hostname=_node(name),
            queues=[launcher.default_queue],
            concurrency=concurrency,
            loglevel="WARNING",
            quiet=True,
            redirect_stdouts=False,
            without_gossip=True,
            without_mingle=True,
            without_heartbeat=True,
        )
        worker.start()
        return int(worker.exitcode or 0)


def patch_child_tracking() -> None:
    """Keeps the worker alive if it reconnects to the broker between a child's exit and its reaping.

    Celery 5.7 sets such a child's `_sentinel_poll` to None, and on reconnecting registers that as a file
    descriptor, which ends the worker. Without the attribute it duplicates the sentinel again.
    """
    from celery.concurrency.asynpool import AsynPool

    untrack = AsynPool._untrack_child_process

    def untrack_child_process(pool: Any, process: Any, hub: Any) -> None:
        untrack(pool, process, hub)
        vars(process).pop("_sentinel_poll", None)

    AsynPool._untrack_child_process = untrack_child_process


def check(project: Project, name: str) -> None:
    """Raises unless the worker answers through the broker."""
    with open_instance(project.root) as instance:
        celery = _launcher(instance).celery
        from kombu.exceptions import OperationalError

        with suppress(OperationalError):
            if celery.control.ping([_node(name)], timeout=10, limit=1):
                return
    raise TransientError(f"The worker {_node(name)} does not answer through the broker.")


def queued(instance: dg.DagsterInstance) -> int | None:
    """How many runs wait for a worker. None while the broker is down."""
    from kombu.exceptions import OperationalError

    launcher = _launcher(instance)
    with launcher.celery.connection_for_read() as broker:
        try:
            channel = broker.ensure_connection(max_retries=0).default_channel
            return int(channel.queue_declare(launcher.default_queue, passive=True).message_count)
        except (OperationalError, *broker.connection_errors):
            return None
        except broker.channel_errors:  # Redis keeps no empty queue.
            return 0


def _launcher(instance: dg.DagsterInstance) -> Any:
    if not hasattr(instance.run_launcher, "celery"):
        raise SetupError(
            "dagster.yaml does not send runs to workers. `ihub init --production` writes one that does."
        )
    return instance.run_launcher


def _node(name: str) -> str:
    return f"{name}@{socket.gethostname()}"


def _run_id(arguments: dict[str, Any]) -> str:
    return str(arguments["execute_job_args_packed"]["pipeline_run_id"])
