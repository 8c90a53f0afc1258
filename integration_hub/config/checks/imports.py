"""Checks of import and dispatch routes against other definitions."""

from collections.abc import Collection

from pydantic import ValidationError

from integration_hub.config.base import suggest
from integration_hub.config.checks.base import Findings, connection_type, known_names
from integration_hub.config.checks.receive_http import check_http
from integration_hub.config.connections import FILE_TYPES, ODATA_TYPES
from integration_hub.config.definitions import Definitions
from integration_hub.config.mapping import Level, chain_problems
from integration_hub.config.mapping.conditions import MESSAGE
from integration_hub.config.mapping.model import find_dates_without_zone
from integration_hub.config.problems import KeyPath, explain
from integration_hub.config.routes import DispatchRoute, ImportRoute
from integration_hub.config.routes.receive import Files, Search
from integration_hub.config.routes.targets import ChildTarget, Target


def check_inbound(definitions: Definitions, route_id: str) -> Findings:
    route = definitions.inbound[route_id]
    for entry in route.receive:
        types = (
            FILE_TYPES
            if isinstance(entry, Files)
            else ["service_bus" if isinstance(entry, Search) else "http"]
        )
        yield from connection_type(definitions, ("connection",), route.connection, types)
    yield from check_http(definitions, route_id)
    if isinstance(route, DispatchRoute):
        yield from _dispatch(definitions, route)
        return
    if route.triggers and not route.receive:
        yield (
            ("triggers",),
            "the route receives nothing. Add receive, or remove triggers if a dispatch rule feeds it.",
        )
    if route.erp:
        yield from _writing(definitions, route, route.erp)
        yield from _companies(definitions, route_id, route, route.erp)
    elif unused := route.model_fields_set & {"reference", "version", "on_change", "lookups"}:
        yield (min(unused),), "this is about documents that are written, so it needs erp."


def _dispatch(definitions: Definitions, route: DispatchRoute) -> Findings:
    if not route.receive:
        yield (), "a dispatch route takes its messages from a queue or folder. Add receive."
    if route.format and route.format.type == "staged":
        yield ("format",), "a dispatch route reads the payload itself. Name the payload's format."
    for index, rule in enumerate(route.rules):
        at = ("rules", index)
        if index and not route.rules[index - 1].when:
            yield at, "no message gets this far, since the rule before it has no when."
        for where, test in rule.when.tests((*at, "when")) if rule.when else ():
            if not test.from_:
                yield where, "a dispatch route has no fields. Test a path with from."
                return
            if not route.format and not test.from_.startswith(MESSAGE):
                yield where, "to test the payload, the route needs format, such as format: json."
        for name in rule.to:
            target = definitions.routes.get(name)
            if target and not (isinstance(target, ImportRoute) and not target.receive):
                yield (
                    (*at, "to"),
                    f"'{name}' cannot be fed by a rule. Name a processing import without receive.",
                )
    try:
        route.as_mapping()
    except ValidationError as error:
        for place, message in explain(error):
            in_rule = place[:1] == ("fields",)
            yield ("rules", int(place[1]) - 1, "when") if in_rule else place or ("rules",), message


