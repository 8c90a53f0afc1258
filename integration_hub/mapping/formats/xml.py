"""XML. Names are compared without their namespaces, and nothing outside the payload is ever read."""

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import chain, islice, repeat
from operator import attrgetter, getitem, methodcaller
from typing import IO, Any

import numpy as np
import pyarrow as pa
from lxml import etree

from integration_hub.config.mapping.formats import Xml
from integration_hub.errors import SetupError
from integration_hub.mapping.formats.nodes import (
    Found,
    Outline,
    Piece,
    first_paths,
    match_embedded,
    other_cases,
)
from integration_hub.mapping.limits import MAX_DOCUMENT, TOO_DEEP, TOO_LARGE
from integration_hub.mapping.rows import Column, Indexes, PayloadError, Remedy

# A comment would otherwise end a text, and 12<!-- -->34 would read as 12.
# Never add collect_ids=False: it makes libxml2 load external DTDs.
SAFE: dict[str, Any] = {
    "resolve_entities": "internal",
    "load_dtd": False,
    "no_network": True,
    "remove_comments": True,
    "remove_pis": True,
}
_NO_START_TAG = "not well-formed XML: it does not start with an element. Check format in the mapping"
_CAUSES: dict[int, str] = {
    etree.ErrorTypes.ERR_DOCUMENT_EMPTY: _NO_START_TAG,
    etree.ErrorTypes.ERR_INVALID_ENCODING: (
        "these bytes are not in the expected encoding, which is the format's, or else the declared one, or "
        "else UTF-8"
    ),
    etree.ErrorTypes.ERR_UNSUPPORTED_ENCODING: "{message}",
    etree.ErrorTypes.ERR_RESERVED_XML_NAME: (
        "not well-formed XML: a space, an empty line or another document comes before <?xml. Remove it"
    ),
    etree.ErrorTypes.ERR_DOCUMENT_END: (
        "not well-formed XML: more follows the root element. Send each document on its own"
    ),
}
_TAG, _TEXT, _KEYS = attrgetter("tag"), attrgetter("text"), methodcaller("keys")


@lru_cache(maxsize=4096)
def local_name(name: str) -> str:
    return name.rpartition("}")[2]


def malformed(error: etree.XMLSyntaxError) -> PayloadError:
    message = re.sub(r"\s*, line \d+, column \d+$", "", error.msg).strip()
    # libxml2 has one code for all its limits.
    if message.startswith("Excessive depth"):
        message = TOO_DEEP
    elif "EntityRef" in message:
        message = "not well-formed XML: an & in text must be written as &amp;"
    elif error.code in _CAUSES:
        message = _CAUSES[error.code].format(message=message)
    else:
        message = f"not well-formed XML: {message}"
    is_encoding = error.code in (
        etree.ErrorTypes.ERR_INVALID_ENCODING,
        etree.ErrorTypes.ERR_UNSUPPORTED_ENCODING,
    )
    reason = Remedy(message, "encoding", " in the format, such as cp1252") if is_encoding else message
    return PayloadError(f"line {error.lineno or 1}", reason)


class _Codes(dict[str, int]):
    """For each tag as lxml spells it, the index of its name among those wanted, or -1."""

    def __init__(self, names: list[str]) -> None:
        self._indexes = {name: index for index, name in enumerate(names)}

    def __missing__(self, tag: str) -> int:
        self[tag] = self._indexes.get(local_name(tag), -1)
        return self[tag]

    def of(self, elements: list[Any]) -> Indexes:
        return np.fromiter(map(self.__getitem__, map(_TAG, elements)), np.int64, len(elements))


