"""A read cut into ranges of an integer, so that several pages can be asked for at once."""

from collections.abc import Iterator, Sequence
from datetime import datetime

import msgspec

from integration_hub.connectors.odata import ODataConnector
from integration_hub.connectors.odata.metadata import EntitySet

_ENTRY_NUMBERS = ("entrynumber", "entryno")


class Place(msgspec.Struct, frozen=True):
    """A place in a read. Without `by`, the read is one range.

    A range is about one page. So pages can be handed on in the integer's order, which keeps recent rows
    together in few files, and one place says how far the whole read has come.
    """

    by: str | None = None
    low: int = 0
    high: int = 0
    width: int = 1
    index: int = 0
    resume: str | None = None  # Within the range.

    @property
    def is_last(self) -> bool:
        return self.low + (self.index + 1) * self.width > self.high

    @property
    def filter(self) -> str | None:
        """The outer ranges are open, for rows that arrive meanwhile."""
        start = self.low + self.index * self.width
        bounds = [f"{self.by} ge {start}"] * (self.index > 0)
        bounds += [f"{self.by} lt {start + self.width}"] * (not self.is_last)
        return " and ".join(bounds) or None

    def after(self, resume: str | None) -> Place | None:
        """The place behind a page of this range."""
        if resume is None and self.is_last:
            return None
        return msgspec.structs.replace(self, index=self.index + (resume is None), resume=resume)

    def onwards(self) -> Iterator[Place]:
        place: Place | None = self
        while place:
            yield place
            place = place.after(None)


def page_size(erp: ODataConnector) -> int:
    return erp.settings.page_size or erp.default_page_size


def within_company(key: Sequence[str]) -> Sequence[str]:
    """Without the part by which Finance & Operations names the company, if there is another."""
    return [name for name in key if name != "dataAreaId"] or key


def plan(
    erp: ODataConnector, entity: EntitySet, company: str, filter: str | None
) -> tuple[Place, datetime | None]:
    """The start of a read, and the ERP's time if it was asked."""
    # Only what never changes will do: a row must not move to a range that was read already.
    key = within_company(entity.key)
    names = [*key[: len(key) == 1], *(name for name in entity.properties if name.lower() in _ENTRY_NUMBERS)]
    by = next((name for name in names if entity.properties[name].kind == "integer"), None)
    if by is None or erp.settings.max_requests == 1:
        return Place(), None
    last, count = erp.extreme(entity.name, company, by, filter, highest=True)
    if not count or count <= 2 * page_size(erp):
        return Place(), last.served_at
    first, _ = erp.extreme(entity.name, company, by, filter, highest=False)
    low, high = (page.table[by][0].as_py() if page.num_rows else None for page in (first, last))
    if low is None or high is None:  # Nulls sort to one end, and would be in no range.
        return Place(), last.served_at
    # Just under a page, since a full one is followed by a request for the next.
    width = max(1, (high - low + 1) * page_size(erp) * 99 // (count * 100))
    return Place(by, low, high, width), last.served_at
