"""The soak's count must notice each kind of damage."""

import random

import pytest

from integration_hub_tests.benchmarks.soak import documents
from integration_hub_tests.benchmarks.soak.tally import Arrival, Tally, count, differing

A, B = (documents.invent(random.Random(seed), f"PO-{seed}") for seed in (5, 6))


@pytest.mark.parametrize(
    ("arrivals", "lost", "doubled", "partial", "repeats"),
    [
        ([(1, A), (2, B)], 0, 0, 0, 0),
        ([(1, A), (2, B), (2, B)], 0, 0, 0, 1),
        ([(1, A)], 1, 0, 0, 0),
        ([(1, A), (1, B)], 1, 0, 0, 0),
        ([(1, A), (2, B), (3, B)], 0, 1, 0, 0),
        ([(1, A), (2, B._replace(lines=B.lines[1:]))], 0, 0, 1, 0),
        ([(1, A), (2, B), (3, None)], 0, 0, 1, 0),
        ([(1, A), (2, B), (3, B._replace(reference="never sent"))], 0, 0, 1, 0),
    ],
)
def test_the_count(arrivals, lost, doubled, partial, repeats):
    tally = count([A, B], [Arrival(*each) for each in arrivals])
    assert tally == Tally(2, lost, doubled, partial, repeats)
    assert tally.is_clean == (lost + doubled + partial == 0)


@pytest.mark.parametrize("format", ["csv", "json"])
def test_no_cut_file_passes_for_whole(format):
    payload = documents.write(format, [A, B])
    for length in range(len(payload) + 1):
        found = documents.read(format, payload[:length]) or [None]
        tally = count([A, B], [Arrival(*each) for each in enumerate(found)])
        assert tally.is_clean == (length == len(payload))


def test_a_table_differs_by_missing_changed_and_doubled_rows():
    source = [{"id": n, "amount": 1} for n in range(3)]
    assert differing(source[::-1], source) == 0
    assert differing([source[0], source[0], {"id": 1, "amount": 2}], source) == 4
