"""Rebuilds the base of a claim that an older store format wrote without one, from its message's payload."""

from collections.abc import Iterator

from integration_hub.errors import DataError, SetupError
from integration_hub.flows.imports.identity import ImportDocument
from integration_hub.flows.imports.lookups import Lookups
from integration_hub.flows.imports.merge import Base, decode_base, encode_base
from integration_hub.flows.imports.route_history import RouteHistory, RouteVersion
from integration_hub.flows.imports.targets.base import Target
from integration_hub.storage.store import Store, messages, snapshots
from integration_hub.storage.store.inbound.claims import Claim

_MAX_CACHED_DOCUMENTS = 200_000


class BaseRecovery:
    """Keeps what it has mapped, since the claims of one batch mostly come from a few messages."""

    def __init__(self, store: Store, history: RouteHistory, lookups: Lookups, target: Target) -> None:
        self._store, self._history, self._lookups, self._target = store, history, lookups, target
        self._documents: dict[tuple[int, str], dict[str | None, ImportDocument]] = {}

    def recover_base(self, claim: Claim) -> tuple[Base | None, RouteVersion] | None:
        """Return None unless a version of the mapping gives exactly the claim's checksum."""
        if claim.checksum is None:
            return None
        with self._store.reading() as connection:
            message = next(iter(messages.list_with_payload(connection, [claim.message_id])), None)
        if message is None:
            return None
        for version in self._iter_versions(claim):
            key = message.id, version.mapping_digest
            if key not in self._documents:
                if sum(map(len, self._documents.values())) > _MAX_CACHED_DOCUMENTS:
                    self._documents.clear()
                self._documents[key] = {
                    each.checksum: each for each in self._history.map_message(version, message)
                }
            if document := self._documents[key].get(claim.checksum):
                return self._build_base(document), version
        return None

    def _iter_versions(self, claim: Claim) -> Iterator[RouteVersion]:
        """A retry gave the message a newer snapshot than the one that wrote, so older ones are tried too."""
        if not self._history.current.mappings:
            return
        yield self._history.current
        with self._store.reading() as connection:
            ids = [snapshot.id for snapshot in snapshots.of_route(connection, claim.route)]
        older_ids = (each for each in ids if each <= (claim.snapshot_id or each))
        yield from filter(None, map(self._history.get_version, older_ids))

    def _build_base(self, document: ImportDocument) -> Base | None:
        self._lookups.resolve_values([document])
        if document.lookup_failure:
            return None
        try:
            prepared = self._target.prepare_document(
                document.company, document.resolved_values or document.values
            )
        except DataError, SetupError:  # A field of that mapping has no column today.
            return None
        return decode_base(encode_base(prepared))
