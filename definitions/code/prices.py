"""The price list."""

from collections.abc import Iterator
from decimal import Decimal

from integration_hub import Export


def price_list(export: Export, discount: Decimal = Decimal(0)) -> Iterator[dict[str, object]]:
    """`discount` is in percent."""
    items = export.query(
        "select number, display_name, unit_price from items"
        " where company = :company and not blocked order by number"
    )
    for number, name, price in items.itertuples(index=False):
        if not Decimal(price):
            export.warn(f"Item {number} has no price.")
            export.skip()
            continue
        yield {"item": number, "name": name, "net_price": Decimal(price) * (100 - discount) / 100}
