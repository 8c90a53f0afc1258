"""Exports: ERP data to a partner, never sent twice or half."""

import pkgutil
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from integration_hub.flows.exports.actions import release, resend
    from integration_hub.flows.exports.run import run_export, try_export

__all__ = ["release", "resend", "run_export", "try_export"]

_MODULES = {"release": "actions", "resend": "actions"}


def __getattr__(name: str) -> Any:
    """Dagster's definitions need `parameters` from this package, in every process and without Arrow."""
    if name not in __all__:
        raise AttributeError(name)
    return pkgutil.resolve_name(f"{__name__}.{_MODULES.get(name, 'run')}:{name}")
