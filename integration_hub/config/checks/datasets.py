"""Checks of datasets against other definitions."""

from integration_hub.config.base import suggest
from integration_hub.config.checks.base import Findings, connection_type
from integration_hub.config.connections import ODATA_TYPES
from integration_hub.config.dataset import Dataset, child_table
from integration_hub.config.definitions import Definitions


def check_dataset(definitions: Definitions, dataset: Dataset) -> Findings:
    yield from connection_type(definitions, ("connection",), dataset.connection, ODATA_TYPES)
    if dataset.deletes == "feed":
        yield from connection_type(definitions, ("deletes",), dataset.connection, ("business_central",))
    if dataset.sql:
        yield from connection_type(definitions, ("sql", "connection"), dataset.sql.connection, ("sql",))
    if connection := definitions.connections.get(dataset.connection):
        for company in {company for each in dataset.expect for company in each.companies}:
            if company not in connection.companies:
                hint = suggest(company, connection.companies)
                yield ("expect",), f"{dataset.connection} has no enabled company '{company}'. {hint}"
    if dataset.children:
        own = next((name for name, other in definitions.datasets.items() if other is dataset), "")
        taken = {name.casefold() for name in definitions.datasets}
        for table in (child_table(own, child) for child in dataset.children):
            if table.casefold() in taken:
                yield ("children",), f"the table {table} belongs to the dataset of that name. Rename it."
