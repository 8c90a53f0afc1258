"""To a web API, with the same idempotency key on every attempt."""

import json
from collections.abc import Mapping
from functools import partial
from typing import IO, Any
from urllib.parse import quote, unquote, urlsplit

from integration_hub.config.routes.export_targets import PARTNER_ID, Call, placeholders
from integration_hub.connectors.http import Answer, Http
from integration_hub.errors import DataError, HubError, SetupError, UnknownOutcomeError
from integration_hub.flows.exports.naming import fill
from integration_hub.flows.exports.outcome import Run
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.targets.parts import unsent
from integration_hub.flows.exports.targets.responses import classify_response
from integration_hub.storage.store import deliveries, sent
from integration_hub.storage.store.deliveries import Delivery, Status

_UNKNOWN = ""  # In place of the id of a document that the partner took without giving one.


def send(run: Run, plan: Plan, delivery: Delivery, content: IO[bytes]) -> tuple[Delivery, Status]:
    """The delivery is `uploaded` for as long as one of its requests may have landed unanswered."""

    def commit(status: Status) -> None:
        with run.lease.transaction() as connection:
            deliveries.update(connection, delivery, status=status)

    sender = _Sender(run, plan, delivery)
    commit(Status.UPLOADED)
    try:
        return delivery, _send(run, plan, delivery, content, sender)
    except HubError as error:
        if not (sender.repeating or isinstance(error, UnknownOutcomeError)):
            commit(Status.PREPARED)
        raise


def _send(run: Run, plan: Plan, delivery: Delivery, content: IO[bytes], sender: _Sender) -> Status:
    if not delivery.each:
        content.seek(0)
        answer = sender.create(delivery.token, content.read(), plan.bound(delivery.company))
        return Status.DELIVERED if answer else Status.UNCONFIRMED
    for parts in unsent(run, delivery, content):
        for document, body in parts:
            outcome: dict[str, str | None]
            try:
                outcome = {"partner_id": sender.send(document, body)}
            except DataError as error:
                outcome = {"refusal": str(error)}
            sender.repeating = True  # Until the store has the outcome.
            with run.lease.transaction() as connection:
                sent.record(connection, delivery, [document.number], **outcome)
            sender.repeating = False
    return Status.DELIVERED


class _Sender:
    def __init__(self, run: Run, plan: Plan, delivery: Delivery) -> None:
        self._run, self._plan, self._delivery = run, plan, delivery
        self._api = run.project.connector(delivery.connection, Http)
        self._settings = plan.route.deliver
        self.repeating = delivery.status == Status.UPLOADED  # The next request may have landed before.

    def send(self, document: Any, body: bytes) -> str | None:
        """Creates, updates or deletes one document. Returns the partner's id, if it is new."""
        known = self._known(document)
        values = self._plan.bound(document.company) | json.loads(document.fields)
        values[PARTNER_ID] = known and known.partner_id
        key = f"{self._delivery.token}-{document.number}"
        call = self._settings.delete if self._delivery.deletes else known and self._settings.update
        if self._delivery.deletes and not call:
            raise SetupError(f"{self._delivery.route} has a deletion to send, and no delete in its deliver.")
        if call and PARTNER_ID in placeholders(call.path):
            if values[PARTNER_ID] == _UNKNOWN:
                raise DataError("The partner has this document, but its answer gave no id to address it by.")
            call = call if values[PARTNER_ID] else None  # The hub never created it there.
        if self._delivery.deletes:
            if call:
                self.request(call, key, None if call.method == "DELETE" else body, values, 404, 410)
            return None
        if call:
            if self.request(call, key, body, values, 404).status == 404:
                raise DataError(
                    f"The partner answered 404 to {call.method} {call.path}: it lacks this document."
                )
            return None
        # An address with a value of the document's own can be wrong for that document alone.
        own = json.loads(document.fields).keys() & placeholders(self._settings.path)
        answer = self.create(key, body, values, *[404] * bool(own))
        if not answer:
            self._run.result.warn_of_row(
                f"Document {document.key or document.number} was repeated after a lost answer, and got 409."
                " The partner most likely has it, so it is not sent again."
            )
            return _UNKNOWN if self._settings.partner_id else None
        if answer.status == 404:
            raise DataError(f"The partner answered 404 to {self._settings.path} with this document's values.")
        return self._partner_id(answer, document)

    def create(self, key: str, body: bytes, values: Mapping[str, Any], *accept: int) -> Answer | None:
        """None if it conflicts with its own first attempt. Refused, it would go again under a new key."""
        call = Call(method=self._settings.method, path=self._settings.place)
        answer = self.request(call, key, body, values, *accept, *[409] * self.repeating)
        return None if answer.status == 409 else answer

    def request(
        self, call: Call, key: str, body: bytes | None, values: Mapping[str, Any], *accept: int
    ) -> Answer:
        path = fill(call.path, {"counter": self._delivery.counter, **values}, _for_an_address)
        headers = {} if body is None else {"Content-Type": self._delivery.content_type}
        return self._api.request(
            call.method,
            path,
            headers=headers,
            content=body,
            idempotency_key=key,
            accept=accept,
            classify=partial(classify_response, self._settings),
        )

    def _known(self, document: Any) -> Any:
        if document.key is None or not (self._settings.update or self._settings.delete):
            return None
        with self._run.project.store.reading() as connection:
            [rows] = sent.remembered(connection, self._delivery.route, document.company, [document.key])
        return next((row for row in rows if row.digest != sent.DELETED), None)

    def _partner_id(self, answer: Answer, document: Any) -> str | None:
        if not (place := self._settings.partner_id):
            return None
        try:
            if place == "location":
                found = unquote(urlsplit(answer.headers["Location"]).path.rstrip("/").rpartition("/")[2])
            else:
                found = answer.json()
                for step in place.strip("/").split("/"):
                    found = found[int(step) if isinstance(found, list) else step]
        except DataError, LookupError, TypeError, ValueError:
            found = None
        if found in (None, "") or isinstance(found, dict | list):
            self._run.result.warn_of_row(
                f"The answer for {document.key} has no id at {place}, so it cannot be updated."
            )
            return _UNKNOWN
        return str(found)


def _for_an_address(name: str, text: str) -> str:
    if not text.strip("."):  # The address would be that of the whole collection.
        raise DataError(f"{{{name}}} is '{text}', which cannot stand in an address.")
    return quote(text, safe="")
