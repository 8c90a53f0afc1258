"""One attempt's single mapping pass: all documents of a batch of messages, kept for the later steps."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched
from typing import Self

from integration_hub.flows.imports.identity import Fingerprint, ImportDocument
from integration_hub.flows.imports.payload_access import BATCH_BYTES
from integration_hub.flows.imports.readers import as_json
from integration_hub.mapping import Batch
from integration_hub.mapping.spool import Spool
from integration_hub.storage.store import Lease, message_log
from integration_hub.storage.store.messages import OPEN, Message, Status

_MAX_ROWS_IN_MEMORY = 50_000  # Further documents go to a temporary file.
_INSERT_ROWS = 1000


class StagedDocuments:
    """The documents in chunks, in the order of their messages and positions."""

    def __init__(self, batch: Sequence[Message], keeps_all_rows: bool) -> None:
        self.document_counts = Counter[int]()  # By message id.
        self.fingerprints: dict[int, list[Fingerprint]] = defaultdict(list)
        self._batch, self._keeps_all_rows = batch, keeps_all_rows
        self._spool = Spool()
        self._chunks: list[Sequence[ImportDocument] | int] = []  # In memory, or a ticket of the spool.
        self._row_count = 0
        self._intermediate: list[tuple[int, int]] = []  # A stage's number, and the ticket of its batch.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._spool.close()

    def add_chunk(self, documents: Sequence[ImportDocument], fingerprinted_ids: set[int]) -> None:
        """Fingerprints stay in memory, so only those of the messages in `fingerprinted_ids` are kept."""
        self.document_counts.update([document.message.id for document in documents])
        for document in documents if fingerprinted_ids else ():
            if document.message.id in fingerprinted_ids:
                self.fingerprints[document.message.id].append(document.fingerprint)
        is_in_memory = self._row_count < _MAX_ROWS_IN_MEMORY
        self._row_count += sum([document.row_count for document in documents])
        self._chunks.append(documents if is_in_memory else self._spool.put(documents))

    def add_intermediate(self, stage: int, batch: Batch) -> None:
        """Keep what a mapping before the last one produced, in case its message stays open."""
        if self._keeps_all_rows or self._batch[0].size <= BATCH_BYTES:
            self._intermediate.append((stage, self._spool.put(batch)))

    def iter_chunks(self) -> Iterator[Sequence[ImportDocument]]:
        return (self._spool.get(chunk) if isinstance(chunk, int) else chunk for chunk in self._chunks)

    def save_rows(self, lease: Lease, mapping_names: Sequence[str], statuses: Sequence[Status]) -> None:
        """Store what each mapping made of the messages that an operator may want to inspect."""
        kept_ids = {
            message.id
            for message, status in zip(self._batch, statuses, strict=True)
            if self._keeps_all_rows or (status in OPEN and message.size <= BATCH_BYTES)
        }
        if not (kept_ids and mapping_names):
            return

        def save_stage(stage: int, rows: Iterable[tuple[int, int, object]]) -> None:
            kept = ((id_, position, as_json(values)) for id_, position, values in rows if id_ in kept_ids)
            for chunk in batched(kept, _INSERT_ROWS):
                with lease.transaction() as connection:
                    message_log.add_staged(connection, stage, mapping_names[stage - 1], chunk)

        for stage, ticket in self._intermediate:
            mapped = self._spool.get(ticket).documents()
            save_stage(stage, ((self._batch[each.payload].id, each.position, each.values) for each in mapped))
        documents = (document for chunk in self.iter_chunks() for document in chunk)
        save_stage(len(mapping_names), ((each.message.id, each.position, each.values) for each in documents))
