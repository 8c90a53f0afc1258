"""Remembers the files that interrupted uploads may have left at a partner, until they are removed."""

import json
import posixpath
from contextlib import suppress

import sqlalchemy as sa

from integration_hub.connectors.files import FileConnector
from integration_hub.errors import DataError, HubError, SetupError, TransientError
from integration_hub.flows.exports.outcome import Run
from integration_hub.storage.store import cursors
from integration_hub.storage.store.deliveries import Delivery


def record_direct_upload(connection: sa.Connection, delivery: Delivery) -> None:
    """From now on, a file under the delivery's final name is an incomplete upload of that delivery."""
    target = [delivery.connection, delivery.place, delivery.name]
    cursors.put(connection, _get_direct_cursor(delivery), json.dumps(target))


def clear_direct_upload(connection: sa.Connection, delivery: Delivery) -> None:
    cursors.delete(connection, [_get_direct_cursor(delivery)])


def get_direct_name(run: Run, delivery: Delivery) -> str | None:
    """The name under which a direct upload to the delivery's present target was begun."""
    with run.project.store.reading() as connection:
        target = json.loads(cursors.get(connection, _get_direct_cursor(delivery)) or "[]")
    return str(target[2]) if target[:2] == [delivery.connection, delivery.place] else None


def discard(run: Run, delivery: Delivery, temporary_path: str) -> None:
    """Never raises for the target, which may have been wrong and must not hold up the right one."""
    with run.lease.transaction() as connection:
        cursors.put(connection, _get_orphan_prefix(run) + temporary_path, delivery.connection)
    remove_orphans(run)
    # A final name is not removed later, when it may be that of a complete file. The next upload replaces it.
    if name := get_direct_name(run, delivery):
        with suppress(HubError):
            run.project.connector(delivery.connection, FileConnector).delete(
                posixpath.join(delivery.place, name)
            )


def remove_orphans(run: Run) -> None:
    """Removes the route's discarded temporary files. After a transient error, the next call tries again."""
    prefix = _get_orphan_prefix(run)
    with run.project.store.reading() as connection:
        orphans = cursors.get_by_prefix(connection, prefix)
    finished_paths = []
    for path, connection_id in orphans.items():
        with suppress(TransientError):
            with suppress(SetupError, DataError):
                run.project.connector(connection_id, FileConnector).delete(path)
            finished_paths.append(path)
    if finished_paths:
        with run.lease.transaction() as connection:
            cursors.delete(connection, [prefix + path for path in finished_paths])


def _get_direct_cursor(delivery: Delivery) -> str:
    return f"direct upload:{delivery.id}"


def _get_orphan_prefix(run: Run) -> str:
    return f"orphaned uploads:{run.route_id}:"