class XmlSyntax:
    """A node is an element, the text of an attribute, or for a payload, a list that holds its root."""

    xml = True
    window = 1 << 20

    def __init__(self, settings: Xml) -> None:
        self._options: dict[str, Any] = SAFE | {"encoding": settings.encoding}
        try:
            self._parser = etree.XMLParser(**self._options)
        except LookupError:
            raise SetupError(f"XML cannot be read as '{settings.encoding}'. Use its IANA name.") from None

    def parse(self, payload: bytes) -> Any:
        try:
            return [etree.fromstring(payload, self._parser)]
        except etree.XMLSyntaxError as error:
            raise malformed(error) from None

    def gather(self, parsed: list[Any]) -> list[Any]:
        return parsed

    def children(self, nodes: list[Any], names: Collection[str]) -> dict[str, Found]:
        found = {name: self._attribute(nodes, name[1:]) for name in names if name[0] == "@"}
        if any(each.owners is not None for each in found.values()) and not isinstance(nodes[0], list):
            present = (f"@{local_name(key)}" for key in set(chain.from_iterable(map(_KEYS, nodes))))
            found |= {name: self._attribute(nodes, name[1:]) for name in other_cases(present, names)}
        if wanted := [name for name in names if name[0] != "@"]:
            # The loops over elements all run in C, which is where the speed of this format comes from.
            groups = list(map(getitem, nodes, repeat(slice(None))))
            owners = np.repeat(np.arange(len(nodes)), np.fromiter(map(len, groups), np.int64, len(groups)))
            elements = list(chain.from_iterable(groups))
            tags = _Codes(wanted)
            codes = tags.of(elements)
            if others := other_cases(map(local_name, tags), names):
                wanted += others
                codes = _Codes(wanted).of(elements)
            for code, name in enumerate(wanted):
                rows = np.arange(len(elements)) if name == "*" else np.flatnonzero(codes == code)
                if len(rows) > 1 and (np.diff(rows) == rows[1] - rows[0]).all():
                    named = elements[rows[0] : rows[-1] + 1 : rows[1] - rows[0]]
                else:
                    named = self.take(elements, rows)
                one_each = len(rows) == len(nodes) and (np.diff(owners[rows]) == 1).all()
                found[name] = Found(named, None if one_each else owners[rows])
        return found

    def _attribute(self, nodes: list[Any], name: str) -> Found:
        if nodes and isinstance(nodes[0], list):
            return Found([], np.zeros(0, np.int64))
        values = [node.get(name) for node in nodes]
        if None not in values:
            return Found(values, None)
        pairs = []
        for row, value in enumerate(values):
            if value is not None:
                pairs.append((row, value))
            else:
                pairs += [(row, text) for key, text in nodes[row].items() if local_name(key) == name]
        return Found([value for _, value in pairs], np.array([row for row, _ in pairs], np.int64))

    def take(self, nodes: list[Any], rows: Indexes) -> list[Any]:
        return list(map(nodes.__getitem__, rows.tolist()))

    def values(self, nodes: list[Any]) -> Column:
        if not nodes or isinstance(nodes[0], str):
            return Column(pa.array(nodes, pa.string()))
        text = pa.array(list(map(_TEXT, nodes)), pa.string())
        if not any(map(len, nodes)):
            return Column(text)
        reason = "holds elements, not a value. Extend the path to one of them, such as {}"
        return Column.of(
            text, {r: reason.format(local_name(n[0].tag)) for r, n in enumerate(nodes) if len(n)}
        )

    def paths(self, node: Any) -> list[str]:
        return first_paths(_named_children, node)

    def iter_named_children(self, node: Any) -> Iterator[tuple[str, Any]]:
        return _named_children(node)

    def find_ancestors(self, nodes: list[Any], rows: Indexes, name: str, *, direct: bool) -> Indexes:
        searches = map(methodcaller("iterdescendants", f"{{*}}{name}"), self.take(nodes, rows))
        return rows[np.array([next(search, None) is not None for search in searches], bool)]

    def find_embedded(self, nodes: list[Any]) -> Indexes:
        leaves = np.flatnonzero(np.fromiter(map(len, nodes), np.int64, len(nodes)) == 0)
        if not len(leaves):
            return leaves
        return leaves[match_embedded(pa.array(list(map(_TEXT, self.take(nodes, leaves))), pa.string()))]

    def line(self, nodes: list[Any], row: int) -> int | None:
        return getattr(nodes[row], "sourceline", None)

    def pieces(self, file: IO[bytes], outline: Outline, seen: list[str]) -> Iterator[Piece]:
        # Only the root's start is reported, since an event for each element would double the time.
        # huge_tree admits attachments over 10 MB. It also raises libxml2's limit on depth to 2,048.
        try:
            probe = etree.XMLPullParser(["start"], huge_tree=True, **self._options)
            while not (first := next(probe.read_events(), None)):
                if not (block := file.read(4096)) or file.tell() > MAX_DOCUMENT:
                    raise PayloadError("line 1", _NO_START_TAG)
                probe.feed(block)
            tag: Any = first[1].tag
            parser = etree.XMLPullParser(["start"], tag=tag, huge_tree=True, **self._options)
            file.seek(0)
            payload: list[Any] = []
            pruner = _Pruner(outline)
            while True:
                if block := file.read(self.window):
                    parser.feed(block)
                else:
                    parser.close()
                roots = [element for _, element in parser.read_events()]
                if not (payload := payload or roots[:1]):
                    continue
                del roots
                seen[:] = seen or self.paths(payload)
                pruner.held += len(block)
                yield from pruner.drain(list(payload), 0, ended=not block)
                if not block:
                    return
                if pruner.held > MAX_DOCUMENT:
                    raise PayloadError("", TOO_LARGE)
        except etree.XMLSyntaxError as error:
            raise malformed(error) from None


