"""PostgreSQL's fast path: COPY on one thread, while Arrow parses what has arrived."""

import io
import queue
import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from functools import partial
from typing import Any
from zoneinfo import ZoneInfo

import psycopg2
import pyarrow as pa
import pyarrow.csv
import sqlalchemy as sa

from integration_hub.connectors.sql.table import MONEY_SCALE_QUERY
from integration_hub.errors import DataError, TransientError
from integration_hub.mapping.writers.declared_types import SqlType, declare_type, get_declared_type
from integration_hub.mapping.writers.spelt import SpeltRows

_CHUNK_BYTES = 1024 * 1024  # Larger ones are no quicker, and several are in memory at once.
_BYTEA, _MONEY, _TIMESTAMP, _INTERVAL, _NUMERIC = 17, 790, 1114, 1186, 1700
_INSTANT = pa.timestamp("us", "UTC")
# By type id. Everything else arrives as PostgreSQL's own text for it.
_TYPES = {
    16: pa.bool_(),
    _BYTEA: pa.binary(),
    20: pa.int64(),
    21: pa.int64(),
    23: pa.int64(),
    700: pa.float64(),
    701: pa.float64(),
    1082: pa.date32(),
    1083: pa.time64("us"),
    _TIMESTAMP: pa.timestamp("us"),
    1184: _INSTANT,
}
# oid, xid, cid, xid8 and timetz.
_TEXT_TYPES: dict[int, SqlType] = {
    26: "integer",
    28: "integer",
    29: "integer",
    5069: "integer",
    1266: "timetz",
}
# Instants come without offsets. Those of old dates have seconds, which Arrow does not read.
_FOR_ARROW = {_INSTANT: b"%b at time zone 'UTC'"}
# PostgreSQL spells texts, integers, decimals and dates as our files do, and these with a little help.
_AS_IN_FILES = {
    pa.bool_(): b"%b::text",
    pa.timestamp("us"): b"replace(%b::text, ' ', 'T') || 'Z'",  # Only where time_zone is UTC.
    _INSTANT: b"replace((%b at time zone 'UTC')::text, ' ', 'T') || 'Z'",
}
_SPELT_OTHERWISE = {pa.float64(), pa.time64("us"), pa.binary()}
# Values that no type of ours carries. Some text looks like them too, which costs only time.
_UNFIT = r"NaN|[Ii]nfinity|[0-9]{5}-[0-9][0-9]-[0-9][0-9]|[0-9][ T]BC"


def copy_batches(
    name: str,
    connection: sa.Connection,
    statement: sa.TextClause,
    timeout: float,
    delimiter: str | None,
    time_zone: ZoneInfo,
) -> Iterator[pa.RecordBatch | SpeltRows]:
    """With a delimiter, chunks after the first are parsed only on demand, if their types allow that."""
    compiled = statement.compile(connection, compile_kwargs={"render_postcompile": True})
    # The server's limit would count the whole transfer. `_chunks` limits each wait instead.
    connection.exec_driver_sql(
        "select set_config('lock_timeout', current_setting('statement_timeout'), true),"
        " set_config('statement_timeout', '0', true)"
    )
    driver: Any = connection.connection.driver_connection
    cursor = driver.cursor()
    query = cursor.mogrify(str(compiled), compiled.params)  # COPY takes no parameters.
    cursor.execute(b"select * from (%b) as result limit 0" % query)
    schema = pa.schema(_create_field(connection, column, time_zone) for column in cursor.description)
    keeps_text = ("", "integer", "timestamp") if time_zone.key == "UTC" else ("", "integer")
    needs_conversion = any(get_declared_type(field) not in keeps_text for field in schema)
    # A lone column has quoting rules of its own.
    if len(schema) < 2 or needs_conversion or _SPELT_OTHERWISE.intersection(schema.types):
        delimiter = None
    query = _respelt(query, schema, _AS_IN_FILES if delimiter else _FOR_ARROW)
    command = b"copy (%b) to stdout (format csv, delimiter '%b')" % (query, (delimiter or ",").encode())
    empty = True
    with closing(_chunks(name, cursor, command, timeout)) as chunks:
        for chunk in chunks:
            typed = partial(_parse, name, chunk, schema, delimiter)
            yield from [SpeltRows(chunk, _UNFIT, typed)] if delimiter and not empty else typed()
            empty = False
    if empty:
        yield pa.RecordBatch.from_pylist([], schema)


def _respelt(query: bytes, schema: pa.Schema, spellings: Mapping[pa.DataType, bytes]) -> bytes:
    if spellings.keys().isdisjoint(schema.types):
        return query
    names = [b"c%d" % number for number in range(len(schema))]
    columns = [spellings.get(kind, b"%b") % name for name, kind in zip(names, schema.types, strict=True)]
    return b"select %b from (%b) as result(%b)" % (b",".join(columns), query, b",".join(names))


def _parsed_as(kind: pa.DataType, spelt: bool) -> pa.DataType:
    if pa.types.is_timestamp(kind):
        return _INSTANT if spelt else pa.timestamp("us")
    return pa.string() if pa.types.is_decimal256(kind) else kind  # The CSV reader has no wide decimals.


