"""SFTP version 3 requests on a paramiko channel.

paramiko's own SFTP client cannot carry documents safely. It discards the answers to pipelined writes and
to closing, so a refused write leaves a hole in a file of the right size, and it fails a whole listing
over one name that is not UTF-8.
"""

import itertools
import struct
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import paramiko
from paramiko import sftp

# Every server must take this much in one request.
BLOCK = 32768
_IN_FLIGHT = 64
_MAX_ANSWER = 4 * 1024 * 1024
_LONGEST_NAME = 1024  # Bytes that are kept of a name. One that long cannot be used anyway.
_NO_ATTRIBUTES = bytes(4)
_FSYNC, _POSIX_RENAME = b"fsync@openssh.com", b"posix-rename@openssh.com"


class RefusedError(Exception):
    """The server answered, and said no."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(text or f"status {code}")
        self.code = code


@dataclass(frozen=True)
class Attributes:
    size: int
    mode: int
    modified: int


class Message(paramiko.Message):
    """paramiko pads a short answer with zeros, so a count of billions in it would be read to its end."""

    def get_bytes(self, n: int) -> bytes:
        if len(data := self.packet.read(n)) < n:
            raise paramiko.SSHException("the server's answer is cut short")
        return data


class Session:
    """Not for several threads at once. After any error but RefusedError it must be closed."""

    def __init__(self, transport: paramiko.Transport, timeout: float) -> None:
        self._channel = transport.open_session(timeout=timeout)
        self._channel.settimeout(timeout)
        self._last = 0
        self._outgoing = bytearray()
        self._incoming = bytearray()
        self._early: dict[int, tuple[int, Message]] = {}
        self._channel.invoke_subsystem("sftp")
        self._outgoing += struct.pack(">IBI", 5, sftp.CMD_INIT, 3)
        kind, _, answer = self._read()
        if kind != sftp.CMD_VERSION:
            raise paramiko.SSHException("the server does not speak SFTP")
        self._extensions = set()
        while answer.get_remainder():
            self._extensions.add(answer.get_binary())
            answer.get_binary()

    def lstat(self, path: bytes) -> Attributes:
        return _attributes(self._call(sftp.CMD_LSTAT, _string(path)))

    def stat(self, path: bytes) -> Attributes:
        return _attributes(self._call(sftp.CMD_STAT, _string(path)))

    def entries(self, path: bytes) -> Generator[tuple[bytes, Attributes]]:
        dots = 0
        with self._opened(sftp.CMD_OPENDIR, _string(path)) as handle:
            while (answer := self._until_end(self._send(sftp.CMD_READDIR, handle))) and (
                count := answer.get_int()
            ):
                for _ in range(count):
                    name, _ = answer.get_binary(), answer.get_binary()
                    found = _attributes(answer)
                    if name not in (b".", b".."):
                        yield name[:_LONGEST_NAME], found
                    elif (dots := dots + 1) > _IN_FLIGHT:
                        raise paramiko.SSHException("the server's listing repeats itself")

    def open_for_reading(self, path: bytes) -> bytes:
        return _string(self._call(sftp.CMD_OPEN, _opening(path, sftp.SFTP_FLAG_READ)).get_binary())

    def close_handle(self, handle: bytes) -> None:
        try:
            self._call(sftp.CMD_CLOSE, handle)
        finally:
            self._early.clear()

    def read(self, handle: bytes, size: int) -> Iterator[bytes]:
        """Asks for one byte more than `size`, so that a file longer than the server said shows as such."""

        def ask(offset: int, end: int) -> int:
            return self._send(sftp.CMD_READ, handle + struct.pack(">QI", offset, end - offset))

        expected = ((offset, min(offset + BLOCK, size)) for offset in range(0, size, BLOCK))
        blocks = itertools.chain(expected, [(size, size + 1)])
        asked: deque[tuple[int, int, int]] = deque()
        while True:
            # Asking in bursts puts many requests into one SSH packet.
            if len(asked) <= _IN_FLIGHT // 2:
                while len(asked) < _IN_FLIGHT and (block := next(blocks, None)):
                    asked.append((ask(*block), *block))
            if not asked:
                return
            number, offset, end = asked.popleft()
            answer = self._until_end(number)
            if not (data := answer.get_binary() if answer else b""):
                return
            if offset + len(data) > end:
                raise paramiko.SSHException("the server sent more than it was asked for")
            if offset + len(data) < end:
                asked.appendleft((ask(offset + len(data), end), offset + len(data), end))
            yield data

    def write(self, path: bytes, blocks: Iterable[bytes]) -> bytes:
        """Returns the open handle, once the server has acknowledged every block.

        After a rejected block the file is left open, since a gateway would take what is closed.
        """
        flags = sftp.SFTP_FLAG_WRITE | sftp.SFTP_FLAG_CREATE | sftp.SFTP_FLAG_TRUNC
        handle = _string(self._call(sftp.CMD_OPEN, _opening(path, flags)).get_binary())
        offset, synced = 0, None
        sent: deque[int] = deque()
        for block in blocks:
            sent.append(self._send(sftp.CMD_WRITE, handle + struct.pack(">QI", offset, len(block)) + block))
            offset += len(block)
            if len(self._outgoing) > 8 * BLOCK:
                self._flush()
            if len(sent) > _IN_FLIGHT:
                self._answer(sent.popleft())
        # A server must treat one file's requests in order, so this shares the last write's round trip.
        if _FSYNC in self._extensions:
            synced = self._send(sftp.CMD_EXTENDED, _string(_FSYNC) + handle)
        for number in sent:
            self._answer(number)
        if synced is not None:
            self._was_done(synced)
        return handle

    def rename(self, path: bytes, target: bytes) -> None:
        self._call(sftp.CMD_RENAME, _string(path) + _string(target))

    def replace(self, path: bytes, target: bytes) -> bool:
        """Renames over the target in one step. False if the server cannot."""
        request = _string(_POSIX_RENAME) + _string(path) + _string(target)
        return _POSIX_RENAME in self._extensions and self._was_done(self._send(sftp.CMD_EXTENDED, request))

    def remove(self, path: bytes) -> None:
        self._call(sftp.CMD_REMOVE, _string(path))

    def make_folder(self, path: bytes) -> None:
        self._call(sftp.CMD_MKDIR, _string(path) + _NO_ATTRIBUTES)

    def _was_done(self, extension: int) -> bool:
        try:
            self._answer(extension)
        except RefusedError as error:
            # OpenSSH may offer a request that its configuration forbids.
            if error.code in (sftp.SFTP_OP_UNSUPPORTED, sftp.SFTP_PERMISSION_DENIED):
                return False
            raise
        return True

    @contextmanager
    def _opened(self, kind: int, fields: bytes) -> Iterator[bytes]:
        handle = _string(self._call(kind, fields).get_binary())
        try:
            yield handle
        except RefusedError:
            with suppress(RefusedError):
                self._call(sftp.CMD_CLOSE, handle)
            raise
        else:
            self._call(sftp.CMD_CLOSE, handle)
        finally:
            self._early.clear()

    def _call(self, kind: int, fields: bytes) -> Message:
        return self._answer(self._send(kind, fields))

    def _send(self, kind: int, fields: bytes) -> int:
        self._last = (self._last + 1) % 2**32
        self._outgoing += struct.pack(">IBI", len(fields) + 5, kind, self._last)
        self._outgoing += fields
        return self._last

    def _until_end(self, number: int) -> Message | None:
        try:
            return self._answer(number)
        except RefusedError as error:
            if error.code == sftp.SFTP_EOF:
                return None
            raise

    def _answer(self, number: int) -> Message:
        while number not in self._early:
            kind, answered, answer = self._read()
            self._early[answered] = kind, answer
            if len(self._early) > 2 * _IN_FLIGHT:
                raise paramiko.SSHException("the server answers what it was not asked")
        kind, answer = self._early.pop(number)
        if kind == sftp.CMD_STATUS and (code := answer.get_int()) != sftp.SFTP_OK:
            # Some servers leave the words out.
            words = answer.get_binary() if answer.get_remainder() else b""
            raise RefusedError(code, words[:1000].decode(errors="replace"))
        return answer

    def _read(self) -> tuple[int, int, Message]:
        self._fill(9)
        length, kind, number = struct.unpack_from(">IBI", self._incoming)
        if not 5 <= length <= _MAX_ANSWER:
            raise paramiko.SSHException("the server's answer is not SFTP. Its shell may be printing text")
        self._fill(4 + length)
        answer = Message(bytes(self._incoming[9 : 4 + length]))
        del self._incoming[: 4 + length]
        return kind, number, answer

    def _fill(self, count: int) -> None:
        while len(self._incoming) < count:
            self._flush()
            if not (data := self._channel.recv(_MAX_ANSWER)):
                raise EOFError
            self._incoming += data

    def _flush(self) -> None:
        while self._outgoing:
            if not (sent := self._channel.send(bytes(self._outgoing[:BLOCK]))):
                raise EOFError
            del self._outgoing[:sent]


def _string(data: bytes) -> bytes:
    return struct.pack(">I", len(data)) + data


def _opening(path: bytes, flags: int) -> bytes:
    return _string(path) + struct.pack(">I", flags) + _NO_ATTRIBUTES


def _attributes(answer: Message) -> Attributes:
    """Each field is there only if its flag is set."""
    flags = answer.get_int()
    size = answer.get_int64() if flags & 1 else 0
    answer.get_bytes(8 if flags & 2 else 0)
    mode = answer.get_int() if flags & 4 else 0
    _, modified = (answer.get_int(), answer.get_int()) if flags & 8 else (0, 0)
    for _ in range(2 * answer.get_int() if flags & 0x80000000 else 0):
        answer.get_binary()
    return Attributes(size, mode, modified)
