"""The elements or keys of one row in XML or JSON, gathered from the paths of its fields and children."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from integration_hub.config.export_mapping.levels import TRAILER, ExportLevel
from integration_hub.config.mapping.paths import TOP, Predicate, Step, Steps, resolve

ROOT: Steps = (Step(TOP),)


@dataclass
class Node:
    # At most one of these is set: a field or a child by its number, or the text that a path's test implies.
    value: int | None = None
    rows: int | None = None
    constant: str | None = None
    below: dict[Step, Node] = field(default_factory=dict)

    @classmethod
    def of_row(cls, steps: Steps) -> Node:
        """With what the tests in the row's own step imply."""
        return cls().reach(steps[-1:])

    def reach(self, steps: Steps) -> Node:
        node = self
        for step in steps:
            if node.rows is not None:
                raise ValueError("this lies inside a child's rows. Move it to that child.")
            if step not in node.below:
                node.below[step] = Node()
                for test in step.predicates:
                    if isinstance(test, Predicate):
                        node.below[step].reach(test.steps).constant = test.value
            node = node.below[step]
        return node

    def add(self, steps: Steps, number: int, *, is_child: bool) -> None:
        node = self.reach(steps)
        shared = is_child and any((inner.value, inner.rows) != (None, None) for inner in node.walk())
        if (node.value, node.rows, node.constant) != (None, None, None) or shared:
            raise ValueError("something else is written there already. In XML, Name[2] is a second element.")
        if is_child:
            node.rows = number
        else:
            node.value = number

    def walk(self) -> Iterator[Node]:
        yield self
        for node in self.below.values():
            yield from node.walk()


def steps_within(path: str, base: Steps) -> Steps:
    """The steps from the row at `base`. Names are read as in JSON, which keeps their prefixes."""
    reach = resolve(path, base, xml=False)
    if reach.depth < len(base):
        raise ValueError("this lies outside the level's rows. Move it to the level above, or under file.")
    return reach.steps


def in_order(
    parts: Sequence[tuple[str, str | None]], befores: Sequence[str | None]
) -> list[tuple[bool, int]]:
    """Whether each is a child, and its number. Takes fields' names and records, and children's before."""
    order: list[tuple[bool, int]] = []

    def fields(in_trailer: bool) -> None:
        for number, (name, part) in enumerate(parts):
            if (part == TRAILER) == in_trailer:
                order.extend((True, child) for child, before in enumerate(befores) if before == name)
                order.append((False, number))

    fields(in_trailer=False)
    order += [(True, child) for child, before in enumerate(befores) if before is None]
    fields(in_trailer=True)
    return order


def path_of(name: str, level: ExportLevel) -> str:
    """A child without each goes under its own name."""
    return level.each or name
