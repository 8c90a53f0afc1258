"""The public partner files give the values in expected.json. Mappings are built from its locations."""

import hashlib
import json
import re
from datetime import date
from decimal import Decimal

import pytest

from integration_hub_tests.mapping.helpers import collect, mapper, run

D = "decimal"


@pytest.fixture(scope="session")
def expected(samples):
    return json.loads((samples / "expected.json").read_text(encoding="utf-8"))["files"]


def same(value, stated):
    if isinstance(value, Decimal | int):
        return value == Decimal(stated)
    return value == str(stated)


def compare(documents, entry):
    """`first_line_x` is x of the first line, and every other stated value is a field."""
    assert (
        len(documents)
        == entry.get("totals", {}).get("document_count", {"value": len(entry["documents"])})["value"]
    )
    for document, stated in zip(documents, entry["documents"], strict=False):
        for name, value in stated["values"].items():
            found = document["lines"][0][name[11:]] if name.startswith("first_line_") else document[name]
            assert same(found, value["value"]), name


def xml_mapping(values):
    each = re.sub(r"\[\d+\]$", "", re.match(r"/Document/\w+/Stmt|/\w+", values["number"]["at"])[0])
    fields, lines = {}, {"fields": {}}
    for name, value in values.items():
        at = re.sub(r"Stmt\[\d+\]", "Stmt", value["at"])
        spec = {"from": re.sub(r"^sum\(|[()]|\[1\]|, .*", "", at)}
        if "negative where" in at:
            sign = {"from": spec["from"].replace("Amt", "CdtDbtInd"), "equals": "DBIT"}
            spec |= {"type": D, "negative_if": sign}
        if name == "line_count":
            lines["each"], fields[name] = at[6:-1], {"formula": "count(lines)"}
        elif name.startswith("first_line_"):
            lines["fields"][name[11:]] = {"from": at.partition(")[1]/")[2]}
        elif at.startswith("sum over"):
            left, right = at.partition(" of ")[2].split(" * ")
            lines["fields"] |= {"a": {"from": left, "type": D}, "b": {"from": right, "type": D}}
            lines["fields"][name], fields[name] = {"formula": "a * b"}, {"formula": f"sum(lines.{name})"}
        elif name.startswith("sum_"):
            lines["fields"][name], fields[name] = spec | {"type": D}, {"formula": f"sum(lines.{name})"}
        elif name.startswith("attachment"):
            fields[name] = spec | {"type": "blob", "format": "base64", "several": "first"}
        else:
            fields[name] = spec
    return {
        "format": "xml",
        "each": each,
        "fields": fields,
        "children": {"lines": lines} if "each" in lines else {},
    }


@pytest.mark.slow
def test_xml(samples, expected):
    names = [name for name, entry in expected.items() if entry["format"] == "xml"]
    assert len(names) > 20
    for name in names:
        entry = expected[name]
        mapping = xml_mapping({k: v for d in reversed(entry["documents"]) for k, v in d["values"].items()})
        documents = run(json.dumps(mapping), (samples / name).read_bytes()).values
        for document in documents:
            if blob := document.get("attachment_bytes"):
                document |= {
                    "attachment_bytes": len(blob),
                    "attachment_sha256": hashlib.sha256(blob).hexdigest(),
                }
        compare(documents, entry)
        if "opening_balance" in mapping["fields"]:
            mapping["checks"] = "opening_balance + sum_signed_amount = closing_balance"
            checked = run(json.dumps(mapping), (samples / name).read_bytes()).documents
            assert [not d.problems for d in checked] == [d["checks"][0]["agrees"] for d in entry["documents"]]


