"""Finds the places in the store that hold a text or a reference."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby
from typing import Any

import sqlalchemy as sa

from integration_hub.errors import DataError
from integration_hub.storage.store import payloads
from integration_hub.storage.store.needle import Needle, cases
from integration_hub.storage.store.schema.exports import (
    deliveries,
    delivery_documents,
    delivery_payloads,
    export_events,
)
from integration_hub.storage.store.schema.imports import claims, message_payloads, messages, outcomes, staged

_ZIP, _PARQUET = b"PK\x03\x04", b"PAR1"
_MOST_UNPACKED = 4 << 30
_ROWS = 200  # Of payloads, each up to a megabyte.


@dataclass
class Traces:
    """Ids."""

    messages: set[int] = field(default_factory=set)
    deliveries: set[int] = field(default_factory=set)
    events: set[int] = field(default_factory=set)
    unsearched: list[str] = field(default_factory=list)  # Payloads that could not be looked into.


def of_reference(connection: sa.Connection, reference: str) -> Traces:
    """A reference or key that is this one, or has it as one of its parts."""

    def having(key: sa.Column[int], column: sa.Column[str], separator: str) -> set[int]:
        parts = separator + column + separator
        found = (
            parts.icontains(f"{separator}{each}{separator}", autoescape=True) for each in cases(reference)
        )
        return set(connection.scalars(sa.select(key).where(sa.or_(*found))))

    return Traces(
        having(outcomes.c.message_id, outcomes.c.reference, "/"),
        having(delivery_documents.c.delivery_id, delivery_documents.c.key, "|"),
        having(export_events.c.id, export_events.c.key, "|"),
    )


def of_text(connection: sa.Connection, needle: Needle) -> Traces:
    def having(key: sa.Column[int], *names: str) -> set[int]:
        return {row[0] for row in rows_with(connection, needle, [key], names)}

    found = Traces(
        having(messages.c.id, "transport_id", "properties", "reason")
        | having(outcomes.c.message_id, "reference", "reason", "plan")
        | having(claims.c.message_id, "base", "rollback", "held_base")
        | having(staged.c.message_id, "content"),
        having(deliveries.c.id, "reason")
        | having(delivery_documents.c.delivery_id, "key", "fields", "refusal"),
        having(export_events.c.id, "key", "reason", "body"),
    )
    for table, ids in ((message_payloads, found.messages), (delivery_payloads, found.deliveries)):
        for owner_id, holds in _search_payloads(connection, table, needle):
            if holds:
                ids.add(owner_id)
            elif holds is None:
                found.unsearched.append(f"{table.name.removesuffix('_payloads')} {owner_id}")
    return found


def rows_with(
    connection: sa.Connection,
    needle: Needle,
    keys: Iterable[sa.ColumnElement[Any]],
    names: Iterable[str],
    *conditions: sa.ColumnElement[bool],
) -> list[tuple[Any, ...]]:
    """The keys of the rows that hold the text in one of these columns. No database folds case as we must."""
    selected = list(keys)
    columns = [sa.cast(selected[0].table.c[name], sa.Text) for name in names]
    query = sa.select(*selected, *columns).where(sa.or_(*(c.is_not(None) for c in columns)), *conditions)
    rows, width = connection.execute(query.execution_options(yield_per=1000)), len(selected)
    found: list[tuple[Any, ...]] = []
    for page in rows.partitions():
        texts = ["\n".join(filter(None, row[width:])) for row in page]
        if needle.is_in("\n".join(texts)):  # Few pages hold it.
            found += (tuple(row[:width]) for row, text in zip(page, texts, strict=True) if needle.is_in(text))
    return found


def _search_payloads(
    connection: sa.Connection, table: sa.Table, needle: Needle
) -> Iterator[tuple[int, bool | None]]:
    """Each payload's owner, and whether it holds the text. None where that cannot be told."""
    query = sa.select(table.c.owner_id, table.c.content, table.c.path).order_by(
        table.c.owner_id, table.c.part
    )
    rows = connection.execute(query.execution_options(yield_per=_ROWS))
    for owner_id, own in groupby(rows, key=lambda row: row[0]):
        parts = chain.from_iterable(
            payloads.parts(connection, table, owner_id) if path else [content] for _, content, path in own
        )
        holds = None
        with suppress(DataError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
            holds = _holds(parts, needle)
        yield owner_id, holds


def _holds(rest: Iterator[bytes], needle: Needle) -> bool | None:
    parts = chain([start := next(rest)], rest)
    if not start.startswith(_ZIP):
        return needle.is_among(parts) or (None if start.startswith(_PARQUET) else False)
    with payloads.spool() as file:
        file.writelines(parts)
        with zipfile.ZipFile(file) as workbook:
            if sum(member.file_size for member in workbook.infolist()) > _MOST_UNPACKED:
                return None
            for member in workbook.infolist():
                with workbook.open(member) as content:
                    if needle.is_among(iter(partial(content.read, payloads.PART_SIZE), b"")):
                        return True
    return False
