"""What the import core needs of an ERP, and the records that it exchanges with one."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple, Protocol

from integration_hub.config.routes.targets import ChildTarget
from integration_hub.errors import HubError

Row = dict[str, Any]

_FULFILLED_QUANTITY = re.compile("shipped|received|invoiced|delivered", re.IGNORECASE)
_NUMBER = re.compile(r"-?\d+(\.\d+)?", re.ASCII)


@dataclass(slots=True)
class PreparedDocument:
    """A document by the ERP's column names, with values that its columns can hold. None is an empty value."""

    company: str
    key: Row
    key_digest: str
    loose_key_digest: str  # The same for all keys that the ERP might consider equal.
    header: Row
    lines: dict[str, list[Row]]  # By child table or property, parents before their children.
    number: str | None = None  # The ERP's number for it, if that is known before the write.


@dataclass(frozen=True)
class ErpRecord:
    """A document that the ERP has under a key."""

    number: str | None
    handle: Any = None  # What its target needs to address it.
    is_ambiguous: bool = False  # Several open documents have the key.
    is_posted: bool = False
    status: str = ""
    etag: str = ""  # Changes whenever the document does.

    @property
    def state(self) -> str:
        return f"{self.status}|{self.etag}"


class ErpLine(NamedTuple):
    values: Row
    id: str | None = None  # Its key in the ERP, if it has one.
    handle: Any = None  # What its target needs to address it.
    is_fulfilled: bool = False  # It has a shipped, received or invoiced quantity.


class ErpContent(NamedTuple):
    header: Row
    lines: dict[str, list[ErpLine]]
    handle: Any = None  # What its target needs to write to this version of the document.


class LevelRules(NamedTuple):
    """How the header, or the lines of one child, are compared."""

    key_columns: Collection[str] = ()  # The document's key, which an update never changes.
    text_columns: Collection[str] = ()  # Compared as text, so that 01 differs from 1.
    line_key: Sequence[str] = ()
    has_stable_ids: bool = False  # The ERP never gives a deleted line's id to another.


class MergeRules(NamedTuple):
    header: LevelRules
    children: Mapping[str, LevelRules]
    # A handler empties a value by omitting it. A mapping omits only columns that it no longer writes.
    empties_absent_columns: bool = False


class LineEdit(NamedTuple):
    child: str
    line: ErpLine | None  # None adds a line.
    values: Row | None  # None removes the line.
    restated: Row | None = None  # Unchanged values to send again, for an ERP that would reset them.


@dataclass(slots=True)
class Create:
    document: PreparedDocument


@dataclass(slots=True)
class Update:
    document: PreparedDocument
    content: ErpContent  # The update fails with a ConflictError if what it edits has changed since.
    header: Row = field(default_factory=dict)
    line_edits: Sequence[LineEdit] = ()


@dataclass(slots=True)
class Action:
    document: PreparedDocument
    record: ErpRecord


Write = Create | Update | Action


class WriteResult(NamedTuple):
    number: str | None = None
    line_ids: dict[str, list[Any]] | None = None  # Of a created document, parallel to its lines.


class Target(Protocol):
    settling_time: float  # Seconds for which a write without a response may still be applied.

    def prepare_document(self, company: str, values: Row) -> PreparedDocument:
        """Raise a DataError if the ERP cannot hold the values exactly."""

    def find_records(self, documents: Sequence[PreparedDocument]) -> list[ErpRecord | None]: ...

    def read_contents(
        self, records: Sequence[tuple[PreparedDocument, ErpRecord]]
    ) -> Sequence[ErpContent | HubError]:
        """Read the present values of found documents, with their lines."""

    def build_merge_rules(self, document: PreparedDocument, values: Row) -> MergeRules: ...

    def execute_writes(
        self, writes: Sequence[Write], check_lock: Callable[[], None]
    ) -> list[WriteResult | HubError]:
        """Apply each write whole or not at all. `check_lock` raises once the caller has lost its lock."""


def find_text_columns(target: ChildTarget, values: Row) -> dict[str | None, set[str]]:
    """Return the columns to which the mapping gives text, by child table or property. None is the header."""
    columns: dict[str | None, set[str]] = defaultdict(set)

    def add_columns(level: ChildTarget, name: str | None, row: Row) -> None:
        columns[name].update(level.rename.get(key, key) for key, value in row.items() if type(value) is str)
        copied = {key: row.get(key) for key in level.key}
        for child_name, child in level.children.items():
            for child_row in row.get(child_name) or ():
                add_columns(child, child.name, child_row | copied)

    add_columns(target, None, values)
    return columns


def find_line_keys(target: ChildTarget, inherited: Sequence[str] = ()) -> dict[str, list[str]]:
    """Return each child's line key as columns. A nested child's includes the keys of the lines above it."""
    line_keys: dict[str, list[str]] = {}
    for child in target.children.values():
        if fields := child.line_key or child.key:
            line_keys.setdefault(child.name, [child.rename.get(name, name) for name in (*inherited, *fields)])
        line_keys = find_line_keys(child, (*inherited, *child.key)) | line_keys
    return line_keys


def has_fulfilled_quantity(line: Row, mapped_columns: Collection[str]) -> bool:
    """Look for a value other than zero in a column such as `shippedQuantity` that the ERP itself fills."""
    return any(
        Decimal(value) != 0
        for name, value in line.items()
        if name not in mapped_columns
        and _FULFILLED_QUANTITY.search(name)
        and (
            isinstance(value, int | float | Decimal) or (isinstance(value, str) and _NUMBER.fullmatch(value))
        )
    )
