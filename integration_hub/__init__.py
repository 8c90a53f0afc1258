"""An ERP integration hub on Dagster. The names here are its public API."""

import sqlite3  # noqa: F401  (before pyarrow, where integration_hub.pth is not read; that file says why)
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from integration_hub.config.routes.export_defaults import defaults as defaults
    from integration_hub.errors import DataError as DataError
    from integration_hub.errors import SetupError as SetupError
    from integration_hub.errors import TransientError as TransientError
    from integration_hub.flows.datasets.frames import read_dataset as read_dataset
    from integration_hub.flows.exports.sources.function import Export as Export
    from integration_hub.flows.imports.handlers import Context as Context
    from integration_hub.orchestration.build import build_definitions as build_definitions
    from integration_hub.orchestration.resources import ConnectionResource as ConnectionResource

# Imported on first use, so that the command line starts quickly.
_MODULES = {
    "ConnectionResource": "orchestration.resources",
    "Context": "flows.imports.handlers",
    "DataError": "errors",
    "Export": "flows.exports.sources.function",
    "SetupError": "errors",
    "TransientError": "errors",
    "build_definitions": "orchestration.build",
    "defaults": "config.routes.export_defaults",
    "read_dataset": "flows.datasets.frames",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