def _create_field(connection: sa.Connection, column: Any, time_zone: ZoneInfo) -> pa.Field:
    type_id = column.type_code
    if type_id == _NUMERIC:
        return _create_numeric_field(column)
    field = pa.field(column.name, _TYPES.get(type_id, pa.string()))
    if type_id == _TIMESTAMP:
        return declare_type(field, "timestamp", time_zone=time_zone)
    if type_id == _MONEY:
        return declare_type(field, "money", scale=connection.exec_driver_sql(MONEY_SCALE_QUERY).scalar_one())
    # The style is not set here, because it also changes how the statement's own literals are read.
    if type_id == _INTERVAL and connection.exec_driver_sql("show intervalstyle").scalar() == "postgres":
        return declare_type(field, "interval")
    return declare_type(field, _TEXT_TYPES[type_id]) if type_id in _TEXT_TYPES else field


def _create_numeric_field(column: Any) -> pa.Field:
    precision, scale = column.precision, column.scale
    if precision is None or not 0 <= scale <= precision <= 76:
        # No Arrow decimal holds every value of an unconstrained numeric, such as a sum.
        return pa.field(column.name, pa.string(), metadata={"type": "decimal"})
    return pa.field(column.name, (pa.decimal128 if precision <= 38 else pa.decimal256)(precision, scale))


def _parse(name: str, chunk: bytes, schema: pa.Schema, delimiter: str | None) -> list[pa.RecordBatch]:
    numbers = [str(number) for number in range(len(schema))]  # Names may repeat.
    types = [_parsed_as(kind, bool(delimiter)) for kind in schema.types]
    try:
        table = pyarrow.csv.read_csv(
            # Arrow would take a byte order mark off the first value, so a skipped line goes first.
            pa.BufferReader(b"\n" + chunk),
            pyarrow.csv.ReadOptions(
                column_names=numbers, skip_rows=1, block_size=len(chunk) + 2, use_threads=False
            ),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter or ",", newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict(zip(numbers, types, strict=True)),
                null_values=[""],
                true_values=["t", "true"],
                false_values=["f", "false"],
                strings_can_be_null=True,
                quoted_strings_can_be_null=False,
            ),
        )
    except pa.ArrowInvalid as error:
        number = str(error).partition(": ")[0].removeprefix("In CSV column #")
        raise _unfit(name, schema.names[int(number)] if number.isdigit() else None, error) from None
    columns = []
    for column, field in zip(table.columns, schema, strict=True):
        try:
            columns.append(_unhex(column) if field.type == pa.binary() else column.cast(field.type))
        except pa.ArrowInvalid as error:
            raise _unfit(name, field.name, error) from None
    return list(pa.Table.from_arrays(columns, schema=schema).to_batches())


def _unfit(name: str, column: str | None, error: Exception) -> DataError:
    place = "a column" if column is None else f"column '{column}'"
    return DataError(
        f"Connection '{name}': {place} holds a value that its type cannot carry, such as infinity or "
        f"NaN. Cast it to text in the statement. ({str(error).rpartition(': ')[2]})"
    )


def _unhex(column: pa.ChunkedArray) -> pa.Array:
    values = [value and bytes.fromhex(value[2:].decode()) for value in column.to_pylist()]
    return pa.array(values, pa.binary())


class _Handover(io.RawIOBase):
    """Passes what is written to another thread, and makes the writer wait when that one is behind."""

    def __init__(self) -> None:
        self.items: queue.Queue[bytes | Exception | None] = queue.Queue(maxsize=2)
        self.abandoned = False
        self._written = 0

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any) -> int:
        self.put(bytes(data))
        self._written += len(data)
        return len(data)

    def put(self, item: bytes | Exception | None) -> None:
        while not self.abandoned:
            with suppress(queue.Full):
                return self.items.put(item, timeout=0.1)
        return None


def _chunks(name: str, cursor: Any, command: bytes, timeout: float) -> Generator[bytes]:
    """Whole rows of CSV. The driver writes a row at a time, and the buffer never splits a write."""
    handover = _Handover()
    buffer = io.BufferedWriter(handover, _CHUNK_BYTES)

    def copy() -> None:
        try:
            cursor.copy_expert(command, buffer)
            buffer.flush()
            handover.put(None)
        except Exception as error:
            handover.put(error)

    thread = threading.Thread(target=copy, name="copy", daemon=True)
    thread.start()
    finished = False
    try:
        while not finished:
            received = buffer.tell()
            try:
                item = handover.items.get(timeout=timeout)
            except queue.Empty:
                if buffer.tell() == received:
                    raise TransientError(f"Connection '{name}': no row came for {timeout:g} s.") from None
                continue
            if isinstance(item, bytes):
                yield item
                continue
            finished = True
            if item:
                raise item
    finally:
        handover.abandoned = True
        if not finished:
            with suppress(psycopg2.Error):
                cursor.connection.cancel()
        thread.join()
