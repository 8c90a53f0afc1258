"""All that a store and a lake hold, as plain values."""

import hashlib
import json
from pathlib import Path

import sqlalchemy as sa

from integration_hub.flows import datasets
from integration_hub.storage.store import payloads, schema
from integration_hub_tests.projects import write_project

FOLDER = Path(__file__).parent
SALES = {
    "connection": "erp",
    "entity": "salesOrders",
    "key": ["id"],
    "modified": "lastModifiedDateTime",
    "children": ["salesOrderLines"],
}


_CLAIMS = schema.imports.claims
# For a table that a migration has replaced: its successor, and how that gives the columns that it lacks.
_REPLACED_TABLES = {
    "documents": (
        _CLAIMS,
        {
            "applied": _CLAIMS.c.state != "creating",
            "receipt_order": _CLAIMS.c.root_id * 2**31 + _CLAIMS.c.position,
            "action": sa.func.nullif(_CLAIMS.c.action_state, "none"),
        },
    )
}
# The ledger and approvals by plan do the work of these columns of `messages`.
_DROPPED_COLUMNS = ("released", "layout", "landed")


def remove_dropped_columns(recorded):
    columns = recorded["columns"]["messages"]
    kept = [index for index, name in enumerate(columns) if name not in _DROPPED_COLUMNS]
    rows = ([json.loads(row)[index] for index in kept] for row in recorded["rows"]["messages"])
    return recorded | {
        "columns": recorded["columns"] | {"messages": [columns[index] for index in kept]},
        "rows": recorded["rows"] | {"messages": _plain(rows)},
    }


def define_datasets(world):
    write_project(world.root, {"datasets/sales": SALES})
    world.define()


def fill_ledger(world, **values):
    for company in ("north", "south"):
        world.fill(3, company, amount="98765432109876.54", code="00420", posted="2020-03-01", **values)


def of_store(project, columns=None):
    """`columns` names those of each table. By default it is today's."""
    tables = schema.metadata.tables
    columns = columns or {name: table.columns.keys() for name, table in sorted(tables.items())}
    found = {"columns": columns, "rows": {}, "payloads": {}}
    with project.store.reading() as connection:
        for name, own in columns.items():
            table, replaced = _REPLACED_TABLES.get(name) or (tables[name], {})
            query = sa.select(*(replaced[c] if c in replaced else table.c[c] for c in own))
            found["rows"][name] = _plain(connection.execute(query))
        for table in (schema.imports.message_payloads, schema.exports.delivery_payloads):
            ids = sorted(set(connection.scalars(sa.select(table.c.owner_id))))
            found["payloads"][table.name] = _plain(
                zip(ids, payloads.load(connection, table, ids), strict=True)
            )
    return found


def of_lake(project):
    found = {}
    for name, child in (("ledger", None), ("sales", None), ("sales", "salesOrderLines")):
        table = datasets.read(project, name, child=child)
        found[child or name] = {
            "columns": [f"{field.name}: {field.type}" for field in table.schema],
            "rows": _plain(row.values() for row in table.to_pylist()),
        }
    return found


def _plain(rows):
    """Each row as one line of JSON."""

    def spelt(value):
        return hashlib.sha256(value).hexdigest() if isinstance(value, bytes) else str(value)

    return sorted(json.dumps(list(row), default=spelt, sort_keys=True) for row in rows)
