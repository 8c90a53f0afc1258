"""Bytes to text, by one decode with the declared encoding."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain
from typing import IO

from integration_hub.mapping.rows import PayloadError, Remedy


def blocks(file: IO[bytes], encoding: str, size: int) -> Iterator[str]:
    started = False
    for _, text in _decoded(file, encoding, size):
        if text:
            yield text if started else text.removeprefix("\ufeff")
            started = True


def utf8_blocks(file: IO[bytes], encoding: str, size: int) -> Iterator[bytes]:
    """For parsers that take UTF-8. A block may end inside a character."""
    if codecs.lookup(encoding).name != "utf-8":
        return (text.encode() for text in blocks(file, encoding, size))
    checked = (block for block, _ in _decoded(file, encoding, size))
    return chain([next(checked).removeprefix(codecs.BOM_UTF8)], checked)


def _decoded(file: IO[bytes], encoding: str, size: int) -> Iterator[tuple[bytes, str]]:
    file.seek(0)
    decoder = codecs.getincrementaldecoder(encoding)()
    while True:
        block = file.read(size)
        try:
            text = decoder.decode(block, not block)
        except UnicodeError as error:
            raise _undecodable(file, encoding, error) from None
        yield block, text
        if not block:
            return


def decode(payload: bytes, encoding: str) -> str:
    try:
        return payload.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        file = io.BytesIO(payload)
        file.seek(0, io.SEEK_END)
        raise _undecodable(file, encoding, error) from None


def _undecodable(file: IO[bytes], encoding: str, error: UnicodeError) -> PayloadError:
    left = file.tell() - len(error.object) + error.start if isinstance(error, UnicodeDecodeError) else 0
    place, line = f"byte {left + 1}", 1
    file.seek(0)
    while left > 0 and (block := file.read(min(left, 1 << 20))):
        line += block.count(b"\n") or block.count(b"\r")
        left -= len(block)
    remedy = Remedy(f"this is not {encoding} text", "encoding", " in the format, such as cp1252 or utf-16")
    return PayloadError(f"line {line}, {place}", remedy)
