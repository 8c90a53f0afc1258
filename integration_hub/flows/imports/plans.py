"""A plan as an operator sees and approves it: the operation, the ERP's number and the differences."""

from collections.abc import Collection, Mapping
from datetime import date, time
from decimal import Decimal
from enum import StrEnum
from typing import Any

import msgspec

from integration_hub.flows.imports.identity import compute_digest


class Operation(StrEnum):
    CREATE = "create"
    CREATE_SECOND = "create_second"  # The reference is known, or may be.
    UPDATE = "update"
    OVERWRITE = "overwrite"  # The hub did not write the record, or no longer knows what it wrote.
    ACTION = "action"


class ChangeType(StrEnum):
    ADDED = "added"
    CHANGED = "changed"
    REMOVED = "removed"
    KEPT = "kept"  # The partner removed the line, and it stays since it is shipped or invoiced.


class Change(msgspec.Struct, frozen=True):
    type: ChangeType
    field: str  # A column, or a line by its number in the ERP, as in `order_lines[2].quantity`.
    column: str  # The column alone, or for a whole line its table.
    before: str | None  # What the ERP holds now.
    after: str | None
    replaces_edit: bool = False  # `before` is not what the hub wrote.
    line: str | None = None  # For a line's value: the line's text values, such as its item.

    @property
    def note(self) -> str | None:
        if self.type is ChangeType.KEPT:
            return "the partner removed this line, but it is shipped or invoiced"
        return "replaces a value that was set in the ERP" if self.replaces_edit else None

    @property
    def label(self) -> str:
        return f"{self.field} ({self.line})" if self.line else self.field


class Plan(msgspec.Struct, frozen=True):
    operation: Operation
    erp_number: str | None = None  # Of the record that is changed, or that exists beside a second one.
    changes: tuple[Change, ...] = ()
    action: str | None = None  # The bound action that runs.
    # A digest of what else an approval depends on: the document's values, and why it is held.
    context: str | None = None

    @property
    def digest(self) -> str:
        return compute_digest(encode_plan(self))

    @property
    def needs_document_approval(self) -> bool:
        """True if approving the whole message must not approve this plan."""
        overwrites = self.operation is Operation.OVERWRITE and bool(self.changes)
        return overwrites or self.operation is Operation.CREATE_SECOND

    @property
    def summary(self) -> str:
        record = f"ERP document {self.erp_number}" if self.erp_number else "the ERP's document"
        if self.operation is Operation.ACTION:
            return f"runs {self.action} on {record}"
        if self.operation is Operation.CREATE:
            text = "creates a document"
        elif self.operation is Operation.CREATE_SECOND:
            text = f"creates a second document, beside {record}"
        elif not self.changes:
            text = f"writes nothing: {record} has these values"
        else:
            text = f"updates {record}" if self.operation is Operation.UPDATE else f"overwrites {record}"
        return f"{text}, then runs {self.action}" if self.action else text


def encode_plan(plan: Plan) -> str:
    return msgspec.json.encode(plan).decode()


def decode_plan(text: str) -> Plan:
    return msgspec.json.decode(text, type=Plan)


def format_value(value: Any) -> str | None:
    if value is None or value == "":
        return None
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Decimal):
        text = f"{value:f}"
        # An API's numbers are read at a scale of 20, whose zeros say nothing.
        return text.rstrip("0").rstrip(".") if len(text.partition(".")[2]) > 6 else text
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes):
        return f"{len(value):,} bytes ({compute_digest(value)[:8]})"
    if isinstance(value, list):
        return f"[{'; '.join(describe_row(row) if isinstance(row, Mapping) else str(row) for row in value)}]"
    return str(value)


def describe_row(row: Mapping[str, Any], omitted_columns: Collection[str] = ()) -> str:
    texts = {name: format_value(value) for name, value in row.items() if name not in omitted_columns}
    return ", ".join(f"{name}={text}" for name, text in texts.items() if text is not None)
