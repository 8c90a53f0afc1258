"""Reading from an ERP, and the points at which the dialects differ."""

import hashlib
import threading
import uuid
from abc import abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote, urlencode

import httpx
import msgspec

from integration_hub.config.base import suggest
from integration_hub.config.connections.erp import ErpSettings
from integration_hub.connectors.base import Connector
from integration_hub.connectors.http.answer import Answer, TooSlowError, exact_json
from integration_hub.connectors.http.session import FinalError, Session
from integration_hub.connectors.http.sign_in import SignIn
from integration_hub.connectors.odata.faults import reason
from integration_hub.connectors.odata.metadata import EntitySet, Kind, Metadata, Property
from integration_hub.connectors.odata.pages import Envelope, Layout, Page, split
from integration_hub.connectors.odata.values import fit, instant_text, property_for
from integration_hub.errors import SetupError, TransientError

Options = dict[str, str]

# A page grows only as far as the last one suggests that it stays within both.
_QUICK_SECONDS, _LIGHT_BYTES = 2, 16 << 20


class Reader(Connector):
    """Safe to share between threads. A company is always given by our name for it."""

    empty_date: ClassVar[date]
    default_page_size: ClassVar[int]
    pages_grow_to: ClassVar[int] = 0  # Where the default suits heavy rows, and light ones would wait on it.
    kinds: ClassVar[Mapping[str, Kind]] = {}
    pages_by_key: ClassVar[bool] = True  # Its next links count rows, so a change between pages shifts them.
    sends_every_property: ClassVar[bool] = True
    doubles_are_amounts: ClassVar[bool] = False  # Then they are never read as floats.

    def __init__(self, name: str, settings: ErpSettings, root: Path) -> None:
        super().__init__(name)
        self.settings = settings
        self._session = Session(name, settings, root, reason)
        self._metadata: dict[str | None, Metadata] = {}
        self._metadata_lock = threading.Lock()

    def entity_sets(self, company: str | None = None) -> Metadata:
        """From `$metadata`, which is read once. Only SAP's differs by company."""
        with self._metadata_lock:
            owner = self._metadata_owner(company)
            if owner not in self._metadata:
                self._metadata[owner] = self._session.retrying(lambda: self._read_metadata(owner))
            return self._metadata[owner]

    def entity_set(self, name: str, company: str | None = None, *, floats: bool = False) -> EntitySet:
        """With `floats`, doubles are floats, which hold any magnitude. Otherwise they are decimals."""
        known = self.entity_sets(company)
        if name not in known:
            raise SetupError(f"Connection {self.name} has no entity set '{name}'. {suggest(name, known)}")
        return known[name].with_floats() if floats and not self.doubles_are_amounts else known[name]

    def known_metadata(self) -> dict[str | None, Metadata]:
        """What has been read of `$metadata`, for another connector to `adopt_metadata`."""
        with self._metadata_lock:
            return dict(self._metadata)

    def adopt_metadata(self, known: Mapping[str | None, Metadata]) -> None:
        with self._metadata_lock:
            self._metadata.update(known)

    def refresh(self) -> None:
        """Forgets `$metadata`."""
        with self._metadata_lock:
            self._metadata.clear()

    def read(
        self,
        entity: str,
        company: str,
        *,
        select: Sequence[str] | None = None,
        filter: str | None = None,
        children: Sequence[str] = (),
        page_size: int | None = None,
        resume: str | None = None,
        floats: bool = False,
    ) -> Iterator[Page]:
        """At least one page. The read is complete only after a page whose `resume` is None."""
        layout = Layout(self.entity_set(entity, company, floats=floats), select, children, self.empty_date)
        for rows, answer, position in self._pages(layout, company, filter, page_size, resume):
            yield Page(layout, rows, answer, position)

    def extreme(
        self, entity: str, company: str, name: str, filter: str | None, *, highest: bool
    ) -> tuple[Page, int | None]:
        """The lowest or the highest value of a property, and with the highest the ERP's count of rows."""
        rows = self.entity_set(entity, company)
        layout = Layout(rows, [name], (), self.empty_date)
        path, options = self._address(rows, company)
        scope = [f"{part} eq {self.literal(value)}" for part, value in self._scope(rows, company).items()]
        options |= self._shape(layout) | _all_of([*scope, filter]) | {"$top": "1", "$orderby": name}
        if highest:
            v3 = self.settings.url.rstrip("/").endswith("/b1s/v1")
            options |= {"$orderby": f"{name} desc"} | (
                {"$inlinecount": "allpages"} if v3 else {"$count": "true"}
            )
        url, what, headers = self._url(path, options), f"{entity} of {company}", self._read_headers(1)
        envelope, answer = self._session.retrying(lambda: self._fetch(url, company, what, headers))
        count = envelope.count if envelope.v3_count is None else int(envelope.v3_count)
        return Page(layout, envelope.value, answer, None), count

    def literal(self, value: object, declared: Property | None = None) -> str:
        """A value for a filter. Pass the property where text stands for a GUID, an enum or a date."""
        if value is None and (declared is None or (value := self._empty(declared)) is None):
            return "null"
        declared = declared or property_for(value)
        return self._literal(declared, fit(declared, value))

    def modified_since(self, field: str, instant: datetime) -> str:
        """A filter that misses no row changed at or after `instant`. It may match some older ones."""
        # Stamps are cut to seconds or milliseconds, and many rows share one.
        return f"{field} ge {self.literal(instant.replace(microsecond=0))}"

    def test(self, places: Collection[str]) -> list[str]:
        seen = []
        for company in self._enabled():
            seen.append(f"company {company}: {self._check_company(company)}")
            for entity in sorted(places):
                next(self.read(entity, company, page_size=1))
                seen.append(f"company {company}: can read {entity}")
        return [*seen, f"{len(self.entity_sets())} entity sets"]

    def close(self) -> None:
        self._session.close()

    # What a dialect defines or may change.

    @abstractmethod
    def _sign_in(self, company: str | None) -> SignIn: ...

    @abstractmethod
    def _check_company(self, company: str) -> str:
        """What the ERP calls the company. Raises if it has none such."""

    def _address(self, entity: EntitySet, company: str) -> tuple[str, Options]:
        """The path of an entity set, and the options that every request to it needs."""
        return entity.name, {}

    def _scope(self, entity: EntitySet, company: str) -> Mapping[str, str]:
        """Values that tie a row to the company, where the address does not."""
        return {}

    def _metadata_owner(self, company: str | None) -> str | None:
        return None

    def _read_headers(self, page_size: int) -> dict[str, str]:
        return {"Prefer": f"odata.maxpagesize={page_size}"}

    def _empty(self, declared: Property) -> Any:
        """What stands for no value. Neither of the Dynamics ERPs stores nulls."""
        midnight = f"{self.empty_date}T00:00:00Z"
        empty = {"integer": 0, "decimal": 0, "boolean": False, "guid": uuid.UUID(int=0), "time": time()}
        return (empty | {"date": self.empty_date, "instant": midnight}).get(declared.kind, "")

    def _literal(self, declared: Property, value: Any) -> str:
        if isinstance(value, str):
            return "'" + value.replace("'", "''") + "'"
        if isinstance(value, datetime):
            return instant_text(value)
        if isinstance(value, date | time):
            return value.isoformat()
        return format(value, "f") if isinstance(value, Decimal) else str(value).lower()

    # Requests.

    def _enabled(self) -> list[str]:
        return sorted(name for name, company in self.settings.companies.items() if company.enabled)

    def _company_id(self, company: str) -> str:
        known = self.settings.companies
        if company not in known:
            raise SetupError(f"Connection {self.name} has no company '{company}'. {suggest(company, known)}")
        return known[company].id.strip()

    def _url(self, path: str, options: Options | None = None) -> httpx.URL:
        query = urlencode(options or {}, quote_via=quote, safe="$,'()")
        return self._session.own(f"./{path}?{query}" if query else f"./{path}")

    def _send(
        self, method: str, url: httpx.URL, company: str | None, headers: Options, content: bytes | None = None
    ) -> Answer:
        headers = {"Accept": "application/json", "Accept-Language": "en-US"} | headers
        return self._session.send(
            method, url, self._sign_in(company), headers=headers, content=content, repeatable=method == "GET"
        )

    def _get(self, url: httpx.URL, company: str | None, what: str, headers: Options) -> Answer:
        answer = self._send("GET", url, company, headers)
        if answer.status != 200:
            raise answer.error(
                self._session.describe(answer, f"reading {what}"), write=False, repeatable=True
            )
        return answer

    def _read_metadata(self, company: str | None) -> Metadata:
        answer = self._get(self._url("$metadata"), company, "$metadata", {"Accept": "application/xml"})
        try:
            return Metadata(answer.content, self.kinds)
        except ValueError as error:
            raise TransientError(
                f"Connection {self.name}: $metadata is not OData's ({error}). Check url."
            ) from None

    def _fetch(
        self, url: httpx.URL, company: str | None, what: str, headers: Options
    ) -> tuple[Envelope, Answer]:
        answer = self._get(url, company, what, headers)
        try:
            return split(answer.content), answer
        except (ValueError, RecursionError) as error:
            raise TransientError(f"Connection {self.name}: {what} did not come as a page: {error}.") from None

    def _list(self, entity: str, options: Options, *texts: str) -> list[Any]:
        """A short list that belongs to no company. Each row has text under the names in `texts`."""
        url = self._url(entity, options)
        envelope, _ = self._session.retrying(lambda: self._fetch(url, None, entity, {}))
        rows = [exact_json(row) for row in envelope.value]
        for name in texts:
            if not all(isinstance(row, dict) and isinstance(row.get(name), str) for row in rows):
                raise SetupError(f"Connection {self.name}: a row of {entity} has no {name}. Check url.")
        return rows

    # Paging.

    def _pages(
        self,
        layout: Layout,
        company: str,
        filter: str | None,
        page_size: int | None = None,
        resume: str | None = None,
    ) -> Iterator[tuple[list[msgspec.Raw], Answer, str | None]]:
        entity = layout.entity
        what = f"{entity.name} of {company}"
        self._company_id(company)
        path, options = self._address(entity, company)
        options |= self._shape(layout)
        scope = self._scope(entity, company)
        filters = [*(f"{name} eq {self.literal(value)}" for name, value in scope.items()), filter]
        this_read = hashlib.sha256(repr((what, path, options, filters)).encode()).hexdigest()[:16]
        order = [name for name in entity.key if name not in scope]
        if self.pages_by_key and order:
            options["$orderby"] = ",".join(order)
        chosen = page_size or self.settings.page_size
        size, largest = (chosen, 0) if chosen else (self.default_page_size, self.pages_grow_to)

        # A position is a filter where we page by key, and otherwise the ERP's link without its origin.
        position = None
        if resume is not None:
            its_read, _, position = resume.partition(":")
            if its_read != this_read or not position:
                raise SetupError(f"Connection {self.name}: this is not a place in the same read of {what}.")

        def attempt() -> tuple[Envelope, Answer]:
            nonlocal size, largest
            try:
                return self._fetch(url, company, what, self._read_headers(size))
            except TooSlowError:
                size, largest = max(1, size // 2), 0
                raise

        visited = {position}
        while True:
            if position and not self.pages_by_key:
                url = self._session.own(position)
            else:
                url = self._url(path, options | _all_of([*filters, position]))
            envelope, answer = self._session.retrying(attempt)
            self._check_whole(layout, envelope, answer)
            if envelope.next_link is None:
                yield envelope.value, answer, None
                return
            link = self._session.own(envelope.next_link, url)
            if not self.pages_by_key:
                position = link.raw_path.decode()
            elif envelope.value and order:
                last = Layout(entity, order, (), self.empty_date).parse(envelope.value[-1:]).to_pylist()[0]
                position = self._after(entity, last)
            if position in visited:
                raise SetupError(
                    f"Connection {self.name}: the pages of {what} repeat, so the read is incomplete."
                )
            self._session.refuse_endless(len(visited), what)
            visited.add(position)
            size = max(size, min(largest, _affordable(len(envelope.value), answer)))
            yield envelope.value, answer, f"{this_read}:{position}"

    def _shape(self, layout: Layout) -> Options:
        entity, names = layout.entity, layout.schema.names
        expand = [name for name in layout.children if not entity.children[name].inline]
        options = {"$expand": ",".join(expand)} if expand else {}
        if layout.select:
            # The key is for paging and for naming a row in errors.
            options["$select"] = ",".join(
                name for name in dict.fromkeys([*names, *entity.key]) if name not in expand
            )
        return options

    def _check_whole(self, layout: Layout, envelope: Envelope, answer: Answer) -> None:
        """Refuses a page that would parse, but with values or lines missing."""
        name = layout.entity.name
        for child in layout.children:
            if f'"{child}@odata.nextLink"'.encode() in answer.content:
                raise SetupError(
                    f"Connection {self.name}: the ERP cut {child} of {name} short. Raise page_size."
                )
        if envelope.value and self.sends_every_property:
            first = exact_json(envelope.value[0])
            if isinstance(first, dict) and (
                gone := [part for part in layout.schema.names if part not in first]
            ):
                self.refresh()
                raise FinalError(
                    f"Connection {self.name}: {name} came without {', '.join(gone)}. It has changed."
                )

    def _after(self, entity: EntitySet, key: Mapping[str, Any]) -> str:
        """A filter for the rows that sort after this key."""
        choices, same = [], list[str]()
        for name, value in key.items():
            declared = entity.properties[name]
            if (literal := self.literal(value, declared)) == "null":
                raise SetupError(f"Connection {self.name}: a row of {entity.name} has no {name} to page by.")
            if declared.kind == "enum":  # Enums compare only for equality.
                later = declared.members[declared.members.index(fit(declared, value)) + 1 :]
                greater = [f"{name} eq {self.literal(member, declared)}" for member in later]
                equal = f"{name} eq {literal}"
            else:
                greater = [f"{name} gt {literal}"]
                equal = f"{name} ge {literal}"  # Not eq, under which * is a wildcard.
            choices += [" and ".join([*same, choice]) for choice in greater]
            same.append(equal)
        if not choices:
            raise SetupError(f"Connection {self.name}: {entity.name} has rows beyond its last possible key.")
        return choices[0] if len(choices) == 1 else " or ".join(f"({choice})" for choice in choices)


def _affordable(rows: int, answer: Answer) -> int:
    """How many rows to dare after a page of this many."""
    share = max(1 / 8, answer.seconds / _QUICK_SECONDS, len(answer.content) / _LIGHT_BYTES)
    return int(rows / share)


def _all_of(filters: Sequence[str | None]) -> Options:
    given = [part for part in filters if part]
    if len(given) > 1:
        return {"$filter": " and ".join(f"({part})" for part in given)}
    return {"$filter": given[0]} if given else {}
