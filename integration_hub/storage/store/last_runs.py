"""How each route, each company of a dataset and each upkeep job last ran."""

from datetime import datetime
from typing import Any, NamedTuple

import sqlalchemy as sa

from integration_hub.storage.store.schema.operations import last_runs
from integration_hub.storage.store.upserts import upsert


class Subject(NamedTuple):
    kind: str  # route, dataset or job.
    name: str
    company: str = ""

    def __str__(self) -> str:
        return f"{self.kind} {self.name}" + f", {self.company}" * bool(self.company)


class LastRun(NamedTuple):
    run_id: str
    ended_at: datetime
    succeeded_at: datetime | None = None  # Of a dataset: when a load was last applied.
    redelivered_at: datetime | None = None  # Something arrived, though it made no new message.
    error: str | None = None
    fault: str | None = None  # The same for all that fail of one cause.
    unreachable: str | None = None  # The connection whose outage that cause is.
    failed_mode: str | None = None  # Work that failed, and that a lesser run does not make up for.
    failing_since: datetime | None = None
    warning: str | None = None  # The latest, which may be an earlier run's.
    warned_at: datetime | None = None
    held_since: datetime | None = None
    rows: int | None = None
    watermark: datetime | None = None


def find(
    connection: sa.Connection, *conditions: sa.ColumnElement[bool], **equal: Any
) -> dict[Subject, LastRun]:
    rows = connection.execute(last_runs.select().filter_by(**equal).where(*conditions))
    return {Subject(*row[:3]): LastRun(*row[3:]) for row in rows}


def failing(connection: sa.Connection) -> dict[Subject, LastRun]:
    return find(connection, last_runs.c.fault.is_not(None))


def get(connection: sa.Connection, subject: Subject) -> LastRun | None:
    return find(connection, **subject._asdict()).get(subject)


def put(connection: sa.Connection, subject: Subject, run: LastRun) -> None:
    upsert(connection, last_runs, subject._asdict() | run._asdict())
