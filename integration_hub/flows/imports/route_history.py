"""A route's earlier definitions, loaded from its snapshots, to compare them with today's."""

import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from integration_hub.config.definitions import Definitions
from integration_hub.config.loader import load_definitions
from integration_hub.config.mapping import Mapping
from integration_hub.config.routes import ImportRoute
from integration_hub.errors import DataError, HubError
from integration_hub.flows import snapshots as snapshot_files
from integration_hub.flows.imports.identity import (
    Identifier,
    ImportDocument,
    compute_digest,
    get_identity_fields,
)
from integration_hub.flows.imports.message_result import MessageResult
from integration_hub.flows.imports.payload_access import Content, open_payloads
from integration_hub.flows.imports.readers import MappingReader
from integration_hub.project import Project
from integration_hub.storage.store import snapshots
from integration_hub.storage.store.inbound.claims import Claim
from integration_hub.storage.store.messages import Message

_STRUCTURE_KEYS = {"format", "each", "when", "skip", "group_by"}


@dataclass(frozen=True)
class RouteVersion:
    """One version of an import route's definitions."""

    definitions: Definitions
    route_id: str
    time_limit: float

    @property
    def route(self) -> ImportRoute:
        return self.definitions.imports[self.route_id]

    @cached_property
    def mappings(self) -> list[Mapping]:
        return [self.definitions.mappings[name] for name in self.route.mapping]

    @cached_property
    def reader(self) -> MappingReader:
        return MappingReader(self.definitions, self.mappings, self.time_limit)

    @cached_property
    def identifier(self) -> Identifier:
        return Identifier(self.definitions, self.route)

    @cached_property
    def structure(self) -> str:
        """A digest of what divides a payload into documents."""
        return compute_digest([_dump(mapping, _STRUCTURE_KEYS) for mapping in self.mappings])

    @cached_property
    def identity_scheme(self) -> str:
        """A digest of what gives a document its identity, except code tables' and functions' contents."""
        parts: list[Any] = [_dump(self.route, {"reference", "partner", "company"})]
        names = set(get_identity_fields(self.route))
        for mapping in reversed(self.mappings):
            fields = _find_inputs(mapping, names)
            parts += [{name: _dump(field) for name, field in fields.items()}, _dump(mapping, {"null_if"})]
            if any(field.type in ("date", "datetime") for field in fields.values()):
                parts += [mapping.time_zone, self.definitions.hub.configured_time_zone]
            names = {source.path for field in fields.values() for _, source in field.sources()}
        return compute_digest(parts)

    @cached_property
    def mapping_digest(self) -> str:
        """A digest of all that turns a payload into the values that are written."""
        files = snapshot_files.files_of(self.definitions, self.route_id)
        return compute_digest(
            [
                [_dump(mapping) for mapping in self.mappings],
                _dump(self.route, {"erp", "lookups", "handler"}),
                self.definitions.hub.configured_time_zone,
                {name: text for name, text in files.items() if Path(name).parts[1] in ("lookups", "code")},
            ]
        )

    def map_payloads(
        self, messages: Sequence[Message], contents: Sequence[Content]
    ) -> Iterator[ImportDocument]:
        """Yield nothing for a handler, which may act on other systems and so is never run again."""
        if self.mappings:
            for mapped in self.reader.read_documents([MessageResult(each) for each in messages], contents):
                yield self.identifier.identify(messages[mapped.payload], mapped)


def _dump(model: BaseModel, keys: set[str] | None = None) -> str:
    return model.model_dump_json(include=keys, by_alias=True, exclude_defaults=True, warnings=False)


def _find_inputs(mapping: Mapping, names: set[str]) -> dict[str, Any]:
    """Return the named fields, and all fields from which they are made."""
    declared, found, pending = mapping.file.fields | mapping.fields, {}, sorted(names)
    while pending:
        if (name := pending.pop()) in declared and name not in found:
            found[name] = declared[name]
            pending += [used for _, used in declared[name].inputs() if isinstance(used, str)]
    return found


