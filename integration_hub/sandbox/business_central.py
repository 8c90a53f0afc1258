"""A stand-in for Business Central's API v2.0."""

import base64
import json
import re
import sqlite3
import ssl
import uuid
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

from integration_hub.sandbox.distributor import Books, Distributor, Row
from integration_hub.sandbox.distributor.books import HEADERS, LINES
from integration_hub.sandbox.http import Request, Response
from integration_hub.sandbox.odata.entra import EntraServer
from integration_hub.sandbox.odata.filters import Grammar
from integration_hub.sandbox.odata.server import Target, json_response
from integration_hub.sandbox.odata.tables import Spelling
from integration_hub.sandbox.odata.views import Csdl, Field, RefusalError, View, bad_request
from integration_hub.sandbox.odata.webhooks import Snapshot, Webhooks
from integration_hub.sandbox.odata.writes import http_headers, json_body

_KINDS = {"guid_text": "guid", "decimal_text": "decimal", "date_text": "date", "instant_text": "instant"}
_KINDS |= {"integer": "integer", "boolean": "boolean"}
_LINE_TYPES = ("invoiceLineAggLineType", ["Comment", "Account", "Item", "Resource", "Fixed Asset", "Charge"])
_ENUMS = {
    ("customers", "blocked"): ("customerBlocked", ["", "Ship", "Invoice", "All"]),
    ("sales_orders", "status"): ("salesOrderEntityBufferStatus", ["Draft", "In Review", "Open"]),
    ("sales_invoices", "status"): (
        "invoiceEntityAggregateStatus",
        ["", "Draft", "In Review", "Open", "Paid"],
    ),
    ("sales_order_lines", "line_type"): _LINE_TYPES,
    ("sales_invoice_lines", "line_type"): _LINE_TYPES,
    ("general_ledger_entries", "document_type"): (
        "genJournalDocumentType",
        ["", "Payment", "Invoice", "Credit Memo"],
    ),
}
_ACTIONS = {"sales_orders": ("shipAndInvoice",), "sales_invoices": ("post",)}
_CALCULATED = {"id", "modified_at", "status", "customer_name", "balance_due", "order_number"}
_CALCULATED |= {"order_id", "total_amount_excluding_tax", "amount_excluding_tax"}
_CALCULATED |= {"shipped_quantity", "invoiced_quantity"}
_COMPANIES = View(
    "companies",
    "company",
    "companies",
    ("id",),
    [Field("id", "id", "guid"), Field("name", "name")],
    writable=False,
)


_SPELLING = Spelling(empty_date="0001-01-01")


def _literal(part: Field, token: str) -> object:
    value = _SPELLING.literal(part, token)
    return str(value).strip().upper() if part.name == "externalDocumentNumber" else value


