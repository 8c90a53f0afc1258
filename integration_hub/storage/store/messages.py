"""Messages: storing them on receipt, and taking them in line to be processed."""

import hashlib
import zlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from functools import cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from integration_hub.errors import SetupError
from integration_hub.storage.store import bulk, payloads
from integration_hub.storage.store.inbound import decisions
from integration_hub.storage.store.payloads import Payload
from integration_hub.storage.store.schema.imports import message_payloads, messages, outcomes, staged

_LONGEST_ID = 500  # What an index can hold in any script.


class Status(StrEnum):
    """Of a message or one of its documents. A message has the first of these that any document has."""

    WAITING = "waiting"
    UNASSIGNED = "unassigned"  # No search definition or dispatch rule claims it.
    PARKED = "parked"  # Bad data.
    HELD = "held"  # It would change a document that the ERP already has.
    DONE = "done"
    SKIPPED = "skipped"  # An older version, or a change that the route ignores.
    DUPLICATE = "duplicate"
    DISPATCHED = "dispatched"
    CANCELLED = "cancelled"


OPEN = (Status.UNASSIGNED, Status.PARKED, Status.HELD)  # These need a person.
UNFINISHED = (*OPEN, Status.WAITING)
CORRECTED = "corrected:"  # A correction's source is this and the id of the message that it replaces.

_DELETE_OUTCOMES = outcomes.delete().where(
    ~decisions.is_selected() | decisions.is_selected(outcomes.c.position) | (outcomes.c.status == "waiting"),
)


@dataclass(frozen=True)
class Arrival:
    route: str
    source: str  # Within it, a transport id is unique.
    transport_id: str
    partner: str
    company: str
    payload: Payload
    transport_version: str | None = None
    properties: Mapping[str, Any] = field(default_factory=dict)
    assigned_by: str | None = None
    status: Status = Status.WAITING
    reason: str | None = None
    # The version names this very delivery, so it shows a redelivery even after another with the same id.
    version_is_unique: bool = False
    # The transport id is the sender's idempotency key, so a repeat is a redelivery even after a cancellation.
    has_idempotency_key: bool = False
    # The routes that would process a repeat as a new message, if one of them has had another message since.
    # Empty unless all recognise documents by `reference`, without which a repeat would be applied twice.
    reapplying_routes: Collection[str] = ()


@dataclass(frozen=True)
class Receipt:
    message_id: int
    redelivered: bool
    warning: str | None = None


@dataclass(frozen=True)
class Message:
    id: int
    route: str
    source: str
    transport_id: str
    edition: int
    transport_version: str | None
    parent_id: int | None
    assigned_by: str | None
    partner: str
    company: str
    properties: dict[str, Any]
    checksum: str
    size: int
    status: str
    reason: str | None
    cause: str | None
    attempts: int
    received_at: datetime
    not_before: datetime | None
    finished_at: datetime | None
    run_id: str | None
    snapshot_id: int | None
    corrects_id: int | None
    reason_code: str | None
    partner_reason: str | None

    @property
    def root_id(self) -> int:
        """The received message that this one stands for, as a correction or a dispatched copy."""
        return self.corrects_id or self.origin_id

    @property
    def origin_id(self) -> int:
        """The message that was received, and that owns the payload."""
        return self.parent_id or self.id


class Outcome(NamedTuple):
    message_id: int
    position: int
    reference: str | None
    status: str
    reason: str | None = None
    cause: str | None = None
    erp_number: str | None = None
    reason_code: str | None = None
    partner_reason: str | None = None
    identity: str | None = None
    checksum: str | None = None
    plan: str | None = None


class Ending(NamedTuple):
    """How one attempt at a message ended."""

    status: Status
    reason: str | None = None
    cause: str | None = None
    reason_code: str | None = None
    partner_reason: str | None = None
    not_before: datetime | None = None


def add(connection: sa.Connection, arrival: Arrival) -> Receipt:
    return add_all(connection, [arrival])[0]


