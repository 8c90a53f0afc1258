"""One OData client, with a dialect for each ERP."""

from integration_hub.connectors.odata.client import LineChange, ODataConnector
from integration_hub.connectors.odata.finder import Record
from integration_hub.connectors.odata.metadata import Child, EntitySet, Property
from integration_hub.connectors.odata.pages import Page
from integration_hub.errors import ConflictError

__all__ = [
    "Child",
    "ConflictError",
    "EntitySet",
    "LineChange",
    "ODataConnector",
    "Page",
    "Property",
    "Record",
]
