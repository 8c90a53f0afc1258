"""What a mapping or handler gets to see of a stored message."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from integration_hub.storage.store import Store, payloads
from integration_hub.storage.store.messages import Message
from integration_hub.storage.store.schema.imports import message_payloads

BATCH_BYTES = 8 * 1024 * 1024  # A larger message is streamed on its own.

Content = bytes | IO[bytes]


def limit_batch(candidates: list[Message]) -> list[Message]:
    """Return the first messages that fit into one batch, and at least one."""
    size = 0
    for count, message in enumerate(candidates):
        size += message.size
        if size > BATCH_BYTES:
            return candidates[: max(count, 1)]
    return candidates


@contextmanager
def open_payloads(store: Store, batch: Sequence[Message]) -> Iterator[Sequence[Content]]:
    contents: Sequence[Content]
    with payloads.spool() as file:
        with store.reading() as connection:
            if batch[0].size <= BATCH_BYTES:
                contents = payloads.load(connection, message_payloads, [each.origin_id for each in batch])
            else:
                payloads.copy(connection, message_payloads, batch[0].origin_id, file)
                contents = [file]
        yield contents


def properties_of(message: Message) -> dict[str, str | None]:
    own = {"id": message.transport_id, "partner": message.partner, "company": message.company or None}
    return message.properties | own
