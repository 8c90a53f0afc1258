"""The ERP connection that a catalogue command works on."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from integration_hub.cli.current import load_project
from integration_hub.errors import SetupError

if TYPE_CHECKING:
    from integration_hub.project import Project

Connection = Annotated[
    str | None, typer.Option("--connection", "-c", help="Needed where there are several ERPs.")
]


@contextmanager
def chosen_erp(connection: str | None) -> Iterator[tuple[Project, str]]:
    from integration_hub.config.connections import ODATA_TYPES
    from integration_hub.flows.datasets import catalogue

    with load_project() as project:
        known = catalogue.erp_connections(project)
        if not known:
            raise SetupError(f"There is no ERP connection. Add one of type {' or '.join(ODATA_TYPES)}.")
        if not connection and len(known) > 1:
            raise SetupError(f"Name the ERP with --connection: {', '.join(known)}.")
        yield project, connection or known[0]
