import pytest

from integration_hub_tests.manual import reference

pytestmark = pytest.mark.slow


def test_the_reference_is_what_the_models_and_commands_say():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), (
        "Run: python -m integration_hub_tests.manual.reference"
    )


def test_every_setting_is_described():
    bare = [line for line in reference.page().splitlines() if line.endswith("|  |")]
    assert [line for line in bare if not line.startswith(("| `type`", "| `direction`"))] == []
