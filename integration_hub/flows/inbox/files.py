"""Receives files from any file connection.

A file is renamed to a claim name before it is read, so that one overwritten meanwhile is not archived
unread. A claim that a killed run left behind is taken up by the next.
"""

import hashlib
import posixpath
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import dataclass, replace
from functools import cached_property

import sqlalchemy as sa

from integration_hub.config.routes.receive import Files
from integration_hub.connectors.files import FileConnector, FileInfo, RenameRejectedError
from integration_hub.errors import DataError, HubError, SetupError
from integration_hub.flows.inbox import Listings, file_growth, file_names
from integration_hub.flows.inbox.resting import LOOK_AGAIN, Resting
from integration_hub.flows.inbox.stored_files import StoredFile, StoredFiles
from integration_hub.project import Project
from integration_hub.storage.store import Lease, messages, payloads
from integration_hub.storage.store.messages import Arrival, Receipt, Status
from integration_hub.storage.store.payloads import Payload

_BATCH_FILES = 200
_BATCH_BYTES = 16 * 1024 * 1024
_DEFERRAL_POLL_SECONDS = 2
_MAX_DEFERRAL_WAIT_SECONDS = 300  # A message that is due later is left to a later run.
_END_MARKED_FORMATS = {"xml", "json", "excel"}  # A truncated payload in one of these cannot be parsed.


@dataclass(frozen=True)
class _File:
    name: str  # As the partner named it.
    info: FileInfo  # As it lies there now, perhaps under a claim name.
    markers: tuple[str, ...] = ()
    previous: StoredFile | None = None  # The record of an earlier read of this file.
    expires_at: float = 0  # See StoredFile. Set when the file is claimed.

    @property
    def claimed(self) -> bool:
        return self.name != self.info.name

    @property
    def is_unchanged(self) -> bool:
        """Whether it is as it was at its earlier read."""
        previous, info = self.previous, self.info
        return bool(previous and (previous.listed_name, previous.version) == (info.name, info.version))

    @property
    def digest(self) -> str:
        return hashlib.sha256(repr((self.info.name, self.info.version)).encode()).hexdigest()


