"""To a file connection: upload under a temporary name and rename, or upload under the final name.

`uploaded` is committed before the request that completes the upload, since a gateway may take the file at
once. From then on, a file that is found under neither name is never uploaded again.
"""

import posixpath
import secrets
from contextlib import suppress
from itertools import count
from typing import IO

from integration_hub.connectors.files import FileConnector, FileInfo, RenameRejectedError
from integration_hub.errors import HubError, SetupError, TransientError, UnknownOutcomeError
from integration_hub.flows.exports.naming import is_fixed
from integration_hub.flows.exports.outcome import Run
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.targets import partial_uploads
from integration_hub.storage.store import deliveries, payloads
from integration_hub.storage.store.deliveries import Delivery, Status


def send(run: Run, plan: Plan, delivery: Delivery, content: IO[bytes]) -> tuple[Delivery, Status]:
    upload = _Upload(run, plan, delivery, content)
    status = upload.resume() if delivery.status == Status.UPLOADED else None
    if status is None:
        status = upload.send_directly() if upload.is_direct else upload.send_with_rename()
    partial_uploads.remove_orphans(run)
    delivery = upload.delivery
    if status == Status.DELIVERED and is_fixed(plan) and delivery.name != delivery.wanted_name:
        run.result.warn(f"{delivery.wanted_name} has not been collected, so this file is {delivery.name}.")
    return delivery, status


def discard_upload(run: Run, delivery: Delivery) -> None:
    """Removes what an interrupted upload of a `prepared` delivery has left."""
    partial_uploads.discard(run, delivery, _get_temporary_path(delivery))