def add_all(connection: sa.Connection, arrivals: Sequence[Arrival]) -> list[Receipt]:
    """Stores each payload, unless it is a redelivery of a stored message.

    Only the last payload of a transport id counts, so that a daily file that goes from A to B and back to A
    ends at A. `_needs_new_message` has the cases in which even that payload is stored again.
    """
    names = [(arrival.source, _fitted(arrival.transport_id)) for arrival in arrivals]
    latest = _latest(connection, names)
    now = datetime.now(UTC)
    rows: list[dict[str, Any]] = []
    new: list[Payload] = []
    found: list[tuple[dict[str, Any], bool]] = []
    for name, arrival in zip(names, arrivals, strict=True):
        before = latest.get(name)
        same = _find_same_delivery(connection, before, arrival) if before else None
        if before and not same and before["checksum"] == arrival.payload.checksum:
            last_row = rows[-1] if rows else None
            if not _needs_new_message(connection, before, arrival, last_row):
                same = before
                _update_version(connection, before, arrival)
            _requeue_failed(
                connection, before, include_cancelled=bool(same and not arrival.has_idempotency_key)
            )
        if not same:
            latest[name] = _row(arrival, name[1], before["edition"] + 1 if before else 1, now)
            rows.append(latest[name])
            new.append(arrival.payload)
        found.append((same or latest[name], bool(same)))
    if rows:
        added = messages.insert().returning(
            messages.c.source, messages.c.transport_id, messages.c.edition, messages.c.id
        )
        ids = {tuple(row[:3]): row.id for row in connection.execute(added, rows)}
        for row in rows:
            row["id"] = ids[row["source"], row["transport_id"], row["edition"]]
        payloads.save(connection, message_payloads, zip([row["id"] for row in rows], new, strict=True))
    return [Receipt(row["id"], redelivered) for row, redelivered in found]


def last_checksums(connection: sa.Connection, arrivals: Sequence[Arrival]) -> list[str | None]:
    """Of what last came under each one's transport id. Within a transaction, no other can come between."""
    names = [(arrival.source, _fitted(arrival.transport_id)) for arrival in arrivals]
    latest = _latest(connection, names)
    return [latest[name]["checksum"] if name in latest else None for name in names]


def _fitted(transport_id: str) -> str:
    """As it will come back from the store."""
    text = transport_id.replace("\0", "\\x00").encode(errors="backslashreplace").decode()
    if len(text) <= _LONGEST_ID:
        return text
    return text[: _LONGEST_ID - 64] + hashlib.sha256(text.encode()).hexdigest()


@cache
def _newest_ids(dialect: str) -> sa.Select[Any]:
    """One step into the index for each transport id. As a join, PostgreSQL would scan a skewed table."""
    each = sa.func.json_each if dialect == "sqlite" else sa.func.json_array_elements_text
    named = each(sa.bindparam("ids", type_=sa.JSON)).table_valued("value")
    same = messages.c.source == sa.bindparam("source"), messages.c.transport_id == named.c.value
    newest = sa.select(messages.c.id).where(*same).order_by(messages.c.edition.desc()).limit(1)
    return sa.select(newest.correlate(named).scalar_subquery()).select_from(named)


def _latest(
    connection: sa.Connection, names: Sequence[tuple[str, str]]
) -> dict[tuple[str, str], dict[str, Any]]:
    latest = {}
    for source in sorted({source for source, _ in names}):
        if connection.dialect.name == "postgresql":
            # Racing receivers take turns, as they do on SQLite, where the unique key would fail the slower.
            connection.execute(sa.select(sa.func.pg_advisory_xact_lock(1, zlib.crc32(source.encode()) >> 1)))
        ids = {transport_id for own, transport_id in names if own == source}
        newest = connection.scalars(_newest_ids(connection.dialect.name), {"source": source, "ids": [*ids]})
        if found := list(filter(None, newest)):
            for row in connection.execute(messages.select().where(messages.c.id.in_(found))).mappings():
                latest[source, row["transport_id"]] = dict(row)
    return latest


def _find_same_delivery(
    connection: sa.Connection, latest: dict[str, Any], arrival: Arrival
) -> dict[str, Any] | None:
    """The message of this very delivery, which the source presents again since it was not acknowledged."""
    if arrival.transport_version is None:
        return None
    equal = {"transport_version": arrival.transport_version, "checksum": arrival.payload.checksum}
    if equal.items() <= latest.items():
        return latest
    if not arrival.version_is_unique:
        return None
    query = messages.select().filter_by(source=latest["source"], transport_id=latest["transport_id"], **equal)
    row = connection.execute(query.order_by(messages.c.edition.desc()).limit(1)).mappings().first()
    return dict(row) if row else None


