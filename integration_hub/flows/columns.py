"""Whether the ERP has a place for each field that an import writes, before a first document finds out."""

from collections.abc import Callable, Collection, Iterator
from typing import TYPE_CHECKING

from integration_hub.config.definitions import Definitions
from integration_hub.config.mapping import Level
from integration_hub.config.routes.targets import ChildTarget
from integration_hub.connectors.base import Connector
from integration_hub.errors import SetupError

if TYPE_CHECKING:
    from integration_hub.connectors.odata.metadata import EntitySet
    from integration_hub.connectors.sql import Sql


def missing_columns(definitions: Definitions, connection: str, connector: Connector) -> Iterator[str]:
    for route_id, route in definitions.imports.items():
        erp = route.erp
        if not (route.enabled and route.mapping and erp and erp.connection == connection):
            continue
        mapping = definitions.mappings[route.mapping[-1]]
        if erp.table:
            from integration_hub.connectors.sql import Sql

            assert isinstance(connector, Sql)
            found = _in_table(connector, erp, mapping)
        else:
            from integration_hub.connectors.odata import ODataConnector

            assert isinstance(connector, ODataConnector)
            not_written = [route.company.field] if route.company and route.company.field else []
            found = _in_entity(connector.entity_set(erp.name), erp, mapping, not_written)
        yield from (f"Route {route_id}: {problem}" for problem in found)


def _in_table(database: Sql, target: ChildTarget, level: Level) -> Iterator[str]:
    table = database.table(target.name)
    yield from _fields(lambda column: table.require([column]), target, level)
    for name, child in target.children.items():
        yield from _in_table(database, child, level.children[name])


def _in_entity(
    entity: EntitySet, target: ChildTarget, level: Level, left_out: Collection[str] = ()
) -> Iterator[str]:
    yield from _fields(entity.property, target, level, left_out)
    for name, child in target.children.items():
        yield from _in_entity(entity.child(child.name).rows, child, level.children[name])


def _fields(
    require: Callable[[str], object], target: ChildTarget, level: Level, left_out: Collection[str] = ()
) -> Iterator[str]:
    for name in level.kept:
        if name not in target.omit and name not in left_out:
            try:
                require(target.rename.get(name, name))
            except SetupError as error:
                yield f"{error} Under erp, rename or omit the field '{name}'."
