"""Reads the pages of a REST API's list, so that no item slips between two of them."""

import codecs
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote, urlencode, urljoin
from zoneinfo import ZoneInfo

import msgspec
from pydantic import TypeAdapter

from integration_hub.config.base import suggest
from integration_hub.config.routes.receive_http import Poll, keys_of
from integration_hub.connectors.http import Answer, Http
from integration_hub.errors import SetupError, TransientError
from integration_hub.storage.store.payloads import Payload

_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
_VALUE = msgspec.json.Decoder(float_hook=str)
_TIME = TypeAdapter(datetime)
_MAX_ID = 200  # Characters. A longer id would not fit the store's index.
_MAX_SHIFTS = 20  # At one boundary between pages.
_MAX_FRUITLESS = 200  # Pages in a row that bring nothing new.


@dataclass(frozen=True)
class Item:
    payload: Payload  # Its bytes as the server sent them.
    id: str | None
    changed: datetime | None
    # Names this version of the item, so that an older one that turns up again is known.
    transport_id: str


@dataclass(frozen=True)
class Page:
    items: list[Item]
    next: str | None  # The next page's address.
    asked_at: datetime  # By the server's clock.
    first_keys: Sequence[str]  # Of the first item, for errors.

    @property
    def ids(self) -> list[str]:
        return [item.transport_id for item in self.items]


class Pages:
    """The list of one `get` entry, from the time `since` on."""

    def __init__(
        self, http: Http, route_id: str, entry: Poll, zone: ZoneInfo, since: datetime | None
    ) -> None:
        self._http = http
        self._entry = entry
        self._zone = zone
        self._contents: dict[int, int] = {}  # For each page's index, a hash of its ids.
        self._has_shifted = False
        self._where = f"Route {route_id}, GET {entry.get.partition('?')[0]}"
        self._start = f"{http.settings.url.rstrip('/')}/{entry.get.lstrip('/')}"
        if entry.since and since:
            value = int(since.timestamp()) if entry.since.format == "unix" else _iso(since)
            self._start = _with(self._start, entry.since.parameter, value)

    def read(self, *, checked: bool) -> Iterator[Page]:
        """Yields every page that it fetches, so an item can come more than once."""
        yield from self._walk(checked)
        if checked and self._has_shifted:
            # Shifts that cancel out between requests can still hide an item, but hardly the same one twice.
            yield from self._walk(checked)

    def _walk(self, checked: bool) -> Iterator[Page]:
        """Goes from the first page to the last.

        An item that leaves the list, or moves to its end, pulls a later one onto a page that has been read.
        So a `checked` walk fetches the page before again, and goes on only if that still ends the same.
        Otherwise it goes back until a page joins up with what is `covered`: the list's gapless beginning.
        """
        trail = [self._numbered(0) or self._start]  # The addresses up to `page`.
        visited = set(trail)
        yield (page := self._fetch(trail[0], 0))
        covered = set(page.ids)
        shifts = fruitless = furthest = 0
        while link := page.next:
            if link in visited:
                raise self.error("the next link leads to a page that was read already.")
            self._http.refuse_endless(len(trail), f"GET {self._entry.get.partition('?')[0]}")
            yield (following := self._fetch(link, len(trail)))
            repeats = bool(page.items) and following.ids == page.ids
            if repeats or (checked and covered.isdisjoint(following.ids)):
                yield (again := self._fetch(trail[-1], len(trail) - 1))
                if repeats and again.ids == page.ids:
                    raise self.error("the next page repeats the one before. Check next.")
                if again.ids[-1:] != page.ids[-1:]:
                    if (shifts := shifts + 1) > _MAX_SHIFTS:
                        raise TransientError(
                            f"{self._where}: the list keeps changing between pages. Ask for a fixed order."
                        )
                    while len(trail) > 1 and covered.isdisjoint(again.ids):
                        visited.remove(trail.pop())
                        yield (again := self._fetch(trail[-1], len(trail) - 1))
                    covered.update((page := again).ids)
                    continue
            trail.append(link)
            visited.add(link)
            if len(trail) > furthest:
                furthest, shifts = len(trail), 0
                fruitless = fruitless + 1 if covered.issuperset(following.ids) else 0
                if fruitless > _MAX_FRUITLESS:
                    raise self.error(f"{_MAX_FRUITLESS} pages in a row brought nothing new. Check next.")
            covered.update((page := following).ids)
        if checked and len(trail) > 1:
            # Each other page was read twice, which finds an item whose slip a new arrival has undone since.
            yield self._fetch(trail[-1], len(trail) - 1)
            if len(trail) > 2:
                yield self._fetch(trail[0], 0)  # Where arrivals show in a list with the newest first.

    def error(self, problem: str) -> SetupError:
        return SetupError(f"{self._where}: {problem}")

    def _numbered(self, index: int) -> str | None:
        paging = self._entry.next
        return _with(self._start, paging.parameter, paging.first + index) if paging.parameter else None

    def _fetch(self, address: str, index: int) -> Page:
        page = self._ask(address, index)
        content = hash(tuple(page.ids))
        self._has_shifted |= self._contents.setdefault(index, content) != content
        return page

    def _ask(self, address: str, index: int) -> Page:
        # Some servers have no page beyond the last, not even an empty one.
        past_the_end = [404] if self._entry.next.parameter and index else []
        headers = (
            {} if "accept" in map(str.lower, self._http.settings.headers) else {"Accept": "application/json"}
        )
        answer = self._http.request("GET", address, headers=headers, accept=past_the_end)
        asked_at = (answer.date or datetime.now(UTC)) - timedelta(seconds=answer.seconds)
        if answer.status in (204, 404):
            return Page([], None, asked_at, ())
        content = answer.content.removeprefix(codecs.BOM_UTF8)
        try:
            try:
                items, link, keys = self._parse(answer, content, content)
            except RecursionError:  # The item is still stored, for the mapping to park.
                items, link, keys = self._parse(answer, content, _without_depths(content))
            following = (self._numbered(index + 1) if items else None) or (link and urljoin(address, link))
        except (msgspec.DecodeError, RecursionError) as error:
            raise self.error(f"the answer is not JSON: {error}.") from None
        except ValueError:
            raise self.error("the link to the next page is not an address.") from None
        uses = Counter(item.transport_id for item in items)
        # Items that share an id would pass for changes of each other at every poll.
        items = [
            item if uses[item.transport_id] == 1 else replace(item, transport_id=item.payload.checksum)
            for item in items
        ]
        return Page(items, following or None, asked_at, keys)

    def _parse(self, answer: Answer, content: bytes, text: bytes) -> tuple[list[Item], str | None, list[str]]:
        """The items, the next link and the first item's keys. `text` is `content`, perhaps with blanks."""
        top = msgspec.json.decode(text, type=msgspec.Raw)
        listed, items, end = self._list(top), [], 0
        for raw in listed:
            sent = bytes(raw)
            if text is not content:
                end = text.index(sent, end) + len(sent)
                sent = content[end - len(sent) : end]
            items.append(self._item(raw, Payload.of(sent)))
        return items, self._link(answer, top), list(_members(listed[0])) if listed else []

    def _list(self, value: msgspec.Raw) -> list[msgspec.Raw]:
        path = self._entry.items
        for key in keys_of(path):
            if key not in (members := _members(value)):
                hint = suggest(key, members) if members else "If the answer is itself the list, remove items."
                raise self.error(f"the answer has no {path}. {hint}")
            value = members[key]
        try:
            return [] if bytes(memoryview(value)[:4]) == b"null" else _ARRAY.decode(value)
        except msgspec.ValidationError:
            found = ", ".join(list(_members(value))[:20]) or "nothing"
            raise self.error(
                f"{path} is not a list. Set items to the list's path. It holds: {found}."
            ) from None

    def _link(self, answer: Answer, top: msgspec.Raw) -> str | None:
        paging = self._entry.next
        if paging.parameter:
            return None
        link = answer.links.get("next") if paging.link_header else paging.link and _at(top, paging.link)
        if link and not isinstance(link, str):
            raise self.error(f"{paging.link} is not the address of a page. Check next.")
        # An absent link means the last page, so a mistake in `next` would otherwise lose the rest unseen.
        if not link and (other := "link_header" if "next" in answer.links else _next_link_in(top)):
            raise self.error(f"the answer points to a next page in another way. Write next: {other}")
        return link or None

    def _item(self, raw: msgspec.Raw, payload: Payload) -> Item:
        changed = None
        if self._entry.since:
            with suppress(ValueError, OverflowError):
                moment = _TIME.validate_python(_at(raw, self._entry.since.field))
                changed = moment.replace(tzinfo=moment.tzinfo or self._zone).astimezone(UTC)
        own = _at(raw, self._entry.id)
        name = json.dumps(own).strip('"') if isinstance(own, str | int) else None
        usable = name if name and len(name) <= _MAX_ID else payload.checksum
        return Item(payload, name, changed, f"{usable} at {changed.isoformat()}" if changed else usable)