class RouteHistory:
    """Loads each snapshot at most once. `get_snapshot_id` gives today's, or None if nothing may be stored."""

    def __init__(self, project: Project, route_id: str, get_snapshot_id: Callable[[], int | None]) -> None:
        self._project, self._route_id = project, route_id
        self.get_snapshot_id = get_snapshot_id
        time_limit = project.definitions.imports[route_id].time_limit
        self.current = RouteVersion(project.definitions, route_id, time_limit)
        self._versions: dict[int, RouteVersion | None] = {}
        self._checksums: dict[tuple[str, int], set[str | None]] = {}
        self.open_payload: Callable[[Message], Any] = lambda message: open_payloads(project.store, [message])

    def get_version(self, snapshot_id: int | None) -> RouteVersion | None:
        """Return None if the snapshot is unknown, or no longer loads."""
        if snapshot_id is None:
            return None
        if snapshot_id == self.get_snapshot_id():
            return self.current
        if snapshot_id not in self._versions:
            try:
                self._versions[snapshot_id] = self.load_version(snapshot_id)
            except HubError:
                self._versions[snapshot_id] = None
        return self._versions[snapshot_id]

    def load_version(self, snapshot_id: int) -> RouteVersion:
        with self._project.store.reading() as connection:
            files = snapshots.files(connection, self._route_id, snapshot_id)
        root = Path(self._directory.name, str(snapshot_id))
        for name, text in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(text.encode(errors="surrogateescape"))
        definitions = load_definitions(root, self._project.environment)
        return RouteVersion(definitions, self._route_id, self.current.time_limit)

    @cached_property
    def _directory(self) -> tempfile.TemporaryDirectory[str]:
        """Code tables and functions are read from here later. It is removed with this object."""
        return tempfile.TemporaryDirectory(prefix="ihub-snapshots-")

    @cached_property
    def earlier_identity_schemes(self) -> list[RouteVersion]:
        """The last version of each other identity scheme and structure, newest first.

        One version for each scheme is not enough, since its filter may omit what an older one has written.
        """
        versions: dict[tuple[str, str], RouteVersion] = {}
        for version in filter(None, map(self.get_version, sorted(self._other_schemes, reverse=True))):
            if version.mappings and version.route.reference:
                versions.setdefault((version.identity_scheme, version.structure), version)
        return list(versions.values())

    @property
    def earlier_scheme_snapshot_ids(self) -> list[int]:
        return list(self._other_schemes)

    @cached_property
    def _other_schemes(self) -> dict[int, str | None]:
        """The identity scheme of each snapshot in which it differs from today's."""
        if not (self.current.mappings and self.current.route.reference):
            return {}
        with self._project.store.reading() as connection:
            schemes = snapshots.get_identity_schemes(connection, self._route_id)
        other_schemes = {}
        for snapshot_id, scheme in schemes.items():
            if scheme is None and (version := self.get_version(snapshot_id)):
                scheme = version.identity_scheme
                if self.get_snapshot_id():
                    with self._project.store.transaction() as connection:
                        snapshots.set_identity_scheme(connection, snapshot_id, scheme)
            if scheme != self.current.identity_scheme:
                other_schemes[snapshot_id] = scheme
        return other_schemes

    def has_same_structure(self, snapshot_id: int | None) -> bool:
        version = self.get_version(snapshot_id)
        return version is not None and version.structure == self.current.structure

    def has_same_identity_scheme(self, snapshot_id: int | None) -> bool:
        version = self.get_version(snapshot_id)
        return version is not None and version.identity_scheme == self.current.identity_scheme

    def is_mapping_edited(self, version: RouteVersion | None) -> bool:
        if version is self.current:
            return False
        return version is None or version.mapping_digest != self.current.mapping_digest

    def is_source_unchanged(self, version: RouteVersion | None, claim: Claim, message: Message) -> bool:
        """Return True if `version`, which wrote the claim, finds the claim's content in this message."""
        if version is None or claim.checksum is None:
            return False
        key = version.mapping_digest, message.id
        if key not in self._checksums:
            if len(self._checksums) > 100:  # A server keeps this object.
                self._checksums.clear()
            # Where the message has a document several times, its last version counts.
            last_versions = {each.identity: each.checksum for each in self.map_message(version, message)}
            self._checksums[key] = set(last_versions.values())
        return claim.checksum in self._checksums[key]

    def map_message(self, version: RouteVersion | None, message: Message) -> Iterator[ImportDocument]:
        """Yield nothing if the version is unknown or the payload has been removed."""
        if version is None or not version.route.erp:
            return
        try:
            with self.open_payload(message) as contents:
                yield from version.map_payloads([message], contents)
        except DataError:
            return
