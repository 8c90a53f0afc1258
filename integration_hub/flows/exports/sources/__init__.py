"""Where an export's rows come from."""

import pkgutil
from collections.abc import Generator, Sequence

import pyarrow as pa

from integration_hub.flows.exports.outcome import Notes
from integration_hub.flows.exports.plan import Plan

Keys = Sequence[str] | None


def read(plan: Plan, company: str, keys: Keys, notes: Notes) -> Generator[pa.RecordBatch]:
    """All of a company's rows, or those with these keys. The batches' types may differ."""
    # By name, so that a run imports only the libraries that it uses.
    yield from pkgutil.resolve_name(f"{__name__}.{plan.route.erp.kind}:read")(plan, company, keys, notes)
