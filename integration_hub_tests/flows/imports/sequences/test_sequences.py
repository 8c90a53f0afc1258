from collections import Counter
from contextlib import ExitStack

import pytest

from integration_hub.flows.imports import decision, merge
from integration_hub_tests.flows.imports.sequences.targets import open_driver

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("target", "count"), [("sql", 40), ("sql_with_ids", 20), ("bc", 10), ("fo", 10), ("b1", 10)]
)
def test_no_order_is_doubled_or_lost_and_no_edit_overwritten(tmp_path, target, count):
    steps = Counter()
    with ExitStack() as stack:
        driver = open_driver(stack, target, tmp_path)
        for seed in range(count):
            steps.update(driver.run_sequence(seed))
    assert steps["kill"] > 0


@pytest.mark.parametrize(
    ("target", "seed"),
    [("sql_with_ids", 100_061), ("fo", 11_188)],
    ids=["a possible duplicate that may also be cancelled", "an older version beside an unconfirmed write"],
)
def test_a_rare_sequence_doubles_and_loses_nothing(tmp_path, target, seed):
    with ExitStack() as stack:
        assert "cancel" in open_driver(stack, target, tmp_path).run_sequence(seed)


def test_the_model_notices_an_update_that_ignores_the_base(tmp_path, monkeypatch):
    merge_values = merge._LevelMerger.merge_values

    def merge_blindly(self, path, base, incoming, erp):
        return merge_values(self, path, {name: erp.get(name) for name in base}, incoming, erp)

    monkeypatch.setattr(merge._LevelMerger, "merge_values", merge_blindly)
    with ExitStack() as stack, pytest.raises(AssertionError, match="was overwritten"):
        list(map(open_driver(stack, "sql", tmp_path).run_sequence, range(300)))


def test_the_model_notices_a_second_order_that_needs_no_approval(tmp_path, monkeypatch):
    monkeypatch.setattr(decision, "_plan_create", lambda *_: decision.Execute(decision.Operation.CREATE))
    with ExitStack() as stack, pytest.raises(AssertionError, match="doubled"):
        list(map(open_driver(stack, "sql", tmp_path).run_sequence, range(300)))
