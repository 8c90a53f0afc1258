"""One message: its documents, its payload and what people did to it."""

from typing import Any

from fastapi import APIRouter, Response

from integration_hub.errors import HubError
from integration_hub.flows.imports import corrections, replay
from integration_hub.flows.imports.plans import decode_plan
from integration_hub.operations.runs import standing_error
from integration_hub.storage.store import actions, message_log, messages, payloads
from integration_hub.storage.store.last_runs import Subject
from integration_hub.storage.store.message_log import Filter
from integration_hub.storage.store.messages import Message, Status
from integration_hub.storage.store.schema.imports import message_payloads
from integration_hub.web.console.fields import Id
from integration_hub.web.console.previews import Preview, start_of
from integration_hub.web.console.visit import ThisVisit, Visit, download

router = APIRouter()

_OUTCOMES = 200
_DOCUMENTS = 20
_MAPPED_HERE = 1 << 20  # A larger payload is not mapped for a look at its page.


@router.get("/{message_id:int}")
def show(visit: ThisVisit, message_id: Id) -> Response:
    preview, trouble = None, None
    with visit.project.store.reading() as connection:
        message = messages.get(connection, message_id)
        outcomes, counts = message_log.documents(connection, message_id, _OUTCOMES)
        children = list(message_log.search(connection, Filter(parent_id=message_id)))
        may_return = bool(message_log.count(connection, Filter([message_id], may_return=True)))
        history = actions.search(connection, message_id=message_id, limit=100)
        staged = message_log.staged_of(connection, message_id)
        try:
            start = start_of(payloads.parts(connection, message_payloads, message.origin_id))
            preview = Preview.of(start, corrections.encoding_of(visit.project.definitions, message, start))
        except HubError as error:
            trouble = str(error)
    plans = {outcome.position: decode_plan(outcome.plan) for outcome in outcomes if outcome.plan}
    held = [plans.get(outcome.position) for outcome in outcomes if outcome.status == Status.HELD]
    # The message's own button is offered only if it approves something. A handler's hold has no documents.
    can_apply = any(plan and not plan.needs_document_approval for plan in held) or (
        message.status == Status.HELD and not outcomes
    )
    return visit.page(
        "messages/message.html",
        message=message,
        outcomes=outcomes,
        counts=counts,
        children=children[::-1],
        history=history,
        staged={name: documents[:_DOCUMENTS] for name, documents in staged.items()},
        today=_mapped_today(visit, message) if preview and not staged else [],
        plans=plans,
        can_apply=can_apply and message.status != Status.CANCELLED,
        max_changes=_OUTCOMES,
        error=standing_error(visit.project.store, Subject("route", message.route)),
        preview=preview,
        trouble=trouble,
        most=_DOCUMENTS,
        may_return=may_return,
        can_correct=corrections.can_correct(message),
    )


def _mapped_today(visit: Visit, message: Message) -> list[dict[str, Any]]:
    try:
        return replay.mapped_today(visit.project, message, _DOCUMENTS) if message.size <= _MAPPED_HERE else []
    except HubError:  # A mapping that is broken today must not hide the message.
        return []


@router.get("/{message_id:int}/payload")
def payload(visit: ThisVisit, message_id: Id) -> Response:
    file = payloads.spool()
    with visit.project.store.reading() as connection:
        message = messages.get(connection, message_id)
        payloads.copy(connection, message_payloads, message.origin_id, file)
    return download(file, message.transport_id)
