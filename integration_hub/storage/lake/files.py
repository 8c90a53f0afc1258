"""The Parquet files of a table, and the statistics by which readers skip them."""

import time
import uuid
from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from integration_hub.storage.lake.folder import Folder

# Small enough that changing one row rewrites little, large enough to scan well.
FILE_ROWS = 75_000
FILE_BYTES = 64 * 1024 * 1024  # In memory.
_SAMPLE_ROWS = 1000
_LONGEST_BOUND = 64


@dataclass(frozen=True)
class DataFile:
    path: str
    size: int
    rows: int
    stats: str = ""  # Empty for a file that the log already holds.


def hidden(child: str) -> str:
    """The nested column in which a header's file holds its lines. The table's schema does not show it."""
    return f"_{child}"


def count(files: Iterable[DataFile]) -> int:
    return sum(file.rows for file in files)


def is_full(tables: Sequence[pa.Table]) -> bool:
    """Whether these rows make a file."""
    return sum(map(len, tables)) >= FILE_ROWS or sum(table.nbytes for table in tables) >= FILE_BYTES


class Files:
    """Reads and writes the files of one partition. No reader sees a file until it is committed."""

    def __init__(self, folder: Folder, directory: str) -> None:
        self._folder = folder
        self._directory = directory

    def write(self, table: pa.Table) -> DataFile:
        sink, footers = pa.BufferOutputStream(), list[pq.FileMetaData]()
        pq.write_table(
            table,
            sink,
            compression="snappy",
            use_dictionary=_repetitive(table),
            write_statistics=[field.name for field in table.schema if _has_bounds(field.type)],
            store_schema=False,
            row_group_size=max(len(table), 1),
            metadata_collector=footers,
        )
        content = sink.getvalue()
        path = f"{self._directory}/{time.time_ns()}-{uuid.uuid4().hex[:12]}.parquet"  # Names sort by age.
        self._folder.put(path, content)
        return DataFile(path, content.size, len(table), _statistics(table, footers[0]))

    def read(self, file: DataFile, schema: pa.Schema) -> pa.Table:
        """The columns of `schema`. One that was added after the file was written is all null."""
        with self._folder.open(file.path) as source:
            parquet = pq.ParquetFile(source, pre_buffer=False)
            table = parquet.read(schema.names, use_threads=False)
        have = set(table.column_names)
        columns = [
            table[field.name] if field.name in have else pa.nulls(file.rows, field.type) for field in schema
        ]
        return pa.Table.from_arrays(columns, schema=schema)

    def schema(self, file: DataFile) -> pa.Schema:
        """The file's own columns, which may be fewer or more than the table's."""
        with self._folder.open(file.path) as source:
            return pq.read_schema(source)

    def may_hold(self, file: DataFile, sought: Mapping[str, pa.Array]) -> bool:
        """False only if the file's statistics rule out every value sought, in each column."""
        with self._folder.open(file.path) as source:
            footer = pq.read_metadata(source)
        names = [footer.schema.column(number).path for number in range(footer.num_columns)]
        for name, values in sought.items():
            for group in map(footer.row_group, range(footer.num_row_groups)):
                bounds = group.column(names.index(name)).statistics if name in names else None
                if bounds is None or not bounds.has_min_max:
                    return True
                low, high = pa.array([bounds.min, bounds.max], values.type)
                if pc.any(pc.and_(pc.greater_equal(values, low), pc.less_equal(values, high))).as_py():
                    return True
        return False

    def take(self, files: Sequence[DataFile], schema: pa.Schema, positions: np.ndarray) -> pa.Table:
        """The rows at ascending `positions`, which count through all `files`."""
        parts, start = [schema.empty_table()], 0
        for file in files:
            own = positions[bisect_left(positions, start) : bisect_left(positions, start + file.rows)]
            if len(own):
                parts.append(self.read(file, schema).take(own - start))
            start += file.rows
        return pa.concat_tables(parts)

    def exist(self, files: Iterable[DataFile]) -> bool:
        return {file.path for file in files} <= set(self._folder.paths(self._directory))

    def delete(self, files: Iterable[DataFile]) -> None:
        for file in files:
            self._folder.delete(file.path)


def _repetitive(table: pa.Table) -> list[str]:
    """The columns that a dictionary would shrink. Building one for the others doubles their cost."""
    sample = table.slice(0, _SAMPLE_ROWS)
    return [
        field.name
        for field in table.schema
        if not pa.types.is_nested(field.type) and len(sample[field.name].unique()) <= 0.8 * len(sample)
    ]


def _has_bounds(kind: pa.DataType) -> bool:
    # Not decimals: some readers parse the log's numbers as floats, and would skip a file wrongly.
    return bool(pa.types.is_integer(kind) or pa.types.is_temporal(kind) or pa.types.is_string(kind))


def _statistics(table: pa.Table, footer: pq.FileMetaData) -> str:
    lows, highs = {}, {}
    for column in map(footer.row_group(0).column, range(footer.num_columns)):
        if column.is_stats_set and column.statistics.has_min_max:
            low, high = _bound(column.statistics.min, up=False), _bound(column.statistics.max, up=True)
            if low is not None and high is not None:
                lows[column.path_in_schema], highs[column.path_in_schema] = low, high
    nulls = {field.name: table[field.name].null_count for field in table.schema if not field.type.num_fields}
    stats = {"numRecords": len(table), "minValues": lows, "maxValues": highs, "nullCount": nulls}
    return msgspec.json.encode(stats).decode()


def _bound(value: Any, *, up: bool) -> Any:
    if isinstance(value, datetime):
        # The log holds milliseconds, and a bound may only widen.
        if up and value.year == date.max.year:
            return None
        value = value.replace(tzinfo=None) + timedelta(microseconds=999 * up)
        return value.isoformat(timespec="milliseconds") + "Z"
    return None if isinstance(value, str) and len(value) > _LONGEST_BOUND else value
