"""Which test runs which of the manual's blocks, and the few that none here does."""

import re

import pytest

from integration_hub_tests.manual.pages import all_blocks

# By how it starts: a command that is passed over, and the test that runs it or why none can.
COMMANDS = {
    r"pip install |uv sync|source \.venv/": "They install the environment in which this suite runs.",
    r"(uv run )?ihub demo": "cli/test_demo.py::test_the_demo_comes_alive_and_leaves_no_process",
    r"ihub dev": "orchestration/test_live.py::test_an_order_in_a_file_out_and_a_dataset_loaded",
    r"(FUZZ=\d+ |uv run )?pytest |\.ci/run": "It is this suite.",
    r"(uv run .*)?python -m integration_hub_tests\.benchmarks": "A benchmark takes minutes.",
    r"python -m integration_hub_tests\.recovery\.formats": "It adds files to the repository.",
}
# The same for whole blocks, by their place and how they start.
BLOCKS = {
    ("tutorial.md", ""): "manual/test_tutorial.py::",
    ("architecture.md#architecture", "import "): "It is a diagram.",
    ("architecture.md#the-import-core", ""): "It is a diagram.",
    ("export-events.md#an-event-table", "create table"): (
        "flows/exports/test_events.py::test_the_manuals_trigger_tells_of_each_change"
    ),
    ("recovery.md#poisonous-messages", "it is poisonous"): (
        "recovery/test_poison.py::test_a_hang_is_parked_by_the_next_run_and_one_death_alone_blames_nobody"
    ),
    ("export-events.md#sap-business-one", "-- SQL Server"): "It needs SAP on SQL Server. The page says so.",
    ("export-events.md#sap-business-one", "-- SAP HANA"): "It needs SAP on HANA. The page says so.",
}

PLACES = set()


def example(*places):
    """Gives a test the texts of each place's blocks as `blocks`. It unpacks them, so a new one fails it."""
    PLACES.update(places)
    return pytest.mark.parametrize("blocks", [texts_at(place) for place in places], ids=places)


def texts_at(place):
    return [block.text for block in all_blocks() if block.is_in(place) and not is_excused(block)]


def commands_of(script):
    lines = script.replace("\\\n", " ").splitlines()
    commands = [command.strip() for line in lines for command in line.split(" && ")]
    return [each for each in commands if each and not re.match("|".join(["#", *COMMANDS]), each)]


def is_excused(block):
    if block.language == "sh" and not commands_of(block.text):
        return True
    return any(block.is_in(place) and block.text.startswith(start) for place, start in BLOCKS)


def not_run(blocks):
    return [block for block in blocks if not (is_excused(block) or any(map(block.is_in, PLACES)))]
