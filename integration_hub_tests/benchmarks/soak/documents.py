"""The documents that travel, as partners write and read them."""

import csv
import io
import json
from collections import defaultdict
from decimal import Decimal
from typing import NamedTuple

ITEMS = [f"{number:05}" for number in range(1001, 1009)]  # Every distributor has these.
CUSTOMER = "C10001"


class Document(NamedTuple):
    reference: str
    lines: tuple[tuple[str, Decimal], ...]  # Item and quantity.

    @classmethod
    def of(cls, reference, lines):
        return cls(reference, tuple((item, Decimal(quantity)) for item, quantity in lines))

    def as_dict(self):
        lines = [{"item": item, "quantity": str(quantity)} for item, quantity in self.lines]
        return {"reference": self.reference, "lines": lines}


def invent(chance, reference):
    items = chance.sample(ITEMS, chance.randint(1, 5))
    return Document.of(reference, [(item, Decimal(chance.randrange(1, 10_000)).scaleb(-2)) for item in items])


def write(format, documents):
    if format == "json":
        return json.dumps([document.as_dict() for document in documents]).encode()
    rows = [f"{reference},{item},{quantity}\n" for reference, lines in documents for item, quantity in lines]
    return "".join(["reference,lines.item,lines.quantity\n", *rows]).encode()


def read(format, payload):
    """None if the payload is not whole."""
    try:
        return (_from_json if format == "json" else _from_csv)(payload.decode())
    except ValueError, LookupError, TypeError, ArithmeticError, csv.Error:
        return None


def _from_json(text):
    found = json.loads(text, parse_float=Decimal)
    return [
        Document.of(each["reference"], [(line["item"], line["quantity"]) for line in each["lines"]])
        for each in (found if isinstance(found, list) else [found])
    ]


def _from_csv(text):
    if not text.endswith("\n"):
        return None
    lines = defaultdict(list)
    for row in csv.DictReader(io.StringIO(text, newline="")):
        lines[row["reference"]].append((row["lines.item"], row["lines.quantity"]))
    return [Document.of(*each) for each in lines.items()] or None
