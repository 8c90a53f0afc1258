"""Files whose bytes are in the store: archives or removes them, and watches them for `max_stall` seconds.

A writer that has paused continues in its open file, whatever that is called by then. So a file is removed
only after `max_stall`, and an archived one that grows meanwhile is moved back, to be read again.
"""

import posixpath
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import batched

import msgspec
import sqlalchemy as sa

from integration_hub.config.routes.receive import Files
from integration_hub.connectors.files import FileConnector, FileInfo
from integration_hub.flows.inbox import file_growth, file_names
from integration_hub.storage.store import Lease, Store, cursors, message_log, messages, payloads
from integration_hub.storage.store.message_log import Filter
from integration_hub.storage.store.messages import Status

# Each check of an archived file costs two requests. So only the newest are checked before their watch
# expires, and a sensor leaves a longer backlog of expired ones to a run.
_EARLY_CHECK_COUNT = 5
_SENSOR_CHECK_COUNT = 100
_IDS_PER_QUERY = 500
_PARSED_STATUSES = (Status.DONE, Status.DUPLICATE, Status.SKIPPED, Status.HELD)


class StoredFile(msgspec.Struct, frozen=True):
    """Kept as JSON in a cursor, which commits with the file's message."""

    name: str  # As the partner named it.
    listed_name: str  # In the inbox directory: a claim name, or `name`.
    size: int
    version: str
    message_id: int
    expires_at: float  # The Unix time from which its writer is taken to have finished.
    is_deferred: bool = False
    markers: tuple[str, ...] = ()  # Those that have yet to be removed.

    @property
    def is_expired(self) -> bool:
        return time.time() >= self.expires_at


