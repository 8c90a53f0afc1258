"""The entry point: payloads in, batches out."""

import io
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import IO

from integration_hub.config.mapping import Mapping, chain_problems
from integration_hub.config.mapping.formats import Json, Xml
from integration_hub.config.mapping.levels import DOCUMENTS
from integration_hub.config.mapping.model import find_dates_without_zone
from integration_hub.errors import SetupError
from integration_hub.mapping.batch import Batch, Problem
from integration_hub.mapping.collector import each_paused, paused
from integration_hub.mapping.formats.diagnosis import HEAD_SIZE, explain_problem
from integration_hub.mapping.formats.json import JsonSyntax
from integration_hub.mapping.formats.records import RecordReader
from integration_hub.mapping.formats.staged import StagedReader
from integration_hub.mapping.formats.tree import TreeReader
from integration_hub.mapping.formats.xml import XmlSyntax
from integration_hub.mapping.limits import MAX_PAYLOAD
from integration_hub.mapping.rows import PayloadError, Reader
from integration_hub.mapping.stage import Stage, UnsoundError
from integration_hub.mapping.table import Properties

MAX_SHARING = 5000  # Payloads in one batch.

OnStage = Callable[[int, Batch], None]


class Mapper:
    """Reads payloads with the first mapping, and passes the documents through any staged ones after it."""

    def __init__(self, mappings: Sequence[Mapping], *, time_zone: str | None, definitions: Path) -> None:
        """`time_zone` is the hub's `configured_time_zone`."""
        problems = list(chain_problems(mappings))
        if time_zone is None:
            problems += find_dates_without_zone(mappings)
        if problems:
            raise SetupError("\n".join(problems))
        self._first, *later = (Stage(mapping, time_zone, definitions) for mapping in mappings)
        self._later = [(StagedReader(stage.mapping), stage) for stage in later]
        self._reader = _reader(mappings[0])

    def map(
        self,
        payloads: Sequence[bytes | IO[bytes]],
        properties: Sequence[Properties] = (),
        on_stage: OnStage | None = None,
    ) -> Iterator[Batch]:
        """Small payloads share a batch, and a large one fills several. Bad data never raises.

        A payload that has a problem without a position gives no documents in any batch. `properties`
        holds, for each payload, what `$message.` paths read. `on_stage` is called with each batch of every
        mapping but the last, and with that mapping's number from 1.
        """
        counts: Counter[str] = Counter()
        for batch in self._batches(payloads, properties or [{}] * len(payloads), on_stage):
            for name, rows in [
                (DOCUMENTS, batch.rows),
                *((name, rows) for name, rows, _ in batch.rows.walk()),
            ]:
                rows.first_id = counts[name] + 1
                counts[name] += len(rows.parents)
            yield batch

    def _batches(
        self,
        payloads: Sequence[bytes | IO[bytes]],
        properties: Sequence[Properties],
        on_stage: OnStage | None,
    ) -> Iterator[Batch]:
        small: dict[int, bytes] = {}
        held = 0
        for index, payload in enumerate(payloads):
            size = len(payload) if isinstance(payload, bytes) else payload.seek(0, io.SEEK_END)
            if small and (held + size > self._reader.window or len(small) == MAX_SHARING):
                yield self._shared(small, properties, on_stage)
                small, held = {}, 0
            if size > self._reader.window:
                yield from self._large(
                    index,
                    io.BytesIO(payload) if isinstance(payload, bytes) else payload,
                    size,
                    [properties[index]],
                    on_stage,
                )
                continue
            if not isinstance(payload, bytes):
                payload.seek(0)
                payload = payload.read()
            small[index] = payload
            held += size
        if small:
            yield self._shared(small, properties, on_stage)

    @paused()
    def _shared(
        self, payloads: dict[int, bytes], properties: Sequence[Properties], on_stage: OnStage | None = None
    ) -> Batch:
        indexes = list(payloads)
        own = [properties[index] for index in indexes]
        batch = self._first.whole(self._reader.read(list(payloads.values())), indexes, own)
        batch.problems = [
            explain_problem(problem, payloads[problem.payload][:HEAD_SIZE], self._first.mapping.format)
            if problem.unreadable
            else problem
            for problem in batch.problems
        ]
        for number, (reader, stage) in enumerate(self._later, 1):
            if on_stage:
                on_stage(number, batch)
            batch = stage.whole(reader.read(batch, indexes), indexes, own)
        return batch

    def _large(
        self, index: int, file: IO[bytes], size: int, own: Sequence[Properties], on_stage: OnStage | None
    ) -> Iterator[Batch]:
        try:
            if size > MAX_PAYLOAD:
                raise PayloadError("", f"the payload is larger than {MAX_PAYLOAD >> 30} GB")
            # Closed, so that no thread is still reading the file when its owner gets it back.
            with closing(each_paused(self._reader.stream(file))) as chunks:
                batches = self._first.streamed(chunks, index, own)
                for number, (reader, stage) in enumerate(self._later, 1):
                    if on_stage:
                        batches = _observe_batches(batches, partial(on_stage, number))
                    batches = stage.streamed(reader.stream(batches, index), index, own)
                yield from batches
            return
        except PayloadError as error:
            problems = [Problem.of(index, None, error.fault, unreadable=True)]
            if size <= MAX_PAYLOAD:
                file.seek(0)
                problems = [explain_problem(problems[0], file.read(HEAD_SIZE), self._first.mapping.format)]
        except UnsoundError as error:
            problems = error.problems
        empty = self._shared({}, ())
        yield Batch(empty.rows, empty.positions, problems)


def _observe_batches(batches: Iterator[Batch], observe: Callable[[Batch], None]) -> Iterator[Batch]:
    for batch in batches:
        observe(batch)
        yield batch


def _reader(mapping: Mapping) -> Reader:
    if isinstance(mapping.format, Xml):
        return TreeReader(mapping, XmlSyntax(mapping.format))
    if isinstance(mapping.format, Json):
        return TreeReader(mapping, JsonSyntax(mapping))
    return RecordReader(mapping)
