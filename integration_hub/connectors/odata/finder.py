"""Finding documents in an ERP by their values, posted ones included."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import batched
from typing import Any, ClassVar
from urllib.parse import quote

import msgspec

from integration_hub.connectors.odata.metadata import EntitySet
from integration_hub.connectors.odata.pages import Layout
from integration_hub.connectors.odata.reader import Reader
from integration_hub.connectors.odata.values import fit
from integration_hub.errors import ConflictError, DataError, SetupError

_TESTS_IN_FILTER = 40


@dataclass(frozen=True)
class Record:
    """A row as the ERP had it when it was found or created."""

    entity: str
    company: str
    key: Mapping[str, Any]
    values: Mapping[str, Any] = field(repr=False)
    etag: str | None = None
    posted: bool = False  # It is what the document became, in another entity set.
    line_etags: Mapping[str, Sequence[str | None]] = field(default_factory=dict, repr=False)  # By child.


class _Tags(msgspec.Struct):
    etag: str | None = msgspec.field(default=None, name="@odata.etag")
    v3_etag: str | None = msgspec.field(default=None, name="odata.etag")


_MEMBERS = msgspec.json.Decoder(dict[str, msgspec.Raw])


class Finder(Reader):
    posted_as: ClassVar[Mapping[str, Sequence[str]]] = {}  # Where documents go that vanish when posted.

    def find(
        self, entity: str, company: str, match: Mapping[str, Any], *, children: Sequence[str] = ()
    ) -> list[Record]:
        """The rows with these values, posted documents included.

        After an unknown outcome, an empty list counts only once `settings.settling_time` has passed.
        """
        _refuse_empty(entity, match)
        found = self._find(self.entity_set(entity, company), company, match, children)
        # In this order, so that a document which is posted meanwhile is seen at least once.
        for posted in self._posted_sets(entity, company, match):
            there = self._find(posted, company, self._posted_match(match), ())
            found += [replace(record, posted=True) for record in there]
        return found

    def find_each(
        self, entity: str, company: str, matches: Sequence[Mapping[str, Any]]
    ) -> list[list[Record]]:
        """`find` for many documents with the same properties. Those that are absent share their requests."""
        rows = self.entity_set(entity, company)
        for match in matches:
            _refuse_empty(entity, match)
        texts = [name for name in matches[0] if rows.property(name).kind == "text"] if matches else []
        suspects: Sequence[int] = range(len(matches))
        if texts and len(matches) > 1:
            name = max(texts, key=lambda text: len({match[text] for match in matches}))
            values = [fit(rows.property(name), match[name]) for match in matches]
            present = {loose(row[name]) for row in self.rows_with(entity, company, name, values)}
            (there,) = self._posted_match({name: None})
            for posted in self._posted_sets(entity, company, matches[0]):
                present |= {loose(row[there]) for row in self.rows_with(posted.name, company, there, values)}
            suspects = [index for index, value in enumerate(values) if loose(value) in present]
        with ThreadPoolExecutor(self.settings.max_requests) as pool:
            found = pool.map(lambda index: self.find(entity, company, matches[index]), suspects)
            by_index = dict(zip(suspects, found, strict=True))
        return [by_index.get(index, []) for index in range(len(matches))]

    def rows_with(
        self, entity: str, company: str, name: str, values: Iterable[Any], select: Sequence[str] = ()
    ) -> list[dict[str, Any]]:
        """Each row whose property `name` is one of `values`, once, with that and those in `select`."""
        rows = self.entity_set(entity, company)
        declared, wanted = rows.property(name), dict[Any, None]()
        for value in values:
            with suppress(DataError):  # What the property cannot hold is not in it.
                wanted[fit(declared, value)] = None
        tests = [f"{name} eq {self.literal(value, declared)}" for value in wanted]
        texts, shown = set(map(loose, wanted)), [name, *select]
        # Business Central has no `in`, and takes 8,000 characters of query.
        size = max(1, min(_TESTS_IN_FILTER, 5000 // max((len(quote(test)) + 8 for test in tests), default=1)))

        def read(some: Sequence[str]) -> list[dict[str, Any]]:
            filter = " or ".join(some)
            pages = self.read(entity, company, select=list(dict.fromkeys([*shown, *rows.key])), filter=filter)
            return [row for page in pages for row in page.table.to_pylist()]

        with ThreadPoolExecutor(self.settings.max_requests) as pool:
            # By key, since two spellings can fetch one row. And the ERP may have taken a * for a wildcard.
            found = {
                tuple(row[part] for part in rows.key): {part: row[part] for part in shown}
                for batch in pool.map(read, batched(tests, size))
                for row in batch
                if declared.kind != "text" or loose(row[name] or "") in texts
            }
        return list(found.values())

    def _posted_match(self, match: Mapping[str, Any]) -> Mapping[str, Any]:
        return match

    def _posted_sets(self, entity: str, company: str, match: Mapping[str, Any]) -> list[EntitySet]:
        known = self.entity_sets(company)
        found = [known[name] for name in self.posted_as.get(entity, ()) if name in known]
        for posted in found:
            if lost := [part for part in self._posted_match(match) if part not in posted.properties]:
                raise SetupError(
                    f"{posted.name} has no {', '.join(lost)}, so a posted document could not be found and "
                    "would be created again. Search by properties that survive posting."
                )
        return found

    def _find(
        self, entity: EntitySet, company: str, match: Mapping[str, Any], children: Sequence[str]
    ) -> list[Record]:
        declared = {name: entity.property(name) for name in match}
        filter = " and ".join(
            f"{name} eq {self.literal(value, declared[name])}" for name, value in match.items()
        )
        # Never with $select, under which SAP sends a wrong ETag.
        layout = Layout(entity, None, children, self.empty_date)
        texts = {
            name: loose(fit(declared[name], value))
            for name, value in match.items()
            if declared[name].kind == "text"
        }
        return [
            record
            for rows, _, _ in self._pages(layout, company, filter)
            for record in self._records(layout, company, rows)
            # The ERP may have taken a * for a wildcard.
            if all(loose(record.values[name] or "") == text for name, text in texts.items())
        ]

    def _records(self, layout: Layout, company: str, rows: Sequence[msgspec.Raw]) -> list[Record]:
        records = []
        for row, values in zip(rows, layout.parse(rows).to_pylist() if rows else (), strict=True):
            tags, key = (
                msgspec.json.decode(row, type=_Tags),
                {name: values[name] for name in layout.entity.key},
            )
            if key and all(value is None for value in key.values()):
                raise DataError(f"A row of {layout.entity.name} came without its key.")
            line_etags = {
                name: [line.etag for line in msgspec.json.decode(lines, type=list[_Tags] | None) or ()]
                for name, lines in (_MEMBERS.decode(row) if layout.children else {}).items()
                if name in layout.children and layout.entity.children[name].many
            }
            etag = tags.etag or tags.v3_etag
            records.append(Record(layout.entity.name, company, key, values, etag, line_etags=line_etags))
        return records

    def reload(self, record: Record, children: Sequence[str] = ()) -> Record:
        """Read a row again, with these children. Raise `ConflictError` if it is gone."""
        found = self._find(
            self.entity_set(record.entity, record.company), record.company, record.key, children
        )
        if not found:
            raise ConflictError(f"Connection {self.name}: the document is no longer in {record.entity}.")
        return found[0]


def _refuse_empty(entity: str, match: Mapping[str, Any]) -> None:
    """A blank reference would match every order that was typed in without one."""
    empty = [name for name, value in match.items() if value is None or not str(value).strip()]
    if empty or not match:
        raise DataError(f"{entity}: cannot search by an empty value ({', '.join(empty)}).")


def loose(value: Any) -> Any:
    """The ERPs trim codes and change their case."""
    return value.strip().upper().casefold() if isinstance(value, str) else value
