"""One YAML file: its values, the line of each, and validation against a model.

Every scalar is kept as the text that was typed, and the model converts it. YAML's own guesses would turn
`NO` into false, `0012` into 10 and `1.10` into 1.1.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml
from pydantic import TypeAdapter, ValidationError

from integration_hub.config.base import Env, Loading
from integration_hub.config.problems import DefinitionsError, KeyPath, Problem, explain

MAX_BYTES = 1024 * 1024
MAX_DEPTH = 64
MAX_VALUES = 200_000  # Counted after aliases are expanded.


class Unquoted(str):
    """Text that was typed without quotes, for the few settings whose type follows from the value."""

    __slots__ = ()


@dataclass(frozen=True)
class Source:
    file: str
    data: Any = field(repr=False)
    lines: Mapping[KeyPath, int] = field(repr=False)
    variables: Mapping[KeyPath, str]
    duplicates: Sequence[Problem] = ()
    content: bytes = field(default=b"", repr=False)  # The file as it was read.

    @classmethod
    def read(cls, path: Path, shown_as: str | None = None) -> Source:
        file = shown_as or str(path)
        try:
            if path.stat().st_size > MAX_BYTES:
                raise _YamlError(1, "the file is larger than 1 MB. Split it.")
            content = path.read_bytes()
            reader = _Reader(yaml.parse(content, yaml.CSafeLoader))
            data = reader.read()
            duplicates = [Problem(file, *found) for found in reader.duplicates]
            return cls(file, data, reader.lines, reader.variables, duplicates, content)
        except _YamlError as error:
            problem = Problem(file, *error.args)
        except yaml.MarkedYAMLError as error:
            problem = _syntax_problem(file, error)
        except yaml.YAMLError:
            problem = Problem(file, 1, "this is not UTF-8 text. Save the file as UTF-8.")
        except OSError as error:
            problem = Problem(file, 1, f"cannot be read: {error.strerror}.")
        raise DefinitionsError([problem])

    def problem(self, at: KeyPath, message: str) -> Problem:
        # pydantic's paths also name union members and absent keys, which the file does not have.
        found: KeyPath = ()
        for key in at:
            if (*found, key) in self.lines:
                found = (*found, key)
        name = "".join(f"[{key + 1}]" if isinstance(key, int) else f".{key}" for key in found).lstrip(".")
        return Problem(self.file, self.lines.get(found, 1), f"{name}: {message}" if name else message)

    def part(self, keys: Collection[str]) -> Source:
        """The file with only these top keys, which then needs none of the others' variables."""
        return replace(
            self,
            data={key: value for key, value in self.data.items() if key in keys},
            variables={at: name for at, name in self.variables.items() if at[0] in keys},
        )

    def unset(self, environment: Mapping[str, str]) -> list[Problem]:
        return [
            self.problem(at, f"the variable {name} is not set. Set it in .env or in the environment.")
            for at, name in self.variables.items()
            if not environment.get(name)
        ]

    def resolve(self, environment: Mapping[str, str]) -> Source:
        """The same file with each `{env: NAME}` replaced by its value."""
        if unset := self.unset(environment):
            raise DefinitionsError(unset)
        return replace(self, data=_substitute(self.data, environment)) if self.variables else self

    def check(self, model: TypeAdapter[Any], context: Loading) -> None:
        """Validates all that can be known while variables are unresolved."""
        try:
            self.validate(model, context)
        except DefinitionsError as error:
            if error.problems:
                raise

    def validate[T](self, model: TypeAdapter[T], context: Loading | None = None) -> T:
        try:
            value = model.validate_python(self.data, context=context)
        except ValidationError as error:
            found = [self.problem(at, message) for at, message in explain(error)]
            raise DefinitionsError([*self.duplicates, *found]) from None
        if self.duplicates:
            raise DefinitionsError(self.duplicates)
        return value


