"""The mapping itself."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal, Self

from pydantic import model_validator

from integration_hub.config.base import OneOrMany, TimeZone, suggest
from integration_hub.config.mapping.conditions import MESSAGE
from integration_hub.config.mapping.formats import Format, Staged
from integration_hub.config.mapping.levels import Child, ChildName, Level
from integration_hub.config.mapping.paths import Steps, resolve
from integration_hub.config.mapping.review import review, spine
from integration_hub.config.problems import refuse
from integration_hub.config.spellings import typed_as, with_keys


class Mapping(Level):
    format: Format  # How the payload is read.
    children: dict[ChildName, Child] = {}  # noqa: RUF012
    time_zone: TimeZone | None = None  # Overrides the hub's.
    # zero makes 0 of an empty decimal that is not required and has no default.
    nulls: Literal["empty", "zero"] = "empty"
    # Text that stands for no value, such as NULL.
    null_if: OneOrMany[str] = ()
    allow_empty: bool = False  # Accepts a payload without documents.
    # Values that a payload has once, and checks over all its documents.
    file: Level = Level.model_construct()

    @property
    def reads_message(self) -> bool:
        return MESSAGE in repr(self)

    @model_validator(mode="before")
    @classmethod
    @typed_as(lambda read: [with_keys(read, strict={"type": "boolean", "description": "As under format."})])
    def _strict_belongs_to_the_format(cls, data: Any) -> Any:
        if not isinstance(data, dict) or "strict" not in data or not data.get("format"):
            return data
        settings = data["format"] if isinstance(data["format"], dict) else {"type": data["format"]}
        rest = {key: value for key, value in data.items() if key != "strict"}
        return rest | {"format": settings | {"strict": data["strict"]}}

    @model_validator(mode="before")
    @classmethod
    def _copies_keep_their_type(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        file, types = _with_types(data.get("file"), {})
        return _with_types(data | ({"file": file} if file else {}), types)[0]

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        refuse(review(self, self.file, self.format))
        return self


def _with_types(level: Any, above: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """Gives a field that only copies another that one's type. Also returns the types that are now in view."""
    if not isinstance(level, dict) or not isinstance(fields := level.get("fields"), dict):
        return level, above
    fields = dict(fields)
    own = {name: spec if isinstance(spec, dict) else {} for name, spec in fields.items()}
    types = above | {
        name: spec.get("type", "decimal" if "formula" in spec else None) for name, spec in own.items()
    }
    copies = [
        n for n, spec in own.items() if "field" in spec and not spec.keys() & {"type", "transform", "lookup"}
    ]
    # A copy of a copy may be listed first.
    for name in copies * len(copies):
        copied = str(own[name]["field"])
        if kind := (above if copied == name else types).get(copied):
            types[name] = kind
            fields[name] = own[name] | {"type": kind}
    level = level | {"fields": fields}
    if isinstance(children := level.get("children"), dict):
        level["children"] = {name: _with_types(child, types)[0] for name, child in children.items()}
    return level, types


def chain_problems(mappings: Sequence[Mapping]) -> Iterator[str]:
    """What is wrong with running these mappings one after another."""
    for index, mapping in enumerate(mappings):
        staged = isinstance(mapping.format, Staged)
        if staged and not index:
            yield "a staged mapping reads another mapping's documents. List that mapping before it."
        elif index and not staged:
            yield "each mapping after the first must have format: staged."
        elif staged:
            yield from _unknown_names(mapping, (), mappings[index - 1])


def find_dates_without_zone(mappings: Sequence[Mapping]) -> Iterator[str]:
    """For a hub without a time zone. A datetime field is in UTC, so its date may not be the written one."""
    previous_instants: set[str] = set()
    for mapping in mappings:
        fields = [item for level in (mapping.file, *mapping.levels()) for item in level.fields.items()]
        instants = {name for name, field in fields if field.type == "datetime"}
        for name, field in fields:
            if field.type != "date" or field.time_zone or mapping.time_zone:
                continue
            for _, origin in field.origins():
                staged_name = (origin.from_ or "").rpartition("/")[2].strip(" '\"")
                if origin.field in instants or staged_name in previous_instants:
                    yield (
                        f"the date '{name}' is made from the datetime '{origin.field or staged_name}', which"
                        " has no date without a time zone. Set time_zone on the field, on its mapping or in"
                        " hub.yaml, or read the date from the payload."
                    )
        previous_instants = instants


def _unknown_names(level: Level, base: Steps, before: Level) -> Iterator[str]:
    base = spine(level, base, xml=False)
    paths = [(level.each, base, False)]
    for _, source in level.sources():
        reach = resolve(source.path, base, xml=False)
        # Mappings that share a staged one need not all supply its optional fields.
        if any(field.required and field.from_ == source.path for field in level.fields.values()):
            paths.append((source.path, base[: reach.depth] + reach.steps, True))
    for path, steps, is_field in paths:
        at = before
        for index, step in enumerate(steps[1:], 2):
            known = at.kept if is_field and index == len(steps) else list(at.children)
            if step.name not in known:
                yield f"the staged mapping reads '{path}', which it is not given. {suggest(step.name, known)}"
                break
            at = at.children.get(step.name, at)
    for child in level.children.values():
        yield from _unknown_names(child, base, before)
