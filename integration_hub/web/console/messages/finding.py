"""The list of messages, and their errors by cause."""

from dataclasses import dataclass, replace
from itertools import islice
from typing import Annotated

import sqlalchemy as sa
from fastapi import APIRouter, Query, Response

from integration_hub.flows.imports.reasons import DOCUMENT_APPROVAL_CODES
from integration_hub.storage.store import message_log, messages
from integration_hub.storage.store.message_log import Filter
from integration_hub.storage.store.messages import UNFINISHED, Message
from integration_hub.web.console.fields import PAGE, Id, Text
from integration_hub.web.console.messages.query import STATUSES, Search
from integration_hub.web.console.visit import ThisVisit

router = APIRouter()

# What one page of a search within payloads reads.
_READ_MESSAGES = 1000
_READ_BYTES = 16 << 20
_CAUSES = 200


class Paged(Search):
    before: Id | None = None


@dataclass(frozen=True)
class Page:
    messages: list[Message]
    older: int | None  # The next page starts after this message.
    read: int | None = None  # How many payloads were searched.


def listing(visit: ThisVisit, search: Annotated[Paged, Query()]) -> Response:
    wanted = search.filter(visit)
    with visit.project.store.reading() as connection:
        up_to = message_log.newest_id(connection)
        before = messages.get(connection, search.before) if search.before else None
        page = _page(connection, wanted, search.text, before)
        # A payload that could not be read has no reference yet, and that is the one that people look for.
        unread = bool(search.number and not (page.messages or search.text or before))
        if unread:
            statuses = [s for s in UNFINISHED if s in (wanted.statuses or [s])]
            others = replace(wanted, number=None, statuses=statuses)
            page = Page(_page(connection, others, search.number, None).messages if statuses else [], None)
        references = message_log.references(connection, [message.id for message in page.messages])
    routes = visit.project.definitions.inbound
    return visit.page(
        "messages/list.html",
        search=search,
        page=page,
        unread=unread,
        references=references,
        up_to=up_to,
        routes=sorted(routes),
        partners=sorted({route.connection for route in routes.values()}),
        statuses=list(STATUSES),
    )


def _page(connection: sa.Connection, wanted: Filter, text: str, before: Message | None) -> Page:
    size = _READ_MESSAGES if text else PAGE
    found = list(islice(message_log.search(connection, wanted, before=before, page=size + 1), size + 1))
    if not text:
        return Page(found[:PAGE], found[PAGE - 1].id if found[PAGE:] else None)
    read: list[Message] = []
    left = _READ_BYTES
    for message in found[:size]:
        if (left := left - message.size) < 0 and read:
            break
        read.append(message)
    hits = list(islice(message_log.containing(connection, read, text), PAGE + 1))
    if hits[PAGE:]:
        return Page(hits[:PAGE], hits[PAGE - 1].id)
    return Page(hits, read[-1].id if len(read) < len(found) else None, len(read))


@router.get("/causes")
def causes(visit: ThisVisit, route: Text = "") -> Response:
    with visit.project.store.reading() as connection:
        up_to = message_log.newest_id(connection)
        found = message_log.causes(connection, Filter(route=route or None))
    return visit.page(
        "messages/causes.html",
        causes=found[:_CAUSES],
        document_approval_codes=DOCUMENT_APPROVAL_CODES,
        more=len(found[_CAUSES:]),
        up_to=up_to,
        route=route,
        routes=sorted(visit.project.definitions.inbound),
    )
