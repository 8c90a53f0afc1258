"""The file settings that an export's function declares for its routes."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from integration_hub.config.code import load_function
from integration_hub.config.outputs import Output
from integration_hub.config.routes.export_targets import Deliver
from integration_hub.errors import SetupError

_TARGETS = {"file", "queue", "topic", "path"}


def defaults[F: Callable[..., Any]](
    *, format: str | Mapping[str, Any] | None = None, deliver: Mapping[str, Any] | None = None
) -> Callable[[F], F]:
    """Decorates an export's function with the `format` and `deliver` that its routes may leave out."""

    def declare(function: F) -> F:
        vars(function)["export_defaults"] = {
            "format": {"type": format} if isinstance(format, str) else format,
            "deliver": deliver,
        }
        return function

    return declare


def with_function_defaults(route: dict[str, Any], definitions: Path) -> dict[str, Any]:
    """Only a route that lacks something imports its function, so broken code spoils no other."""
    name = route["erp"].get("function") if isinstance(route.get("erp"), dict) else None
    needed = {"deliver": _TARGETS} | ({} if route.get("mapping") else {"format": {"type"}})
    lacking = {
        part: own
        for part, keys in needed.items()
        if isinstance(own := route.get(part) or {}, dict) and not keys & own.keys()
    }
    if not isinstance(name, str) or not lacking:
        return route
    try:
        declared = getattr(load_function(name, definitions), "export_defaults", {})
    except SetupError as error:
        raise ValueError(f"the route leaves {' and '.join(lacking)} to its function. {error}") from None
    merged = {part: {**declared[part], **own} for part, own in lacking.items() if declared.get(part)}
    for part, settings in merged.items():
        try:
            TypeAdapter(Deliver if part == "deliver" else Output).validate_python(settings)
        except ValidationError as error:  # The loader would point at the route's file, which lacks the key.
            problem = error.errors()[0]
            for key in (declared[part].keys() - lacking[part].keys()) & set(problem["loc"]):
                reason = problem["msg"].removeprefix("Value error, ")
                raise ValueError(f"{part}.{key} in the defaults of {name}: {reason}") from None
    return route | merged
