"""docs/limits.md, the constants in the code and what happens just past them all agree."""

import re
import sys
from pathlib import Path

import pytest

import integration_hub
from integration_hub_tests.limits import definitions, payloads, transports  # noqa: F401 (they fill CASES)
from integration_hub_tests.limits.capped import CASES, MB, outcome

pytestmark = pytest.mark.slow

SOURCE = Path(integration_hub.__file__).parent
# These size a piece of work, and refuse nothing.
NO_LIMITS = {
    "mapping.drafts.sample:MAX_LEVELS",
    "mapping.formats.nodes:MAX_WRAPPERS",
    "mapping.mapper:MAX_SHARING",
    "mapping.stage:MAX_DETAILS",
    "mapping.writers.excel:MAX_DIGITS",
    "config.mapping.fields:max_length",
    "config.routes.receive:max_stall",
}

capped = pytest.mark.skipif(sys.platform != "linux", reason="a child's memory is read from /proc")


def test_the_table_has_the_tested_rows_with_the_values_of_the_code():
    lines = (SOURCE.parent / "docs/limits.md").read_text().splitlines()
    rows = [[cell.strip() for cell in line.split("|")[1:3]] for line in lines if line.startswith("| ")]
    stated = [(row, value) for row, value in rows[1:] if value]
    assert sorted(stated) == sorted({(case.row, case.cell) for case in CASES.values()})


def test_every_limit_in_the_code_has_a_row():
    declared = set()
    for path in SOURCE.rglob("*.py"):
        module = ".".join(path.relative_to(SOURCE).with_suffix("").parts)
        pattern = r"^(?:    (?=max_\w+:))?(MAX_\w+|max_\w+)" if module.startswith("config") else r"^(MAX_\w+)"
        declared |= {f"{module}:{name}" for name in re.findall(pattern, path.read_text(), re.MULTILINE)}
    tested = {re.sub(r":\w+\.", ":", case.constant) for case in CASES.values()}
    assert declared - tested == NO_LIMITS


@capped
@pytest.mark.parametrize("name", CASES)
def test_just_past_a_limit_comes_a_clear_refusal(name, tmp_path):
    case = CASES[name]
    result = outcome(case.past, case.value, tmp_path, case.megabytes)
    assert result.startswith("refused: "), result
    assert re.search(case.refusal, result.removeprefix("refused: "), re.DOTALL), result


def greedy(size, _):
    return len(b"x" * size)


@capped
def test_a_child_that_outgrows_its_cap_is_noticed(tmp_path):
    assert outcome(greedy, 60 * MB, tmp_path, 50) == "over 50 MB"
