"""To a Service Bus queue or topic, with the same message ids on every attempt."""

from collections.abc import Sequence
from typing import IO

from integration_hub.connectors.service_bus import Outgoing, ServiceBus
from integration_hub.errors import DataError
from integration_hub.flows.exports.outcome import Run
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.targets.parts import Part, unsent
from integration_hub.storage.store import sent
from integration_hub.storage.store.deliveries import Delivery, Status

_LARGEST = 100 * 1024 * 1024  # On any tier.


def send(run: Run, _: Plan, delivery: Delivery, content: IO[bytes]) -> tuple[Delivery, Status]:
    bus = run.project.connector(delivery.connection, ServiceBus)

    def message(id: str, body: bytes, company: str, key: str | None = None) -> Outgoing:
        properties = {"route": delivery.route, "company": company, "key": key, "deleted": delivery.deletes}
        given = {name: value for name, value in properties.items() if value}
        return Outgoing(id, body, delivery.name or None, delivery.content_type, given)

    def send_parts(parts: Sequence[Part]) -> None:
        outcome = {}
        try:
            messages = [message(f"{delivery.token}-{d.number}", body, d.company, d.key) for d, body in parts]
            bus.send(delivery.place, messages)
        except DataError as error:
            if half := len(parts) // 2:  # One that is too large must not hold up the others.
                send_parts(parts[:half])
                send_parts(parts[half:])
                return
            outcome = {"refusal": str(error)}
        with run.lease.transaction() as connection:
            sent.record(connection, delivery, [document.number for document, _ in parts], **outcome)

    if delivery.each:
        for parts in unsent(run, delivery, content):
            send_parts(parts)
        return delivery, Status.DELIVERED
    try:
        if delivery.size > _LARGEST:
            raise DataError(f"The payload has {delivery.size:,} bytes, which no queue takes.")
        content.seek(0)
        bus.send(delivery.place, [message(delivery.token, content.read(), delivery.company)])
    except DataError as error:
        raise DataError(f"{error} Nothing was sent. For one message a document, set each: true.") from None
    return delivery, Status.DELIVERED