def _needs_new_message(
    connection: sa.Connection, stored: dict[str, Any], arrival: Arrival, last_row: dict[str, Any] | None
) -> bool:
    """Whether a payload that was sent again must be processed again.

    That is so if `stored` was cancelled, or if a later message may have changed its documents. `last_row` is
    the latest message of the current batch, which has no id yet.
    """
    if arrival.has_idempotency_key:
        return False
    routes = arrival.reapplying_routes
    if "id" not in stored:
        return bool(routes) and last_row is not stored
    parts = [row for row in _list_family(connection, stored["id"]) if row.status != Status.DISPATCHED]
    cancelled_ids = [row.id for row in parts if row.status == Status.CANCELLED]
    # A correction stands for these bytes, and may have applied their documents under other references.
    if any(_has_active_correction(connection, message_id) for message_id in cancelled_ids):
        return False
    if cancelled_ids and (routes or len(cancelled_ids) == len(parts)):
        return True
    if routes and any(row.has_cancelled_document for row in parts):
        return True
    # The children of a dispatched message share its position in the order of receipt.
    later = sa.exists().where(
        messages.c.route.in_(routes),
        messages.c.id > stored["id"],
        sa.func.coalesce(messages.c.parent_id, messages.c.id) > stored["id"],
    )
    return bool(routes) and (last_row is not None or bool(connection.scalar(sa.select(later))))


def _list_family(connection: sa.Connection, message_id: int) -> Sequence[Any]:
    """The id, route and status of a message, and of those that a dispatch route made of it."""
    is_related = (messages.c.id == message_id) | (messages.c.parent_id == message_id)
    is_cancelled = sa.exists().where(
        outcomes.c.message_id == messages.c.id, outcomes.c.status == Status.CANCELLED
    )
    columns = messages.c.id, messages.c.route, messages.c.status, is_cancelled.label("has_cancelled_document")
    query = sa.select(*columns).where(is_related)
    return connection.execute(query).all()


def _find_correction(connection: sa.Connection, message_id: int) -> Any:
    query = sa.select(messages.c.id, messages.c.status).filter_by(source=f"{CORRECTED}{message_id}")
    return connection.execute(query).first()


def _has_active_correction(connection: sa.Connection, message_id: int) -> bool:
    while correction := _find_correction(connection, message_id):
        if correction.status != Status.CANCELLED:
            return True
        message_id = correction.id
    return False


def _update_version(connection: sa.Connection, stored: dict[str, Any], arrival: Arrival) -> None:
    if "id" in stored:
        change(connection, [stored["id"]], transport_version=arrival.transport_version)
    stored["transport_version"] = arrival.transport_version


def _requeue_failed(connection: sa.Connection, stored: dict[str, Any], *, include_cancelled: bool) -> None:
    """Whoever sends a failed payload again expects another attempt."""
    if "id" not in stored:
        return
    family = _list_family(connection, stored["id"])
    message_ids = [row.id for row in family if row.route and row.status == Status.PARKED]
    cancelled_ids = [
        row.id
        for row in family
        if include_cancelled and (row.status == Status.CANCELLED or row.has_cancelled_document)
    ]
    has_payload = sa.select(payloads.is_kept(message_payloads, sa.literal(stored["id"])))
    if cancelled_ids and connection.scalar(has_payload):
        message_ids += [each for each in cancelled_ids if not _find_correction(connection, each)]
        decisions.delete_decisions(connection, cancelled_ids, [decisions.DecisionType.CANCEL])
    if message_ids:
        change(connection, message_ids, status=Status.WAITING)


def _row(arrival: Arrival, transport_id: str, edition: int, now: datetime) -> dict[str, Any]:
    return {
        "route": arrival.route,
        "source": arrival.source,
        "transport_id": transport_id,
        "edition": edition,
        "transport_version": arrival.transport_version,
        "assigned_by": arrival.assigned_by,
        "partner": arrival.partner,
        "company": arrival.company,
        "properties": dict(arrival.properties),
        "checksum": arrival.payload.checksum,
        "size": arrival.payload.size,
        "status": arrival.status,
        "reason": arrival.reason,
        "cause": arrival.reason,
        "attempts": 0,
        "received_at": now,
    }


def hand_on(connection: sa.Connection, handed: Sequence[tuple[Message, str, str]]) -> None:
    """Gives each dispatched message a child on a route, with the rule that chose it."""
    shared = ("transport_id", "partner", "company", "properties", "checksum", "size", "received_at")
    rows = [
        {name: getattr(parent, name) for name in shared}
        | {"route": route, "source": f"dispatch:{parent.id}:{route}", "edition": 1, "parent_id": parent.id}
        | {"assigned_by": rule, "status": Status.WAITING.value, "attempts": 0}
        | {"corrects_id": parent.corrects_id}
        for parent, route, rule in handed
    ]
    bulk.insert(connection, messages, rows)


