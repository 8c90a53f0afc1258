"""The catalogue: what an ERP offers as datasets, and the definitions that are written from it."""

from integration_hub.flows.datasets.catalogue.editing import Update, add, apply, default_id, update
from integration_hub.flows.datasets.catalogue.entries import Entry
from integration_hub.flows.datasets.catalogue.files import ReadOnlyError
from integration_hub.flows.datasets.catalogue.listing import (
    Offer,
    Outdated,
    child_tables,
    datasets_of,
    erp_connections,
    offers,
    outdated,
    preview,
    read,
    trimmed,
)

__all__ = [
    "Entry",
    "Offer",
    "Outdated",
    "ReadOnlyError",
    "Update",
    "add",
    "apply",
    "child_tables",
    "datasets_of",
    "default_id",
    "erp_connections",
    "offers",
    "outdated",
    "preview",
    "read",
    "trimmed",
    "update",
]
