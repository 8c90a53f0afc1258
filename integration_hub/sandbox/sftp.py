"""A stand-in for a partner's SFTP server."""

import asyncio
import os
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import asyncssh

from integration_hub.sandbox.loop import HOST, LoopServer
from integration_hub.sandbox.switches import Switches

USER = "hub"


@dataclass(slots=True)
class SftpFaults(Switches):
    """A count applies to that many of the coming calls."""

    delay: float = 0  # Seconds before each look at a file.
    read_only: bool = False
    no_posix_rename: bool = False
    rename_overwrites: bool = False  # Against the standard, as some servers do.
    stated_size: int | None = None  # What a look at any file gives as its size.
    max_read: int | None = None  # Answers a read with at most so many bytes.
    drop_at_byte: int | None = None  # Cuts the connection, once, when a transfer gets there.
    fail_writes: int = 0
    fail_syncs: int = 0
    fail_closes: int = 0
    drop_before_rename: int = 0
    drop_after_rename: int = 0
    drop_after_close: int = 0  # Of an upload.
    no_rename: bool = False
    remove_on_download: bool = False  # A mailbox: removes a file when the client closes it after reading.
    take_on_close: bool = False  # A gateway: moves an upload to `taken_files` when the client closes it.


class SftpServer(LoopServer):
    """Serves `folder` to one user, who signs in with `password` or `private_key`."""

    def __init__(self, folder: Path, *, port: int = 0) -> None:
        super().__init__(port)
        self.folder = folder
        self.faults = SftpFaults()
        self.taken_files: list[tuple[str, bytes]] = []  # The path and content of each.
        self.password = secrets.token_urlsafe()
        self._host_key = asyncssh.generate_private_key("ssh-ed25519")
        self._user_key = asyncssh.generate_private_key("ssh-ed25519")
        self.host_key = self._host_key.export_public_key().decode().strip()
        self.private_key = self._user_key.export_private_key().decode()
        self._connections: set[asyncssh.SSHServerConnection] = set()

    def connection(self) -> dict[str, Any]:
        place = {"host": HOST, "port": self.port, "host_key": self.host_key}
        return {"type": "sftp", **place, "user": USER, "password": self.password}

    def _drop(self) -> None:
        for connection in list(self._connections):
            connection.abort()

    async def _listen(self) -> int:
        self.folder.mkdir(parents=True, exist_ok=True)
        self._acceptor = await asyncssh.listen(
            HOST,
            self.port,
            server_factory=lambda: _SignIn(self),
            server_host_keys=[self._host_key],
            sftp_factory=lambda channel: _Files(channel, self),
            gss_host=None,
            config=None,
        )
        return self._acceptor.get_port()

    async def _stop(self) -> None:
        self._acceptor.close()
        self._drop()
        await asyncio.sleep(0)


class _SignIn(asyncssh.SSHServer):
    def __init__(self, server: SftpServer) -> None:
        self._server = server

    def connection_made(self, conn: asyncssh.SSHServerConnection) -> None:
        self._connection = conn
        self._server._connections.add(conn)

    def connection_lost(self, exc: Exception | None) -> None:
        self._server._connections.discard(self._connection)

    def password_auth_supported(self) -> bool:
        return True

    def public_key_auth_supported(self) -> bool:
        return True

    def validate_password(self, username: str, password: str) -> bool:
        return username == USER and secrets.compare_digest(password.encode(), self._server.password.encode())

    def validate_public_key(self, username: str, key: asyncssh.SSHKey) -> bool:
        return username == USER and key.public_data == self._server._user_key.public_data


class _Files(asyncssh.SFTPServer):
    def __init__(self, channel: asyncssh.SSHServerChannel[bytes], server: SftpServer) -> None:
        super().__init__(channel, chroot=bytes(server.folder.resolve()))
        self._server = server

    @property
    def _faults(self) -> SftpFaults:
        return self._server.faults

    async def lstat(self, path: bytes) -> Any:
        await asyncio.sleep(self._faults.delay)
        attributes = asyncssh.SFTPAttrs.from_local(cast(os.stat_result, super().lstat(path)))
        if self._faults.stated_size is not None:
            attributes.size = self._faults.stated_size
        return attributes

    def open(self, path: bytes, pflags: int, attrs: asyncssh.SFTPAttrs) -> Any:
        if pflags & asyncssh.FXF_WRITE:
            self._changing()
        return super().open(path, pflags, attrs)

    def read(self, file_obj: object, offset: int, size: int) -> Any:
        self._reaching(offset + size)
        return super().read(file_obj, offset, min(size, self._faults.max_read or size))

    def write(self, file_obj: object, offset: int, data: bytes) -> Any:
        self._reaching(offset + len(data))
        if self._faults.spend("fail_writes"):
            raise asyncssh.SFTPFailure("No space left on device")
        return super().write(file_obj, offset, data)

    def fsync(self, file_obj: object) -> None:
        if self._faults.spend("fail_syncs"):
            raise asyncssh.SFTPFailure("Input/output error")
        super().fsync(file_obj)

    def close(self, file_obj: Any) -> None:
        is_upload, path = file_obj.writable(), Path(os.fsdecode(file_obj.name))
        super().close(file_obj)
        if self.channel.is_closing():  # asyncssh also closes the files of an aborted transfer.
            return
        if self._faults.spend("fail_closes"):
            raise asyncssh.SFTPFailure("The file could not be saved")
        if is_upload and self._faults.take_on_close:
            relative_path = path.relative_to(self._server.folder.resolve()).as_posix()
            self._server.taken_files.append((relative_path, path.read_bytes()))
        if self._faults.take_on_close if is_upload else self._faults.remove_on_download:
            path.unlink(missing_ok=True)
        if is_upload and self._faults.spend("drop_after_close"):
            self._drop()

    def remove(self, path: bytes) -> None:
        self._changing()
        super().remove(path)

    def mkdir(self, path: bytes, attrs: asyncssh.SFTPAttrs) -> None:
        self._changing()
        super().mkdir(path, attrs)

    def rename(self, oldpath: bytes, newpath: bytes) -> None:
        self._rename(oldpath, newpath, self._faults.rename_overwrites)

    def posix_rename(self, oldpath: bytes, newpath: bytes) -> None:
        if self._faults.no_posix_rename:
            raise asyncssh.SFTPOpUnsupported("Unsupported request")
        self._rename(oldpath, newpath, True)

    def _rename(self, old: bytes, new: bytes, overwrite: bool) -> None:
        self._changing()
        if self._faults.no_rename:
            raise asyncssh.SFTPFailure("Failure")
        if self._faults.spend("drop_before_rename"):
            self._drop()
        (super().posix_rename if overwrite else super().rename)(old, new)
        if self._faults.spend("drop_after_rename"):
            self._drop()

    def _changing(self) -> None:
        if self._faults.read_only:
            raise asyncssh.SFTPPermissionDenied("Permission denied")

    def _reaching(self, position: int) -> None:
        if self._faults.drop_at_byte is not None and position > self._faults.drop_at_byte:
            self._faults.drop_at_byte = None
            self._drop()

    def _drop(self) -> None:
        self.connection.abort()
        raise asyncssh.SFTPConnectionLost("Dropped on request")
