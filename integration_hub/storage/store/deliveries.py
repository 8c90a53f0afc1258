"""The delivery log: each payload that was sent or is about to be."""

import posixpath
from collections.abc import Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

import sqlalchemy as sa

from integration_hub.errors import SetupError
from integration_hub.storage.store import payloads
from integration_hub.storage.store.payloads import Payload
from integration_hub.storage.store.schema.exports import deliveries, delivery_documents, delivery_payloads


class Status(StrEnum):
    HELD = "held"  # Suspiciously small, or a resend of most history. It waits for an operator.
    SUPERSEDED = "superseded"  # It was held, and a newer result came.
    PREPARED = "prepared"  # Its bytes and name are stored.
    UPLOADED = "uploaded"  # It lies whole under its temporary name, or a request awaits its answer.
    DELIVERED = "delivered"
    UNCONFIRMED = "unconfirmed"  # It was interrupted, and the partner most likely has it.
    REFUSED = "refused"  # The other side will not take these bytes. Its rows count as not sent.
    BASELINE = "baseline"  # Its rows count as sent, and never were.


OPEN = (Status.PREPARED, Status.UPLOADED)
SENT = (Status.DELIVERED, Status.UNCONFIRMED)

COPY = "copy"  # The mode of a delivery that goes elsewhere than to the route's partner.
UNRECORDED_MODES = (COPY, "resend")  # These change no flag and no record of what the partner has.


@dataclass(frozen=True, kw_only=True)
class Delivery:
    id: int = 0
    route: str
    company: str  # Empty for none, or for several together.
    mode: str
    status: str
    counter: int
    kind: str  # file, queue or http.
    connection: str
    place: str  # The folder, queue, topic or path.
    name: str  # The file's name, or the subject.
    wanted_name: str  # The same, before it was numbered to spare another file.
    token: str  # Makes the temporary name, message ids and idempotency keys.
    overwrite: bool
    each: bool  # Its documents travel one by one.
    deletes: bool  # It holds the keys of deleted documents.
    unmarked: bool = False  # It has gone, and its rows still await their flags in the ERP.
    parameters: str
    definition: str  # A checksum of the settings that shaped its rows.
    content_type: str
    lines: int
    checksum: str
    size: int
    reason: str | None = None
    created_at: datetime
    finished_at: datetime | None = None
    run_id: str | None

    @property
    def awaits_rename(self) -> bool:
        """Only a look at its folder can then tell whether the partner has it."""
        return self.kind == "file" and self.status == Status.UPLOADED

    @property
    def target(self) -> str:
        if self.status == Status.BASELINE:
            return ""
        place = (
            posixpath.join(self.place, self.name).removeprefix("./") if self.kind == "file" else self.place
        )
        return f"{self.connection}:{place}"


def add(connection: sa.Connection, delivery: Delivery, payload: Payload) -> Delivery:
    row = {name: value for name, value in vars(delivery).items() if name != "id"}
    delivery_id = connection.execute(deliveries.insert().returning(deliveries.c.id), row).scalar_one()
    payloads.save(connection, delivery_payloads, [(delivery_id, payload)])
    return replace(delivery, id=delivery_id)


def update(connection: sa.Connection, delivery: Delivery, /, **changes: Any) -> Delivery:
    if changes.get("status") not in (None, Status.HELD, *OPEN):
        changes["finished_at"] = datetime.now(UTC)
    connection.execute(deliveries.update().where(deliveries.c.id == delivery.id).values(changes))
    return replace(delivery, **changes)


def get(connection: sa.Connection, delivery_id: int) -> Delivery:
    for delivery in search(connection, id=delivery_id):
        return delivery
    raise SetupError(f"There is no delivery {delivery_id}.")


def search(
    connection: sa.Connection,
    /,
    *,
    statuses: Collection[str] = (),
    key: str | None = None,
    longer_keys: Collection[str] = (),
    before: int | None = None,
    limit: int | None = None,
    **equal: Any,
) -> list[Delivery]:
    """Newest first. Keywords name columns, and None matches anything.

    `key` finds those that held a document. On the routes in `longer_keys`, it may be a part of the key.
    """
    query = deliveries.select().filter_by(
        **{name: value for name, value in equal.items() if value is not None}
    )
    if statuses:
        query = query.where(deliveries.c.status.in_(statuses))
    if before:
        query = query.where(deliveries.c.id < before)
    if key is not None:
        held = sa.select(delivery_documents.c.delivery_id).filter_by(key=key, refusal=None)
        documents = delivery_documents.c
        partly = sa.exists().where(
            documents.delivery_id == deliveries.c.id,
            documents.refusal.is_(None),
            ("|" + documents.key + "|").contains(f"|{key}|", autoescape=True),
        )
        query = query.where(deliveries.c.id.in_(held) | (deliveries.c.route.in_(longer_keys) & partly))
    rows = connection.execute(query.order_by(deliveries.c.id.desc()).limit(limit))
    return [Delivery(**row) for row in rows.mappings()]


def unfinished(connection: sa.Connection, route: str) -> list[Delivery]:
    """Oldest first."""
    found = search(connection, route=route, statuses=OPEN) + search(connection, route=route, unmarked=True)
    return sorted(found, key=lambda delivery: delivery.id)


def latest(connection: sa.Connection, route: str) -> dict[str, int]:
    """For each company that is live, its last delivery. One that will not be sent does not count."""
    query = sa.select(deliveries.c.company, sa.func.max(deliveries.c.id)).filter_by(route=route)
    query = query.where(deliveries.c.status.in_([Status.BASELINE, *OPEN, *SENT]), deliveries.c.mode != COPY)
    return dict(connection.execute(query.group_by(deliveries.c.company)).all())


def list_live_routes(connection: sa.Connection, connection_id: str, definition: str) -> set[str]:
    """The routes that count rows of the source `definition` as sent to that connection."""
    query = sa.select(deliveries.c.route).filter_by(connection=connection_id, definition=definition)
    query = query.where(deliveries.c.status.in_([Status.BASELINE, *SENT]), deliveries.c.mode != COPY)
    return set(connection.scalars(query.distinct()))


def next_counter(connection: sa.Connection, route: str, company: str | None) -> int:
    """A number that never reached the partner is used again, so that they see no gap."""
    used = deliveries.c.status.in_([Status.HELD, *OPEN, *SENT]) & (deliveries.c.mode != COPY)
    query = sa.select(deliveries.c.counter).filter_by(route=route).where(used)
    if company is not None:
        query = query.filter_by(company=company)
    return 1 + (connection.scalar(query.order_by(deliveries.c.counter.desc()).limit(1)) or 0)


def names_used(connection: sa.Connection, delivery: Delivery) -> set[str]:
    """What other deliveries that wanted this one's name were called."""
    query = sa.select(deliveries.c.name).filter_by(
        wanted_name=delivery.wanted_name, connection=delivery.connection, place=delivery.place
    )
    return set(connection.scalars(query.where(deliveries.c.status.in_([Status.UPLOADED, *SENT]))))
