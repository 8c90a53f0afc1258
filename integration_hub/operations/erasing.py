"""Erases what the store holds of one person or one reference."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple

import sqlalchemy as sa

from integration_hub.errors import SetupError
from integration_hub.project import Project
from integration_hub.storage.store import actions, erasures, expiry, payloads, traces
from integration_hub.storage.store.actions import SOMEONE, Action
from integration_hub.storage.store.counts import DELIVERIES, EVENTS, MESSAGES
from integration_hub.storage.store.needle import Needle

SHORTEST = 4  # A shorter text is in nearly every payload.
Kind = Literal["message", "delivery", "event"]


class Item(NamedTuple):
    kind: Kind
    id: int
    route: str
    status: str
    at: datetime
    erasable: bool  # Unfinished work stays, since other people's documents may wait in it.


@dataclass(frozen=True)
class Erasure:
    needle: Needle
    items: list[Item]
    mentions: int  # Errors, warnings and unsent alerts that quote it.
    unsearched: list[str]


def find(project: Project, *, reference: str | None = None, text: str | None = None) -> Erasure:
    """By a reference or by a text. It changes nothing."""
    sought = (reference or text or "").strip()
    if not sought or (reference and text):
        raise SetupError("Give either a reference or a text.")
    if text and len(sought) < SHORTEST:
        raise SetupError(f"A text of under {SHORTEST} characters would be found in other people's payloads.")
    needle, items = Needle(sought, whole=bool(reference)), list[Item]()
    with project.store.reading() as connection:
        found = traces.of_reference(connection, sought) if reference else traces.of_text(connection, needle)
        for kind, log, ids, is_erasable in (
            ("message", MESSAGES, erasures.family(connection, found.messages), expiry.message_is_settled()),
            ("delivery", DELIVERIES, found.deliveries, expiry.delivery_is_settled()),
            ("event", EVENTS, found.events, ~expiry.event_awaits_delivery()),
        ):
            own = log.table.c
            query = sa.select(sa.literal(kind), own.id, own.route, own.status, own[log.came], is_erasable)
            for some in erasures.batches(ids):
                items += map(Item._make, connection.execute(query.where(own.id.in_(some)).order_by(own.id)))
        return Erasure(needle, items, erasures.count_mentions(connection, needle), found.unsearched)


def erase(project: Project, erasure: Erasure, *, by: str = SOMEONE) -> list[Item]:
    """Erases what `find` showed as erasable, and nothing that came since. Returns what is left."""
    left = {(item.kind, item.id): item for item in erasure.items}
    for kind, remove, column in (
        ("message", erasures.erase_messages, "message_id"),
        ("delivery", erasures.erase_deliveries, "delivery_id"),
        ("event", erasures.erase_events, None),
    ):
        own = {item.id: item for item in erasure.items if item.kind == kind and item.erasable}
        for some in erasures.batches(own):
            with project.store.transaction() as connection:
                erased = [
                    left.pop((own[each].kind, each)) for each in remove(connection, some, erasure.needle)
                ]
                actions.record(connection, *_actions(by, erased, column))
    with project.store.transaction() as connection:
        erasures.erase_mentions(connection, erasure.needle)
        if erasure.mentions:
            actions.record(
                connection, Action(by, "erase", detail=f"Errors and warnings: {erasure.mentions:,}.")
            )
    payloads.sweep(project.store)
    return list(left.values())


def _actions(by: str, erased: list[Item], column: str | None) -> list[Action]:
    if column:
        return [Action(by, "erase", item.route, **{column: item.id}) for item in erased]  # type: ignore[arg-type]
    routes = Counter(item.route for item in erased)
    return [Action(by, "erase", route, detail=f"Events: {total:,}.") for route, total in routes.items()]
