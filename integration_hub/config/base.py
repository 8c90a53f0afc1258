"""The base model and the value types that all definitions share."""

import difflib
import zoneinfo
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    SecretStr,
    ValidationInfo,
    model_validator,
)

from integration_hub.config.spellings import SECRET, typed_as


@dataclass(frozen=True)
class Env:
    """A `{env: NAME}` setting that has not been resolved yet."""

    name: str


@dataclass(frozen=True)
class UnknownKey:
    """Stands in for the value of an unknown key, to carry the known ones into pydantic's error."""

    known: Collection[str]


@dataclass(frozen=True)
class Loading:
    """The validation context while definitions load. Without it, references are not checked."""

    root: Path
    # Per kind ("connection", "mapping", "lookup", "route", "dataset"), the ids that exist.
    ids: Mapping[str, Collection[str]]
    # For a second pass over a file with unknown keys, which looks for what else is wrong with it.
    mend_keys: bool = False


class Model(BaseModel):
    """Frozen, with no unknown keys."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        hide_input_in_errors=True,
        # Every Dagster run is a new process, and most use few of the models.
        defer_build=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _mark_unknown_keys(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        known = _keys(cls)
        if data.keys() <= known:
            return data
        if isinstance(info.context, Loading) and info.context.mend_keys:
            absent = known - data.keys()
            return {
                name: data[key] for key in data if (name := key if key in known else nearest(key, absent))
            }
        return {key: value if key in known else UnknownKey(known) for key, value in data.items()}


@cache
def _keys(model: type[Model]) -> frozenset[str]:
    return frozenset(field.alias or name for name, field in model.model_fields.items())


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most likely misspells."""
    by_folded = {candidate.casefold(): candidate for candidate in known}
    matches = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    return by_folded[matches[0]] if matches else None


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest known name, or else lists them."""
    names = sorted(known)
    if match := nearest(name, names):
        return f"Did you mean '{match}'?"
    if not names:
        return "There are none."
    return f"Choose from: {', '.join(names[:20])}{', ...' if len(names) > 20 else ''}."


def refers_to(kind: str) -> AfterValidator:
    """Marks text as the id of another definition."""

    def check(name: str, info: ValidationInfo) -> str:
        if isinstance(info.context, Loading) and name not in (known := info.context.ids[kind]):
            hint = suggest(name, known) if known else f"Add it under definitions/{kind}s/."
            raise ValueError(f"there is no {kind} '{name}'. {hint}")
        return name

    return AfterValidator(check)


@typed_as(lambda read: [SECRET])
def _from_variable(value: Any, info: ValidationInfo) -> Any:
    if isinstance(info.context, Loading) and not isinstance(value, Env):
        raise ValueError("a secret must not stand in a definition. Write {env: NAME} and set NAME in .env.")
    return value


def _known_zone(name: str) -> str:
    try:
        zoneinfo.ZoneInfo(name)
    except KeyError, ValueError, OSError:
        # An abbreviation's nearest, as EST for CEST, is hours off.
        match = nearest(
            name, (zone for zone in zoneinfo.available_timezones() if "/" in zone or zone == "UTC")
        )
        hint = f"Did you mean '{match}'?" if match else "Use an IANA name such as Europe/Berlin."
        raise ValueError(f"'{name}' is not a time zone. {hint}") from None
    return name


@typed_as(lambda read: [read["items"], read])
def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Secret = Annotated[SecretStr, BeforeValidator(_from_variable)]
TimeZone = Annotated[str, AfterValidator(_known_zone)]
# Not a `type` statement: the schema and reference generators read the expanded annotation.
T = TypeVar("T")
OneOrMany = Annotated[tuple[T, ...], BeforeValidator(_listed)]
ConnectionId = Annotated[str, refers_to("connection")]
MappingId = Annotated[str, refers_to("mapping")]
RouteId = Annotated[str, refers_to("route")]
DatasetId = Annotated[str, refers_to("dataset")]
LookupId = Annotated[str, refers_to("lookup")]
