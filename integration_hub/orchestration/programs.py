"""Dagster's `dev` and `daemon`, made cheaper to leave running. Started as `python -m` this module.

Dagster has no settings for these changes, so they reach into the release that pyproject.toml pins.
"""

import sys
from collections.abc import Sequence
from functools import cache
from typing import Any

MODULE = "integration_hub.orchestration.programs"
_DEV_RELOAD_SECONDS = 900


def _dev() -> None:
    from dagster._cli import dev, main

    program: Any = dev
    start = program.open_ipc_subprocess

    def start_ours(command: Sequence[str], **options: Any) -> Any:
        is_daemon = command[2] == "dagster._daemon"
        return start([*command[:2], MODULE, "daemon", *command[3:]] if is_daemon else command, **options)

    program.open_ipc_subprocess = start_ours
    main()  # type: ignore[no-untyped-call]


def _daemon() -> None:
    from dagster._core.storage.runs.sqlite import sqlite_run_storage
    from dagster._core.storage.schedules.sqlite import sqlite_schedule_storage
    from dagster._daemon import cli, controller
    from dagster._utils.env import using_dagster_dev

    del sys.argv[1]
    # An engine for each statement would compile each anew. These engines hold no connections.
    storage: Any
    for storage in (sqlite_run_storage, sqlite_schedule_storage):
        storage.create_engine = cache(storage.create_engine)
    if using_dagster_dev():
        # There the daemon hears of each reload at once, so it need not fetch every job once a minute.
        loop: Any = controller
        loop.RELOAD_WORKSPACE_INTERVAL = _DEV_RELOAD_SECONDS
    cli.main()


if __name__ == "__main__":
    {"dev": _dev, "daemon": _daemon}[sys.argv[1]]()