def _named_children(node: Any) -> Iterator[tuple[str, Any]]:
    if node is not None:
        yield from ((local_name(child.tag), child) for child in islice(node, 500))
        yield from ((f"@{local_name(key)}", None) for key in getattr(node, "attrib", ()))


class _Pruner:
    """Takes finished elements out of a tree that is still growing. Only a last child can be unfinished."""

    def __init__(self, outline: Outline) -> None:
        self.held = 0  # Bytes parsed since anything was last taken out.
        self._outline = outline
        self._opened: dict[int, Any] = {}
        self._kept: dict[int, int] = {}

    def drain(self, parent: Any, depth: int, *, ended: bool) -> Iterator[Piece]:
        start = self._kept.get(depth, 0)
        children = parent[start:]
        last = None if ended or not children else children.pop()
        opened = self._opened.get(depth)
        if opened is not None and opened is not last:
            yield from self.drain(self._opened.pop(depth), depth + 1, ended=True)
        names = list(map(local_name, map(_TAG, children)))
        whole = [
            c
            for c, name in zip(children, names, strict=True)
            if c is not opened and self._leads_on(name, depth)
        ]
        keep = self._outline.kept(depth, names)
        kept = [child for child, name in zip(children, names, strict=True) if name in keep]
        # lxml frees an element cheaply only when Python no longer refers to it.
        del children, opened
        if whole:
            yield Piece(depth + 1, whole)
            whole.clear()
        if len(names) > len(kept):
            self.held = 0
            parent[start : start + len(names)] = kept
        self._kept[depth] = start + len(kept)
        if ended:
            self._kept[depth] = 0
            yield Piece(depth, [parent], ended=True)
        elif last is not None:
            name = local_name(last.tag)
            if not self._leads_on(name, depth):
                if name not in self._outline.kept(depth, [name]):
                    self._discard(last)
            elif depth + 1 < len(self._outline.keep):
                self._opened[depth] = last
                yield from self.drain(last, depth + 1, ended=False)

    def _leads_on(self, name: str, depth: int) -> bool:
        return self._outline.names[depth] in (name, "*")

    def _discard(self, element: Any) -> None:
        while len(element):
            if len(element) > 1:
                self.held = 0
                del element[:-1]
            element = element[-1]
