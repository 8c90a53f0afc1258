"""One company's entity set, as the dataset's definition and today's `$metadata` describe it."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from itertools import batched
from urllib.parse import quote

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.base import suggest
from integration_hub.config.dataset import Dataset
from integration_hub.connectors.odata import EntitySet, ODataConnector, Page
from integration_hub.connectors.odata.sap_b1 import SapB1
from integration_hub.errors import DataError, SetupError
from integration_hub.flows.datasets import children, custom_columns, ranges
from integration_hub.flows.datasets.bi_endpoints import App
from integration_hub.flows.datasets.identity import BLANK_STAMP, Identity, microseconds
from integration_hub.flows.datasets.naming import Naming, by_origin, origin, require_distinct
from integration_hub.flows.datasets.overlapping import overlapped
from integration_hub.flows.datasets.ranges import Place

_KEYS_IN_FILTER = 40
_FILTER_CHARACTERS = 5000  # Business Central takes 8,000 for the whole query.


@dataclass(frozen=True)
class Rows:
    """A page, with the table's names and types."""

    table: pa.Table
    served_at: datetime
    resume: str | None


Pages = Generator[Rows]


class Source:
    def __init__(
        self,
        erp: ODataConnector,
        dataset: Dataset,
        company: str,
        stored: pa.Schema,
        stored_children: Mapping[str, pa.Schema],
    ) -> None:
        self._erp = erp
        self._dataset = dataset
        self._company = company
        self._naming = Naming(dataset)
        self.url = erp.settings.url
        self.company_id = erp.settings.companies[company].id
        self.endpoint = custom_columns.confirm(erp, company, dataset)
        entity = erp.entity_set(dataset.entity, company, floats=True)
        # A column's type cannot change, so a table that holds doubles as decimals goes on doing so.
        self._floats = _stores_floats(entity, stored) and all(
            _stores_floats(entity.child(name).rows, stored_children[name]) for name in dataset.children
        )
        self._entity = entity = entity if self._floats else erp.entity_set(dataset.entity, company)
        self._erp_key = entity.key or dataset.key
        types = custom_columns.types(entity, dataset)
        stamp = [dataset.modified] if dataset.modified else []
        identifying = [*dataset.key, *dataset.business_key, *stamp, *self._erp_key, *dataset.verify]
        # A renamed column that has vanished is reported like any other.
        known = by_origin(stored)
        renamed = (name for name in dataset.rename if self._naming.origin(name).casefold() not in known)
        selected = [
            name
            for name in dataset.select
            if name in types or self._naming.origin(name).casefold() not in known
        ]
        for name in (*identifying, *selected, *renamed):
            if name not in types:
                raise SetupError(f"{entity.name} has no property '{name}'. {suggest(name, types)}")
        if stamp and not pa.types.is_temporal(types[stamp[0]]):
            raise SetupError(f"modified must name a date or an instant, and '{stamp[0]}' is neither.")
        self._by_day = bool(stamp) and pa.types.is_date(types[stamp[0]])
        names = dict.fromkeys([*identifying, *selected] if dataset.select else types)
        wanted = {self._naming.property(name): self._naming.field(name, types[name]) for name in names}
        self._fields = {name: _stored_as(field, known) for name, field in wanted.items()}
        self._identifying = list(dict.fromkeys(map(self._naming.property, identifying)))
        self._select = list(self._fields) if dataset.select or dataset.custom_columns else None
        self.columns = pa.schema(self._fields.values())
        require_distinct((known | by_origin(self.columns)).values())
        for name in dataset.children:
            self._fields[name] = children.field(name, entity.child(name), stored_children[name])
        self.child_columns = tuple(
            children.qualify_column(name, column)
            for name in dataset.children
            for column in entity.child(name).rows.properties
        )
        self.schema = pa.schema(self._fields.values())  # Of the files, which also hold the lines.
        self.identity = Identity(
            self._names(dataset.key),
            self._names(dataset.business_key),
            self._names(stamp)[0] if stamp else None,
            self._names(self._erp_key),
            self._names(dataset.verify),
        )

    def origins(self, columns: Iterable[str]) -> tuple[str, ...]:
        return tuple(origin(self.columns.field(name)) for name in columns)

    def is_unchanged(self) -> bool:
        """Whether a custom endpoint's columns have stayed in their places since this source was opened."""
        return custom_columns.confirm(self._erp, self._company, self._dataset) == self.endpoint

    def everything(self, resume: str | None) -> Pages:
        if resume:
            return self._read(msgspec.json.decode(resume, type=Place).onwards(), [self._dataset.filter])
        return self._in_ranges(whole=True)

    def changed(self, since: datetime | None) -> Pages:
        return self._read([Place()], [self._dataset.filter, self._since(since)])

    def too_old(self, since: datetime, stamps: np.ndarray) -> np.ndarray:
        """A mask of the stamps whose rows `changed(since)` does not give."""
        if isinstance(self._erp, SapB1):  # It is read from the day before, and with the blank stamps.
            return np.asarray((stamps < microseconds(_day_before(since))) & (stamps != BLANK_STAMP))
        return stamps < microseconds(_day_before(since) if self._by_day else since)

    def identities(self, expected: int) -> Pages:
        if expected > 2 * ranges.page_size(self._erp):
            return self._in_ranges(whole=False)
        return self._read([Place()], [self._dataset.filter], whole=False)

    def changed_anywhere(self, since: datetime | None) -> Pages:
        """The identities of changed rows, including those outside the dataset's filter."""
        return self._read([Place()], [self._since(since)], whole=False)

    def deleted(self, since: datetime) -> tuple[pa.Table, datetime]:
        """The keys that the delete feed names, and the ERP's time."""
        if len(self.identity.key) > 1 or self.identity.key != self.identity.erp_key:
            raise SetupError(f"the delete feed needs the ERP's own key, [{', '.join(self._erp_key)}].")
        keys, served_at = App(self._erp, self._company).deleted(self._entity.name, since)
        key = self.columns.field(self.identity.key[0])
        return pa.table({key.name: keys.cast(key.type)}), served_at

    def among(self, wanted: pa.Table, *, whole: bool = True) -> Iterator[pa.Table]:
        """Those rows of `wanted` that the ERP has, as they are now."""
        # Business Central takes `or` on one property only, so the most telling one must do.
        parts = ranges.within_company(self._erp_key)
        name = max(parts, key=lambda part: len(wanted[self._fields[part].name].unique()))
        declared = self._entity.property(name)
        values = wanted[self._fields[name].name].unique().to_pylist()
        tests = [f"{name} eq {self._erp.literal(value, declared)}" for value in values]
        longest = max((len(quote(test)) + 8 for test in tests), default=1)
        size = max(1, min(_KEYS_IN_FILTER, _FILTER_CHARACTERS // longest))
        streams = (
            self._stream(Place(), [self._dataset.filter, " or ".join(some)], whole)
            for some in batched(tests, size)
        )
        keys = self.identity.keys(wanted).combine_chunks()
        for page in overlapped(streams, self._parse, self._erp.settings.max_requests):
            yield page.table.filter(pc.is_in(self.identity.keys(page.table), keys))

    def _names(self, names: Sequence[str]) -> tuple[str, ...]:
        return tuple(self._fields[self._naming.property(name)].name for name in names)

    def _since(self, since: datetime | None) -> str | None:
        modified = self._dataset.modified
        if not modified or not since:
            return None
        if self._by_day and not isinstance(self._erp, SapB1):
            return f"{modified} ge {self._erp.literal(_day_before(since).date())}"
        return self._erp.modified_since(modified, since)

    def _in_ranges(self, *, whole: bool) -> Pages:
        start, began = ranges.plan(self._erp, self._entity, self._company, self._dataset.filter)
        # A later range may be served before the first, so no page's own time says when the read began.
        return self._read(start.onwards(), [self._dataset.filter], whole=whole, began=began)

    def _read(
        self,
        places: Iterable[Place],
        filters: Sequence[str | None],
        *,
        whole: bool = True,
        began: datetime | None = None,
    ) -> Pages:
        streams = (self._stream(place, filters, whole) for place in places)
        return overlapped(streams, lambda item: self._parse(item, began), self._erp.settings.max_requests)

    def _stream(
        self, place: Place, filters: Sequence[str | None], whole: bool
    ) -> Iterator[tuple[Page, Place]]:
        given = [part for part in (*filters, place.filter) if part]
        pages = self._erp.read(
            self._entity.name,
            self._company,
            select=self._select if whole else self._identifying,
            filter=" and ".join(f"({part})" if len(given) > 1 else part for part in given) or None,
            children=self._dataset.children if whole else (),
            resume=place.resume,
            floats=self._floats,
        )
        return ((page, place) for page in pages)

    def _parse(self, item: tuple[Page, Place], began: datetime | None = None) -> Rows:
        page, place = item
        fields = [self._fields[name] for name in page.table.column_names]
        columns = [self._cast(page.table, name) for name in page.table.column_names]
        table = pa.Table.from_arrays(columns, schema=pa.schema(fields))
        for name in self.identity.key:
            # The ERPs' empty date is read as null, and may well be one part of a key.
            may_be_empty = len(self.identity.key) > 1 and pa.types.is_temporal(table[name].type)
            if table[name].null_count and not may_be_empty:
                row = self._place(page.table.filter(table[name].is_null()))
                raise DataError(f"the key '{name}' is null in a row of {self._entity.name} ({row}).")
        following = place.after(page.resume)
        return Rows(
            table, began or page.served_at, msgspec.json.encode(following).decode() if following else None
        )

    def _place(self, rows: pa.Table) -> str:
        row = rows.select(self._identifying).slice(0, 1).to_pylist()[0]
        return ", ".join(f"{part}={value}" for part, value in row.items() if value is not None)

    def _cast(self, rows: pa.Table, name: str) -> pa.ChunkedArray:
        column, field = rows[name], self._fields[name]
        if column.type == field.type:
            return column
        try:
            if pa.types.is_string(column.type):
                return custom_columns.typed(column, field.type)
            if field.type.num_fields:
                return children.fitted(column, field.type)
            return column.cast(pa.decimal256(76, 38)).cast(field.type)
        except pa.ArrowInvalid:
            if len(rows) > 1:  # Halving finds the row, for the message.
                for half in (rows.slice(0, len(rows) // 2), rows.slice(len(rows) // 2)):
                    self._cast(half, name)
            raise DataError(
                f"'{field.name}' is {str(column[0])[:80]} in a row of {self._entity.name} "
                f"({self._place(rows)}), which does not fit the table's {field.type}."
            ) from None


def _day_before(instant: datetime) -> datetime:
    """Where a read by dates starts, since they are the ERP's, whose time zone is unknown."""
    return datetime.combine(date.fromordinal(max(instant.toordinal() - 1, 1)), time(), UTC)


def _stores_floats(entity: EntitySet, stored: pa.Schema) -> bool:
    """Whether each float of the entity set is a float column of the table, or is not in it yet."""
    floats = {name.casefold() for name, declared in entity.properties.items() if declared.is_float}
    return all(field.type == pa.float64() for name, field in by_origin(stored).items() if name in floats)


def _stored_as(served: pa.Field, known: dict[str, pa.Field]) -> pa.Field:
    """A column's type cannot change."""
    stored = known.get(origin(served).casefold(), served)
    numbers = (pa.types.is_integer(kind) or pa.types.is_decimal(kind) for kind in (stored.type, served.type))
    if stored.type != served.type and not all(numbers):
        raise SetupError(
            f"'{served.name}' is now {served.type} in the ERP, and the table holds {stored.type}. "
            "Leave it out with select, or move the table away so that it is loaded anew."
        )
    return stored