class StoredFiles:
    """The records of one `receive` entry. Only `load` and `has_work` may be called without its lock."""

    def __init__(self, store: Store, connector: FileConnector, entry: Files, source: str) -> None:
        self._store = store
        self._connector = connector
        self._entry = entry
        self._prefix = f"{source} stored/"
        self._records: dict[str, StoredFile] = {}  # By listed name.
        self._deferred: dict[str, StoredFile] = {}  # By the partner's name.
        self._finished: list[StoredFile] = []
        self._has_archive = False

    def load(self) -> None:
        with self._store.reading() as connection:
            values = cursors.get_by_prefix(connection, self._prefix).values()
        records = (msgspec.json.decode(value, type=StoredFile) for value in values)
        self._records, self._deferred, self._finished = {}, {}, []
        self._index(record for record in records if file_names.matches_entry(self._entry, record.name))

    def find_record(self, listed_name: str) -> StoredFile | None:
        return self._records.get(listed_name) or self._deferred.get(file_names.get_original_name(listed_name))

    def get_deferral_seconds(self) -> float | None:
        """The time until the first deferred message is due. None if there is none."""
        return min((record.expires_at - time.time() for record in self._deferred.values()), default=None)

    def replace_records(
        self, connection: sa.Connection, old: Sequence[StoredFile], new: Sequence[StoredFile]
    ) -> None:
        cursors.delete(connection, [self._prefix + record.listed_name for record in old])
        values = {self._prefix + record.listed_name: msgspec.json.encode(record).decode() for record in new}
        cursors.put_all(connection, values)
        for record in old:
            self._records.pop(record.listed_name, None)
            if record.is_deferred:
                self._deferred.pop(record.name, None)
        self._index(new)

    def has_work(self, listing: Sequence[FileInfo]) -> bool:
        """Also deletes the expired records of archived files, so that those need no run."""
        due = list(self.list_due(listing))
        if len(due) > _SENSOR_CHECK_COUNT:
            return True
        for record, info in due:
            if info or record.is_deferred or self._find_grown_archive_path(record):
                return True
        if expired := [record for record, _ in due if record.is_expired]:
            with self._store.transaction() as connection:
                self.replace_records(connection, expired, [])
        return False

    def expire_parsed(self, listing: Sequence[FileInfo]) -> None:
        """For formats that mark their end: a file that could be parsed is complete, and needs no watching."""
        listed_names = {info.name for info in listing}
        parsed_ids: set[int] = set()
        with self._store.reading() as connection:
            for ids in batched([record.message_id for record in self._records.values()], _IDS_PER_QUERY):
                parsed = message_log.search(connection, Filter(ids=ids, statuses=_PARSED_STATUSES))
                parsed_ids.update(message.id for message in parsed)
        for name, record in list(self._records.items()):
            if record.message_id in parsed_ids and not record.is_deferred:
                self._records[name] = msgspec.structs.replace(record, expires_at=0)
                if name not in listed_names:
                    self._finished.append(self._records.pop(name))

    def list_due(self, listing: Sequence[FileInfo]) -> Iterator[tuple[StoredFile, FileInfo | None]]:
        """The records to pass to `review`, each with its file if that is listed and needs moving."""
        infos = {info.name: info for info in listing}
        original_names = set(map(file_names.get_original_name, infos)) if self._deferred else set()
        records = sorted(self._records.values(), key=lambda record: record.message_id)
        for index, record in enumerate(records):
            info = infos.get(record.listed_name)
            if record.is_deferred:
                if record.name not in original_names:
                    yield record, None
                continue
            if info is None or self._entry.read_only:
                if record.is_expired or index >= len(records) - _EARLY_CHECK_COUNT:
                    yield record, None
            elif info.version == record.version and (record.is_expired or self._entry.archive is not None):
                yield record, info

    def review(self, lease: Lease, record: StoredFile, info: FileInfo | None) -> bool:
        """Acts on what `list_due` gave. Returns whether it moved a file back from the archive."""
        if info:
            self.dispose(lease, record)
        elif record.is_deferred:
            with lease.transaction() as connection:
                file_growth.park_deferred_message(connection, record.message_id)
                self.replace_records(connection, [record], [])
        elif path := self._find_grown_archive_path(record):
            self._connector.rename(path, self._get_path(record.listed_name))
            return True
        elif record.is_expired:
            self._finished.append(record)
        return False

    def dispose(self, lease: Lease, record: StoredFile) -> None:
        """Archives or removes the file if it is still as it was stored, and it is time to."""
        info = self._connector.stat(self._get_path(record.listed_name))
        if info and info.version != record.version:
            return  # The next listing shows it as changed.
        if info and record.is_deferred:
            self._unclaim(lease, record)
            return
        for marker in record.markers:
            self._connector.delete(self._get_path(marker))
        if info is None:
            self._record_removal(lease, record)
        elif self._entry.archive is not None:
            self._archive(record, self._entry.archive)
        elif record.is_expired and not self._entry.read_only:
            self._connector.delete(self._get_path(record.listed_name))
        if info and record.is_expired:
            self._finished.append(record)

    def delete_finished(self, lease: Lease) -> None:
        """One commit for all the records that `review` and `dispose` have finished with."""
        if finished := self._finished:
            self._finished = []
            with lease.transaction() as connection:
                self.replace_records(connection, finished, [])
                if not self._entry.read_only:
                    _clear_versions(connection, finished)

    def _index(self, records: Iterable[StoredFile]) -> None:
        for record in records:
            self._records[record.listed_name] = record
            if record.is_deferred:
                self._deferred[record.name] = record

    def _record_removal(self, lease: Lease, record: StoredFile) -> None:
        """The server removed the file when it was downloaded, so no more of it will come."""
        with lease.transaction() as connection:
            if messages.get(connection, record.message_id).size == record.size:
                file_growth.release_message(connection, record.message_id)
            else:
                file_growth.park_deferred_message(connection, record.message_id)
            self.replace_records(connection, [record], [])
            _clear_versions(connection, [record])

    def _unclaim(self, lease: Lease, record: StoredFile) -> None:
        """Gives the file its name back, for a writer that opens it again to append the rest."""
        if record.listed_name == record.name or self._entry.read_only:
            return
        with suppress(FileExistsError):
            self._connector.rename(self._get_path(record.listed_name), self._get_path(record.name))
            # On Azure Files a rename can change the version.
            if (info := self._connector.stat(self._get_path(record.name))) and info.size == record.size:
                renamed = msgspec.structs.replace(record, listed_name=record.name, version=info.version)
                with lease.transaction() as connection:
                    self.replace_records(connection, [record], [renamed])

    def _archive(self, record: StoredFile, archive: str) -> None:
        if not self._has_archive:
            self._connector.make_folder(archive)
            self._has_archive = True
        path = self._get_path(record.listed_name)
        numbered_path, plain_path = _get_archive_paths(record, archive)
        try:
            # If a power cut brings the claim back, its token shows that it is stored.
            self._connector.rename(path, plain_path, sync=False)
        except FileExistsError:
            # A file under this message's number can only be an earlier copy of the same bytes.
            self._connector.rename(path, numbered_path, overwrite=True)

    def _find_grown_archive_path(self, record: StoredFile) -> str | None:
        if self._entry.archive is None:
            return None
        paths = _get_archive_paths(record, self._entry.archive)
        found = ((path, info) for path in paths if (info := self._connector.stat(path)))
        path, info = next(found, ("", None))
        if info is None or info.size <= record.size:
            return None
        # Another file may have taken the name, if the archive was cleared meanwhile.
        with payloads.spool() as content:
            with suppress(FileNotFoundError):
                self._connector.download(path, content)
            payload = payloads.Payload.of(content)
            with self._store.reading() as connection:
                return path if file_growth.extends_message(connection, payload, record.message_id) else None

    def _get_path(self, name: str) -> str:
        return posixpath.join(self._entry.folder, name)


def _get_archive_paths(record: StoredFile, archive: str) -> list[str]:
    names = file_names.get_numbered_name(record.name, record.message_id), record.name
    return [posixpath.join(archive, name) for name in names]


def _clear_versions(connection: sa.Connection, records: Sequence[StoredFile]) -> None:
    """Without a claim token, the next file of the same name, size and time would pass for the removed one."""
    if message_ids := [record.message_id for record in records if record.listed_name == record.name]:
        messages.change(connection, message_ids, transport_version=None)