def _substitute(value: Any, environment: Mapping[str, str]) -> Any:
    if isinstance(value, Env):
        return environment[value.name]
    if isinstance(value, dict):
        return {key: _substitute(item, environment) for key, item in value.items()}
    if isinstance(value, list):
        return [_substitute(item, environment) for item in value]
    return value


def _syntax_problem(file: str, error: yaml.MarkedYAMLError) -> Problem:
    line = error.problem_mark.line + 1 if error.problem_mark else 1
    began = f" ({error.context} on line {error.context_mark.line + 1})" if error.context_mark else ""
    hint = "Indent with spaces, close each bracket, and quote text that holds : # * @ % { or [."
    return Problem(file, line, f"not valid YAML: {error.problem}{began}. {hint}")


class _YamlError(Exception):
    """Takes a line and a message."""


class _Reader:
    """Builds values from parser events, which lets it refuse deep nesting before anything recurses."""

    def __init__(self, events: Iterator[Any]) -> None:
        self.lines: dict[KeyPath, int] = {}
        self.variables: dict[KeyPath, str] = {}
        self.duplicates: list[tuple[int, str]] = []
        self._events = events
        self._anchors: dict[str, tuple[Any, int, int]] = {}  # Each value, with its count and its levels.
        self._count = 0
        self._deepest = 0  # Within the value that is being read.

    def read(self) -> Any:
        data = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                first = next(self._events)
                if data is not None and getattr(first, "value", None) != "":
                    raise _YamlError(_line(event), "a file holds one definition. Move this one to its own.")
                data = data or self._value(first, ())
        if isinstance(data, Env):
            raise _YamlError(1, "a whole file cannot come from a variable.")
        if not isinstance(data, dict | None):
            raise _YamlError(
                1, "expected keys and values, such as type: folder. A colon needs a space after it."
            )
        return data or {}

    def _value(self, event: Any, at: KeyPath) -> Any:
        self.lines.setdefault(at, _line(event))
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, at)
        before, around, self._deepest = self._count, self._deepest, 0
        self._add(event, 1, len(at))
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value
            if not event.style:
                value = None if value in ("", "~", "null") else Unquoted(value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self._events), yaml.SequenceEndEvent):
                value.append(self._value(item, (*at, len(value))))
        else:
            value = self._mapping(at)
        if event.anchor:
            self._anchors[event.anchor] = (value, self._count - before, self._deepest - len(at))
        self._deepest = max(self._deepest, around)
        return value

    def _add(self, event: Any, count: int, depth: int) -> None:
        self._count += count
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise _YamlError(_line(event), f"nested more than {MAX_DEPTH} levels deep.")
        if self._count > MAX_VALUES:
            raise _YamlError(
                _line(event), f"the file and its aliases expand to more than {MAX_VALUES:,} values."
            )

    def _alias(self, event: Any, at: KeyPath) -> Any:
        if event.anchor not in self._anchors:
            raise _YamlError(_line(event), f"*{event.anchor} names no anchor. Quote text that starts with *.")
        value, count, levels = self._anchors[event.anchor]
        self._add(event, count, len(at) + levels)
        return value

    def _mapping(self, at: KeyPath) -> dict[str, Any] | Env:
        values: dict[str, Any] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise _YamlError(_line(event), "a key must be text. Quote a value that starts with { or [.")
            key_at = (*at, event.value)
            if event.value in values:
                message = f"'{event.value}' is already set on line {self.lines[key_at]}. Keep one."
                self.duplicates.append((_line(event), message))
            self.lines[key_at] = _line(event)
            values[event.value] = self._value(next(self._events), key_at)
        if isinstance(values.get("<<"), dict):
            merged = values.pop("<<")
            values = merged | values
        if values.keys() == {"env"} and isinstance(name := values["env"], str):
            if not re.fullmatch(r"[A-Za-z_]\w*", name):
                raise _YamlError(self.lines[at], "env takes the name of a variable, such as ERP_DB_URL.")
            self.variables[at] = str(name)
            return Env(str(name))
        return values


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
