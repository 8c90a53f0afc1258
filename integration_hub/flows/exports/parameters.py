"""What a user may set for one run: the source's parameters, and the file's settings."""

import inspect
from annotationlib import Format
from collections.abc import Mapping
from datetime import date
from decimal import Decimal
from typing import Any

from pydantic import BaseModel, TypeAdapter, ValidationError

from integration_hub.config.code import load_function
from integration_hub.config.definitions import Definitions, find
from integration_hub.config.routes import ExportRoute
from integration_hub.errors import SetupError

COPY_SETTING = "deliver.copy"  # Says whether a run with overrides goes elsewhere than to the partner.

_PLAIN = (str, int, Decimal, date)


def declared(definitions: Definitions, route: ExportRoute) -> dict[str, Any]:
    """Each parameter with its default. The route's win over those in its function's signature."""
    if not route.erp.function:
        return dict(route.erp.parameters)
    function = load_function(route.erp.function, definitions.folder)
    defaults: dict[str, Any] = {}
    for own in list(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values())[1:]:
        if own.kind in (own.VAR_POSITIONAL, own.VAR_KEYWORD):
            continue
        default = route.erp.parameters.get(own.name, own.default)
        if default is not None and not isinstance(default, _PLAIN):
            raise SetupError(
                f"{route.erp.function}: {own.name} needs a default, there or in the route's parameters,"
                " that is text, an integer, a Decimal, a date, a boolean or None."
            )
        defaults[own.name] = default
    return defaults | route.erp.parameters


def settings(route: ExportRoute) -> dict[str, Any]:
    """The settings that a run may override, by names such as `deliver.file`."""
    names = {"file": ["folder", "file", "date_format"], "queue": ["subject"], "http": []}[route.deliver.kind]
    found = {f"deliver.{name}": getattr(route.deliver, name) for name in names}
    if route.incremental:
        found[COPY_SETTING] = None
    for name, value in vars(route.format).items() if route.format else ():
        if name != "type" and (value is None or isinstance(value, str | bool)):
            found[f"format.{name}"] = value
    return found


def resolve(definitions: Definitions, route: ExportRoute, given: Mapping[str, Any]) -> dict[str, Any]:
    """Every parameter, and each setting that differs from the route's, as the type of its default."""
    parameters = declared(definitions, route)
    defaults = parameters | settings(route)
    for name, value in given.items():
        default = find("parameter", name, defaults)
        kind = str if isinstance(default, str) else type(default)
        try:
            value = value if None in (default, value) else TypeAdapter(kind).validate_python(value)
        except ValidationError:
            raise SetupError(f"The parameter {name} takes a value like {default}, not '{value}'.") from None
        if value != default:
            parameters[name] = value
    return parameters


def overridden(route: ExportRoute, parameters: Mapping[str, Any]) -> ExportRoute:
    changed = {}
    for part in ("deliver", "format"):
        own = {
            name.partition(".")[2]: value
            for name, value in parameters.items()
            if name.startswith(f"{part}.") and name != COPY_SETTING
        }
        if own:
            model: BaseModel = getattr(route, part)
            try:
                changed[part] = model.model_validate(
                    model.model_dump(exclude_unset=True, by_alias=True) | own
                )
            except ValidationError as error:
                problem = error.errors()[0]
                place = ".".join(map(str, [part, *problem["loc"][:1]]))
                raise SetupError(f"{place}: {problem['msg'].removeprefix('Value error, ')}") from None
    return route.model_copy(update=changed)
