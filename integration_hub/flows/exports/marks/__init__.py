"""Flags on the ERP's own rows that say what was sent."""

import time
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import partial
from itertools import batched, chain
from operator import ne
from typing import Any, Protocol

from integration_hub.flows.exports.changes import read_content_digests
from integration_hub.flows.exports.outcome import Notes, Run
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.selection import current_digests
from integration_hub.storage.store import sent
from integration_hub.storage.store.deliveries import Delivery

TICK = 1.0  # Some clocks show whole seconds.

Unchanged = Callable[[Sequence[str]], Sequence[str]]


class Marks(Protocol):
    def pending(self, company: str, notes: Notes) -> list[str]:
        """The keys whose flag is not set."""

    def check(self, company: str, keys: Sequence[str]) -> None:
        """Raises, before anything is sent, if these documents could not be marked afterwards."""

    def set(self, company: str, keys: Sequence[str], unchanged: Unchanged, at: datetime, again: bool) -> None:
        """Marks those keys that `unchanged` returns, with no room for a change between the two.

        Without `again`, a row whose flag is set is left alone.
        """


def marks_of(plan: Plan) -> Marks | None:
    mark = plan.route.incremental and plan.route.incremental.mark
    if not mark:
        return None
    if mark.table:
        from integration_hub.flows.exports.marks.table import TableMarks

        return TableMarks(plan, mark)
    from integration_hub.flows.exports.marks.entity import EntityMarks

    return EntityMarks(plan, mark)


def at_a_time(plan: Plan, keys: Sequence[str], most: int) -> Iterator[Sequence[str]]:
    """A function may build all its rows whatever keys are wanted, so it is asked once."""
    return batched(keys, max(len(keys), 1) if plan.route.erp.function else most)


def mark_delivery(run: Run, delivery: Delivery) -> None:
    """Sets the flag on each of its documents that is still as it was sent. It can be repeated."""
    plan = Plan.behind(run.project, delivery)
    if not (marks := marks_of(plan)):
        return
    # After an edit to the route no digest would match, and every document would go twice.
    comparable = delivery.definition == plan.definition
    at = (delivery.finished_at or delivery.created_at).replace(microsecond=0)
    again = delivery.mode != "events"  # A mark can raise an event, whose delivery would raise the next.
    changed: dict[str, list[str]] = {}

    def unchanged(company: str, documents: dict[str, Any], keys: Sequence[str]) -> Sequence[str]:
        now = current_digests(plan, company, keys)
        differing = {key for key in keys if key in now and now[key] != documents[key].digest}
        if differing and plan.route.mapping:  # Perhaps only in a column that the mapping does not deliver.
            content = read_content_digests(plan, company, sorted(differing))
            differing -= {
                key for key in differing & content.keys() if content[key] == documents[key].content_digest
            }
        changed.setdefault(company, []).extend(key for key in keys if key in differing)
        return [key for key in keys if key in now and key not in differing]

    parts = sent.listed(run.project.store, delivery)
    for documents in [list(chain.from_iterable(parts))] if plan.route.erp.function else parts:
        for company in dict.fromkeys(document.company for document in documents):
            by_key = {each.key: each for each in documents if each.company == company and not each.refusal}
            still = partial(unchanged, company, by_key) if comparable else list
            marks.set(company, list(by_key), still, at, again)
    for company, keys in changed.items():
        restless = _Restless(plan, company)
        # A busy row looks the same until it is locked. The first look spares the ERP most such locks.
        if keys and (suspects := _Restless(plan, company)(list(dict.fromkeys(keys)))):
            marks.set(company, suspects, restless, at, again)
        if restless.found:
            run.result.warn(
                "A column differs on every read, as the current time does, so rows were marked by key alone."
                " Name it in incremental's ignore."
            )
        if left := [key for key in dict.fromkeys(keys) if key not in restless.found]:
            run.result.warn(
                f"Documents that changed while delivery {delivery.id} was under way are not marked, and go"
                f" again: {len(left):,}, such as {left[0]}."
            )


class _Restless:
    """Finds documents that differ on every read. They would never be marked, and so be sent by every run."""

    def __init__(self, plan: Plan, company: str) -> None:
        self._plan, self._company = plan, company
        self.found: set[str] = set()

    def __call__(self, keys: Sequence[str]) -> Sequence[str]:
        first = self._read_digests(keys)
        time.sleep(TICK)
        differing = [
            key
            for key, digests in self._read_digests(keys).items()
            if all(map(ne, first.get(key, digests), digests, strict=True))
        ]
        self.found.update(differing)
        return differing

    def _read_digests(self, keys: Sequence[str]) -> dict[str, tuple[int, int]]:
        """Return the source and content digests. A volatile column counts only if it changes both."""
        source = current_digests(self._plan, self._company, keys)
        content = read_content_digests(self._plan, self._company, keys) if self._plan.route.mapping else {}
        return {key: (digest, content.get(key, digest)) for key, digest in source.items()}
