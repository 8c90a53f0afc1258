"""What becomes of a message whose file may have been incomplete when it was read.

Such a message is *deferred*: it is stored, and not processed until its file has stopped changing.
"""

import mimetypes
from collections.abc import Collection
from dataclasses import replace
from datetime import UTC, datetime

import sqlalchemy as sa

from integration_hub.storage.store import message_log, messages, payloads
from integration_hub.storage.store.message_log import Filter
from integration_hub.storage.store.messages import Arrival, Status
from integration_hub.storage.store.payloads import Payload
from integration_hub.storage.store.schema.imports import message_payloads

# Only a look at the file ends a deferral. With a real deadline, an outage would let half a file through.
_DEFERRED_UNTIL = datetime(9999, 1, 1, tzinfo=UTC)
_LINE_ENDS = (b"\n", b"\r", b"\n\0", b"\r\0", b"\x1a")  # With UTF-16LE's, and the end-of-file mark of DOS.
_LINE_FORMATS = {"csv", "fixed"}


def lacks_line_end(name: str, payload: Payload, formats: Collection[str | None]) -> bool:
    """Whether the last record may be cut off and still be readable. A format of None is a handler's."""
    is_text = mimetypes.guess_file_type(name)[0] in ("text/csv", "text/plain", "text/tab-separated-values")
    if _LINE_FORMATS.isdisjoint(formats) and not (None in formats and is_text):
        return False
    payload.file.seek(max(0, payload.size - 2))
    return not payload.file.read().endswith(_LINE_ENDS)


def extends_message(connection: sa.Connection, payload: Payload, message_id: int) -> bool:
    """Whether `payload` starts with the message's bytes, apart from zeros that were not yet written."""
    if not connection.scalar(sa.select(payloads.is_kept(message_payloads, sa.literal(message_id)))):
        return False
    payload.file.seek(0)
    parts = payloads.parts(connection, message_payloads, message_id)
    matches = [payload.file.read(len(part)).startswith(part.rstrip(b"\0")) for part in parts]
    return all(matches)


def defer_message(connection: sa.Connection, message_id: int, stall_seconds: float) -> None:
    reason = f"The file may be incomplete. It is processed once it has not changed for {stall_seconds:g} s."
    messages.change(connection, [message_id], not_before=_DEFERRED_UNTIL, reason=reason)


def release_message(connection: sa.Connection, message_id: int) -> None:
    if _is_deferred(messages.get(connection, message_id)):
        messages.change(connection, [message_id], not_before=None, reason=None)


def park_deferred_message(connection: sa.Connection, message_id: int) -> None:
    reason = (
        "The file may be incomplete, and it was removed or replaced before max_stall had passed."
        " Retry this message if its payload is complete, and cancel it if not."
    )
    if _is_deferred(messages.get(connection, message_id)):
        parked = {"status": Status.PARKED, "reason": reason, "cause": reason}
        messages.change(connection, [message_id], not_before=None, **parked)


def supersede_message(
    connection: sa.Connection, message_id: int, arrival: Arrival
) -> tuple[Arrival, str | None]:
    """Cancels what is unfinished of a message whose file has grown into `arrival`.

    Returns the arrival to store, and a warning unless the message was deferred.
    """
    message = messages.get(connection, message_id)
    family = [message, *message_log.search(connection, Filter(parent_id=message_id))]
    growth = f"{arrival.transport_id} was still being written when message {message_id} was read from it"
    messages.change(
        connection,
        [member.id for member in family if member.status in messages.UNFINISHED],
        status=Status.CANCELLED,
        reason=f"{growth}. A later message has the whole file.",
        not_before=None,
        finished_at=datetime.now(UTC),
    )
    if _is_deferred(message):
        return arrival, None
    was_unreadable = message.status == Status.PARKED and message.cause is not None
    if not arrival.reapplying_routes and not was_unreadable:
        reason = (
            f"{growth}, and the route has no reference by which to recognise what that message applied."
            " Correct this message so that it has only the rest, or retry it to process all of it."
        )
        arrival = replace(arrival, status=Status.PARKED, reason=reason)
    return arrival, f"{growth}, so it was read again. Raise min_age, or use a marker."


def _is_deferred(message: messages.Message) -> bool:
    return message.status == Status.WAITING and message.not_before == _DEFERRED_UNTIL
