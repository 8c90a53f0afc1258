"""Compares what was sent with what the other side has."""

from collections import Counter, defaultdict
from typing import NamedTuple

from integration_hub_tests.benchmarks.soak.documents import Document


class Arrival(NamedTuple):
    id: object  # A row of the ERP, a collected file, a message id or an idempotency key.
    document: Document | None  # None stands for a payload that cannot be read.


class Tally(NamedTuple):
    sent: int
    lost: int
    doubled: int  # Arrivals under a further id.
    partial: int  # Arrivals that are not exactly a document that was sent.
    repeats: int  # Arrivals under the same id, which queues and HTTP may have.

    @property
    def is_clean(self):
        return not (self.lost or self.doubled or self.partial)


def count(sent, arrivals):
    expected = {document.reference: document for document in sent}
    ids, partial = defaultdict(Counter), 0
    for id, document in arrivals:
        if document:
            ids[document.reference][id] += 1
        partial += not document or document != expected.get(document.reference)
    # A receiver that goes by the id would drop another document that came under it.
    owners = {id: reference for reference, seen in reversed(ids.items()) for id in seen}
    return Tally(
        sent=len(expected),
        lost=len(expected.keys() - owners.values()),
        doubled=sum(len(seen) - 1 for seen in ids.values()),
        partial=partial,
        repeats=sum(seen.total() - len(seen) for seen in ids.values()),
    )


def differing(table, source):
    """Rows that only one side has, or has more often."""
    ours, theirs = (Counter(frozenset(row.items()) for row in rows) for rows in (table, source))
    return (ours - theirs).total() + (theirs - ours).total()
