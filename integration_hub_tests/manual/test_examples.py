"""No example in the manual is without a test, and no link leads nowhere."""

import importlib
from pathlib import Path

import pytest

from integration_hub_tests.manual import examples
from integration_hub_tests.manual.pages import PAGES, ROOT, all_blocks, blocks_of, broken_links

HERE = Path(__file__).parent


@pytest.fixture(scope="module", autouse=True)
def _all_tests_known():
    for path in HERE.glob("test_*.py"):
        importlib.import_module(f"{__package__}.{path.stem}")


def test_every_block_is_run():
    forgotten = [f"{b.page}#{b.anchor}: {b.text[:40]!r}" for b in examples.not_run(all_blocks())]
    assert forgotten == [], "Write a test with @example(PLACE) beside this one."


def test_a_new_block_is_noticed():
    page = "# A\n```sh\nihub dev\n```\n## B, c\n1. So:\n"
    page += "   ```sh\n   # Not a heading\n   ihub dev && ihub x\n   ```\n"
    [block] = examples.not_run(blocks_of("new.md", page))
    assert (block.anchor, examples.commands_of(block.text)) == ("b-c", ["ihub x"])


def test_each_exception_is_still_needed_and_names_a_test_that_exists():
    for place, start in examples.BLOCKS:
        assert [b for b in all_blocks() if b.is_in(place) and b.text.startswith(start)], place
    for reason in [*examples.COMMANDS.values(), *examples.BLOCKS.values()]:
        file, is_test, name = reason.partition("::")
        assert not is_test or f"def {name}" in (HERE.parent / file).read_text(encoding="utf-8")


def test_every_link_resolves():
    pages = [*PAGES, ROOT / "CHANGELOG.md"]
    assert [f"{page.name}: {link}" for page in pages for link in broken_links(page)] == []


def test_a_broken_link_is_noticed(tmp_path):
    page = tmp_path / "a.md"
    page.write_text("# The `top`\n[1](#the-top) [2](a.md#end) [3](b.md) [4](https://b.example) `[5](c.md)`\n")
    assert broken_links(page) == ["a.md#end", "b.md"]
