"""Prints the outcomes of a message's documents, with their plans."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from integration_hub.cli.output import print_records, print_table, printable

if TYPE_CHECKING:
    from integration_hub.storage.store.messages import Outcome

_JSON_KEYS = ("message_id", "position", "reference", "status", "reason", "reason_code", "cause", "erp_number")


def describe_outcomes(outcomes: Sequence[Outcome]) -> dict[str, list[dict[str, Any]]]:
    """Return `documents` with their plans, and the `changes` of all plans, for JSON output."""
    from integration_hub.flows.imports.plans import decode_plan

    documents, changes = [], list[dict[str, Any]]()
    for outcome in outcomes:
        document = {name: getattr(outcome, name) for name in _JSON_KEYS} | {"plan": None}
        if outcome.plan:
            plan = decode_plan(outcome.plan)
            names = ("operation", "erp_number", "action", "summary", "needs_document_approval")
            document["plan"] = {name: getattr(plan, name) for name in names}
            changes += (
                {"message_id": outcome.message_id, "document": outcome.position, "change": change.type}
                | {
                    name: getattr(change, name)
                    for name in ("field", "line", "before", "after", "replaces_edit")
                }
                for change in plan.changes
            )
        documents.append(document)
    return {"documents": documents, "changes": changes}


def print_outcomes(outcomes: Sequence[Outcome], open_message_id: int | None = None) -> None:
    """With `open_message_id`, each held plan is followed by the command that approves it."""
    from integration_hub.flows.imports.plans import decode_plan

    columns = ["position", "reference", "status", "erp_number", "reason_code", "reason"]
    print_records([outcome._asdict() for outcome in outcomes], columns, as_json=False)
    for outcome in outcomes:
        subject = printable(f"Document {outcome.position} ({outcome.reference})")
        is_approvable = outcome.status == "held" and open_message_id
        if not outcome.plan:
            if is_approvable and not outcome.reason_code:
                print(f"\n{subject} has no plan yet. To compute it: ihub messages retry {open_message_id}")
            continue
        plan = decode_plan(outcome.plan)
        print(f"\n{subject}: the plan {printable(plan.summary)}.")
        if plan.changes:
            rows = [
                (change.type.value, change.label, change.before, change.after, change.note)
                for change in plan.changes
            ]
            print_table(["Change", "Field", "In the ERP", "In this document", "Note"], rows)
        if is_approvable:
            print(f"To approve it: ihub messages apply {open_message_id} --document {outcome.position}")