@pytest.mark.parametrize(
    ("name", "each", "lines", "formula"),
    [
        ("northwind-orders.json", "/", "details", "unitPrice * quantity * (1 - discount)"),
        ("northwind-orders-25.jsonl", "/", "details", "unitPrice * quantity * (1 - discount)"),
        ("shopify-order.json", "/order", "line_items", "price * quantity"),
        ("shopware-payment-order.json", "/order", "lineItems", "totalPrice"),
        ("woocommerce-orders.json", "/", "line_items", "total"),
    ],
)
def test_json(samples, expected, name, each, lines, formula):
    entry = expected[f"json/{name}"]
    fields = {
        "line_count": {"formula": "count(lines)"},
        "sum_quantity": {"formula": "sum(lines.quantity)"},
        "sum_line_amount": {"formula": "sum(lines.amount)"},
    }
    line = {key: {"from": key, "type": D} for key in ["quantity", *re.findall(r"[a-zA-Z]+", formula)]}
    for key, value in entry["documents"][0]["values"].items():
        path = re.sub(r"^.*?\$(\.order\b|\[0\])?\.", "", value["at"]).replace(".", "/")
        if key == "first_line_item":
            line["item"] = path.rpartition("/")[2]
        else:
            fields.setdefault(key, path)
    children = {"lines": {"each": lines, "fields": line | {"amount": {"formula": formula}}}}
    mapping = {"format": "json", "each": each, "fields": fields, "children": children}
    documents = run(json.dumps(mapping), (samples / "json" / name).read_bytes()).values
    compare(documents, entry)
    assert same(sum(d["sum_line_amount"] for d in documents), entry["totals"]["sum_line_amount"]["value"])


def test_whole_tables(samples, expected):
    tables = {name: entry for name, entry in expected.items() if "rows" in entry}
    assert len(tables) > 10
    for name, entry in tables.items():
        settings = {"type": "csv", "header": False, "encoding": entry["encoding"].removesuffix("-sig")}
        fields = {f"c{n}": str(n) for n in range(1, len(entry["rows"][0]) + 1)}
        rows = run(json.dumps({"format": settings, "fields": fields}), (samples / name).read_bytes()).values
        stated = [[cell.strip() or None for cell in row] for row in entry["rows"] if "".join(row).strip()]
        assert [list(row.values()) for row in rows] == stated, name
    records = run(
        "format: jsonl\nfields: {id: {from: id, type: integer}, name: name}",
        (samples / "json/table.jsonl").read_bytes(),
    )
    assert records.values == expected["json/table.jsonl"]["records"]


def test_northwind(samples, expected):
    for name, entry in expected.items():
        if name.startswith("northwind/"):
            fields = {column: {"from": column} for column in entry["columns"]}
            for column in fields.keys() & {"unitPrice", "quantity", "discount", "freight"}:
                fields[column]["type"] = D
            if "discount" in fields:
                fields["line_amount"] = {"formula": "unitPrice * quantity * (1 - discount)"}
            mapping = {"format": "csv", "null_if": "NULL", "fields": fields}
            rows = run(json.dumps(mapping), (samples / name).read_bytes()).values
            for key, total in entry["totals"].items():
                if key.startswith("sum_"):
                    assert same(sum(row[key[4:]] for row in rows), total["value"])
                else:
                    counted = [row for row in rows if key == "row_count" or row["shippedDate"] is None]
                    assert len(counted) == total["value"], name


EXPORTS = {
    "datev-buchungsstapel": (
        """
        format: {type: csv, encoding: cp1252}
        file: {fields: {start: {from: 15, line: 1}, currency: {from: 22, line: 1}}}
        fields:
          from_date: {field: start}
          currency: {field: currency}
          amount: Umsatz (ohne Soll/Haben-Kz)
          unsigned_amount: {from: 1, type: decimal}
          side: Soll/Haben-Kennzeichen
          date: Belegdatum
          text: Buchungstext
          info: Beleginfo – Art 1
        """
    ),
    "gls-bank": """
        format: {type: csv, encoding: cp1252}
        fields: {date: Buchungstag, balance: Kontostand, currency: Währung,
          amount: {from: Betrag, type: decimal}}
    """,
    "ocbc-bank-title-rows": """
        format: csv
        when: {from: Transaction date, empty: false}
        file: {fields: {balance: {from: 2, line: 3}}}
        fields: {ledger_balance: {field: balance}, date: 1, debit: {from: Withdrawals (SGD), type: decimal}}
    """,
    "orders-header-repeated": """
        format: {type: csv, header: false, decimal: "."}
        fields: {number: 5, date: 6, item: 27, quantity: {from: 30, type: decimal}}
    """,
    "schwab-bank": """
        format: csv
        fields:
          date: Date
          balance: RunningBalance
          debit: {from: Withdrawal, type: decimal}
          credit: {from: Deposit, type: decimal}
    """,
    "ubs-bank": """
        format: csv
        fields:
          date: Date de valeur
          currency: Monn.
          balance: Solde
          debit: {from: Débit, type: decimal}
          credit: {from: Crédit, type: decimal}
    """,
    "xero-journal": """
        format: csv
        fields: {number: JournalNumber, date: JournalDate, amount: {from: NetAmount, type: decimal}}
    """,
}


