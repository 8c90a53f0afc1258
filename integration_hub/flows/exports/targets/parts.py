"""The documents of a delivery that travel one by one."""

from collections.abc import Iterator
from itertools import batched
from typing import IO, Any

from integration_hub.flows.exports.outcome import Run
from integration_hub.storage.store import sent
from integration_hub.storage.store.deliveries import Delivery

Part = tuple[Any, bytes]  # A document's row in the store, and its payload.


def unsent(run: Run, delivery: Delivery, content: IO[bytes]) -> Iterator[list[Part]]:
    """In order, some hundreds at a time."""

    def part(document: Any) -> Part:
        content.seek(document.start)
        return document, content.read(document.size)

    for documents in sent.listed(run.project.store, delivery):
        for some in batched([each for each in documents if not (each.sent_at or each.refusal)], 500):
            yield list(map(part, some))