class FileInbox:
    def __init__(self, project: Project, route_id: str, entry: Files, listings: Listings) -> None:
        self._project = project
        self._route_id = route_id
        self._files = entry
        self._listings = listings
        self._connection = project.definitions.routes[route_id].connection
        self._source = f"files:{route_id}:{self._files.folder}"
        self._refusals = f"refused:{route_id}:{self._files.folder}"
        self._failures: dict[str, HubError] = {}  # By the file's name.

    @cached_property
    def _connector(self) -> FileConnector:
        return self._project.connector(self._connection, FileConnector)

    @cached_property
    def _resting(self) -> Resting:
        is_local = self._project.definitions.connections[self._connection].type == "folder"
        min_age = 0 if self._files.marker else self._files.min_age
        return Resting(self._project.store, self._source, min_age, is_local=is_local)

    @cached_property
    def _stored(self) -> StoredFiles:
        return StoredFiles(self._project.store, self._connector, self._files, self._source)

    @cached_property
    def _formats(self) -> set[str | None]:
        """The formats in which the files are read. None stands for a handler."""
        definitions = self._project.definitions
        routes = definitions.list_processing_routes(self._route_id).values()
        return {definitions.mappings[r.mapping[0]].format.type if r.mapping else None for r in routes}

    @cached_property
    def _reapplying_routes(self) -> list[str]:
        return self._project.definitions.list_reapplying_routes(self._route_id)

    def has_work(self) -> bool:
        if (place := (self._connection, self._files.folder)) not in self._listings:
            self._listings[place] = time.monotonic(), self._connector.list_files(self._files.folder)
        listed_at, listing = self._listings[place]
        self._stored.load()
        files = self._list_candidates(listing)
        return (
            self._resting.any_due([file.info for file in files], listed_at)
            or any(file.is_unchanged for file in files)
            or self._stored.has_work(listing)
        )

    def receive(self) -> Iterator[list[Receipt]]:
        """Stores the files that are complete, in batches.

        It waits once for those that are still young and, while nothing new arrives, for deferred messages.
        A file that cannot be taken raises only after the others have been.
        """
        self._failures = {}
        deadline = time.monotonic() + _MAX_DEFERRAL_WAIT_SECONDS
        while True:
            has_new_messages = False
            # Routes can share a folder, so it is locked as a whole.
            with self._project.store.lock(f"source/{self._connection}/{self._files.folder}") as lease:
                for receipts in self._receive_listed(lease):
                    has_new_messages |= any(not receipt.redelivered for receipt in receipts)
                    yield receipts
            if self._failures:
                raise next(iter(self._failures.values()))
            delay = self._stored.get_deferral_seconds()
            if has_new_messages or delay is None or time.monotonic() + max(delay, 0) > deadline:
                return
            time.sleep(min(_DEFERRAL_POLL_SECONDS, max(delay, LOOK_AGAIN)))

    def _receive_listed(self, lease: Lease) -> Iterator[list[Receipt]]:
        self._resting.recall()
        self._stored.load()
        files = self._list_delays(lease)
        deadline = time.monotonic() + self._files.min_age + LOOK_AGAIN
        while files:
            ready = [file for file, delay in files.items() if delay <= 0]
            # Where closing a file may remove it, each is committed while it is still open.
            for batch in _split_batches(ready, 1 if self._connector.close_may_remove_file else _BATCH_FILES):
                yield self._take_batch(lease, batch)
            self._stored.delete_finished(lease)
            # Later arrivals are left to the next call, so that a steady stream cannot starve the caller.
            names = {file.name for file in files} - {file.name for file in ready}
            if not names or time.monotonic() > deadline:
                break
            time.sleep(min(LOOK_AGAIN, *(delay for delay in files.values() if delay > 0)))
            files = {file: delay for file, delay in self._list_delays().items() if file.name in names}

    def _list_delays(self, lease: Lease | None = None) -> dict[_File, float]:
        """Each file, with the seconds until it may be read. With `lease`, stored files are reviewed first."""
        listed_at = time.monotonic()
        listing = self._connector.list_files(self._files.folder)
        if lease and self._review_stored(lease, listing):
            return self._list_delays()
        files = self._list_candidates(listing)
        self._resting.see([file.info for file in files])
        return {file: 0 if file.is_unchanged else self._resting.left(file.info, listed_at) for file in files}

    def _review_stored(self, lease: Lease, listing: Sequence[FileInfo]) -> bool:
        """Returns whether that may have changed the directory."""
        has_changed = False
        if self._formats <= _END_MARKED_FORMATS:
            self._stored.expire_parsed(listing)
        for record, info in self._stored.list_due(listing):
            with self._isolate_failure(record.name):
                has_changed |= self._stored.review(lease, record, info) or info is not None
        self._stored.delete_finished(lease)
        return has_changed

    def _list_candidates(self, listing: Sequence[FileInfo]) -> list[_File]:
        present = {info.name.casefold(): info.name for info in listing}
        files = []
        for info in listing:
            name = file_names.get_original_name(info.name)
            if not file_names.matches_entry(self._files, name):
                continue
            file = _File(name, info, previous=self._stored.find_record(info.name))
            # With a new file of this name beside an old claim, the marker may be the new file's.
            if self._files.marker and not (file.claimed and name.casefold() in present):
                file = replace(file, markers=file_names.find_markers(self._files, name, present))
            if file.previous and file.is_unchanged:
                if file.previous.is_deferred and file.previous.is_expired:
                    files.append(file)
            elif file.claimed or file.markers or not self._files.marker:
                files.append(file)
        if files:
            with self._project.store.reading() as connection:
                taken = messages.versions(connection, self._source) if self._files.read_only else {}
                refused = set(messages.versions(connection, self._refusals).values())
            files = [
                file
                for file in files
                if (file.is_unchanged or taken.get(file.name) != file.info.version)
                and not (refused and file.digest in refused)
            ]
        # An old claim goes before a new file of the same name.
        return sorted(files, key=lambda file: (not file.claimed, file.info.modified, file.name))

    def _take_batch(self, lease: Lease, files: Sequence[_File]) -> list[Receipt]:
        with ExitStack() as downloads:
            taken = []
            for file in files:
                if file.name in self._failures:
                    continue  # It must not overtake the earlier file of its name.
                with self._isolate_failure(file.name), self._park_if_invalid(lease, file):
                    claimed = self._claim_file(file)
                    if claimed.info.size != file.info.size:
                        continue  # It has grown, perhaps past the limit.
                    content = downloads.enter_context(payloads.spool())
                    path = self._get_path(claimed.info.name)
                    downloads.enter_context(self._connector.open_download(path, content))
                    taken.append((claimed, Payload.of(content)))
            if not taken:
                return []
            if not self._files.read_only:
                # Were a stored file's claim undone by a power cut, it would be taken for a new file.
                self._connector.sync(self._files.folder)
            # A message that a second read supersedes must not be in the middle of processing.
            may_supersede = any(file.previous and not file.previous.is_deferred for file, _ in taken)
            route_lock = lease.lock(f"route/{self._route_id}") if may_supersede else nullcontext(lease)
            with route_lock as inner_lease, inner_lease.transaction() as connection:
                receipts, records = self._store_batch(connection, taken)
        for record in records:
            with self._isolate_failure(record.name):
                self._stored.dispose(lease, record)
        return receipts

    def _store_batch(
        self, connection: sa.Connection, taken: Sequence[tuple[_File, Payload]]
    ) -> tuple[list[Receipt], list[StoredFile]]:
        new: list[tuple[_File, Arrival, str | None]] = []
        records = []
        for file, payload in taken:
            arrival, warning = self._create_arrival(file, payload), None
            if previous := file.previous:
                is_same = messages.get(connection, previous.message_id).checksum == payload.checksum
                if is_same and previous.is_deferred:
                    records.append(self._resume_deferral(connection, file, arrival, previous))
                    continue
                if not is_same and file_growth.extends_message(connection, payload, previous.message_id):
                    arrival, warning = file_growth.supersede_message(connection, previous.message_id, arrival)
                else:
                    file_growth.park_deferred_message(connection, previous.message_id)
            new.append((file, arrival, warning))
        receipts = []
        added = messages.add_all(connection, [arrival for _, arrival, _ in new])
        for (file, arrival, warning), receipt in zip(new, added, strict=True):
            is_deferred = not receipt.redelivered and self._may_be_incomplete(file, arrival)
            if is_deferred:
                file_growth.defer_message(connection, receipt.message_id, self._files.stall_seconds)
            records.append(_create_record(file, receipt.message_id, is_deferred=is_deferred))
            receipts.append(replace(receipt, warning=warning) if warning else receipt)
        old_records = [file.previous for file, _ in taken if file.previous]
        self._stored.replace_records(connection, old_records, records)
        return receipts, records

    def _resume_deferral(
        self, connection: sa.Connection, file: _File, arrival: Arrival, previous: StoredFile
    ) -> StoredFile:
        """For a deferred message whose file still has the same bytes."""
        messages.change(connection, [previous.message_id], transport_version=arrival.transport_version)
        if previous.is_expired:
            file_growth.release_message(connection, previous.message_id)
        file = replace(file, expires_at=previous.expires_at)
        return _create_record(file, previous.message_id, is_deferred=not previous.is_expired)

    def _may_be_incomplete(self, file: _File, arrival: Arrival) -> bool:
        if arrival.status != Status.WAITING:
            return False
        return arrival.payload.size != file.info.size or (
            time.time() < file.expires_at
            and file_growth.lacks_line_end(file.name, arrival.payload, self._formats)
        )

    @contextmanager
    def _isolate_failure(self, name: str) -> Iterator[None]:
        """Keeps one file's failure from the others."""
        try:
            yield
        except FileNotFoundError, FileExistsError:
            pass  # The directory has changed since it was listed.
        except HubError as error:
            # This raises if the whole connection is down, where trying each file would take long.
            self._connector.stat(self._get_path(".ihub-probe"))
            self._failures[name] = error

    @contextmanager
    def _park_if_invalid(self, lease: Lease, file: _File) -> Iterator[None]:
        """On a DataError, a message without a payload stands for the file, which is skipped until it changes.

        It belongs to no route, so that a retry cannot take it for an empty file.
        """
        try:
            yield
        except DataError as error:
            reason = f"{error} The file stays in its folder. Mend or remove it, and cancel this message."
            arrival = Arrival(
                route="",
                source=self._refusals,
                transport_id=file.info.name,
                transport_version=file.digest,
                partner=self._connection,
                company=self._files.company or "",
                payload=Payload.of(b""),
                status=Status.PARKED,
                reason=reason,
            )
            with lease.transaction() as connection:
                receipt = messages.add(connection, arrival)
                messages.change(connection, [receipt.message_id], status=Status.PARKED, reason=reason)

    def _claim_file(self, file: _File) -> _File:
        from integration_hub.mapping.limits import MAX_PAYLOAD  # Late, since a sensor needs no mapper.

        if file.info.size > MAX_PAYLOAD:
            raise DataError(
                f"Connection {self._connection}: {self._get_path(file.info.name)!r} is larger than"
                f" {MAX_PAYLOAD >> 30} GB, and was not read."
            )
        if "/" in file.info.name:
            raise DataError(f"Connection {self._connection}: the listed name {file.name[:300]!r} is a path.")
        name, markers = file.info.name, () if self._files.read_only else file.markers
        if not file.claimed and not self._files.read_only:
            # Where the server allows no rename, the file is read under its own name.
            with suppress(SetupError, RenameRejectedError):
                claim_name = file_names.create_claim_name(file.name)
                # Without its marker, a file whose claim a power cut undid would stay for good.
                self._connector.rename(self._get_path(name), self._get_path(claim_name), sync=bool(markers))
                name = claim_name
        if name != file.name:
            for marker in markers:
                self._connector.delete(self._get_path(marker))
            markers = ()
        info = file.info if self._files.read_only else self._connector.stat(self._get_path(name))
        if info is None:
            raise FileNotFoundError(name)
        remaining_seconds = self._files.stall_seconds - self._resting.get_unchanged_seconds(file.info)
        expires_at = time.time() + remaining_seconds if remaining_seconds > 0 else 0
        return _File(file.name, info, markers, file.previous, expires_at)

    def _create_arrival(self, file: _File, payload: Payload) -> Arrival:
        claim = file_names.CLAIM.fullmatch(file.info.name) if not self._files.read_only else None
        return Arrival(
            route=self._route_id,
            source=self._source,
            transport_id=file.name,
            transport_version=claim["token"] if claim else file.info.version,
            version_is_unique=bool(claim),
            reapplying_routes=self._reapplying_routes,
            partner=self._connection,
            company=self._files.company or "",
            payload=payload,
        )

    def _get_path(self, name: str) -> str:
        return posixpath.join(self._files.folder, name)


def _create_record(file: _File, message_id: int, *, is_deferred: bool) -> StoredFile:
    info = file.info
    return StoredFile(
        file.name, info.name, info.size, info.version, message_id, file.expires_at, is_deferred, file.markers
    )


def _split_batches(files: Sequence[_File], max_count: int) -> Iterator[list[_File]]:
    batch: list[_File] = []
    size = 0
    for file in files:
        batch.append(file)
        size += file.info.size
        if len(batch) == max_count or size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
