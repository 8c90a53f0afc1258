"""A reason as a partner may read it: what is wrong with its data, and nothing of our systems."""

from integration_hub.storage.store.messages import Message, Outcome, Status

NOT_TAKEN = "Our system did not take this. Ask us why, and quote the message_id."
_TEXT_BY_STATUS: dict[str, str] = {
    Status.HELD: "It concerns a document that we may have already, so a person will decide.",
    Status.UNASSIGNED: "We cannot tell what kind of message this is, so a person will look at it.",
}


def get_partner_reason(subject: Message | Outcome) -> str | None:
    """`partner_reason` is stored only for reason codes that are visible to partners."""
    if not subject.reason:
        return None
    return _TEXT_BY_STATUS.get(subject.status) or subject.partner_reason or NOT_TAKEN
