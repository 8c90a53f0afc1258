"""Importing this loads what runs need, in a process that then forks for each run."""

import gc
import importlib

from integration_hub.orchestration.revisions import load_revisions_once

# None may start a thread or open a socket on import.
_MODULES = (
    "alembic.command",
    "dagster._core.storage.sqlite_storage",
    "dagster._core.storage.event_log.sqlite",
    "dagster._core.storage.runs.sqlite",
    "dagster._core.storage.schedules.sqlite",
    "dagster._grpc.impl",
    "pandas",
    "pyarrow.acero",
    "pyarrow.dataset",
    "integration_hub.connectors.files.azure_files",
    "integration_hub.connectors.files.sftp",
    "integration_hub.connectors.odata",
    "integration_hub.connectors.service_bus",
    "integration_hub.connectors.sql",
    "integration_hub.flows.datasets",
    "integration_hub.flows.exports",
    "integration_hub.flows.imports",
    "integration_hub.flows.imports.pipeline",
)

for _module in _MODULES:
    importlib.import_module(_module)
load_revisions_once()
gc.freeze()  # Or each fork's collector would copy the pages that they share.