@pytest.mark.parametrize("name", EXPORTS)
def test_csv_exports(samples, expected, name):
    payload = (samples / f"csv-exports/{name}.csv").read_bytes()
    rows = run(EXPORTS[name], payload).values
    for key, stated in expected[f"csv-exports/{name}.csv"]["documents"][0]["values"].items():
        if key == "column_title_with_en_dash":
            found = re.search("info: (.*)", EXPORTS[name])[1]  # Rows are read only if it exists.
        elif key == "line_count":
            found = len(rows)
        elif key == "document_count":
            grouped = re.sub(
                r"fields: .*",
                f"group_by: n\n        fields: {{n: {stated['at'].split()[4]}}}",
                EXPORTS[name],
            )
            found = len(run(grouped.replace("{n: 1}", "{n: JournalNumber}"), payload).values)
        elif key.startswith("sum_"):
            found = sum(row[key[4:]] or 0 for row in rows)
        else:
            found = rows[0][key.removeprefix("first_line_")]
        assert same(found, stated["value"]), key


def test_unquoted_commas_park_their_rows(samples, expected):
    name = "csv-exports/northwind-orders-unquoted-commas.csv"
    result = run("format: csv\nfields: {order: orderID, city: shipCity}", (samples / name).read_bytes())
    stated = expected[name]["documents"][0]["values"]
    assert len(result.documents) == stated["line_count"]["value"]
    assert len(result.documents) - len(result.good) == stated["rows_with_extra_fields"]["value"]


def money(span, places=2, **more):
    return {"from": span, "type": D, "implied_decimals": places, **more}


def kind(span, *codes):
    return {"from": span, "starts_with": list(codes)}


def totals(*names):
    return {"line_count": {"formula": "count(lines)"}} | {
        f"sum_{n}": {"formula": f"sum(lines.{n})"} for n in names
    }


def only_if(span, when):
    return {"cases": [{"when": when, "from": span}], "type": D, "implied_decimals": 2}


NACHA = {
    "format": {"type": "fixed", "record_length": 94},
    "when": kind("1", "5"),
    "fields": {"number": "88-94", "class": "51-53", "effective_date": "70-75"}
    | totals("debit", "credit")
    | {"addenda_count": {"formula": "count(lines.addenda)"}, "stated": money("21-32", record=kind("1", "8"))},
    "checks": "sum_debit = stated",
    "children": {
        "lines": {
            "when": kind("1", "6"),
            "fields": {
                "trace": "80-94",
                "debit": only_if("30-39", {"from": "3", "above": 4}),
                "credit": only_if("30-39", {"from": "3", "below": 5}),
            },
            "children": {"addenda": {"when": kind("1", "7"), "fields": {"text": "4-83"}}},
        }
    },
}
OLD, NEW = {"record": kind("1", "1")}, {"record": kind("1", "8")}
FIXED = {
    "fixed-width/coda-statement.cod": {
        "when": kind("1", "0"),
        "fields": {
            "date": "6-11",
            **{
                n: {"from": at} | OLD
                for n, at in [("number", "126-128"), ("account", "6-17"), ("currency", "19-21")]
            },
            "opening_balance": money("44-58", 3, negative_if=kind("43", "1"), **OLD),
            "closing_balance": money("43-57", 3, negative_if=kind("42", "1"), **NEW),
            "records_21": {"formula": "count(all)"},
        }
        | totals("signed_amount"),
        "checks": "opening_balance + sum_signed_amount = closing_balance",
        "children": {
            "all": {"when": kind("1-2", "21")},
            "lines": {
                "when": {"all": [kind("1-2", "21"), kind("7-10", "0000")]},
                "fields": {"signed_amount": money("33-47", 3, negative_if=kind("32", "1"))},
            },
        },
    },
    **{f"fixed-width/nacha-{name}.ach": NACHA for name in ("ctx-addenda", "four-batches", "no-line-breaks")},
    "fixed-width/norma43-statement.n43": {
        "when": kind("1-2", "11"),
        "fields": {
            "account": "11-20",
            "from_date": "21-26",
            "currency": "48-50",
            "opening_balance": money("34-47"),
        }
        | totals("debit", "credit"),
        "children": {
            "lines": {
                "when": kind("1-2", "22"),
                "fields": {
                    "date": "11-16",
                    "debit": only_if("29-42", kind("28", "1")),
                    "credit": only_if("29-42", kind("28", "2")),
                },
            }
        },
    },
    "fixed-width/orders-header-line.txt": {
        "format": {"type": "fixed", "decimal": "."},
        "when": kind("1-3", "HEA"),
        "fields": {"number": "50-66", "date": "67-78", "buyer": "82-94"} | totals("quantity"),
        "children": {
            "lines": {
                "when": kind("1-3", "LIN"),
                "fields": {"item": "10-23", "quantity": {"from": "59-74", "type": D}},
            }
        },
    },
    "idoc/orders01-flat.idoc": {
        "format": {"type": "fixed", "decimal": "."},
        "when": kind("1-30", "EDI_DC40"),
        "fields": {
            "idoc_number": "14-29",
            "number": {"from": "147-181", "record": kind("1-30", "E2EDK01")},
            "currency": {"from": "68-70", "record": kind("1-30", "E2EDK01")},
            "date": {"from": "67-74", "record": kind("1-30", "E2EDK03"), "several": "first"},
        }
        | totals("quantity", "line_amount"),
        "children": {
            "lines": {
                "when": kind("1-30", "E2EDP01"),
                "fields": {
                    "id": "64-69",
                    "quantity": {"from": "75-89", "type": D},
                    "line_amount": {"from": "142-159", "type": D},
                },
            }
        },
    },
}


