"""Detects a custom endpoint that was created again on another table than the stored rows came from."""

from integration_hub.connectors.odata import ODataConnector
from integration_hub.flows.datasets import custom_columns
from integration_hub.flows.datasets.bi_endpoints import App
from integration_hub.flows.datasets.state import State
from integration_hub.flows.datasets.tables import Tables


def find_former_table(tables: Tables) -> str | None:
    """Returns the source of some company's stored rows, if the dataset's endpoint now serves another."""
    if not tables.dataset.custom_columns or not tables.companies:
        return None
    states = (State.of(tables.header.partition(company)) for company in tables.header.companies())
    stored_tables = {state.shape.table or state.shape.entity for state in states if state}
    if not stored_tables:
        return None
    erp = tables.project.connector(tables.dataset.connection, ODataConnector)
    endpoint = custom_columns.published(App(erp, min(tables.companies)), tables.dataset.entity)
    return min(stored_tables - {endpoint.table}, default=None)