def _writing(definitions: Definitions, route: ImportRoute, erp: Target) -> Findings:
    types = ("sql",) if erp.table else ODATA_TYPES
    yield from connection_type(definitions, ("erp", "connection"), erp.connection, types)
    if erp.action and erp.table:
        yield ("erp", "action"), "a SQL table has no actions. Use a database trigger, or write to an entity."
    if erp.table and erp.table in (name for child in erp.children.values() for name in child.tables):
        yield ("erp", "children"), f"'{erp.table}' holds the headers. Give their children another table."
    if erp.line_key:
        yield ("erp", "line_key"), "line_key finds a line. Put it under a child, in children."
    if not route.key:
        yield ("erp",), "add key: the fields that find a document in the ERP, so that none lands twice."
    if not route.reference and (route.on_change != "hold" or route.version):
        yield (
            ("version" if route.version else "on_change",),
            "changes are known by their reference. Add reference.",
        )
    if lost := [field for field in route.key if field in erp.omit]:
        yield ("erp", "omit"), f"'{lost[0]}' is part of the key, so it must be written."
    for path, lookup in route.lookups.items():
        if not lookup.dataset:
            types = ("sql",) if lookup.table else ODATA_TYPES
            yield from connection_type(
                definitions, ("lookups", path), lookup.connection or erp.connection, types
            )
    if not route.mapping or not all(name in definitions.mappings for name in route.mapping):
        return
    *_, mapping = chain = [definitions.mappings[name] for name in route.mapping]
    for message in chain_problems(chain):
        yield ("mapping",), message
    if definitions.hub.configured_time_zone is None:
        yield from ((("mapping",), message) for message in find_dates_without_zone(chain))
    yield from known_names(("reference",), route.reference, mapping.kept)
    yield from known_names(("version",), [route.version] if route.version else [], mapping.kept)
    if route.version in mapping.kept and mapping.fields[route.version].type not in (
        "integer",
        "decimal",
        "date",
        "datetime",
    ):
        yield ("version",), f"as text, 10 would come before 9. Give '{route.version}' a number or date type."
    for key, setting in (("partner", route.partner), ("company", route.company)):
        if setting and setting.field:
            yield from known_names((key,), [setting.field], mapping.kept)
    paths = _paths(mapping)
    yield from known_names(("lookups",), route.lookups, paths)
    yield from _target(("erp",), erp, mapping, route.key, () if erp.table else None)


def _paths(level: Level) -> list[str]:
    below = [f"{name}.{path}" for name, child in level.children.items() for path in _paths(child)]
    return [*level.kept, *below]


def _target(
    at: KeyPath, target: ChildTarget, level: Level, key: Collection[str], copied: tuple[str, ...] | None
) -> Findings:
    """`copied` holds the parents' keys, and is None on an API, where lines travel inside their header."""
    written = [name for name in level.kept if name not in target.omit]
    yield from known_names((*at, "key"), target.key, level.kept)
    yield from known_names((*at, "line_key"), target.line_key, written)
    yield from known_names((*at, "rename"), target.rename, [*level.kept, *(copied or ())])
    yield from known_names((*at, "omit"), target.omit, [*level.kept, *level.children])
    yield from known_names((*at, "children"), target.children, level.children)
    columns: dict[str, str] = {}
    for name in (*(copied or ()), *written):
        column = target.rename.get(name, name)
        if columns.get(column) == name:
            yield (
                at,
                f"'{name}' is both a field here and the parent's key. Rename it in the mapping, or omit it.",
            )
        elif columns.setdefault(column, name) != name:
            yield (*at, "rename"), f"'{columns[column]}' and '{name}' both go to the column '{column}'."
    if target.children and not key and copied is not None:
        yield at, "add key: the fields that tie these rows to their children."
    for name, child in level.children.items():
        if inner := target.children.get(name):
            below = None if copied is None else (*copied, *key)
            yield from _target((*at, "children", name), inner, child, inner.key, below)
        elif name not in target.omit:
            fix = f"Add children: {{{name}: TARGET}}, or omit: [{name}]."
            yield at, f"the mapping's '{name}' would not be written. {fix}"


def _companies(definitions: Definitions, route_id: str, route: ImportRoute, erp: Target) -> Findings:
    connection = definitions.connections.get(erp.connection)
    if not connection or connection.type not in ODATA_TYPES:
        return
    known = list(connection.source.data["companies"])
    given: list[tuple[KeyPath, str | None]]
    if route.company:
        given = [(("company",), route.company.value)] if route.company.value else []
    else:
        given = [(("receive", index), entry.company) for index, entry in enumerate(route.receive)]
        feeders = [definitions.inbound[name] for name in definitions.feeders.get(route_id, ())]
        given += [((), entry.company) for feeder in feeders for entry in feeder.receive]
    for at, company in given:
        if company is None and len(known) > 1:
            yield (
                at,
                f"'{erp.connection}' has several companies. Add company to the route or to receive.",
            )
        elif company is not None and company not in known:
            yield (
                (*at, "company"),
                f"'{erp.connection}' has no company '{company}'. {suggest(company, known)}",
            )
