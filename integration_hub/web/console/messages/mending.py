"""What an operator does with messages."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from fastapi import APIRouter, Form, Response, UploadFile

from integration_hub.errors import DataError, HubError, SetupError
from integration_hub.flows.imports import actions, corrections, document_actions, with_targets
from integration_hub.flows.imports.corrections import Editable
from integration_hub.storage.store import messages, payloads
from integration_hub.storage.store.message_log import Filter
from integration_hub.storage.store.messages import Message
from integration_hub.storage.store.schema.imports import message_payloads
from integration_hub.web.console import runs
from integration_hub.web.console.fields import Id, Text
from integration_hub.web.console.messages.query import Search
from integration_hub.web.console.previews import SHOWN, start_of
from integration_hub.web.console.visit import ThisVisit, Visit
from integration_hub.wording import counted

router = APIRouter()

_NONE = {
    "retry": "Nothing was retried: no such message is open, or no route claims it yet. One that was"
    " corrected, or whose payload was removed, cannot come back.",
    "apply": "Nothing was applied: no such message is held.",
    "cancel": "Nothing was cancelled: no such message is open or waiting.",
}


class Choice(Search):
    """Messages by their ids, or with `all` every one up to that id that the search finds."""

    action: Literal["retry", "apply", "cancel"]
    id: list[Id] = []  # noqa: RUF012
    all: Id | None = None
    document: Id | None = None  # With one id: only the document at this position.
    plans: str | None = None  # The digests of the plans that the page showed, separated by commas.


@router.post("/act")
def act(visit: ThisVisit, choice: Annotated[Choice, Form()]) -> Response:
    seen_plans = None if choice.plans is None else choice.plans.split(",")
    if choice.document is not None and len(choice.id) == 1:
        message = document_actions.act_on_documents(
            visit.project,
            choice.action,
            choice.id[0],
            [choice.document],
            seen_plans=seen_plans,
            by=visit.name,
        )
        if choice.action == "cancel":
            return visit.back(f"Document {choice.document} cancelled.")
        return _process(visit, [message.route], f"Document {choice.document} put back in line.")
    if choice.all is not None and not choice.text:
        message_filter = replace(choice.filter(visit), up_to=choice.all)
    elif choice.id:
        message_filter = Filter(choice.id)
    else:
        return visit.back("Select some messages first.", failed=True)
    if choice.action == "cancel":
        counts = zip(
            actions.cancel(visit.project, message_filter, by=visit.name), ("message", "document"), strict=True
        )
        cancelled = " and ".join(counted(count, noun) for count, noun in counts if count)
        return visit.back(f"{cancelled} cancelled." if cancelled else _NONE["cancel"], failed=not cancelled)
    notes = []
    if choice.action == "apply":
        approval = actions.apply(visit.project, message_filter, seen_plans=seen_plans, by=visit.name)
        queued = approval.messages
        if approval.unapproved:
            count = counted(len(approval.unapproved), "held document")
            notes.append(f"Not applied: {count}. Open the message to review and apply each one.")
    else:
        queued = actions.retry(visit.project, message_filter, by=visit.name)
    if not queued:
        return visit.back(_NONE[choice.action], failed=True)
    summary = " ".join([f"{counted(len(queued), 'message')} put back in line.", *notes])
    return _process(visit, {each.route for each in queued}, summary)


@router.get("/upload")
def upload_form(visit: ThisVisit, route: Text = "") -> Response:
    routes = {name: own for name, own in visit.project.definitions.inbound.items() if own.enabled}
    companies = {entry.company for own in routes.values() for entry in own.receive if entry.company}
    return visit.page("messages/upload.html", routes=sorted(routes), route=route, companies=sorted(companies))


@router.post("/upload")
def upload(
    visit: ThisVisit, file: UploadFile, route: Annotated[Text, Form()], company: Annotated[Text, Form()] = ""
) -> Response:
    name = Path(file.filename or "upload")
    receipt = actions.upload(visit.project, route, name, company or None, file.file.read(), by=visit.name)
    said = "The same file had arrived before." if receipt.redelivered else "The file is stored."
    return _process(visit, [route], said, f"/messages/{receipt.message_id}")


@router.get("/{message_id:int}/correct")
def correction_form(visit: ThisVisit, message_id: Id) -> Response:
    message, editable = _editable(visit, message_id)
    return visit.page("messages/correct.html", message=message, editable=editable)


@router.post("/{message_id:int}/correct")
def correct(
    visit: ThisVisit, message_id: Id, file: UploadFile | None = None, text: Annotated[str, Form()] = ""
) -> Response:
    if file and file.filename:
        content = file.file.read()
    elif text and (editable := _editable(visit, message_id)[1]):
        content = editable.edited(text)
    else:
        raise DataError("Choose the corrected file.")
    new = corrections.correct(visit.project, message_id, content, by=visit.name)
    return _process(visit, [new.route], f"It takes the place of message {message_id}.", f"/messages/{new.id}")


def _editable(visit: Visit, message_id: int) -> tuple[Message, Editable | None]:
    with visit.project.store.reading() as connection:
        message = messages.get(connection, message_id)
        if not corrections.can_correct(message):
            raise SetupError(f"Message {message_id} is {message.status}, so it cannot be corrected.")
        if message.size > SHOWN:
            return message, None
        content = start_of(payloads.parts(connection, message_payloads, message.origin_id))
    return message, Editable.of(content, corrections.encoding_of(visit.project.definitions, message, content))


def _process(visit: Visit, route_ids: Iterable[str], said: str, to: str | None = None) -> Response:
    """The messages are stored by now, so a run that fails only delays them."""
    notes, failed = [said], False
    for route_id in with_targets(visit.project, route_ids):
        try:
            notes.append(runs.start(visit, route_id, {"receive": False}))
        except HubError as error:
            notes.append(f"{str(error).rstrip('.')}. The messages wait for its next run.")
            failed = True
    return visit.back(" ".join(notes), to, failed=failed)
