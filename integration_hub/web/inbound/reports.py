"""What a partner is told of a message."""

import sqlalchemy as sa
from pydantic import BaseModel, Field

from integration_hub.errors import SetupError
from integration_hub.project import Project
from integration_hub.storage.store import Store, message_log, messages
from integration_hub.storage.store.messages import Message, Outcome, Status
from integration_hub.web.inbound import storing
from integration_hub.web.inbound.reasons import get_partner_reason


class Document(BaseModel):
    reference: str | None = Field(description="Your number for the document.")
    status: str
    reason: str | None
    erp_number: str | None = Field(description="The ERP's number for it, once it has landed.")


class Report(BaseModel):
    message_id: int
    status: str = Field(
        description=f"One of: {', '.join(one for one in Status if one != Status.DISPATCHED)}."
    )
    status_url: str = ""
    redelivered: bool = Field(default=False, description="This call repeated an earlier one.")
    reasons: list[str] = Field(default_factory=list, description="Why documents have not landed.")
    documents: list[Document] = Field(default_factory=list)


class Refusal(BaseModel):
    detail: str
    reasons: list[str] = Field(default_factory=list)


def report_on(project: Project, partner: str, message_id: int) -> Report | None:
    """None unless this partner sent the message."""
    with project.store.reading() as connection:
        try:
            message = messages.get(connection, message_id)
        except SetupError:
            return None
        if not message.source.startswith(storing.source(partner)):
            return None
        handled = _children(connection, message_id) or [message]
        status = min((Status(one.status) for one in handled), key=list(Status).index)
        report = Report(message_id=message_id, status=status)
        # A waiting message's reasons may tell of an outage, which is not the partner's business.
        for one in (one for one in handled if one.status != Status.WAITING):
            outcomes = [
                each._replace(reason=get_partner_reason(each))
                for each in messages.outcomes_of(connection, one.id)
            ]
            report.documents += map(_document, outcomes)
            open_reasons = [each.reason for each in outcomes if each.status in messages.OPEN]
            # A message's own reason repeats those of its documents, unless it failed as a whole.
            is_whole = not outcomes or one.status == Status.PARKED
            other_reasons = [get_partner_reason(one)] if is_whole else [each.reason for each in outcomes]
            report.reasons += filter(None, open_reasons or other_reasons)
    report.reasons = list(dict.fromkeys(report.reasons))
    return report


def dispatched_as(store: Store, message_id: int) -> list[Message]:
    """The messages that a dispatch route has made of this one."""
    with store.reading() as connection:
        return _children(connection, message_id)


def _document(outcome: Outcome) -> Document:
    # The ERP's document that an unapplied one collides with may be another partner's.
    number = outcome.erp_number if outcome.status in (Status.DONE, Status.DUPLICATE) else None
    return Document(
        reference=outcome.reference, status=outcome.status, reason=outcome.reason, erp_number=number
    )


def _children(connection: sa.Connection, message_id: int) -> list[Message]:
    return list(message_log.search(connection, message_log.Filter(parent_id=message_id)))[::-1]
