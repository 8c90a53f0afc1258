"""The soak's project: a route for each way in and out, and three datasets."""

from dataclasses import dataclass

from integration_hub_tests.benchmarks.soak.documents import CUSTOMER

# The mailbox is an SFTP server that removes a file on download, and takes an upload when it is closed.
FILES = ("folder", "sftp", "share", "mailbox")
MIN_AGE, MAX_STALL = 1, 30  # Seconds.
DATASETS = {
    "ledger": {"entity": "generalLedgerEntries", "business_key": ["entryNumber"]},
    "customers": {"entity": "customers"},
    "sales_orders": {"entity": "salesOrders", "children": ["salesOrderLines"]},
}
EXPORTED_CURRENCY = "USD"  # Tells the invoices to export from the ERP's others.


@dataclass(frozen=True)
class Route:
    direction: str
    transport: str  # Also the connection's id.
    erp: str  # sql or api.
    share: int  # Percent of all documents.
    manner: str = ""
    format: str = "json"

    @property
    def id(self):
        return "_".join(filter(None, [self.direction, self.transport, self.erp, self.manner]))


ROUTES = [
    Route("import", "folder", "sql", 8, format="csv"),
    Route("import", "folder", "sql", 3, "stalled", "csv"),
    Route("import", "sftp", "sql", 5, format="csv"),
    Route("import", "sftp", "sql", 2, "stalled", "csv"),
    Route("import", "mailbox", "sql", 4, format="csv"),
    Route("import", "share", "sql", 9),
    Route("import", "bus", "sql", 5),
    Route("import", "http", "sql", 4, "called"),
    Route("import", "http", "sql", 5, "polled"),
    Route("import", "folder", "api", 1, "posted"),
    Route("import", "sftp", "api", 2, format="csv"),
    Route("import", "bus", "api", 1),
    Route("import", "http", "api", 1, "called"),
    Route("export", "folder", "sql", 10, "mark", "csv"),
    Route("export", "sftp", "sql", 5, format="csv"),
    Route("export", "mailbox", "sql", 4, "direct", "csv"),
    Route("export", "share", "sql", 9, "mark"),
    Route("export", "folder", "sql", 7, "events"),
    Route("export", "bus", "sql", 6, "events"),
    Route("export", "bus", "sql", 4, "mark"),
    Route("export", "http", "sql", 4),
    Route("export", "sftp", "api", 1, "mark"),
]

_EVERY_MINUTE = "* * * * *"


def definitions(connections):
    files = {f"connections/{name}": settings for name, settings in connections.items()}
    files["hub"] = {"store": {"env": "STORE_URL"}, "payloads": ".ihub/payloads"}
    for route in ROUTES:
        own = _import(route) if route.direction == "import" else _export(route)
        shared = {"direction": route.direction, "object": route.id, "connection": route.transport}
        files[f"routes/{route.id}"] = {"name": route.id} | shared | own
        if route.direction == "import":
            files[f"mappings/{route.id}"] = _reading(route)
    files["mappings/invoice"] = _INVOICE
    for name, own in DATASETS.items():
        shared = {"connection": "api", "key": ["id"], "modified": "lastModifiedDateTime"}
        files[f"datasets/{name}"] = shared | own | {"schedules": {"incremental": "*/3 * * * *"}}
    return files


def _import(route):
    erp = {"connection": "sql", "table": "orders", "key": ["reference"], "children": {"lines": "order_lines"}}
    if route.erp == "api":
        lines = {"entity": "salesOrderLines", "rename": {"item": "lineObjectNumber"}}
        erp = {
            "connection": "api",
            "entity": "salesOrders",
            "key": ["customerNumber", "reference"],
            "rename": {"reference": "externalDocumentNumber"},
            "children": {"lines": lines},
        } | ({"action": "shipAndInvoice"} if route.manner == "posted" else {})
    return {
        "receive": [_source(route) | {"company": "north"}],
        "mapping": route.id,
        "reference": "reference",
        "erp": erp,
        "triggers": ["arrival"],
    }


def _source(route):
    if route.manner == "called":
        return {"endpoint": route.id, "processing": "immediate" if route.erp == "api" else "background"}
    if route.manner == "polled":
        since = {"parameter": "since", "from": "updated_at", "overlap": 30}
        return {"get": "/orders", "items": "/orders", "next": "link_header", "id": "reference"} | {
            "since": since,
            "every": 20,
        }
    waits = {"min_age": MIN_AGE, "max_stall": MAX_STALL}
    if route.manner == "stalled":  # One route archives its files, and the other removes them.
        return {"folder": route.id, "archive": "archive" if route.transport == "folder" else None} | waits
    return {
        "folder": {"folder": route.id, "archive": "archive"} | waits,
        "mailbox": {"folder": route.id} | waits,
        "sftp": {"folder": route.id, "archive": "archive", "marker": ".done"},
        "share": {"folder": route.id} | waits,
        "bus": {"queue": route.id},
    }[route.transport]


def _reading(route):
    fields = {"reference": {"from": "reference", "required": True}}
    own = "lines." if route.format == "csv" else ""
    lines = {"fields": {"item": f"{own}item", "quantity": {"from": f"{own}quantity", "type": "decimal"}}}
    if route.erp == "api":
        fields["customerNumber"] = {"value": CUSTOMER}
    if route.format == "csv":
        return {"format": "csv", "group_by": "reference", "fields": fields, "children": {"lines": lines}}
    return {"format": "json", "each": "/", "fields": fields, "children": {"lines": {"each": "lines"} | lines}}


def _export(route):
    deliver = {
        "bus": {"queue": route.id, "each": True},
        "http": {"path": "/invoices", "each": True},
    }.get(route.transport, {"folder": route.id, "file": f"Invoices_{{counter:6}}.{route.format}"})
    if route.manner == "direct":
        deliver["upload"] = "direct"
    trigger = {"schedule": _EVERY_MINUTE}
    if route.manner == "events":
        trigger = {"event": {"connection": "sql", "table": "hub_events"}}
    return {"deliver": deliver, "triggers": [trigger]} | (_from_api if route.erp == "api" else _from_sql)(
        route
    )


def _from_sql(route):
    lines = {
        "sql": "select reference, item, quantity, id as position from invoice_lines",
        "link": {"reference": "reference"},
        "order_by": "position",
    }
    erp = {
        "connection": "sql",
        "sql": "select reference from invoices where route = :route",
        "parameters": {"route": route.id},
        "children": {"lines": lines},
    }
    mark = {"mark": {"table": "invoices", "flag": "is_exported", "at": "exported_at"}}
    incremental = {"key": "reference"} | (mark if route.manner == "mark" else {})
    return {"erp": erp, "format": route.format, "incremental": incremental}


def _from_api(route):
    erp = {
        "connection": "api",
        "entity": "salesInvoices",
        "filter": f"currencyCode eq '{EXPORTED_CURRENCY}'",
        "expand": "salesInvoiceLines",
    }
    incremental = {"key": "id", "mark": {"flag": "isExported", "at": "exportedAt"}}
    return {"erp": erp, "companies": "north", "mapping": "invoice", "incremental": incremental}


_INVOICE = """
format: json
fields:
  externalDocumentNumber: {to: reference}
children:
  salesInvoiceLines:
    each: lines
    fields:
      lineObjectNumber: {to: item}
      quantity: {to: quantity}
"""
