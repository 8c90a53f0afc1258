"""Runs a mapping given as YAML text, both in one piece and streamed in small pieces."""

import io
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from textwrap import dedent

import openpyxl
from pydantic import TypeAdapter

from integration_hub.config.mapping import Mapping
from integration_hub.config.source import Source
from integration_hub.mapping import Mapper

MODEL = TypeAdapter(Mapping)


@cache
def load(text):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mapping.yaml")
        path.write_text(dedent(text), encoding="utf-8")
        return Source.read(path, "mapping.yaml").validate(MODEL)


def mapper(*texts, time_zone=None, definitions=Path(), window=None):
    made = Mapper([load(text) for text in texts], time_zone=time_zone, definitions=definitions)
    if window:
        reader = made._reader
        reader.window = (getattr(reader, "_syntax", None) or reader._format).window = window
    return made


@dataclass
class Result:
    documents: list
    problems: list

    @property
    def good(self):
        return [document.values for document in self.documents if not document.problems]

    @property
    def values(self):
        assert self.messages == [], self.messages
        return self.good

    @property
    def messages(self):
        return [str(problem) for problem in self.problems]

    @property
    def refusal(self):
        """The message, where the payload was refused as a whole."""
        assert self.documents == [], self.documents
        assert {problem.position for problem in self.problems} == {None}
        return self.messages[0]


def collect(mapper, *payloads):
    batches = list(mapper.map([p.encode() if isinstance(p, str) else p for p in payloads]))
    for batch in batches:
        assert len(batch.tables["documents"]) == len(batch)
    return Result(
        [d for batch in batches for d in batch.documents()], [p for b in batches for p in b.problems]
    )


def run(mapping, payload, **options):
    """Every test that uses this also shows that streaming changes nothing."""
    texts = [mapping] if isinstance(mapping, str) else mapping
    whole = collect(mapper(*texts, **options), payload)
    streamed = collect(mapper(*texts, **options, window=max(len(payload) // 5, 7)), payload)
    assert streamed.good == whole.good, streamed.messages
    assert [d.position for d in streamed.documents] == [d.position for d in whole.documents]
    assert bool(streamed.problems) == bool(whole.problems), streamed.messages
    return whole


def workbook(*rows, change=lambda book: None):
    book = openpyxl.Workbook()
    book.active.title = "Orders"
    for row in rows:
        book.active.append(row)
    change(book)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()
