"""The export mapping itself."""

from typing import Any, Literal, Self

from pydantic import model_validator

from integration_hub.config.base import OneOrMany, TimeZone
from integration_hub.config.export_mapping.levels import ExportChild, ExportLevel
from integration_hub.config.export_mapping.review import review
from integration_hub.config.mapping.levels import ChildName
from integration_hub.config.outputs import MappedOutput
from integration_hub.config.problems import refuse


class ExportMapping(ExportLevel):
    format: MappedOutput  # How the payload is written.
    children: dict[ChildName, ExportChild] = {}  # noqa: RUF012
    time_zone: TimeZone | None = None  # Overrides the hub's.
    # zero makes 0 of an empty decimal that is not required and has no default.
    nulls: Literal["empty", "zero"] = "empty"
    null_if: OneOrMany[str] = ()  # Text that stands for no value.
    # What a file has once: its header and trailer, and checks over all its documents.
    file: ExportLevel = ExportLevel.model_construct()

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        refuse(review(self, self.file, self.format))
        return self


def is_export_mapping(level: Any) -> bool:
    """Whether any field in a mapping's YAML has `to`."""
    if not isinstance(level, dict):
        return False
    fields, children = (
        level[key].values() if isinstance(level.get(key), dict) else () for key in ("fields", "children")
    )
    return any(isinstance(spec, dict) and "to" in spec for spec in fields) or any(
        map(is_export_mapping, [level.get("file"), *children])
    )
