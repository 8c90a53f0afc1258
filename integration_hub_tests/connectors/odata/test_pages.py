import json
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from integration_hub.connectors.odata.metadata import Metadata
from integration_hub.connectors.odata.pages import Layout, split
from integration_hub.errors import DataError
from integration_hub.sandbox.http import Response
from integration_hub_tests.connectors.http.scripted import Scripted, connect

CSDL = b"""<Edmx><DataServices><Schema Namespace="Long.Name" Alias="T">
<EnumType Name="Side"><Member Name="Sell" Value="9"/><Member Name="Buy" Value="1"/></EnumType>
<ComplexType Name="Line">
  <Property Name="amount" Type="Edm.Decimal"/><Property Name="day" Type="Edm.Date"/>
</ComplexType>
<EntityType Name="Base">
  <Key><PropertyRef Name="side"/><PropertyRef Name="id"/></Key>
  <Property Name="side" Type="T.Side"/><Property Name="id" Type="Edm.Int64"/>
</EntityType>
<EntityType Name="Row" BaseType="T.Base">
  <Property Name="text" Type="Edm.String"/><Property Name="amount" Type="Edm.Decimal"/>
  <Property Name="cents" Type="Edm.Decimal" Precision="5" Scale="2"/>
  <Property Name="at" Type="Edm.DateTimeOffset"/><Property Name="day" Type="Edm.Date"/>
  <Property Name="flag" Type="Edm.Boolean"/>
  <Property Name="lines" Type="Collection(T.Line)"/><Property Name="first" Type="T.Line"/>
</EntityType>
<EntityContainer><EntitySet Name="rows" EntityType="T.Row"/></EntityContainer>
</Schema></DataServices></Edmx>"""
LAYOUT = Layout(Metadata(CSDL)["rows"], None, ["lines", "first"], date(1900, 1, 1))


def parse(*rows):
    return LAYOUT.parse(split(f'{{"value":[{",".join(rows)}]}}'.encode()).value).to_pylist()


@pytest.mark.slow
@given(
    st.integers(-(10**90), 10**90) | st.integers(-(10**25), 10**25),
    st.integers(-45, 25),
    st.sampled_from("fE"),
)
def test_a_number_is_exact_or_an_error(digits, exponent, style):
    number = Decimal(f"{digits}E{exponent}")
    whole, _, fraction = format(number, "f").partition(".")
    fits = len(whole.lstrip("-0")) <= 18 and len(fraction.rstrip("0")) <= 20
    for text in (format(number, style), f'"{number:{style}}"'):
        row = f'{{"amount":{text},"lines":[{{"amount":{text}}}]}}'
        if fits:
            (parsed,) = parse(row)
            assert parsed["amount"] == parsed["lines"][0]["amount"] == number
        else:
            with pytest.raises(DataError):
                parse(row)


@pytest.mark.parametrize(
    "text", [str(2**256 + 5), f"{2**236}.0", f"{2**256 + 5}e-20", "1E+256", "1E+999999999"]
)
def test_a_number_that_would_wrap_to_a_small_one_is_an_error(text):
    for spelt in (text, f'"{text}"'):
        with pytest.raises(DataError):
            parse(f'{{"amount":{spelt}}}')


@pytest.mark.slow
@given(st.lists(st.text(), min_size=1), st.booleans())
def test_text_is_untouched(texts, escaped):
    rows = [json.dumps({"text": text}, indent=1, ensure_ascii=escaped) for text in texts]
    assert [row["text"] for row in parse(*rows)] == texts


@pytest.mark.parametrize(
    ("name", "wire", "value"),
    [
        ("id", '"9007199254740993"', 9007199254740993),
        ("text", "420", "420"),
        ("at", '"2027-01-01T00:00:00.1234560Z"', datetime(2027, 1, 1, 0, 0, 0, 123456, UTC)),
        ("at", '"2027-01-01T00:00:40.2500004Z"', datetime(2027, 1, 1, 0, 0, 40, 250000, UTC)),
        ("at", '"2027-01-01T00:59:59.999999999+01:00"', datetime(2026, 12, 31, 23, 59, 59, 999999, UTC)),
        ("at", '"9999-12-31T23:59:59.9999999Z"', datetime.max.replace(tzinfo=UTC)),
        ("at", '"2027-01-01T08:00:00+08:00"', datetime(2027, 1, 1, tzinfo=UTC)),
        ("at", '"1900-01-01T12:00:00Z"', None),
        ("at", '"1900-01-01T00:00:00Z"', None),
        ("day", '"1900-01-01T12:00:00Z"', None),
        ("day", '"2026-07-30T12:00:00Z"', date(2026, 7, 30)),
        ("first", '{"day":"1900-01-01","amount":1}', {"amount": 1, "day": None}),
        ("lines", "[]", []),
        ("lines", "null", None),
    ],
)
def test_other_spellings(name, wire, value):
    assert [row[name] for row in parse("{}", f'{{"{name}":{wire}}}', "{}")] == [None, value, None]


@pytest.mark.parametrize(
    "pair",
    [
        '"cents":1.005',
        '"cents":1000',
        '"at":"2027-01-01T00:00:00"',
        '"day":"2027-02-30"',
        '"day":"2027-02-03T23:00:00Z"',
        '"amount":"1,5"',
        '"amount":true',
        '"flag":"yes"',
        '"lines":[{"amount":1},{"amount":1e30}]',
    ],
)
def test_a_value_that_does_not_fit_is_named_with_its_row(pair):
    with pytest.raises(DataError, match=r"rows\(id=7\): .*\w+ is .+ does not fit"):
        parse('{"id":6}', f'{{"id":7,{pair}}}', '{"id":8}')


def test_lines_that_are_not_objects_are_quoted_in_the_error():
    with pytest.raises(DataError, match=r"expected a JSON object for each row, and received '\[\{\}\]'"):
        parse('{"id":7,"lines":"[{}]"}')


def test_a_row_of_several_megabytes():
    lines = ",".join(f'{{"amount":{number}.01,"padding":"{"x" * 2000}"}}' for number in range(2000))
    (row,) = parse(f'{{"lines":[{lines}]}}')
    assert [line["amount"] for line in row["lines"]] == [Decimal(f"{number}.01") for number in range(2000)]


@pytest.mark.parametrize("body", [b"{}", b'{"value":null}', b'{"value":[{}', b""])
def test_what_is_not_a_page_is_not_an_empty_page(body):
    with pytest.raises(ValueError, match=r"value|truncated"):
        split(body)


def test_paging_by_a_key_with_an_enum_uses_no_order_on_it():
    login = Response(200, b"{}", {"Set-Cookie": "B1SESSION=a-session"})
    first = Response(200, b'{"value":[{"side":"Buy","id":4}],"odata.nextLink":"rows?$skip=1"}')
    with Scripted(login, Response(200, CSDL), first, Response(200, b'{"value":[]}')) as server:
        auth = {"type": "basic", "user": "hub", "password": "a-password"}
        with connect(
            {"type": "sap_b1", "url": server.origin, "auth": auth, "companies": {"a": "A"}}
        ) as client:
            list(client.read("rows", "a"))
            assert server.requests[-1].query == {
                "$orderby": "side,id",
                "$filter": "(side eq 'Sell') or (side eq 'Buy' and id gt 4)",
            }
