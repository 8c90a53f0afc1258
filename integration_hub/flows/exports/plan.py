"""An export route with the parameters of one run."""

import hashlib
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from integration_hub.config.base import suggest
from integration_hub.config.checks.exports import companies_of
from integration_hub.config.definitions import find
from integration_hub.config.routes import ExportRoute
from integration_hub.errors import NotAllowedError, SetupError
from integration_hub.flows.exports import parameters as settable
from integration_hub.project import Project
from integration_hub.storage.store.deliveries import COPY, Delivery

# Columns in which a database or an ERP notes each write to a row, the hub's marks included.
_STAMP = re.compile(
    r"(system|sys|last|date)?(modified|updated?|changed)(at|on|date|time|datetime|ts|by)?"
    r"|rowversion|dataversion"
)


@dataclass(frozen=True)
class Plan:
    project: Project
    route_id: str
    route: ExportRoute  # With the run's overrides.
    given: Mapping[str, Any]  # Every parameter, and those overrides.

    @classmethod
    def of(cls, project: Project, route_id: str, given: Mapping[str, Any]) -> Self:
        route = find("export route", route_id, project.definitions.exports)
        resolved = settable.resolve(project.definitions, route, given)
        return cls(project, route_id, settable.overridden(route, resolved), resolved)

    @classmethod
    def behind(cls, project: Project, delivery: Delivery) -> Self:
        """Today's route, with the parameters that the delivery was built with."""
        route = find("export route", delivery.route, project.definitions.exports)
        known = settable.declared(project.definitions, route) | settable.settings(route)
        given = {name: value for name, value in json.loads(delivery.parameters).items() if name in known}
        try:
            return cls.of(project, delivery.route, given)
        except SetupError:  # The route has been edited, and takes other values now.
            return cls(project, delivery.route, route, settable.declared(project.definitions, route) | given)

    @property
    def parameters(self) -> dict[str, Any]:
        return {name: value for name, value in self.given.items() if "." not in name}

    def bound(self, company: str) -> dict[str, Any]:
        """What `:name` and `{name}` stand for."""
        return self.parameters | ({"company": company} if company else {})

    @property
    def stored_parameters(self) -> str:
        return json.dumps(self.given, sort_keys=True, default=str)

    @property
    def ignored(self) -> set[str]:
        """Columns that do not count as a document's content."""
        if not (incremental := self.route.incremental):
            return set()
        mark = incremental.mark
        return {*incremental.ignore, *filter(None, [mark.flag, mark.at] if mark else [])}

    def ignored_among(self, columns: Sequence[str]) -> set[str]:
        """Were its stamps content, marking a document would change it, and its event would send it again."""
        if not (self.route.incremental and self.route.incremental.mark):
            return self.ignored
        return self.ignored | {name for name in columns if _STAMP.fullmatch(name.lower().replace("_", ""))}

    @property
    def definition(self) -> str:
        """Changes with the settings that decide a document's digest."""
        source = self.route.erp.model_dump_json(exclude={"parameters"}, exclude_defaults=True)
        return hashlib.sha256(json.dumps([source, sorted(self.ignored)]).encode()).hexdigest()[:16]

    @property
    def encoding(self) -> str:
        mapping = self.project.definitions.export_mappings.get(self.route.mapping or "")
        return getattr(mapping.format if mapping else self.route.format, "encoding", None) or "utf-8"

    def is_suspicious(self, row_count: int, last_row_count: int) -> bool:
        """Apply the hub's hold rule, with the route's `hold_below` if it has one."""
        hub = self.project.definitions.hub
        if self.route.hold_below is not None:
            hub = hub.model_copy(update={"hold_below": self.route.hold_below})
        return hub.is_suspicious(row_count, last_row_count)

    def skips_empty(self, mode: str) -> bool:
        deliver = self.route.deliver
        if deliver.each or mode == "baseline":
            return mode != "baseline"  # Even an empty one shows that the route is live.
        return mode not in ("full", COPY) if deliver.skip_empty is None else deliver.skip_empty

    def companies(self, only: Sequence[str] = ()) -> list[str]:
        """One empty name, if the source knows of no companies."""
        covered = companies_of(self.project.definitions, self.route)
        for name in only:
            if name not in covered:
                raise NotAllowedError(f"{self.route_id} covers no company '{name}'. {suggest(name, covered)}")
        if only and self.route.together and set(only) != set(covered):
            raise NotAllowedError(f"{self.route_id} sends its companies together, so none can go alone.")
        if not covered and (self.route.companies or self.route.erp.kind in ("entity", "dataset")):
            raise SetupError(f"Every company of {self.route_id} has enabled: false.")
        return list(dict.fromkeys(only or covered or [""]))

    def groups(self, only: Sequence[str] = ()) -> list[list[str]]:
        """The companies of each payload."""
        companies = self.companies(only)
        return [companies] if self.route.together else [[company] for company in companies]
