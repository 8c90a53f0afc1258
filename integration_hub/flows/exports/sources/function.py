"""Rows from a user's function."""

import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from decimal import Decimal
from itertools import groupby, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.code import load_function
from integration_hub.connectors.base import Connector
from integration_hub.connectors.sql import Sql
from integration_hub.errors import DataError, HubError, SetupError
from integration_hub.flows.exports.columns import EXACT_TEXT, is_fractional
from integration_hub.flows.exports.keys import key_column, split_key
from integration_hub.flows.exports.outcome import Notes
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.schemas import common_schema, conform
from integration_hub.flows.exports.sources import Keys
from integration_hub.flows.exports.sources.queried_columns import QueriedColumns

if TYPE_CHECKING:
    import pandas as pd

_ROWS = 10_000


class Export:
    """The first argument of an export's function."""

    def __init__(
        self, plan: Plan, company: str, keys: Keys, notes: Notes, queried_columns: QueriedColumns
    ) -> None:
        self._queried_columns = queried_columns
        self.company = company or None
        # When set, only these documents are wanted. The hub drops the others, so heeding it only saves time.
        self.keys = None if keys is None else [tuple(split_key(key)) for key in keys]
        self._plan = plan
        self._notes = notes

    def connection(self, name: str | None = None) -> Any:
        """The client of a connection: by default, of erp's."""
        name = name or self._plan.route.erp.connection
        if not name:
            raise SetupError(f"{self._plan.route.erp.function} reads from the ERP. Give erp a connection.")
        return self._plan.project.connector(name, Connector)

    def query(self, statement: str, /, **parameters: Any) -> pd.DataFrame:
        """A statement's rows, with exact numbers. `:company` and the run's parameters are bound too."""
        import pandas as pd

        db = self._plan.project.connector(self.connection().name, Sql)
        table = pa.Table.from_batches(db.read(statement, self._plan.bound(self.company or "") | parameters))
        self._queried_columns.add(table.schema, db.time_zone)
        frame: pd.DataFrame = table.to_pandas(types_mapper=pd.ArrowDtype)
        for field in table.schema:
            if field.type == pa.string() and is_fractional(field):
                numbers = [text and Decimal(text) for text in table[field.name].to_pylist()]
                frame[field.name] = pd.Series(numbers, dtype=object)
        return frame

    def warn(self, message: str) -> None:
        """The export goes on, and ends with a warning."""
        self._notes.warn_of_row(str(message))

    def skip(self, count: int = 1) -> None:
        """Counts rows that were left out on purpose."""
        self._notes.skipped += count


def read(plan: Plan, company: str, keys: Keys, notes: Notes) -> Iterator[pa.RecordBatch]:
    name, folder = str(plan.route.erp.function), plan.project.definitions.folder
    function = load_function(name, folder)
    wanted = pa.array(keys or [], pa.string())
    queried_columns = QueriedColumns()
    try:
        for batch in _batches(
            function(Export(plan, company, keys, notes, queried_columns), **plan.parameters)
        ):
            if keys is not None and len(batch):
                batch = batch.filter(pc.is_in(key_column(batch, plan.route.key), wanted))
            yield queried_columns.declare_types(batch)
    except HubError:
        raise
    except Exception as error:
        code = (folder / "code").resolve()
        own = [
            at for at in traceback.extract_tb(error.__traceback__) if Path(at.filename).is_relative_to(code)
        ]
        place = f", line {own[-1].lineno} of {Path(own[-1].filename).name}" if own else ""
        raise SetupError(f"{name}{place}: {type(error).__name__}: {error}") from error


