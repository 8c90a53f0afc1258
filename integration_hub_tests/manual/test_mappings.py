import io
import json
from decimal import Decimal

from integration_hub.mapping.output import write_json
from integration_hub_tests.manual.examples import example
from integration_hub_tests.mapping.helpers import mapper
from integration_hub_tests.mapping.writers.helpers import payload


def in_threes(blocks):
    assert blocks
    return zip(blocks[::3], blocks[1::3], blocks[2::3], strict=True)


@example("mappings.md", "mapping-fields.md")
def test_a_mapping_reads_what_is_shown(blocks):
    for mapping, content, shown in in_threes(blocks):
        printed = io.BytesIO()
        assert write_json(mapper(mapping).map([content.encode()]), printed, print) == 0
        assert json.loads(printed.getvalue()) == json.loads(shown)


@example("export-formats.md")
def test_an_export_mapping_writes_what_is_shown(blocks):
    for rows, mapping, shown in in_threes(blocks):
        written = payload(mapping, json.loads(rows, parse_float=Decimal))
        assert written.decode().splitlines() == shown.splitlines()