@pytest.mark.parametrize("name", FIXED)
def test_fixed_width(samples, expected, name):
    documents = run(json.dumps({"format": "fixed"} | FIXED[name]), (samples / name).read_bytes()).values
    compare(documents, expected[name])


def test_a_published_file_fails_its_own_batch_count(samples):
    trailer = {"all": [kind("1", "9"), {"not": kind("2-7", "999999")}]}
    file = {
        "fields": {"n": {"from": "2-7", "type": "integer", "record": trailer}},
        "checks": "count(documents) = n",
    }
    mapping = json.dumps(NACHA | {"file": file})
    assert (
        "'4 against 5'" in run(mapping, (samples / "fixed-width/nacha-four-batches.ach").read_bytes()).refusal
    )
    assert len(run(mapping, (samples / "fixed-width/nacha-ctx-addenda.ach").read_bytes()).values) == 1


def test_workbook_cells(samples, expected):
    books = {name: entry for name, entry in expected.items() if entry["format"] == "xlsx"}
    assert len(books) > 10
    for name, entry in books.items():
        cells = {
            key: cell
            for key, cell in entry["documents"][0]["values"].items()
            if re.fullmatch(r"[A-Z]\d+", key)
        }
        sheet = next(iter(cells.values()))["at"].partition("!")[0]
        errors = {key for key, cell in cells.items() if cell["type"] == "error"}
        file = {key: {"from": str(ord(key[0]) - 64), "line": key[1:]} for key in cells}
        settings = {"type": "excel", "sheet": sheet, "header": False}
        mapping = {
            "format": settings,
            "file": {"fields": file},
            "fields": {key: {"field": key} for key in cells},
        }
        if not errors:
            mapping["when"] = {"any": [{"from": column, "empty": False} for column in "123"]}
        result = collect(mapper(json.dumps(mapping)), (samples / name).read_bytes())
        assert {(p.place, p.value) for p in result.problems} == {
            (cells[k]["at"], cells[k]["value"]) for k in errors
        }
        for key in cells.keys() - errors:
            stated = str(cells[key]["value"]).removesuffix("T00:00:00")
            stated = {"True": "true", "10 days, 15:10:10": "255:10:10"}.get(stated, stated)
            padded = stated.zfill(5) if cells[key].get("number_format") == "00000" else stated
            assert result.good[0][key] == padded, (name, key)


def test_a_sheet_with_a_title_and_formulas(samples):
    mapping = """
        format: excel
        when: {from: Date, empty: false}
        fields: {day: {from: Date, type: date}, hours: {from: Sum, type: decimal}}
    """
    rows = run(mapping, (samples / "xlsx/timesheet-formulas.xlsx").read_bytes()).values
    assert (rows[0]["day"], sum(row["hours"] for row in rows)) == (date(2007, 5, 7), Decimal("8.25"))