class BusinessCentralServer(EntraServer):
    """Serves every table that has `company` and `id` columns, in camel case, as it is at that moment."""

    root = "/v2.0/sandbox/Production/api/v2.0"
    stale_status = 409
    csdl = Csdl(
        "Microsoft.NAV",
        facets={"decimal": ' Scale="Variable"'},
        constraint='<ReferentialConstraint Property="id" ReferencedProperty="documentId"/>',
    )
    spelling = _SPELLING
    grammar = Grammar(spelling.operand, _literal, or_across_fields=False)
    largest_page = default_page = 20_000
    user, password = "HUB", "sandbox-access-key"  # As on premises.
    _known: tuple[int, Mapping[str, View]] = (-1, {})

    def __init__(self, distributor: Distributor, port: int = 0, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(distributor, port, tls)
        self._webhooks = Webhooks(self._snapshot, self.now)

    @property
    def resource(self) -> str:
        return "https://api.businesscentral.dynamics.com"

    def notify(self) -> None:
        """Tells each webhook subscriber what has changed since it was last told."""
        self._webhooks.notify(self.faults)

    def connection(self) -> dict[str, Any]:
        companies = dict(self.distributor.companies)
        return {"type": "business_central", "url": self.url, "auth": self._auth(), "companies": companies}

    def _views(self, db: sqlite3.Connection) -> Mapping[str, View]:
        version = db.execute("pragma schema_version").fetchone()[0]
        if self._known[0] != version:
            tables = [row[0] for row in db.execute("select name from sqlite_master where type = 'table'")]
            views = {table: view for table in tables if (view := _view(db, table))}
            for header, lines in LINES.items():
                views[header] = replace(views[header], lines={views[lines].name: views[lines]})
            self._known = (version, {view.name: view for view in [_COMPANIES, *views.values()]})
        return self._known[1]

    def _authorize(self, request: Request) -> str | None:
        basic = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
        return (
            None if request.headers.get("Authorization") == f"Basic {basic}" else super()._authorize(request)
        )

    def _error(self, refusal: RefusalError) -> Response:
        message = f"{refusal.message}  CorrelationId:  {uuid.uuid4()}."
        return json_response(refusal.status, {"error": {"code": refusal.code, "message": message}})

    def _unknown_root(self) -> Response:
        body = b"<error><code>NoEnvironment</code><message>No such environment.</message></error>"
        return Response(404, body, {"Content-Type": "application/xml"})

    def _target(self, db: sqlite3.Connection, request: Request, company: str | None) -> Target:
        path = request.path.removeprefix(self.root + "/")
        if path == "companies":
            return Target(_COMPANIES, None)
        inside = re.fullmatch(r"companies\(([^)]*)\)/(.+)", path)
        guid, path = inside.groups() if inside else (request.query.get("company"), path)
        names = {guid: name for name, guid in self.distributor.companies.items()}
        if guid not in names:
            raise RefusalError(404, "Internal_CompanyNotFound", "The company does not exist.")
        target = self._resource(db, path, names[guid])
        narrowed = target.key or re.search(r"\b(documentId|id) eq ", request.query.get("$filter", ""))
        if request.method == "GET" and target.view.table in HEADERS and not narrowed:
            message = "You must specify an Id or a Document Id to get the lines."
            raise RefusalError(400, "Application_DialogException", message)
        return target

    def _continuation(
        self, target: Target, query: dict[str, str], last_id: str, count: int
    ) -> dict[str, str]:
        if "$orderby" in query:
            return super()._continuation(target, query, last_id, count)
        return {name: value for name, value in query.items() if name != "$skip"} | {
            "aid": "FIN",
            "$skiptoken": last_id,
        }

    def _get(self, request: Request, company: str | None) -> Response:
        return self._subscription(request) or super()._get(request, company)

    def _commit(self, request: Request, company: str | None) -> Response:
        return self._subscription(request) or super()._commit(request, company)

    def _subscription(self, request: Request) -> Response | None:
        match = re.fullmatch(r"subscriptions(?:\('(\w+)'\))?", request.path.removeprefix(self.root + "/"))
        return self._webhooks.handle(request, match[1]) if match else None

    def _snapshot(self, resource: str) -> Snapshot:
        request = Request("GET", f"{self.root}/{resource.partition('api/v2.0/')[2]}", http_headers({}), b"")
        with self._database() as db:
            target = self._target(db, request, None)
        return {row["id"]: row for row in self.rows(target.view.name, str(target.company))}

    def _batch(self, db: sqlite3.Connection, request: Request, company: str | None) -> Response:
        items = json_body(request).get("requests", [])
        if len(items) > 100:
            raise bad_request("A batch holds at most 100 requests.")
        requests = [
            Request(
                item["method"],
                f"{self.root}/{item['url']}",
                http_headers(item.get("headers", {})),
                _exact(item.get("body", {})).encode(),
            )
            for item in items
        ]
        groups = [requests] if request.headers.get("Isolation") == "snapshot" else [[one] for one in requests]
        # Parts before a failure still say 200, though a snapshot has undone them.
        responses = [response for group in groups for response in self._transaction(db, group, company)]
        parts = [
            json.dumps(
                {
                    "id": item.get("id"),
                    "status": response.status,
                    "headers": {name: str(value) for name, value in response.headers.items()},
                }
            )[:-1]
            + (f',"body":{response.body.decode()}}}' if response.body else "}")
            for item, response in zip(items, responses, strict=False)
        ]
        return json_response(200, f'{{"responses":[{",".join(parts)}]}}')

    def _check_etag(self, given: str | None, current: str) -> None:
        if given is None:
            raise RefusalError(400, "BadRequest_InvalidToken", "Could not validate the concurrency token.")
        super()._check_etag(given, current)

    def _patch(self, books: Books, request: Request, view: View, row: Row, body: dict[str, Any]) -> Response:
        super()._patch(books, request, view, row, body)
        return self._entity(books, view, row, 200)

    def _values(self, view: View, body: Mapping[str, Any]) -> Row:
        values = super()._values(view, body)
        if "external_document_number" in values:  # A field of type Code.
            values["external_document_number"] = values["external_document_number"].strip().upper()
        return values

    def _act(self, books: Books, action: str, row: Row) -> None:
        (books.post if action == "post" else books.invoice)(row)


def _exact(value: Any) -> str:
    """JSON again, with each number's digits as they came."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(name)}:{_exact(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(map(_exact, value))}]"
    return str(value) if isinstance(value, Decimal) else json.dumps(value)


def _camel(name: str) -> str:
    return (
        "lastModifiedDateTime"
        if name == "modified_at"
        else re.sub(r"_(.)", lambda match: match[1].upper(), name)
    )


def _view(db: sqlite3.Connection, table: str) -> View | None:
    columns = {
        row[0]: row[1].lower() for row in db.execute("select name, type from pragma_table_info(?)", [table])
    }
    if not {"company", "id"} <= columns.keys():
        return None
    fields = []
    for column, declared in columns.items():
        length = re.fullmatch(r"varchar\((\d+)\)", declared)
        writable = column not in _CALCULATED and not (table in LINES and column == "number")
        part = Field(
            _camel(column), f'"{column}"', _KINDS.get(declared, "text"), length and int(length[1]), writable
        )
        if (table, column) in _ENUMS:
            enum, names = _ENUMS[table, column]
            part = replace(
                part,
                kind="enum",
                enum=enum,
                members={name: (name or " ").replace(" ", "_x0020_") for name in names},
            )
        if column != "company":
            fields.append(part)
    name = _camel(table)
    singular = re.sub(r"ies$", "y", name).removesuffix("s")
    return View(
        name, singular, table, ("id",), fields, {}, _ACTIONS.get(table, ()), table != "general_ledger_entries"
    )
