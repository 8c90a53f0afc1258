"""A person's correction of a payload. It becomes a new message, and what the partner sent stays as it was."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import IO

from integration_hub.config.definitions import Definitions, find
from integration_hub.config.routes import DispatchRoute
from integration_hub.errors import DataError, SetupError
from integration_hub.flows.imports import document_actions
from integration_hub.project import Project
from integration_hub.storage.store import actions, messages
from integration_hub.storage.store.actions import SOMEONE, Action
from integration_hub.storage.store.messages import UNFINISHED, Arrival, Message, Status
from integration_hub.storage.store.payloads import Payload

_XML_ENCODING = re.compile(rb"""<\?xml[^>]{1,100}encoding\s*=\s*["']([\w-]+)""")


def can_correct(message: Message) -> bool:
    return bool(message.route) and message.status in UNFINISHED


def correct(project: Project, message_id: int, content: bytes | IO[bytes], *, by: str = SOMEONE) -> Message:
    """Cancels the message, and returns the one that waits in its place."""
    payload = Payload.of(content)
    with project.store.reading() as connection:
        route = messages.get(connection, message_id).route
    with project.store.lock(f"route/{route}") as lease, lease.transaction() as connection:
        old = messages.get(connection, message_id)
        if not can_correct(old):
            raise SetupError(
                f"Message {old.id} is {old.status}. Only an unfinished one with a route can be corrected."
            )
        find("import route", route, project.definitions.inbound)
        if payload.checksum == old.checksum:
            raise DataError("This payload is the same as the message's. To try that again, retry it.")
        source = f"{messages.CORRECTED}{old.id}"
        arrival = Arrival(
            route, source, old.transport_id, old.partner, old.company, payload, None, old.properties
        )
        new_id = messages.add(connection, arrival).message_id
        # Or it would count as the newest, and overwrite a version that came after the one that it corrects.
        messages.change(connection, [new_id], corrects_id=old.root_id)
        document_actions.inherit_cancellations(connection, old, new_id)
        messages.change(connection, [old.id], status=Status.CANCELLED, finished_at=datetime.now(UTC))
        actions.record(
            connection,
            Action(by, "correct", route, old.id, related_id=new_id),
            Action(by, "submit", route, new_id, related_id=old.id),
        )
        return messages.get(connection, new_id)


def encoding_of(definitions: Definitions, message: Message, start: bytes) -> str:
    """The one in which the route reads this payload: its format's, or else that which XML declares."""
    route = definitions.inbound.get(message.route)
    if isinstance(route, DispatchRoute):
        settings: object = route.format
    else:
        settings = definitions.mappings[route.mapping[0]].format if route and route.mapping else None
    declared = _XML_ENCODING.match(start)
    return getattr(settings, "encoding", None) or (declared[1].decode() if declared else "utf-8")


@dataclass(frozen=True)
class Editable:
    """A payload as text for a browser's form, which spells every line end as CR LF."""

    text: str
    encoding: str
    line_end: str

    @classmethod
    def of(cls, content: bytes, encoding: str) -> Editable | None:
        """None if the way through a form would change more than the person does."""
        try:
            text = content.decode(encoding)
            found = cls(text, encoding, "\r\n" if "\r\n" in text else "\n")
            return found if "\0" not in text and found.edited(text) == content else None
        except UnicodeError, LookupError:
            return None

    def edited(self, text: str) -> bytes:
        try:
            return re.sub("\r\n?|\n", self.line_end, text).encode(self.encoding)
        except UnicodeEncodeError as error:
            raise DataError(
                f"The payload is in {self.encoding}, which lacks '{error.object[error.start]}'."
            ) from None
