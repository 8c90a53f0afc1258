"""Names in Dagster. Run history hangs on them, so they follow from ids alone."""

import re
from typing import Any

import dagster as dg

LOCATION = "integration_hub"  # As in workspace.yaml.
STATUS_TAG = "hub/status"


def dagster_name(text: str) -> str:
    return text.replace("-", "_")


def connection_key(name: str) -> dg.AssetKey:
    return dg.AssetKey(["connections", dagster_name(name)])


def who(context: dg.OpExecutionContext | dg.AssetExecutionContext) -> str:
    """Dagster has no sign-in, so the run is all that is known of the person."""
    return f"Dagster run {context.run.run_id[:8]}"


def console_link(url: str | None, label: str = "console") -> dict[str, dg.MetadataValue[Any]]:
    return {label: dg.MetadataValue.url(url)} if url else {}


def code(text: str) -> str:
    """Text as a Markdown code span, in which it stays text."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {' '.join(text.split())} {fence}"