def _batches(result: Any) -> Iterator[pa.RecordBatch]:
    if not _is_table(result) and (isinstance(result, str | Mapping) or not isinstance(result, Iterable)):
        raise TypeError(f"it returned {type(result).__name__}. Yield or return rows, DataFrames or batches.")
    for are_tables, items in groupby([result] if _is_table(result) else result, _is_table):
        if are_tables:
            yield from (batch for item in items for batch in _table(item))
            continue
        while rows := list(islice(items, _ROWS)):
            if not all(isinstance(row, Mapping) for row in rows):
                raise TypeError("a row must be a dict of column names and values.")
            yield pa.RecordBatch.from_struct_array(_structs(rows))


def _is_table(item: object) -> bool:
    pandas = sys.modules.get("pandas")
    return isinstance(item, (pa.Table, pa.RecordBatch, pandas.DataFrame if pandas else pa.Table))


def _table(item: Any) -> list[pa.RecordBatch]:
    if not isinstance(item, pa.Table | pa.RecordBatch):
        # A named index, as groupby leaves one, holds data.
        frame = item.reset_index([name for name in item.index.names if name not in (None, *item.columns)])
        columns = [
            _column(str(name), values.where(values.notna(), None).tolist())
            if values.dtype == object
            else (pa.field(str(name), (array := pa.array(values)).type), array)
            for name, values in frame.items()
        ]
        item = pa.table([array for _, array in columns], schema=pa.schema(field for field, _ in columns))
    table = pa.table(item)
    table = table.cast(pa.schema(field.with_type(_plain(field.type)) for field in table.schema))
    return list(table.to_batches(_ROWS * 5)) or [pa.RecordBatch.from_pylist([], table.schema)]


def _plain(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return _plain(kind.value_type)
    if pa.types.is_large_list(kind):
        return pa.list_(_plain(kind.value_type))
    return pa.string() if kind in (pa.large_string(), pa.string_view()) else kind


def _structs(rows: Sequence[Mapping[str, Any] | None]) -> pa.Array:
    names = dict.fromkeys(name for row in rows if row for name in row)
    columns = [_column(str(name), [row.get(name) if row else None for row in rows]) for name in names]
    mask = pa.array([row is None for row in rows], pa.bool_())
    return pa.StructArray.from_arrays([c for _, c in columns], fields=[f for f, _ in columns], mask=mask)


def _column(name: str, values: list[Any]) -> tuple[pa.Field, pa.Array]:
    """Left to itself, Arrow would cut the time off an instant among dates, and round a large integer."""
    kinds = set(map(type, values)) - {type(None)}
    if kinds and all(issubclass(kind, Mapping) for kind in kinds):
        array = _structs(values)
    elif kinds and kinds <= {list, tuple}:
        field, items = _column(name, [item for value in values if value for item in value])
        ends = pc.cumulative_sum(pa.array([0, *(len(value or ()) for value in values)], pa.int32()))
        array = pa.ListArray.from_arrays(ends, items, pa.list_(field.with_name("item")))
    elif kinds == {Decimal}:  # As text each keeps its own places, whatever its neighbours have.
        texts = [None if value is None else f"{value:f}" for value in values]
        return pa.field(name, pa.string(), metadata=EXACT_TEXT), pa.array(texts, pa.string())
    elif len(kinds) > 1:
        return _mixed(name, values, kinds)
    else:
        if any(issubclass(kind, datetime) for kind in kinds) and len({not v.tzinfo for v in values if v}) > 1:
            raise DataError(f"The column '{name}' has times with a zone and times without one.")
        try:
            array = pa.array(values, from_pandas=True)
        except (pa.ArrowException, OverflowError) as error:
            raise DataError(f"The column '{name}' holds a value that cannot be exported: {error}") from None
    return pa.field(name, array.type), array


def _mixed(name: str, values: list[Any], kinds: set[type]) -> tuple[pa.Field, pa.Array]:
    apart = [_column(name, [value if type(value) is kind else None for value in values]) for kind in kinds]
    batches = [pa.record_batch([array], schema=pa.schema([field])) for field, array in apart]
    schema = common_schema([batch.schema for batch in batches])
    return schema[0], pc.coalesce(*(conform(batch, schema)[0] for batch in batches))
