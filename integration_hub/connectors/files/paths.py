"""Paths inside a file connection."""

from integration_hub.errors import DataError

MAX_NAME = 255  # Characters. No common file system takes more.

# Python shows a byte that is not UTF-8 as a lone surrogate, which no database or log accepts. A
# private-use character takes its place, and turns back into the byte on the way to the file system.
_NATIVE = {0xF700 + byte: 0xDC00 + byte for byte in range(0x80, 0x100)}
_PORTABLE = {surrogate: chr(private) for private, surrogate in _NATIVE.items()} | {
    private: "".join(chr(0xF700 + byte) for byte in chr(private).encode()) for private in _NATIVE
}


def climbs(path: str) -> bool:
    # Windows servers take a backslash for a separator too, and drop spaces from the end of a name.
    return ".." in path and any(part.rstrip(" ") == ".." for part in path.replace("\\", "/").split("/"))


def split(path: str) -> list[str]:
    """The parts of a path, counted from the connection's folder even when it starts with `/`."""
    if "\0" in path or climbs(path):
        raise DataError(f"The path {path[:300]!r} could lead outside the connection's folder.")
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if len(path) > MAX_NAME and any(len(part) > MAX_NAME for part in parts):
        raise DataError(f"A name in {path[:300]!r} is too long: it cannot hold over {MAX_NAME} characters.")
    return parts


def parent(path: str) -> str:
    return "/".join(split(path)[:-1])


def portable(name: str) -> str:
    """Valid Unicode for a name that was decoded with `surrogateescape`."""
    return name if name.isascii() else name.translate(_PORTABLE)


def native(name: str) -> str:
    """Undoes `portable`."""
    return name if name.isascii() else name.translate(_NATIVE)
