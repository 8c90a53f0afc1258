"""`ihub messages`: what was received."""

import functools
import inspect
import sys
from annotationlib import Format
from collections.abc import Callable, Iterator
from dataclasses import asdict
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from integration_hub.cli.current import load_project, who
from integration_hub.cli.output import AsJson, Limit, note, print_json, print_record, print_records, printable
from integration_hub.cli.plans import describe_outcomes, print_outcomes
from integration_hub.cli.runs import process

if TYPE_CHECKING:
    from integration_hub.flows.imports.document_actions import DocumentAction
    from integration_hub.project import Project
    from integration_hub.storage.store.message_log import Filter
    from integration_hub.storage.store.messages import Message

app = typer.Typer(help="Find, inspect, retry and cancel received messages.", no_args_is_help=True)

MessageId = Annotated[int, typer.Argument(metavar="ID", min=1, max=2**63 - 1)]
Documents = Annotated[
    list[int] | None,
    typer.Option(metavar="N", min=1, max=2**31 - 1, help="Only this document, by its position in `show`."),
]


def _filter(
    project: Project,
    ids: Annotated[list[int] | None, typer.Argument(metavar="[ID]...", min=1, max=2**63 - 1)] = None,
    route: Annotated[str | None, typer.Option(help="Only this route's.")] = None,
    status: Annotated[list[str] | None, typer.Option(help="Such as waiting, parked, held or done.")] = None,
    only_open: Annotated[bool, typer.Option("--open", help="Parked, held or unassigned.")] = False,
    reference: Annotated[str | None, typer.Option(help="With a document of this reference.")] = None,
    number: Annotated[
        str | None, typer.Option(help="A reference, its first or last part, or an ERP number.")
    ] = None,
    partner: Annotated[str | None, typer.Option(help="From this connection.")] = None,
    company: str | None = None,
    cause: Annotated[str | None, typer.Option(help="With a cause that holds this text.")] = None,
    since: Annotated[datetime | None, typer.Option(metavar="DATE", help="In the hub's time zone.")] = None,
    until: Annotated[datetime | None, typer.Option(metavar="DATE", help="Up to, not including.")] = None,
) -> Filter:
    from zoneinfo import ZoneInfo

    from integration_hub.flows.imports import actions
    from integration_hub.storage.store import message_log, messages

    statuses = [*(status or []), *messages.OPEN * only_open]
    zone = ZoneInfo(project.definitions.hub.time_zone)
    since, until = (instant and instant.replace(tzinfo=instant.tzinfo or zone) for instant in (since, until))
    wanted = message_log.Filter(
        ids or (), route, statuses, partner, company, reference, cause, None, since, until, number=number
    )
    actions.check_names(project, wanted)
    return wanted