def _without_depths(content: bytes) -> bytes:
    """With blanks in place of what is nested too deeply, so that all else keeps its position."""
    from integration_hub.mapping.formats.json_index import Scan
    from integration_hub.mapping.limits import MAX_DEPTH

    scan, text = Scan(content), bytearray(content)
    edges = scan.brackets[scan.depths + ~scan.opens == MAX_DEPTH].tolist()
    for start, end in zip(edges[::2], edges[1::2], strict=False):
        text[start + 1 : end] = b" " * (end - start - 1)
    return bytes(text)


def _members(value: msgspec.Raw) -> dict[str, msgspec.Raw]:
    try:
        return _OBJECT.decode(value)
    except ValueError, msgspec.DecodeError:
        return {}


def _at(value: msgspec.Raw, path: str) -> Any:
    """The value at `path`, or None. An item that cannot be read is still stored, for the mapping to park."""
    try:
        for key in keys_of(path):
            value = _members(value)[key]
        return _VALUE.decode(value)
    except KeyError, ValueError, msgspec.DecodeError:
        return None


def _next_link_in(value: msgspec.Raw, path: str = "") -> str | None:
    """The `next` setting for a link that the answer holds outside its lists."""
    for key, member in _members(value).items():
        inner = f"{path}/{key}"
        if "next" in inner.lower() and bytes(memoryview(member)[:8]).startswith(
            (b'"http', b'"/', b'"\\/', b'"?')
        ):
            return f'{{from: "{inner}"}}'
        if inner.count("/") < 3 and (found := _next_link_in(member, inner)):
            return found
    return None


def _with(address: str, parameter: str, value: object) -> str:
    return address + ("&" if "?" in address else "?") + urlencode({parameter: value}, quote_via=quote)


def _iso(moment: datetime) -> str:
    return moment.astimezone(UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
