"""The levels of a mapping: the file, its documents, and their children to any depth."""

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import AfterValidator

from integration_hub.config.base import Model, OneOrMany
from integration_hub.config.mapping import formulas
from integration_hub.config.mapping.conditions import Condition, is_of_message
from integration_hub.config.mapping.fields import Field, Source, parsed_by, short_for
from integration_hub.config.problems import KeyPath

DOCUMENTS = "documents"  # The top table, and the file's name for its documents in a check.
BOOKKEEPING = ("_id", "_parent", "_payload", "_position")  # Columns that tables have besides fields.


def _field_name(name: str) -> str:
    if not name or name in BOOKKEEPING:
        raise ValueError(f"a field needs a name other than {', '.join(BOOKKEEPING)}.")
    return name


def _child_name(name: str) -> str:
    # It also names a table and its file.
    if not re.fullmatch(r"\w[\w -]*", name) or name == DOCUMENTS:
        raise ValueError(f"name a child with letters, digits and _, and not '{DOCUMENTS}'.")
    return name


ChildName = Annotated[str, AfterValidator(_child_name)]


class Level(Model):
    each: str | None = None  # The path of what repeats, in XML, JSON and staged data.
    when: Condition | None = None  # Which records are this level's.
    skip: Condition | None = None  # Rows to leave out, with their children.
    group_by: OneOrMany[str] = ()  # Fields whose values gather rows into one.
    # By name. Text alone is short for from.
    fields: dict[Annotated[str, AfterValidator(_field_name)], Annotated[Field, short_for("from")]] = {}  # noqa: RUF012
    # Lists of rows by name, to any depth.
    children: dict[ChildName, Child] = {}  # noqa: RUF012
    # Comparisons of two formulas, such as count(lines) = stated or quantity > 0.
    checks: OneOrMany[Annotated[str, parsed_by(formulas.sides)]] = ()

    @property
    def kept(self) -> list[str]:
        """The names of the fields that documents have."""
        return [name for name, field in self.fields.items() if field.keep]

    def tests(self) -> Iterator[tuple[KeyPath, Condition]]:
        for key, condition in (("when", self.when), ("skip", self.skip)):
            if condition:
                yield from condition.tests((key,))

    def sources(self) -> Iterator[tuple[KeyPath, Source]]:
        """What this level reads from a payload for each of its rows."""
        for at, test in self.tests():
            if test.from_ and not is_of_message(test.from_):
                yield (*at, "from"), Source(test.from_)
        for name, field in self.fields.items():
            for at, source in field.sources():
                yield ("fields", name, *at), source

    def levels(self) -> Iterator[Level]:
        yield self
        for child in self.children.values():
            yield from child.levels()


class Child(Level):
    """Rows that belong to a row of the level above."""

    # True parks a parent without rows. False also accepts one that seems to have them at another path.
    required: bool | None = None
