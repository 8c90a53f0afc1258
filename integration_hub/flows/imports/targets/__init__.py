"""Where documents are written: SQL tables, or the entities of an ERP's API."""

from integration_hub.config.routes import ImportRoute
from integration_hub.flows.imports.targets.base import Target
from integration_hub.project import Project

# After a crash, every document of a batch on an API waits for the settling time.
_SQL_BATCH_SIZE, _API_BATCH_SIZE = 1000, 100


def get_batch_size(route: ImportRoute) -> int:
    return _SQL_BATCH_SIZE if route.erp and route.erp.table else _API_BATCH_SIZE


def open_target(project: Project, route: ImportRoute) -> Target:
    assert route.erp is not None
    if route.erp.table:
        from integration_hub.flows.imports.targets.sql import SqlTarget

        return SqlTarget(project, route, route.erp)
    from integration_hub.flows.imports.targets.odata import ODataTarget

    return ODataTarget(project, route, route.erp)
