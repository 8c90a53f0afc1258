"""The three-way merge, as a table. A line is its item and quantity, such as A1. A * marks it shipped."""

import re
from datetime import UTC, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from integration_hub.flows.imports.merge import Base, decode_base, encode_base, merge_document
from integration_hub.flows.imports.targets.base import ErpContent, ErpLine, LevelRules, MergeRules


def parse_rows(text):
    return [
        {"item": item, "quantity": int(quantity)} for item, quantity in re.findall(r"([A-Za-z])(\d+)", text)
    ]


def merge_lines(base, incoming, erp, line_key=(), base_ids=None, erp_ids=None):
    shipped = [word.endswith("*") for word in erp.split()]
    ids = erp_ids or [None] * len(shipped)
    lines = [ErpLine(*line) for line in zip(parse_rows(erp), ids, ids, shipped, strict=True)]
    rules = MergeRules(LevelRules(), {"lines": LevelRules((), ["item"], line_key, bool(base_ids))})
    stored = None if base is None else Base({}, {"lines": parse_rows(base)}, base_ids and {"lines": base_ids})
    difference = merge_document(
        stored, Base({}, {"lines": parse_rows(incoming)}), ErpContent({}, {"lines": lines}), rules
    )
    changes = [
        re.sub(r"item=|, quantity=|lines|\.quantity|None", "", f"{x.field}{x.before}>{x.after}")
        + "!" * x.replaces_edit
        for x in difference.changes
    ]
    return " ".join(filter(None, [*changes, difference.conflict]))


# The base, the partner's lines, the ERP's, and the changes. A ! replaces an edit in the ERP.
CASES = {
    "nothing changed": ("A1 B1", "A1 B1", "A1 B7 F1", ""),
    "reordered": ("A1 B1", "B1 A1", "A1 B7", ""),
    "one line beside ERP edits": ("A1 B1", "A2 B1", "A1 B7 F1", "[1]1>2"),
    "both changed": ("A1", "A2", "A7", "[1]7>2!"),
    "both changed alike": ("A1", "A2", "A2", ""),
    "the ERP's upper case": ("a1", "a2", "A1", "[1]1>2"),
    "added": ("A1", "A1 B1", "A1 F1", ">B1"),
    "added twice": ("A1", "A1 A1", "A1", ">A1"),
    "added in the ERP already": ("A1", "A1 B1", "A1 B1", ""),
    "removed": ("A1 B1", "B1", "F1 A1 B1", "[2]A1>"),
    "removed and changed": ("A1 B1", "B2", "A1 B1", "[2]1>2 [1]A1>"),
    "one of two equal lines removed": ("A1 A1", "A1", "A1 A1", "[2]A1>"),
    "one of two equal lines removed already": ("A1 A1", "A1", "A1", ""),
    "an edited line removed": ("A1 B1", "B1", "A7 B1", "[1]A7>!"),
    "replaced": ("A1", "C1", "A1", "[1]A1> >C1"),
    "deleted in the ERP, and unchanged": ("A1 B1", "A2 B1", "A1", "[1]1>2"),
    "deleted in the ERP, and changed": ("A1 B1", "A1 B2", "A1", ">B2 line_unmatched"),
    "removed, and perhaps edited in the ERP": ("A1 B1", "A1", "A1 C1", "line_unmatched"),
    "two candidates in the ERP": ("A1", "A2", "A7 A8", "[1]7>2! line_unmatched"),
    "beside a shipped line": ("A1 B1", "A1 B2", "A1* B1", "[2]1>2"),
    "more of a shipped line": ("A1", "A2", "A1*", "[1]1>2"),
    "a shipped line removed": ("A1 B1", "B1", "A1* B1", "[1]A1> line_fulfilled"),
    "no base": (None, "A2 B1 C1", "A1 B1 F1", "[1]1>2 [3]F1> >C1"),
}


@pytest.mark.parametrize(("base", "incoming", "erp", "expected"), CASES.values(), ids=CASES)
def test_only_the_partners_changes_are_written(base, incoming, erp, expected):
    assert merge_lines(base, incoming, erp) == expected


def test_the_erps_ids_find_a_line_whatever_was_edited():
    assert merge_lines("A1", "A2", "A8 C1", base_ids=["x"], erp_ids=["y", "x"]) == "[2]1>2"


def test_a_line_key_pairs_lines_that_have_no_text_in_common():
    assert merge_lines("A1 B2", "C1 B2", "A1 B2", line_key=["quantity"]) == "[1].itemA>C"


def test_a_new_line_whose_key_the_erp_has_is_a_conflict():
    assert merge_lines("A1", "A1 F2", "A1 F1", line_key=["item"]) == ">F2 line_unmatched"


@pytest.mark.parametrize(
    ("written", "incoming", "is_change"),
    [
        (Decimal("2.50"), Decimal("2.5"), False),
        ("2.50", "2.5", False),
        (Decimal("98765432109876.54"), Decimal("98765432109876.55"), True),
        (0.1, 0.1, False),
        (b"\xff", b"\xff", False),
        (
            datetime(2027, 1, 1, tzinfo=UTC),
            datetime(2027, 1, 1, 1, tzinfo=timezone(timedelta(hours=1))),
            False,
        ),
        (True, None, True),
    ],
)
def test_a_stored_value_is_compared_by_its_meaning(written, incoming, is_change):
    base = decode_base(encode_base(Base({"value": written}, {})))
    erp = ErpContent({"value": "edited"}, {})
    difference = merge_document(base, Base({"value": incoming}, {}), erp, MergeRules(LevelRules(), {}))
    assert difference.header == ({"value": incoming} if is_change else {})


def test_a_code_keeps_its_leading_zeros():
    rules = MergeRules(LevelRules(text_columns=["code"]), {})
    difference = merge_document(
        Base({"code": "01"}, {}), Base({"code": "1"}, {}), ErpContent({"code": "01"}, {}), rules
    )
    assert difference.header == {"code": "1"}
