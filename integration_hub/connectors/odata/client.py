"""Writing documents to an ERP: each lands whole or not at all, and none is repeated blindly."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice
from typing import Any, ClassVar, NamedTuple
from urllib.parse import quote

import httpx
import msgspec

from integration_hub.config.base import suggest
from integration_hub.connectors.http.answer import Answer
from integration_hub.connectors.http.session import FinalError
from integration_hub.connectors.odata import batches
from integration_hub.connectors.odata.batches import Operation
from integration_hub.connectors.odata.faults import fault
from integration_hub.connectors.odata.finder import Finder, Record, loose
from integration_hub.connectors.odata.metadata import EntitySet, Property
from integration_hub.connectors.odata.pages import Layout, one_line
from integration_hub.connectors.odata.values import fit, instant_text
from integration_hub.errors import ConflictError, DataError, HubError, SetupError, UnknownOutcomeError

Body = dict[str, Any]


class LineChange(NamedTuple):
    child: str
    line_index: int | None  # Among the record's lines. None adds a line.
    values: Mapping[str, Any] | None  # None deletes the line.


class _NotFoundError(DataError):
    """The row that was written to is missing, or one that it refers to."""


class ODataConnector(Finder):
    """A document maps property names to values, with its lines as a list under the child's name."""

    max_operations: ClassVar[int]  # In one transaction.
    max_scale: ClassVar[int] = 20  # Decimal places that the ERP can store, where `$metadata` does not say.

    def create(self, entity: str, company: str, document: Mapping[str, Any]) -> Record:
        """A value of None is left to the ERP's default."""
        return self.create_together(entity, company, [document])[0]

    def create_together(
        self, entity: str, company: str, documents: Sequence[Mapping[str, Any]]
    ) -> list[Record]:
        """All of them or none, as for the lines of a journal."""
        rows = self.entity_set(entity, company)
        groups = [
            self._creation(rows, company, self._body(rows, company, document)) for document in documents
        ]
        operations = [operation for group in groups for operation in group]
        if not operations:
            return []
        nested = any(name in rows.children for document in documents for name in document)
        answers = self._write(company, f"creating in {entity}", operations, nested=nested)
        records, responses = [], iter(answers)
        try:
            for document, group in zip(documents, groups, strict=True):
                records.append(
                    self._parse_created(rows, company, document, list(islice(responses, len(group))))
                )
        except (ValueError, DataError) as error:
            message = (
                f"Connection {self.name}: {entity} took the document, but its answer is unreadable: {error}"
            )
            raise UnknownOutcomeError(message) from None
        return records

    def check(self, entity: str, company: str, document: Mapping[str, Any]) -> None:
        """Raises if a name is unknown or a value does not fit. Sends nothing."""
        self._body(self.entity_set(entity, company), company, document)

    def update(self, record: Record, changes: Mapping[str, Any]) -> None:
        """None empties a property, and lines replace all earlier ones.

        Raises `ConflictError` if the document changed or went after it was found.
        """
        rows = self.entity_set(record.entity, record.company)
        children = [
            name
            for name, lines in changes.items()
            if name in rows.children and rows.children[name].many and isinstance(lines, list | tuple)
        ]
        current = self.reload(record, children) if children and not record.posted else record
        line_changes = [
            *(
                LineChange(name, i, None)
                for name in children
                for i in range(len(current.values.get(name) or ()))
            ),
            *(LineChange(name, None, line) for name in children for line in changes[name]),
        ]
        header = {name: value for name, value in changes.items() if name not in children}
        self._edit(replace(current, etag=record.etag), header, line_changes, checks_header=True)

    def edit(self, record: Record, header: Mapping[str, Any], line_changes: Sequence[LineChange]) -> None:
        """Change single properties and lines in one transaction. `record` has the children that change.

        Raises `ConflictError` if the first row that is written has changed since it was read.
        """
        self._edit(record, header, line_changes, checks_header=False)

    def get_line_key(self, entity: str, company: str, child: str) -> Sequence[str]:
        """Return the properties that tell a document's lines apart, if they have any."""
        return self.entity_set(entity, company).children[child].rows.key

    def delete(self, record: Record) -> None:
        url = self._row_url(self.entity_set(record.entity, record.company), record.company, record.key)
        removal = Operation("DELETE", url, None, {"If-Match": record.etag or "*"})
        self._write_to(record, f"deleting from {record.entity}", [removal])

    def call(
        self, record: Record, action: str, parameters: Mapping[str, str | int | bool] | None = None
    ) -> None:
        """Calls a bound action, such as `post`."""
        rows = self.entity_set(record.entity, record.company)
        name = action.rpartition(".")[2]
        if name not in rows.actions:
            raise SetupError(f"{rows.name} has no action '{name}'. {suggest(name, rows.actions)}")
        url = self._row_url(rows, record.company, record.key, f"/{self._action_name(rows, name)}")
        self._write_to(record, f"{name} on {rows.name}", [Operation("POST", url, parameters or {})])

    # What a dialect may change.

    def _creation(self, entity: EntitySet, company: str, body: Body) -> list[Operation]:
        """The header's operation comes first."""
        return [Operation("POST", self._url(*self._address(entity, company)), body)]

    def _build_edit(
        self, entity: EntitySet, record: Record, header: Operation | None, line_changes: Sequence[LineChange]
    ) -> list[Operation]:
        """A PATCH takes no lines, so each line has an operation of its own. The values are JSON bodies."""
        operations = [header] if header else []
        # Deletions come first, as an added line may take a deleted one's number.
        for child, index, body in sorted(
            line_changes, key=lambda each: (each.line_index is None, bool(each.values))
        ):
            if index is None:
                operations += self._line_creations(
                    entity, record.company, record.key, child, [dict(body or {})]
                )
            else:
                url = self._line_url(entity, record.company, record.key, child, record.values[child][index])
                # An earlier operation may itself change this line's ETag, as a new date or a discount does.
                etag = None if operations else record.line_etags[child][index]
                operations.append(
                    Operation("DELETE" if body is None else "PATCH", url, body, {"If-Match": etag or "*"})
                )
        return operations

    def _line_url(
        self,
        entity: EntitySet,
        company: str,
        key: Mapping[str, Any],
        child: str,
        line: Mapping[str, Any] | None,
    ) -> httpx.URL:
        segment = self._key_segment(entity.children[child].rows, line) if line else ""
        return self._row_url(entity, company, key, f"/{child}{segment}")

    def _line_creations(
        self, entity: EntitySet, company: str, key: Mapping[str, Any], child: str, lines: list[Body]
    ) -> list[Operation]:
        return [Operation("POST", self._line_url(entity, company, key, child, None), line) for line in lines]

    def _needs_batch(self, operations: Sequence[Operation], nested: bool) -> bool:
        return len(operations) > 1

    def _batch(self, operations: Sequence[Operation]) -> tuple[dict[str, str], bytes]:
        return batches.multipart_batch(operations, full_urls=True)

    def _action_name(self, entity: EntitySet, name: str) -> str:
        return entity.actions[name]

    def _json(self, declared: Property, value: Any) -> Any:
        if isinstance(value, Decimal):
            return msgspec.Raw(format(value, "f"))  # A bare number, without an exponent.
        if isinstance(value, datetime):
            return instant_text(value)
        return value.isoformat() if isinstance(value, date | time) else value

    # Documents as JSON.

    def _edit(
        self,
        record: Record,
        header: Mapping[str, Any],
        line_changes: Sequence[LineChange],
        *,
        checks_header: bool,
    ) -> None:
        entity, company = self.entity_set(record.entity, record.company), record.company
        if record.posted:
            raise DataError(f"The document is already posted, in {record.entity}, and cannot be changed.")
        body = self._build_patch(entity, company, record.key, header)
        self._take_lines(entity, dict(body))  # Raises for a related row.
        bodies, added_counts = [], Counter[str]()
        for child, index, values in line_changes:
            rows = entity.child(child).rows
            if values is not None and index is None:
                added_counts[child] += 1
                if not isinstance(values, Mapping):
                    raise DataError(f"{entity.name}.{child} takes a list of rows.")
                values = self._body(rows, company, values, f"{entity.name}.{child}[{added_counts[child]}].")
            elif values is not None and index is not None:
                line = record.values[child][index]
                key = {name: line[name] for name in self.get_line_key(entity.name, company, child)}
                values = self._build_patch(rows, company, key, values)
            bodies.append(LineChange(child, index, values))
        patch = self._build_header_patch(entity, record, body) if body or checks_header else None
        self._write_to(record, f"updating {entity.name}", self._build_edit(entity, record, patch, bodies))

    def _build_header_patch(self, entity: EntitySet, record: Record, body: Body) -> Operation:
        url = self._row_url(entity, record.company, record.key)
        return Operation("PATCH", url, body, {"If-Match": record.etag or "*"})

    def _build_patch(
        self, entity: EntitySet, company: str, key: Mapping[str, Any], changes: Mapping[str, Any]
    ) -> Body:
        body = self._body(entity, company, changes, clearing=True)
        for name, value in key.items():
            declared, given = entity.properties[name], changes.get(name)
            if given is not None and loose(fit(declared, given)) != loose(fit(declared, value)):
                raise DataError(f"{entity.name}.{name} is part of the key, and cannot be changed.")
            body.pop(name, None)
        return body

    def _parse_created(
        self, entity: EntitySet, company: str, document: Mapping[str, Any], responses: Sequence[Answer]
    ) -> Record:
        """Lines come back inside their header, or each in the response to its own operation."""
        header, *lines = (msgspec.Raw(one_line(response.content)) for response in responses)
        children = [name for name in document if name in entity.children and entity.children[name].many]
        (record,) = self._records(Layout(entity, None, children, self.empty_date), company, [header])
        values, remaining = dict(record.values), iter(lines)
        for name in children if lines else ():
            layout = Layout(entity.children[name].rows, None, (), self.empty_date)
            values[name] = layout.parse(list(islice(remaining, len(document[name] or ())))).to_pylist()
        return replace(record, values=values)

    def _body(
        self,
        entity: EntitySet,
        company: str,
        document: Mapping[str, Any],
        place: str = "",
        *,
        clearing: bool = False,
    ) -> Body:
        place = place or f"{entity.name}."
        body: Body = {}
        for name, value in document.items():
            if name not in entity.children:
                declared = entity.property(name)
                if value is None and clearing and (value := self._empty(declared)) is None:
                    body[name] = None
                elif value is not None:
                    if declared.kind == "decimal" and declared.scale is None:
                        declared = replace(declared, precision=18 + self.max_scale, scale=self.max_scale)
                    body[name] = self._json(declared, fit(declared, value, place))
            elif value is not None:
                child = entity.children[name]
                lines = value if child.many else [value]
                if not isinstance(lines, list | tuple) or not all(
                    isinstance(line, Mapping) for line in lines
                ):
                    raise DataError(f"{place}{name} takes {'a list of rows' if child.many else 'one row'}.")
                lines = [
                    self._body(child.rows, company, line, f"{place}{name}[{number}].")
                    for number, line in enumerate(lines, 1)
                ]
                body[name] = lines if child.many else lines[0]
        for name, value in self._scope(entity, company).items():
            if loose(body.setdefault(name, value)) != loose(value):
                raise DataError(f"{place}{name} is '{body[name]}', but the company {company} is '{value}'.")
        return body

    def _take_lines(self, entity: EntitySet, body: Body) -> dict[str, list[Body]]:
        """Moves children that are entities of their own out of the body."""
        names = [name for name in body if name in entity.children and not entity.children[name].inline]
        for name in names:
            if not entity.children[name].many:
                raise SetupError(
                    f"{entity.name}.{name} is a related row. Write to {entity.children[name].rows.name}."
                )
        return {name: body.pop(name) for name in names}

    def _key_segment(self, entity: EntitySet, row: Mapping[str, Any]) -> str:
        parts = {
            name: quote(self.literal(row[name], entity.properties[name]), safe="'") for name in entity.key
        }
        return f"({','.join(parts.values() if len(parts) == 1 else map('='.join, parts.items()))})"

    def _row_url(self, entity: EntitySet, company: str, key: Mapping[str, Any], tail: str = "") -> httpx.URL:
        path, options = self._address(entity, company)
        return self._url(path + self._key_segment(entity, key) + tail, options)

    # Sending.

    def _write_to(self, record: Record, doing: str, operations: Sequence[Operation]) -> None:
        try:
            self._write(record.company, doing, operations, existing=True)
        except _NotFoundError:
            self.reload(record, ())
            raise

    def _write(
        self,
        company: str,
        doing: str,
        operations: Sequence[Operation],
        *,
        nested: bool = False,
        existing: bool = False,
    ) -> list[Answer]:
        if len(operations) > self.max_operations:
            raise DataError(
                f"Connection {self.name}: {doing} takes {len(operations):,} operations, and one transaction "
                f"holds {self.max_operations:,}. Nothing was written."
            )
        first, batched = operations[0], self._needs_batch(operations, nested)
        method, url = ("POST", self._url("$batch")) if batched else (first.method, first.url)
        headers, content = self._batch(operations) if batched else (first.all_headers, first.content)

        def attempt() -> list[Answer]:
            answers = [self._send(method, url, company, headers, content)]
            if batched and 200 <= answers[0].status < 300:
                try:
                    answers = batches.parts(answers[0])
                except ValueError, RecursionError:
                    answers = []
            # One failure undoes all, whatever the other parts say, and may be the only one answered.
            for answer in answers:
                if not 200 <= answer.status < 300:
                    self._session.heed(answer)
                    raise self._refusal(answer, doing, existing)
            if len(answers) != len(operations):
                raise UnknownOutcomeError(
                    f"Connection {self.name}: {doing} got an incomplete answer. It may have landed."
                )
            return answers

        return self._session.retrying(attempt)

    def _refusal(self, answer: Answer, doing: str, existing: bool) -> HubError:
        code, message = fault(answer)[0], self._session.describe(answer, doing)
        if answer.status == 412 or code == "Request_EntityChanged":
            return ConflictError(message)
        if answer.status == 409 and code == "Internal_ServerError":  # It lost a lock to another user.
            return FinalError(message)
        if code == "Internal_CompanyNotFound":
            return SetupError(message)
        if answer.status == 404 and (existing or code in ("Internal_RecordNotFound", "-2028")):
            return _NotFoundError(message)
        return answer.error(message, write=True, repeatable=False)
