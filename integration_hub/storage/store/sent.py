"""The documents in each delivery, and what the partner has of each route."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from itertools import batched, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from integration_hub.storage.store import Store, bulk
from integration_hub.storage.store.deliveries import SENT, UNRECORDED_MODES, Delivery
from integration_hub.storage.store.schema.exports import deliveries, sent_documents
from integration_hub.storage.store.schema.exports import delivery_documents as documents

DELETED, UNKNOWN = 0, 1  # In place of a digest.

_ROWS = 10_000


class SupersededDocument(NamedTuple):
    company: str
    key: str
    number: int  # In the older delivery.
    is_deleted: bool  # The partner's latest version is a deletion.


def add(
    connection: sa.Connection, delivery: Delivery, batches: Iterable[Mapping[str, Sequence[Any]]]
) -> None:
    """Each batch has the values of some documents, by column."""
    start = 1
    for columns in batches:
        numbers = range(start, start := start + len(columns["company"]))
        if numbers:
            bulk.insert_columns(
                connection,
                documents,
                {**columns, "delivery_id": [delivery.id] * len(numbers), "number": numbers},
            )


def copy(connection: sa.Connection, source: Delivery, target: Delivery) -> None:
    """The documents that `source` brought to the partner, as still to be sent by `target`."""
    names = ["number", "company", "key", "digest", "content_digest", "start", "size", "fields"]
    rows = sa.select(sa.literal(target.id), *(documents.c[name] for name in names)).where(_taken(source))
    connection.execute(documents.insert().from_select(["delivery_id", *names], rows))


def listed(store: Store, delivery: Delivery) -> Iterator[Sequence[sa.Row[*tuple[Any, ...]]]]:
    """A delivery's documents in order, some at a time. No read stays open while the caller works."""
    query = documents.select().filter_by(delivery_id=delivery.id).order_by(documents.c.number).limit(_ROWS)
    after = 0
    while True:
        with store.reading() as connection:
            rows = connection.execute(query.where(documents.c.number > after)).all()
        if not rows:
            return
        yield rows
        after = rows[-1].number


def record(connection: sa.Connection, delivery: Delivery, numbers: Sequence[int], **outcome: Any) -> None:
    """Notes that documents went, or with `refusal` that they will not."""
    values = outcome if "refusal" in outcome else outcome | {"sent_at": datetime.now(UTC)}
    update = documents.update().filter_by(delivery_id=delivery.id).values(values)
    for number_batch in batched(numbers, _ROWS):
        connection.execute(update.where(documents.c.number.in_(number_batch)))


def refused(connection: sa.Connection, delivery: Delivery) -> Sequence[sa.Row[*tuple[Any, ...]]]:
    query = documents.select().filter_by(delivery_id=delivery.id).where(documents.c.refusal.is_not(None))
    return connection.execute(query.order_by(documents.c.number)).all()


def remember(connection: sa.Connection, delivery: Delivery) -> None:
    names = ["company", "key", "digest", "content_digest", "partner_id"]
    rows = sa.select(sa.literal(delivery.route), *(documents.c[name] for name in names))
    dialect = sqlite if connection.dialect.name == "sqlite" else postgresql
    insert = dialect.insert(sent_documents).from_select(
        ["route", *names], rows.where(_taken(delivery), documents.c.key.is_not(None))
    )
    kept = sa.func.coalesce(insert.excluded.partner_id, sent_documents.c.partner_id)
    changes = {
        "digest": insert.excluded.digest,
        "content_digest": insert.excluded.content_digest,
        "partner_id": None if delivery.deletes else kept,
    }
    connection.execute(insert.on_conflict_do_update(index_elements=sent_documents.primary_key, set_=changes))


def forget_digests(connection: sa.Connection, route: str) -> None:
    """Each document then counts as changed, and keeps the partner's id."""
    known = sent_documents.update().filter_by(route=route).where(sent_documents.c.digest != DELETED)
    connection.execute(known.values(digest=UNKNOWN, content_digest=None))


def forget_digests_of(
    connection: sa.Connection, route: str, superseded: Iterable[SupersededDocument]
) -> None:
    """Make these documents count as changed."""
    for company, company_documents in groupby(superseded, attrgetter("company")):
        rows = [{"key": row.key, "digest": UNKNOWN, "content_digest": None} for row in company_documents]
        update_digests(connection, route, company, rows)


def update_digests(
    connection: sa.Connection, route: str, company: str, rows: Sequence[Mapping[str, Any]]
) -> None:
    """Set the `digest` and `content_digest` of each row's `key`."""
    update = sent_documents.update().filter_by(route=route, company=company, key=sa.bindparam("document_key"))
    if rows:
        connection.execute(
            update,
            [
                {"document_key": row["key"], "digest": row["digest"], "content_digest": row["content_digest"]}
                for row in rows
            ],
        )


def count_sent(connection: sa.Connection, route: str, companies: Sequence[str]) -> int:
    """Return the number of documents that the partner has."""
    table = sent_documents.c
    query = sa.select(sa.func.count()).where(
        table.route == route, table.company.in_(companies), table.digest != DELETED
    )
    return connection.execute(query).scalar_one()


def find_superseded(connection: sa.Connection, delivery: Delivery) -> list[SupersededDocument]:
    """Return the documents of `delivery` of which the partner has since received another version."""
    old, current, later = documents.c, sent_documents.c, documents.alias().c
    has_content_digests = (old.content_digest != UNKNOWN) & (current.content_digest != UNKNOWN)
    differs = sa.case(
        (has_content_digests, old.content_digest != current.content_digest),
        else_=old.digest != current.digest,
    )
    # A baseline changes the current digest too, but the partner receives nothing.
    was_sent_later = sa.exists().where(
        later.key == old.key,
        later.company == old.company,
        later.delivery_id > delivery.id,
        later.refusal.is_(None),
        deliveries.c.id == later.delivery_id,
        deliveries.c.route == delivery.route,
        deliveries.c.status.in_(SENT),
        deliveries.c.mode.not_in(UNRECORDED_MODES),
    )
    is_same_document = (
        (current.route == delivery.route) & (current.company == old.company) & (current.key == old.key)
    )
    query = (
        sa.select(old.company, old.key, old.number, current.digest == DELETED)
        .join_from(documents, sent_documents, is_same_document)
        .where(_taken(delivery), differs, was_sent_later | (current.digest == UNKNOWN))
    )
    return [SupersededDocument(*row) for row in connection.execute(query.order_by(old.number))]


def remembered(
    connection: sa.Connection, route: str, company: str, keys: Sequence[str] | None = None
) -> Iterator[Sequence[sa.Row[*tuple[Any, ...]]]]:
    """Key, digests and partner's id, of all documents or of those with these keys, some rows at a time."""
    table = sent_documents
    query = sa.select(table.c.key, table.c.digest, table.c.content_digest, table.c.partner_id)
    query = query.filter_by(route=route, company=company)
    if keys is None:
        yield from connection.execute(query.execution_options(yield_per=_ROWS)).partitions()
        return
    for some in batched(keys, _ROWS):
        yield connection.execute(query.where(table.c.key.in_(some))).all()


def _taken(delivery: Delivery) -> sa.ColumnElement[bool]:
    return (documents.c.delivery_id == delivery.id) & documents.c.refusal.is_(None)
