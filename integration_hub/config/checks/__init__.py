"""Checks that need more than one file. A definition that failed to load is passed over."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from integration_hub.config.checks.datasets import check_dataset
from integration_hub.config.checks.exports import check_export
from integration_hub.config.checks.imports import check_inbound
from integration_hub.config.checks.mappings import check_direction
from integration_hub.config.definitions import Definitions
from integration_hub.config.hub import HubFile
from integration_hub.config.problems import DefinitionsError, KeyPath, Problem
from integration_hub.config.source import Source


def across_files(definitions: Definitions) -> Iterator[tuple[str, str, KeyPath, str]]:
    """Yields the kind and id of a definition, the place in it, and what is wrong."""
    for name in definitions.inbound:
        yield from (("route", name, *found) for found in check_inbound(definitions, name))
    for name in definitions.routes:
        yield from (("route", name, *found) for found in check_direction(definitions, name))
    for name, outbound in definitions.exports.items():
        yield from (("route", name, *found) for found in check_export(definitions, outbound))
    for name, dataset in definitions.datasets.items():
        yield from (("dataset", name, *found) for found in check_dataset(definitions, dataset))


def check_variables(definitions: Definitions, environment: Mapping[str, str]) -> list[Problem]:
    """Raises for a variable whose value would fail at run time, and returns those that are not set here."""
    wrong: list[Problem] = []
    unset: list[Problem] = []
    resolvers: list[tuple[Source, Callable[[Mapping[str, str]], object]]]
    resolvers = [(definitions.hub_source, partial(definitions.settings, HubFile))]
    resolvers += ((connection.source, connection.settings) for connection in definitions.connections.values())
    for source, resolve in resolvers:
        unset += (missing := source.unset(environment))
        try:
            if not missing:
                resolve(environment)
        except DefinitionsError as error:
            wrong += error.problems
    if wrong:
        raise DefinitionsError(wrong)
    return unset
