"""`when`: the one syntax for record types, skipped rows, conditional values and dispatch rules."""

import re
from collections.abc import Iterator
from decimal import Decimal
from typing import Annotated, Self

import pydantic
from pydantic import AfterValidator, model_validator

from integration_hub.config.base import Model, OneOrMany, suggest
from integration_hub.config.problems import KeyPath

_TESTS = ("equals", "not_equals", "starts_with", "contains", "matches", "empty", "above", "below")
MESSAGE = "$message."
_PROPERTIES = ["id", "partner", "company", "entity", "subject", "content_type", "correlation_id"]
_PROPERTIES += ["dead_letter_reason", "dead_letter_description"]


def is_of_message(path: str | None) -> bool:
    """Whether a `from` reads a property of the message, such as its subject, and not its payload."""
    return path is not None and path.startswith(MESSAGE)


def _known_property(path: str) -> str:
    name = path.removeprefix(MESSAGE)
    if is_of_message(path) and name not in _PROPERTIES and not name.startswith("properties."):
        raise ValueError(f"a message has no '{name}'. {suggest(name, [*_PROPERTIES, 'properties.NAME'])}")
    return path


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}.") from None
    return pattern


From = Annotated[str, AfterValidator(_known_property)]
Regex = Annotated[str, AfterValidator(_compiles)]


class Condition(Model):
    """Tests one value, or combines other conditions. Every test that is given must hold."""

    # The value to test, from the payload or the message.
    from_: From | None = pydantic.Field(None, alias="from")
    field: str | None = None  # A field to test, in cases and negative_if.
    equals: OneOrMany[str] | None = None  # It is this text, or one of these. Letter case is ignored.
    not_equals: OneOrMany[str] | None = None  # It is none of these.
    starts_with: OneOrMany[str] | None = None  # It begins with one of these.
    contains: str | None = None  # It has this text in it.
    matches: Regex | None = None  # It has a match for this regular expression.
    empty: bool | None = None  # It is absent or blank, or with false, is not.
    above: Decimal | None = None  # It is a greater number.
    below: Decimal | None = None  # It is a smaller number.
    all: tuple[Condition, ...] = ()  # Each of these holds.
    any: tuple[Condition, ...] = ()  # At least one of these holds.
    not_: Condition | None = pydantic.Field(None, alias="not")  # This does not hold.

    @model_validator(mode="after")
    def _one_subject(self) -> Self:
        subjects = [self.from_, self.field, self.all, self.any, self.not_]
        if sum(map(bool, subjects)) != 1:
            raise ValueError("a condition takes exactly one of: from, field, all, any, not.")
        if bool(self.from_ or self.field) != any(getattr(self, test) is not None for test in _TESTS):
            raise ValueError(f"from or field goes together with a test: {', '.join(_TESTS)}.")
        return self

    @property
    def reads_message(self) -> bool:
        return any(is_of_message(test.from_) for _, test in self.tests())

    def tests(self, at: KeyPath = ()) -> Iterator[tuple[KeyPath, Condition]]:
        """The conditions in this one that test a value, each with its place in the file."""
        if self.from_ or self.field:
            yield at, self
        for key, parts in (("all", self.all), ("any", self.any)):
            for index, part in enumerate(parts):
                yield from part.tests((*at, key, index))
        if self.not_:
            yield from self.not_.tests((*at, "not"))
