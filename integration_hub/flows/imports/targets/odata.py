"""Writes documents, with their lines, to an entity set of Business Central, Finance & Operations or SAP."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from integration_hub.config.base import suggest
from integration_hub.config.routes import ImportRoute
from integration_hub.config.routes.targets import ChildTarget, Target
from integration_hub.connectors.fencing import fenced
from integration_hub.connectors.odata import LineChange, ODataConnector, Record
from integration_hub.connectors.odata.metadata import EntitySet, decode_member
from integration_hub.connectors.odata.values import fit
from integration_hub.errors import (
    ConflictError,
    DataError,
    HubError,
    SetupError,
    TransientError,
    UnknownOutcomeError,
)
from integration_hub.flows.imports.identity import compute_digest, get_required_value, normalize_key
from integration_hub.flows.imports.targets.base import (
    Action,
    Create,
    ErpContent,
    ErpLine,
    ErpRecord,
    LevelRules,
    MergeRules,
    PreparedDocument,
    Row,
    Write,
    WriteResult,
    find_line_keys,
    find_text_columns,
    has_fulfilled_quantity,
)
from integration_hub.project import Project

# What the three ERPs call a document's number, and its stage of processing.
_NUMBERS = ("number", "DocNum", "SalesOrderNumber", "PurchaseOrderNumber")
_STATUSES = ("status", "DocumentStatus", "Cancelled", "SalesOrderStatus", "PurchaseOrderStatus")
# Finance & Operations and SAP show a line's progress by its status, and not by a quantity.
_LINE_STATUSES = ("SalesOrderLineStatus", "PurchaseOrderLineStatus", "LineStatus")
_FULFILLED_STATUSES = {"Delivered", "Received", "Invoiced", "bost_Close"}


class ODataTarget:
    def __init__(self, project: Project, route: ImportRoute, erp: Target) -> None:
        self._connector = project.connector(erp.connection, ODataConnector)
        self._enabled_companies = project.definitions.connections[erp.connection].companies
        self._erp = erp
        self._key = route.key
        self._has_handler = bool(route.handler)
        self._omitted = [route.company.field] if route.company and route.company.field else []
        self.settling_time = self._connector.settings.settling_time

    def prepare_document(self, company: str, values: Row) -> PreparedDocument:
        if company not in self._enabled_companies:
            raise DataError(f"the company {company} has enabled: false")
        entity = self._connector.entity_set(self._erp.name, company)
        if self._erp.number:
            entity.property(self._erp.number)
        # Checked now, and not after the document has been written.
        if (action := (self._erp.action or "").rpartition(".")[2]) and action not in entity.actions:
            raise SetupError(f"{entity.name} has no action '{action}'. {suggest(action, entity.actions)}")
        key = {self._erp.rename.get(name, name): get_required_value(values, name) for name in self._key}
        body = _build_body(self._erp, values, self._omitted)
        self._connector.check(entity.name, company, body)
        header = _coerce_row(entity, body)
        lines = {name: header.pop(name) for name in body if name in entity.children}
        digest = compute_digest([self._erp.connection, entity.name, company, *normalize_key(key.values())])
        return PreparedDocument(company, key, digest, digest, header, lines)

    def find_records(self, documents: Sequence[PreparedDocument]) -> list[ErpRecord | None]:
        found: dict[str, ErpRecord | None] = {}
        for company in {document.company for document in documents}:
            batch = [document for document in documents if document.company == company]
            matches = self._connector.find_each(self._erp.name, company, [document.key for document in batch])
            found |= {
                each.key_digest: self._choose_record(records)
                for each, records in zip(batch, matches, strict=True)
            }
        return [found[document.key_digest] for document in documents]

    def _choose_record(self, records: Sequence[Record]) -> ErpRecord | None:
        if not records:
            return None
        # An order that is partly invoiced is found beside its invoices.
        open_records = [record for record in records if not record.posted]
        record = (open_records or records)[0]
        status = ",".join(str(record.values[name]) for name in _STATUSES if name in record.values)
        etag = record.etag or compute_digest(dict(record.values))
        return ErpRecord(self._get_number(record), record, len(open_records) > 1, record.posted, status, etag)

    def _get_number(self, record: Record) -> str:
        # A posted order is an invoice, which has a number of its own.
        names = [self._erp.number, "orderNumber" if record.posted else None, *_NUMBERS]
        number = next((record.values[name] for name in names if name and record.values.get(name)), None)
        return "/".join(map(str, record.key.values())) if number is None else str(number)

    def read_contents(
        self, records: Sequence[tuple[PreparedDocument, ErpRecord]]
    ) -> list[ErpContent | HubError]:
        def read_content(document: PreparedDocument, found: ErpRecord) -> ErpContent | HubError:
            record: Record = found.handle
            try:
                record = self._connector.reload(record, list(document.lines)) if document.lines else record
            except (ConflictError, DataError) as error:
                return error
            lines = {child: self._build_lines(record, child, rows) for child, rows in document.lines.items()}
            return ErpContent(dict(record.values), lines, record)

        with ThreadPoolExecutor(self._connector.settings.max_requests) as pool:
            return list(pool.map(lambda pair: read_content(*pair), records))

    def _build_lines(self, record: Record, child: str, mapped_rows: Sequence[Row]) -> list[ErpLine]:
        key = self._connector.get_line_key(record.entity, record.company, child)
        mapped_columns = set().union(*mapped_rows)
        return [
            ErpLine(values, _format_line_id(values, key), index, _is_fulfilled(values, mapped_columns))
            for index, values in enumerate(record.values[child] or ())
        ]

    def build_merge_rules(self, document: PreparedDocument, values: Row) -> MergeRules:
        entity = self._connector.entity_set(self._erp.name, document.company)
        text_columns, line_keys = find_text_columns(self._erp, values), find_line_keys(self._erp)
        children = {}
        for child in document.lines:
            properties = entity.children[child].rows.properties
            key = self._connector.get_line_key(entity.name, document.company, child)
            has_stable_ids = bool(key) and all(properties[name].kind in ("guid", "text") for name in key)
            children[child] = LevelRules((), text_columns[child], line_keys.get(child, ()), has_stable_ids)
        return MergeRules(LevelRules(document.key, text_columns[None]), children, self._has_handler)

    def execute_writes(
        self, writes: Sequence[Write], check_lock: Callable[[], None]
    ) -> list[WriteResult | HubError]:
        outages: list[HubError] = []

        def execute_write(write: Write) -> WriteResult | HubError:
            if outages:
                return outages[0]
            try:
                with fenced(check_lock):  # This is a thread of the pool.
                    return self._send(write)
            except HubError as error:
                if not isinstance(error, DataError | ConflictError | UnknownOutcomeError):
                    outages.append(error)
                return error

        with ThreadPoolExecutor(self._connector.settings.max_requests) as pool:
            try:
                return list(pool.map(execute_write, writes))
            finally:
                outages.append(TransientError("The run was interrupted."))

    def _send(self, write: Write) -> WriteResult:
        document = write.document
        if isinstance(write, Create):
            record = self._connector.create(
                self._erp.name, document.company, document.header | document.lines
            )
            return WriteResult(self._get_number(record), self._get_line_ids(record, document))
        if isinstance(write, Action):
            self._connector.call(write.record.handle, self._erp.action or "")
        elif write.header or write.line_edits:
            changes = [
                LineChange(
                    edit.child,
                    edit.line.handle if edit.line else None,
                    edit.values and edit.values | (edit.restated or {}),
                )
                for edit in write.line_edits
            ]
            self._connector.edit(write.content.handle, write.header, changes)
        return WriteResult()

    def _get_line_ids(self, created: Record, document: PreparedDocument) -> dict[str, list[Any]]:
        """Lines come back in the order in which they were sent, unless the ERP has added its own."""
        return {
            child: [line.id for line in self._build_lines(created, child, rows)]
            for child, rows in document.lines.items()
            if rows and len(created.values.get(child) or ()) == len(rows)
        }


def _build_body(target: ChildTarget, values: Row, omitted: Collection[str] = ()) -> Row:
    body: Row = {}
    for name, value in values.items():
        if child := target.children.get(name):
            body.setdefault(child.name, []).extend(_build_body(child, line) for line in value or ())
        elif name not in target.omit and name not in omitted:
            body[target.rename.get(name, name)] = value
    return body


def _coerce_row(entity: EntitySet, body: Row) -> Row:
    """Give each value the form in which the ERP returns it."""
    row: Row = {}
    for name, value in body.items():
        if name in entity.children:
            row[name] = [_coerce_row(entity.children[name].rows, line) for line in value or ()]
        elif value is None:
            row[name] = None
        else:
            declared = entity.property(name)
            row[name] = (
                decode_member(fit(declared, value)) if declared.kind == "enum" else fit(declared, value)
            )
    return row


def _format_line_id(values: Row, key: Sequence[str]) -> str | None:
    parts = [values.get(name) for name in key]
    return "/".join(map(str, parts)) if parts and None not in parts else None


def _is_fulfilled(values: Row, mapped_columns: Collection[str]) -> bool:
    ordered, remaining = values.get("Quantity"), values.get("RemainingOpenQuantity")  # SAP's names.
    return (
        has_fulfilled_quantity(values, mapped_columns)
        or any(values.get(name) in _FULFILLED_STATUSES for name in _LINE_STATUSES)
        or (ordered is not None and remaining is not None and remaining < ordered)
    )
