import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import integration_hub

ROOT = Path(__file__).parents[1]


def test_the_public_names_are_those_that_the_manual_lists():
    section = (ROOT / "docs/projects.md").read_text(encoding="utf-8").partition("## Python")[2]
    cells = re.findall(r"^\| (.*?) \|", section, re.MULTILINE)
    listed = sorted(name for cell in cells for name in re.findall(r"`(\w+)`", cell))
    assert [getattr(integration_hub, name).__name__ for name in listed] == integration_hub.__all__


def test_the_manual_and_the_example_import_nothing_else_but_stand_ins():
    pages = [*ROOT.glob("docs/**/*.md"), *ROOT.glob("definitions/code/*.py")]
    inner = [
        line
        for page in pages
        for line in re.findall(r"^from integration_hub\.\S+", page.read_text(encoding="utf-8"), re.MULTILINE)
    ]
    assert [line for line in inner if ".sandbox" not in line] == []


@pytest.mark.slow
@pytest.mark.parametrize("first_module", ["pyarrow", "integration_hub.mapping"])
def test_sqlite_loads_whichever_module_is_imported_first(first_module):
    script = (
        f"import {first_module}, sqlite3; print(sqlite3.connect(':memory:').execute('select 7').fetchone())"
    )
    environment = {name: value for name, value in os.environ.items() if not name.startswith("LD_")}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    assert output == "(7,)\n"
