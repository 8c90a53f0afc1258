"""A mapping's levels, with their paths resolved to steps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from integration_hub.config.mapping import Level
from integration_hub.config.mapping.fields import Source
from integration_hub.config.mapping.paths import Predicate, Reach, Steps, resolve
from integration_hub.config.mapping.review import spine


@dataclass(frozen=True)
class Branch:
    """A level's paths, resolved."""

    level: Level
    steps: Steps
    reaches: dict[Source, Reach]
    children: dict[str, Branch]

    @classmethod
    def of(cls, level: Level, base: Steps, xml: bool) -> Branch:
        steps = spine(level, base, xml=xml)
        reaches = {source: resolve(source.path, steps, xml=xml) for _, source in level.sources()}
        children = {name: cls.of(child, steps, xml) for name, child in level.children.items()}
        return cls(level, steps, reaches, children)

    def walk(self) -> Iterator[Branch]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    @cached_property
    def own_paths(self) -> dict[Source, Steps]:
        """The sources of fields that lie inside this level's row, and not in an ancestor."""
        sources = (source for field in self.level.fields.values() for _, source in field.sources())
        reaches = {source: self.reaches[source] for source in sources}
        return {source: reach.steps for source, reach in reaches.items() if reach.depth == len(self.steps)}

    @cached_property
    def child_paths(self) -> dict[str, Steps]:
        return {name: child.steps[len(self.steps) :] for name, child in self.children.items()}

    @cached_property
    def child_reaches(self) -> dict[Source, Reach]:
        """Each child's `each` as a source, so that a locator can say what a row has instead."""
        return {
            Source(self.children[name].level.each or "."): Reach(len(self.steps), steps)
            for name, steps in self.child_paths.items()
        }

    def iter_absolute_paths(self) -> Iterator[Steps]:
        """Every path of this level and those below it, from the payload, with those in predicates."""
        for branch in self.walk():
            yield from expand_predicates(branch.steps)
            for reach in branch.reaches.values():
                yield from expand_predicates(branch.steps[: reach.depth] + reach.steps)


def expand_predicates(steps: Steps, base: Steps = ()) -> Iterator[Steps]:
    yield base + steps
    for depth, step in enumerate(steps, 1):
        for predicate in step.predicates:
            if isinstance(predicate, Predicate):
                yield from expand_predicates(predicate.steps, base + steps[:depth])
