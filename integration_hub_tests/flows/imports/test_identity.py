from datetime import UTC, date, datetime
from decimal import Decimal

from integration_hub.flows.imports.identity import compute_digest


def test_digests_stay_as_stores_have_them():
    document = {
        "id": "Ä-1",
        "total": Decimal("100.50"),
        "n": 0,
        "ok": False,
        "note": "",
        "day": date(2027, 1, 31),
        "at": datetime(2027, 1, 31, 8, tzinfo=UTC),
        "blob": b"\x00",
        "none": None,
        "empty": [],
        "lines": [{"qty": Decimal("1E+2"), "x": None}, {}],
    }
    assert compute_digest(document) == "609533ff9ab3b1e9902065e5f595d897"
    assert compute_digest(["erp", "orders", None, 7, Decimal("1.0")]) == "d76050b1f487cbc77c4a6800f8d86594"
