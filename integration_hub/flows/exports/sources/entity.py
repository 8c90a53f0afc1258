"""Rows from an entity set of an ERP's API."""

import re
from collections.abc import Iterator, Sequence
from itertools import batched

import pyarrow as pa
import pyarrow.compute as pc

from integration_hub.config.definitions import find
from integration_hub.connectors.odata import EntitySet, ODataConnector
from integration_hub.flows.exports.keys import key_column, split_key
from integration_hub.flows.exports.outcome import Notes
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.sources import Keys
from integration_hub.flows.exports.sources.scale import without_padding

_VALUES = 20  # In one filter. Servers limit an address's length and an expression's depth.
_PARAMETER = re.compile(r"'[^']*'|(?<![\w:]):([A-Za-z_]\w*)")


def read(plan: Plan, company: str, keys: Keys, _: Notes) -> Iterator[pa.RecordBatch]:
    source, values = plan.route.erp, plan.bound(company)
    erp = plan.project.connector(str(source.connection), ODataConnector)
    entity = erp.entity_set(str(source.entity), company, floats=True)
    own = source.filter and _PARAMETER.sub(
        lambda match: erp.literal(find("parameter", match[1], values)) if match[1] else match[0],
        source.filter,
    )
    if keys is not None and not keys:
        yield without_padding(
            plan, pa.RecordBatch.from_pylist([], entity.schema(source.select, source.expand))
        )
    for some in [None] if keys is None else batched(keys, max(1, _VALUES // len(plan.route.key))):
        parts = [own, some and _key_filter(erp, entity, plan.route.key, some)]
        condition = " and ".join(f"({part})" for part in parts if part)
        for page in erp.read(
            entity.name,
            company,
            select=source.select or None,
            filter=condition,
            children=source.expand,
            floats=True,
        ):
            for batch in page.table.to_batches() or [pa.RecordBatch.from_pylist([], page.table.schema)]:
                if some and any("*" in key for key in some):  # The ERP takes it for a wildcard.
                    batch = batch.filter(pc.is_in(key_column(batch, plan.route.key), pa.array(some)))
                yield without_padding(plan, batch)


def read_keys(
    erp: ODataConnector, entity: str, company: str, names: Sequence[str], filter: str | None
) -> list[str]:
    pages = erp.read(entity, company, select=names, filter=filter)
    batches = (batch for page in pages for batch in page.table.to_batches())
    return list(dict.fromkeys(key for b in batches for key in key_column(b, names).drop_null().to_pylist()))


def _key_filter(erp: ODataConnector, entity: EntitySet, names: Sequence[str], keys: Sequence[str]) -> str:
    def equals(name: str, value: str) -> str:
        return f"{name} eq {erp.literal(value, entity.property(name))}"

    return " or ".join(f"({' and '.join(map(equals, names, split_key(key), strict=True))})" for key in keys)
