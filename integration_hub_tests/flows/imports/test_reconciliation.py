"""The rules of `reconcile`, as a table. A document is identity:checksum, and :rows if it has several."""

from collections import Counter

import pytest

from integration_hub.flows.imports.identity import Fingerprint
from integration_hub.flows.imports.reconciliation import Attempt, reconcile
from integration_hub.storage.store.inbound.decisions import Decision
from integration_hub.storage.store.inbound.ledger import LedgerEntry

SNAPSHOT_ID = 7


def parse_fingerprints(text):
    fingerprints = []
    for position, document in enumerate(text.split(), 1):
        identity, checksum, row_count = (*document.split(":"), "1")[:3]
        fingerprints.append(Fingerprint(position, identity or None, checksum or None, int(row_count)))
    return fingerprints


def build_ledger(text):
    """The documents of an attempt on message 1, with a * before those that were applied."""
    documents = parse_fingerprints(text)
    return [
        LedgerEntry(
            1,
            1,
            1,
            x.position,
            "orders",
            x.identity[1:],
            x.checksum,
            x.row_count,
            len(documents),
            SNAPSHOT_ID,
            True,
        )
        for x in documents
        if (x.identity or "").startswith("*")
    ]


def list_matches(earlier, documents, message_id=1, **facts):
    facts = {"same_structure_ids": [SNAPSHOT_ID]} | facts
    results = reconcile(Attempt(message_id, parse_fingerprints(documents), build_ledger(earlier), **facts))
    return " ".join(results[position].match.name.lower() for position in sorted(results))


RESTRUCTURED = {"same_structure_ids": []}
CORRECTED = {"message_id": 2}
NO_REFERENCE = {"has_reference": False}

CASES = {
    "nothing applied": ("a:1 b:", "a:1 b:2", {}, "planned planned"),
    "equal": ("*a:1 b:", "a:1 b:2", {}, "applied planned"),
    "equal, and moved": ("x: *a:1", "a:1", RESTRUCTURED, "applied"),
    "equal in a correction": ("*a:1 b:", "b:2 a:1", CORRECTED, "planned applied"),
    "one entry matches one document": ("*a:1 b:", "a:1 a:1", {}, "applied planned"),
    "a field edit": ("*a:1 b:", "a:9 b:2", {}, "applied planned"),
    "a field edit that makes it invalid": ("*a:1 b:", "a: b:2", {}, "applied planned"),
    "a field edit and a new structure": ("*a:1 b:", "a:9 b:2", RESTRUCTURED, "remapped planned"),
    "more lines": ("*a:1 b:", "a:9:2 b:2", {}, "remapped planned"),
    "another number of documents": ("*a:1 b:", "a:9 b:2 c:3", {}, "remapped planned planned"),
    "a correction's own change": ("*a:1 b:", "a:9 b:2", CORRECTED, "planned planned"),
    "an earlier version": ("a: *a:2", "a:1 a:2", {}, "superseded applied"),
    "a later version": ("*a:1 a:", "a:1 a:2", {}, "applied planned"),
    "a new reference": ("*a:1 b:", "A:9 B:2", {}, "possible_duplicate planned"),
    "a new reference and structure": (
        "*a:1 b:",
        "A:9 B:2",
        RESTRUCTURED,
        "possible_duplicate possible_duplicate",
    ),
    "a new reference from a handler": (
        "*a:1 b:",
        "A:9 B:2",
        {"has_stable_positions": False},
        "possible_duplicate possible_duplicate",
    ),
    "a new reference that merges documents": (
        "x: X: *a:1 b:",
        "X:5:2 A:9 B:2",
        {},
        " ".join(["possible_duplicate"] * 3),
    ),
    "a new reference in a correction": (
        "*a:1 b:",
        "A:9 B:2",
        CORRECTED,
        "possible_duplicate possible_duplicate",
    ),
    "a known document is never a possible duplicate": (
        "*a:1 b:",
        "b:2",
        RESTRUCTURED | {"claimed_identities": "b"},
        "planned",
    ),
    "a correction drops an applied document": (
        "*a:1 b:",
        "b:2 c:3",
        CORRECTED | {"corrected_identities": [Counter("ab")]},
        "planned possible_duplicate",
    ),
    "no reference: equal values": ("x: *a:1", "b:1", NO_REFERENCE | RESTRUCTURED, "applied"),
    "no reference: equal rows count once each": ("*a:1 b:", "a:1 b:1", NO_REFERENCE, "applied planned"),
    "no reference: moved and changed": ("x: *a:1", "b:9", NO_REFERENCE | CORRECTED, "possible_duplicate"),
}


@pytest.mark.parametrize(("earlier", "documents", "facts", "expected"), CASES.values(), ids=CASES)
def test_the_first_rule_that_matches_wins(earlier, documents, facts, expected):
    assert list_matches(earlier, documents, **facts) == expected


@pytest.mark.parametrize(
    ("position", "documents", "facts", "expected"),
    [
        (2, "a:1 B:9", {}, "planned cancelled"),
        (2, "b:9 a:1", RESTRUCTURED, "cancelled planned"),
        (2, "x:0 a:1 b:2", {}, "planned planned cancelled"),
        (None, "b:2 a:1", {}, "cancelled planned"),
        (None, "b:9 a:1", {"same_scheme_ids": [SNAPSHOT_ID]}, "possibly_cancelled planned"),
        (None, "B:9 A:1", {}, "possibly_cancelled possibly_cancelled"),
    ],
    ids=[
        "by position",
        "by identity",
        "regrouped",
        "in a correction",
        "changed by a correction",
        "not found",
    ],
)
def test_a_cancellation_follows_its_document(position, documents, facts, expected):
    cancellation = Decision(1, "cancel", position, None, "b", "2", SNAPSHOT_ID, 2)
    assert list_matches("", documents, cancellations=[cancellation], **facts) == expected


def test_a_document_in_a_moved_ones_position_gets_a_claim_of_its_own():
    attempt = Attempt(2, parse_fingerprints("a:5 b:1"), build_ledger("*a:1"), has_reference=False)
    results = reconcile(attempt)
    assert results[2].claim_identity == "a"
    assert results[1].claim_identity not in ("a", "b")
