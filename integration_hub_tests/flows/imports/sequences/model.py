"""What the partner sent and what users did, and the promises that follow. It imports nothing of the hub."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

FREIGHT = 9  # The item of the lines that are added in the ERP. Partners order items 0 to 4.


@dataclass(frozen=True)
class Order:
    """One version of a partner's order, or an order as the ERP has it."""

    name: str
    version: int
    note: str
    lines: dict[int, int]  # The quantity of each item.
    is_invalid: bool = False  # Its payload has a quantity that is not a number.
    reference: str = ""

    def get_cell(self, cell):
        return self.note.lower() if cell == "note" else self.lines.get(cell)


@dataclass
class Model:
    versions: dict[str, list[Order]] = field(default_factory=lambda: defaultdict(list))
    payloads: dict[int, list[Order]] = field(default_factory=dict)  # By message id.
    # The orders of each message that a user's filter, cancellation or correction has left out.
    abandoned: set[tuple[int, str]] = field(default_factory=set)
    edits: dict[tuple[str, str | int], str | int | None] = field(default_factory=dict)
    edited_cells: set[tuple[str, str | int]] = field(default_factory=set)  # Including the overwritten ones.
    approved_values: dict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    approved_parts: set[str] = field(default_factory=set)  # Orders of which a single row was approved.
    consumed: set[str] = field(default_factory=set)
    erp_versions: dict[str, int] = field(default_factory=dict)

    def create_version(self, name, rng):
        if not (history := self.versions[name]):
            lines = {item: rng.randint(1, 9) for item in rng.sample(range(5), rng.choice([1, 1, 2, 3]))}
            order = Order(name, 1, "n0", lines)
        else:
            last, item = history[-1], rng.randrange(5)
            lines = dict(last.lines)
            if item in lines and len(lines) > 1 and rng.random() < 0.4:
                del lines[item]
            elif rng.random() < 0.8:
                lines[item] = rng.randint(1, 9)
            note = f"n{len(history)}" if rng.random() < 0.3 else last.note
            order = replace(last, version=last.version + 1, note=note, lines=lines)
        history.append(order)
        return order

    def record_edit(self, name, cell, value):
        self.edits[name, cell] = value
        self.edited_cells.add((name, cell))

    def check_step(self, erp_orders):
        """No order is doubled or goes back, and no edit is lost but to the partner or an approved plan."""
        counts = Counter([order.name for order in erp_orders] + list(self.consumed))
        assert all(count == 1 for count in counts.values()), f"doubled: {counts}"
        by_name = {order.name: order for order in erp_orders}
        assert self.erp_versions.keys() <= counts.keys(), "an order has left the ERP"
        for name, order in by_name.items():
            assert order.version >= self.erp_versions.get(name, 0), f"{name} went back to an older version"
        for (name, cell), value in list(self.edits.items()):
            if name in by_name and by_name[name].get_cell(cell) != value:
                sent = self.versions[name][self.erp_versions[name] - 1 : by_name[name].version]
                is_partners_change = len({order.get_cell(cell) for order in sent}) > 1
                is_shown = str(value) in self.approved_values[name] or (
                    value is None and self.approved_values[name]
                )
                assert is_partners_change or is_shown, f"the edit {cell}={value} of {name} was overwritten"
                del self.edits[name, cell]
        self.erp_versions |= {name: order.version for name, order in by_name.items()}

    def check_end(self, erp_orders):
        """With every message finished, the ERP has each order's newest version that nobody abandoned."""
        by_name = {order.name: order for order in erp_orders}
        for message_id, orders in self.payloads.items():
            for order in orders:
                if (message_id, order.name) not in self.abandoned and order.name not in self.consumed:
                    assert order.name in by_name, f"{order.name} was lost"
                    assert by_name[order.name].version >= order.version, f"a change to {order.name} was lost"
        for name, actual in by_name.items():
            sent = self.versions[name][actual.version - 1]
            for cell in () if name in self.approved_parts else ("note", *range(5)):
                if (name, cell) not in self.edited_cells:
                    assert actual.get_cell(cell) == sent.get_cell(cell), f"{actual} differs from {sent}"
