"""The names of files in an inbox directory: which are received, and what a claimed one is called."""

import fnmatch
import posixpath
import re
import secrets
from collections.abc import Mapping

from integration_hub.config.routes.receive import Files

CLAIM = re.compile(r"\.ihub-(?P<token>[0-9a-f]{12})-(?P<name>.+)\.claimed", re.DOTALL)
# The suffixes with which other programs write a file before they rename it.
_TEMPORARY_SUFFIXES = (".tmp", ".temp", ".part", ".partial", ".filepart", ".crdownload")


def create_claim_name(name: str) -> str:
    return f".ihub-{secrets.token_hex(6)}-{_shorten_name(name)}.claimed"


def get_original_name(listed_name: str) -> str:
    return claim["name"] if (claim := CLAIM.fullmatch(listed_name)) else listed_name


def get_numbered_name(name: str, message_id: int) -> str:
    """The name in the archive, if `name` is taken there."""
    stem, suffix = posixpath.splitext(_shorten_name(name))
    return f"{stem}.{message_id}{suffix}"


def matches_entry(entry: Files, name: str) -> bool:
    name = name.casefold()
    if name.startswith((".", "~$")) or (entry.marker and name.endswith(entry.marker.casefold())):
        return False
    return any(
        fnmatch.fnmatchcase(name, pattern)
        and (pattern.endswith(_TEMPORARY_SUFFIXES) or not name.endswith(_TEMPORARY_SUFFIXES))
        for pattern in map(str.casefold, entry.pattern)
    )


def find_markers(entry: Files, name: str, names_by_casefold: Mapping[str, str]) -> tuple[str, ...]:
    stems = (name, posixpath.splitext(name)[0]) if entry.marker else ()
    expected_names = (f"{stem}{entry.marker}".casefold() for stem in stems)
    return tuple(names_by_casefold[marker] for marker in expected_names if marker in names_by_casefold)


def _shorten_name(name: str) -> str:
    """Leaves room for our additions in a name of 255 bytes, and keeps the ends that patterns look at."""
    while len(name.encode(errors="replace")) > 220:
        middle = len(name) // 2
        name = name[:middle] + name[middle + 1 :]
    return name