def _filtered(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command that takes a project and a filter the options that make the filter."""
    _, *options = inspect.signature(_filter, annotation_format=Format.FORWARDREF).parameters.values()
    _, _, *own = inspect.signature(command, annotation_format=Format.FORWARDREF).parameters.values()

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        with load_project() as project:
            command(project, _filter(project, *(given.pop(option.name) for option in options)), **given)

    vars(with_options)["__signature__"] = inspect.Signature([*options, *own])
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in [*options, *own]}
    return with_options


def _found(project: Project, wanted: Filter) -> Iterator[Message]:
    from integration_hub.storage.store import message_log

    with project.store.reading() as connection:
        yield from message_log.search(connection, wanted)


def _narrowed(wanted: Filter) -> Filter:
    if not any(vars(wanted).values()):
        raise typer.BadParameter("say which messages: by id, or by a filter such as --open or --route")
    return wanted


@app.command("list")
@_filtered
def list_messages(
    project: Project,
    wanted: Filter,
    contains: Annotated[
        str | None, typer.Option(help="With this text in the payload. Narrow it first.")
    ] = None,
    limit: Limit = 50,
    as_json: AsJson = False,
) -> None:
    """List and search messages, newest first."""
    from integration_hub.storage.store import message_log

    with project.store.reading() as connection:
        found = message_log.search(connection, wanted)
        shown = list(
            islice(message_log.containing(connection, found, contains) if contains else found, limit)
        )
        references = message_log.references(connection, [message.id for message in shown])
    records = [asdict(message) | {"reference": references.get(message.id)} for message in shown]
    print_records(
        records, ["id", "route", "transport_id", "reference", "received_at", "status", "reason"], as_json
    )


@app.command()
@_filtered
def causes(project: Project, wanted: Filter, as_json: AsJson = False) -> None:
    """Group what has not gone through by its cause."""
    from integration_hub.storage.store import message_log

    with project.store.reading() as connection:
        records = [asdict(cause) for cause in message_log.causes(connection, wanted)]
    print_records(records, ["route", "status", "messages", "documents", "cause"], as_json)


@app.command()
def show(
    message_id: MessageId,
    payload: Annotated[bool, typer.Option("--payload", help="Print the bytes as they arrived.")] = False,
    staged: Annotated[bool, typer.Option("--staged", help="Print what each mapping made of it.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show a message, what became of each of its documents, and the plans of those that are held."""
    from integration_hub.storage.store import message_log, messages, payloads, schema

    with load_project() as project, project.store.reading() as connection:
        message = messages.get(connection, message_id)
        if payload:
            payloads.copy(connection, schema.imports.message_payloads, message.origin_id, sys.stdout.buffer)
            return
        if staged:
            print_json(rows := message_log.staged_of(connection, message_id))
            if not rows:
                note(
                    "Staged rows are kept for open messages, or for all with keep_staged: true on the route."
                )
            return
        outcomes = messages.outcomes_of(connection, message_id)
    if as_json:
        print_json(asdict(message) | describe_outcomes(outcomes))
        return
    hidden = dict.fromkeys(["properties", "cause", "partner_reason"])
    print_record(asdict(message) | hidden | message.properties)
    if outcomes:
        print()
        print_outcomes(outcomes, message_id if message.status in messages.UNFINISHED else None)


@app.command()
def explain(message_id: MessageId) -> None:
    """Say which search definition or dispatch rule chose a message's route, and why the others did not."""
    from integration_hub.flows.imports import actions

    with load_project() as project:
        print(printable("\n".join(actions.explain(project, message_id))))


@app.command()
@_filtered
def retry(project: Project, wanted: Filter, document: Documents = None) -> None:
    """Process open messages again. Only the documents that failed are redone."""
    from integration_hub.flows.imports import actions

    if document:
        retried = [_act_on_documents(project, "retry", wanted, document)]
    elif not (retried := actions.retry(project, _narrowed(wanted), by=who())):
        note("No such message can be retried. Why: ihub messages show ID")
    _process_messages(project, retried)


@app.command()
@_filtered
def apply(project: Project, wanted: Filter, document: Documents = None) -> None:
    """Approve the plans of held documents, as `show` prints them, and write them into the ERP."""
    from integration_hub.flows.imports import actions, document_actions

    if document:
        _process_messages(project, [_act_on_documents(project, "apply", wanted, document)])
        return
    approval = actions.apply(project, _narrowed(wanted), by=who())
    if not approval.messages:
        note("No such message is held.")
    _process_messages(project, approval.messages)
    for line in document_actions.describe_unapproved(approval.unapproved):
        note(line)


def _act_on_documents(
    project: Project, action: DocumentAction, message_filter: Filter, positions: list[int]
) -> Message:
    from integration_hub.flows.imports.document_actions import act_on_documents

    other_options = [value for name, value in vars(message_filter).items() if name != "ids"]
    if len(message_filter.ids) != 1 or any(other_options):
        raise typer.BadParameter("--document goes with one message id, and with no filter")
    (message_id,) = message_filter.ids
    return act_on_documents(project, action, message_id, set(positions), by=who())


def _process_messages(project: Project, queued: list[Message]) -> None:
    from integration_hub.flows.imports import actions

    routes = actions.routes_to_run(project, queued)
    for name in sorted({message.route for message in queued} - routes):
        note(f"The route '{name}' has enabled: false, so its messages wait.")
    process(project, routes)


@app.command()
@_filtered
def cancel(project: Project, wanted: Filter, document: Documents = None) -> None:
    """Give up on open or waiting messages, or on some of their documents. Applied documents stay."""
    from integration_hub.flows.imports import actions

    if document:
        message = _act_on_documents(project, "cancel", wanted, document)
        print(f"Documents cancelled: {len(set(document))}. Message {message.id} is {message.status}.")
    else:
        print(actions.cancel(project, _narrowed(wanted), by=who()))


@app.command()
def correct(
    message_id: MessageId, file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)]
) -> None:
    """Put a corrected payload in an open or waiting message's place, as a new message, and process it."""
    from integration_hub.flows.imports import actions, corrections

    with load_project() as project, file.open("rb") as content:
        new = corrections.correct(project, message_id, content, by=who())
        print(f"Message {new.id} takes the place of message {message_id}.", flush=True)
        process(project, actions.routes_to_run(project, [new]))


@app.command()
@_filtered
def replay(project: Project, wanted: Filter, limit: Limit = 100, as_json: AsJson = False) -> None:
    """Run stored payloads through today's mapping, and show what would differ. Changes nothing."""
    from integration_hub.flows.imports import replay

    chosen = list(
        islice(
            (each for each in _found(project, wanted) if replay.replayable(project.definitions, each)), limit
        )
    )
    differences = [asdict(difference) for difference in replay.replay(project, chosen)]
    differing = {each["message_id"] for each in differences}
    note(f"Messages replayed: {len(chosen)}. With differences: {len(differing)}.")
    if differences or as_json:
        print_records(differences, ["message_id", "document", "field", "before", "after"], as_json)
