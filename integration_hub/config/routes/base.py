"""What import and export routes share."""

from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import AfterValidator

from integration_hub.config.base import ConnectionId, Model, OneOrMany
from integration_hub.config.expect import Expectation


def _inside_connection(folder: str) -> str:
    path = PurePosixPath(folder.replace("\\", "/").strip("/"))
    if ".." in path.parts:
        raise ValueError("a folder lies inside its connection. Change the connection's path instead.")
    return str(path)


Folder = Annotated[str, AfterValidator(_inside_connection)]


class BaseRoute(Model):
    name: str | None = None  # Shown in Dagster and the console.
    description: str | None = None  # Shown in Dagster.
    enabled: bool = True  # With false, it does not run, and its messages wait.
    type: Literal["processing", "dispatch"] = "processing"  # Only an import can be a dispatch route.
    object: str  # The kind of business object, such as sales_order.
    connection: ConnectionId  # The one outside system.
    expect: OneOrMany[Expectation] = ()  # When something should have come or gone, for alerts.