def versions(connection: sa.Connection, source: str) -> dict[str, str | None]:
    """The last version taken of each transport id of a source."""
    query = sa.select(messages.c.transport_id, messages.c.transport_version).filter_by(source=source)
    return dict(connection.execute(query.order_by(messages.c.edition)).all())


def get(connection: sa.Connection, message_id: int) -> Message:
    row = connection.execute(messages.select().where(messages.c.id == message_id)).first()
    if row is None:
        raise SetupError(f"There is no message {message_id}.")
    return Message(*row)


def list_with_payload(connection: sa.Connection, message_ids: Collection[int]) -> list[Message]:
    """Leave out the messages that have been removed, or whose payloads have."""
    has_payload = payloads.is_kept(message_payloads, sa.func.coalesce(messages.c.parent_id, messages.c.id))
    query = messages.select().where(bulk.is_among(connection, messages.c.id, message_ids), has_payload)
    return [Message(*row) for row in connection.execute(query.order_by(messages.c.id))]


def replaced_by(connection: sa.Connection, message: Message) -> list[Message]:
    """The message that this one corrects, the one that that corrects, and so on, as far as they are kept."""
    if not message.source.startswith(CORRECTED):
        return []
    row = connection.execute(
        messages.select().filter_by(id=int(message.source.removeprefix(CORRECTED)))
    ).first()
    return [Message(*row), *replaced_by(connection, Message(*row))] if row else []


def _due() -> sa.ColumnElement[bool]:
    in_time = messages.c.not_before.is_(None) | (messages.c.not_before <= datetime.now(UTC))
    return (messages.c.status == Status.WAITING) & in_time


def waiting(connection: sa.Connection, route: str, limit: int) -> list[Message]:
    query = messages.select().where(_due(), messages.c.route == route)
    return [Message(*row) for row in connection.execute(query.order_by(messages.c.id).limit(limit))]


def routes_with_waiting(connection: sa.Connection) -> set[str]:
    return set(connection.scalars(sa.select(messages.c.route).where(_due()).distinct()))


def change(connection: sa.Connection, message_ids: Collection[int], **values: Any) -> None:
    connection.execute(
        messages.update().where(bulk.is_among(connection, messages.c.id, message_ids)).values(values)
    )


def begin_attempt(connection: sa.Connection, message_ids: Collection[int]) -> None:
    """Delete the last attempt's results, except the outcomes of documents that a selection leaves out."""
    connection.execute(staged.delete().where(bulk.is_among(connection, staged.c.message_id, message_ids)))
    connection.execute(_DELETE_OUTCOMES.where(bulk.is_among(connection, outcomes.c.message_id, message_ids)))


def add_outcomes(connection: sa.Connection, results: Sequence[Outcome]) -> None:
    bulk.insert_named(connection, outcomes, results)


def change_outcomes(
    connection: sa.Connection, message_id: int, positions: Collection[int], **values: Any
) -> None:
    selected = outcomes.c.message_id == message_id, bulk.is_among(connection, outcomes.c.position, positions)
    connection.execute(outcomes.update().where(*selected).values(values))


def delete_outcomes(connection: sa.Connection, message_id: int) -> None:
    connection.execute(outcomes.delete().filter_by(message_id=message_id))


def outcomes_of(connection: sa.Connection, message_id: int) -> list[Outcome]:
    query = outcomes.select().where(outcomes.c.message_id == message_id).order_by(outcomes.c.position)
    return [Outcome(*row) for row in connection.execute(query)]


def finish(
    connection: sa.Connection, endings: Mapping[int, Ending], run_id: str | None, snapshot_id: int | None
) -> None:
    decisions.expire_decisions(connection, list(endings))
    alike: dict[Ending, list[int]] = {}
    for message_id, ending in endings.items():
        alike.setdefault(ending, []).append(message_id)
    ended = {"attempts": messages.c.attempts + 1, "finished_at": datetime.now(UTC)}
    for ending, message_ids in alike.items():
        more = {} if ending.status == Status.WAITING else ended
        change(connection, message_ids, **ending._asdict(), **more, run_id=run_id, snapshot_id=snapshot_id)