class _Upload:
    def __init__(self, run: Run, plan: Plan, delivery: Delivery, content: IO[bytes]) -> None:
        self.delivery = delivery
        self.is_direct = plan.route.deliver.upload == "direct"
        self._run = run
        self._plan = plan
        self._content = content
        self._files = run.project.connector(delivery.connection, FileConnector)

    @property
    def _temporary_path(self) -> str:
        return _get_temporary_path(self.delivery)

    @property
    def _final_path(self) -> str:
        return posixpath.join(self.delivery.place, self.delivery.name)

    def send_with_rename(self) -> Status:
        self._files.make_folder(self.delivery.place)
        self._write(self._temporary_path, self._find_free_name())
        stored = self._files.stat(self._temporary_path)
        if stored and stored.size != self.delivery.size:
            self._commit(status=Status.PREPARED)
            raise TransientError(
                f"Connection {self.delivery.connection}: after its upload, {self._temporary_path!r} has"
                f" {stored.size} bytes, not {self.delivery.size}."
            )
        with suppress(FileNotFoundError):
            if stored:
                self._rename()
                return Status.DELIVERED
        self._run.result.warn(
            f"{self._temporary_path} was removed from {self.delivery.connection} before it could be renamed."
            " If the server takes each file when it is closed, set upload: direct under deliver."
        )
        return Status.UNCONFIRMED

    def send_directly(self) -> Status:
        with suppress(SetupError):  # An account that may only write cannot look at the directory.
            self._files.make_folder(self.delivery.place)
        name = partial_uploads.get_direct_name(self._run, self.delivery) or self._find_free_name()
        with self._run.lease.transaction() as connection:
            self.delivery = deliveries.update(connection, self.delivery, name=name)
            partial_uploads.record_direct_upload(connection, self.delivery)
        self._write(self._final_path, name)
        return Status.DELIVERED

    def resume(self) -> Status | None:
        """For a delivery that was interrupted as `uploaded`. None if it must be uploaded again."""
        if self._stat(self._temporary_path):
            return self._resume_rename()
        if self.is_direct and (info := self._stat(self._final_path)) and info.size <= self.delivery.size:
            # The server has not taken it, so its close request may never have arrived.
            self._reset(is_direct=True)
            return None
        return self._check_final_file()

    def _resume_rename(self) -> Status | None:
        with suppress(FileNotFoundError):
            is_complete = self._has_content(self._temporary_path)
            if is_complete and self._has_both_names():
                self._files.delete(self._temporary_path)
                return Status.DELIVERED
            if self.is_direct or not is_complete:
                self._reset(is_direct=False)
                partial_uploads.discard(self._run, self.delivery, self._temporary_path)
                # A worker that has lost its lock may still use the old temporary name.
                self._commit(token=secrets.token_hex(16))
                return None
            self._rename()
            return Status.DELIVERED
        return self._check_final_file()

    def _has_both_names(self) -> bool:
        """Where a rename is a link and an unlink, a crash leaves both."""
        with suppress(FileNotFoundError):
            return not self.delivery.overwrite and self._has_content(self._final_path)
        return False

    def _check_final_file(self) -> Status | None:
        """For an upload that no longer has its temporary name."""
        if self.is_direct:
            return Status.UNCONFIRMED
        # A share that is not mounted has neither name either. Listing its folder then fails.
        self._files.list_files(self.delivery.place)
        with suppress(FileNotFoundError):
            if self._has_content(self._final_path):
                return Status.DELIVERED
            if self.delivery.overwrite:  # The file that ours was to replace is there, so no rename happened.
                self._reset(is_direct=False)
                return None
        return Status.UNCONFIRMED

    def _write(self, path: str, final_name: str) -> None:
        def commit_uploaded() -> None:
            with self._run.lease.transaction() as connection:
                changes = {"status": Status.UPLOADED, "name": final_name}
                uploaded = deliveries.update(connection, self.delivery, **changes)
                partial_uploads.clear_direct_upload(connection, uploaded)
            self.delivery = uploaded

        self._content.seek(0)
        try:
            self._files.write_file(path, self._content, self.delivery.size, commit_uploaded)
        except UnknownOutcomeError:
            raise
        except HubError:
            if self.delivery.status == Status.UPLOADED:  # The server rejected the last request.
                self._reset(is_direct=self.is_direct)
            raise

    def _rename(self) -> None:
        while True:
            self._run.lease.check()
            try:
                self._files.rename(self._temporary_path, self._final_path, overwrite=self.delivery.overwrite)
                return
            except FileExistsError:
                self._commit(name=self._find_free_name(taken_name=self.delivery.name))
            except SetupError, RenameRejectedError:
                self._withdraw()
                raise

    def _withdraw(self) -> None:
        """After a rejected rename, lets the delivery go to another target, unless the partner may get it."""
        if self._files.stat(self._temporary_path):
            self._commit(status=Status.PREPARED)
            try:
                self._files.delete(self._temporary_path)
            except HubError:
                self._commit(status=Status.UPLOADED)

    def _reset(self, *, is_direct: bool) -> None:
        with self._run.lease.transaction() as connection:
            self.delivery = deliveries.update(connection, self.delivery, status=Status.PREPARED)
            if is_direct:
                partial_uploads.record_direct_upload(connection, self.delivery)

    def _commit(self, **changes: str) -> None:
        with self._run.lease.transaction() as connection:
            self.delivery = deliveries.update(connection, self.delivery, **changes)

    def _stat(self, path: str) -> FileInfo | None:
        try:
            return self._files.stat(path)
        except SetupError:
            if self.is_direct:  # The account may only write.
                return None
            raise

    def _has_content(self, path: str) -> bool:
        """Whether the file has the delivery's bytes. Raises FileNotFoundError if there is none."""
        with payloads.spool() as content:
            try:
                self._files.download(path, content)
            except SetupError:  # The account may not read what it uploads.
                if (info := self._files.stat(path)) is None:
                    raise FileNotFoundError(path) from None
                return path == self._temporary_path and info.size == self.delivery.size
            return payloads.Payload.of(content).checksum == self.delivery.checksum

    def _find_free_name(self, taken_name: str = "") -> str:
        """Numbers a name that is in the way, and a dated one that was used before, even if it is gone."""
        delivery = self.delivery
        if delivery.overwrite:
            return delivery.wanted_name
        used_names = {taken_name}
        if not is_fixed(self._plan) and delivery.mode != "resend":
            with self._run.project.store.reading() as connection:
                used_names |= deliveries.names_used(connection, delivery)
        stem, suffix = posixpath.splitext(delivery.wanted_name)
        names = (f"{stem}_{number}{suffix}" if number > 1 else delivery.wanted_name for number in count(1))
        unused_names = (name for name in names if name not in used_names)
        return next(name for name in unused_names if not self._stat(posixpath.join(delivery.place, name)))


def _get_temporary_path(delivery: Delivery) -> str:
    return posixpath.join(delivery.place, f".ihub-{delivery.token}.tmp")
