"""The JSON reader beside a plain reading of the same text with the standard library."""

import json
import random
import threading

import pytest

from integration_hub.mapping.formats import json_text
from integration_hub_tests.mapping import irregular
from integration_hub_tests.mapping.helpers import collect, mapper, run


def path(rng, most):
    return tuple(rng.choices([*"aaabbc*", *irregular.KEYS], k=rng.randint(1, most)))


def written(steps):
    return "/".join(step if step == "*" else f"'{step}'" for step in steps) or "."


@pytest.mark.parametrize("seed", range(25))
def test_irregular_json_reads_as_the_standard_library_sees_it(seed):
    rng = random.Random(seed)
    each, paths = rng.choice([(), (), ("a",), ("*",), ("a", "b")]), [path(rng, 3) for _ in range(4)]
    children = {f"c{n}": {"each": written(steps), "fields": {"value": "."}} for n, steps in enumerate(paths)}
    fields = {"first": {"from": "a", "several": "first"}, "last": {"from": "b", "several": "last"}}
    mapping = {"format": "json", "each": "/" + written(each), "fields": fields, "children": children}
    payloads = [irregular.payload(rng) for _ in range(12)]
    expected = [
        [
            {
                "first": irregular.shown((irregular.matches([node], "a") or [None])[0]),
                "last": irregular.shown((irregular.matches([node], "b") or [None])[-1]),
            }
            | {
                name: [{"value": irregular.shown(match)} for match in irregular.matches([node], steps)]
                for name, steps in zip(children, paths, strict=True)
            }
            for node in irregular.matches(irregular.top_values(payload), each)
        ]
        for payload in payloads
    ]
    for window, count in [(None, 12), (rng.choice([40, 300]), 1)]:
        documents = collect(mapper(json.dumps(mapping), window=window), *payloads[:count]).documents
        for index, wanted in enumerate(expected[:count]):
            got = [document.values for document in documents if document.payload == index]
            # The values of a repeated key come together only within one window.
            order = repr if window and each else lambda _: 0
            assert sorted(got, key=order) == sorted(wanted, key=order), payloads[index]


def test_wide_and_deep_records():
    wide = {f"k{n}": str(n) for n in range(300)}
    mapping = {"format": "json", "fields": {name: name for name in wide} | {"deep": "/".join(["d"] * 200)}}
    deep = "end"
    for _ in range(199):
        deep = {"d": [deep] if deep == "end" else deep}
    payload = json.dumps([wide | {"d": deep}, dict(reversed(wide.items()))])
    assert collect(mapper(json.dumps(mapping)), payload).values == [
        wide | {"deep": "end"},
        wide | {"deep": None},
    ]


def test_a_number_of_any_length_keeps_its_text():
    numbers = ["-0", "1E400", "9" * 5000]
    values = run("format: json\nfields: {n: .}", f"[{','.join(numbers)}]").values
    assert [row["n"] for row in values] == numbers


def test_a_key_repeated_far_from_the_first_is_still_seen():
    payload = f'{{"shop": "north", "orders": [{", ".join(["""{"id": 1}"""] * 30)}], "shop": "south"}}'
    mapping = "format: json\neach: /orders\nfields: {id: id, shop: /shop}"
    assert run(mapping, payload).good == []


def test_values_that_touch_at_the_top_stay_apart():
    values = run("format: json\nfields: {n: .}", 'null1"a"true\n' * 4).values
    assert [row["n"] for row in values] == ["1", "a", "true"] * 4


def damaged(rng, text):
    at = rng.randrange(len(text))
    extra = rng.choice([*'"\\,:[]{}0-.e\n\x01', "\\u12", "NaN", "tru", "/**/", "'", "\f", "\u00a0"])
    return text[:at] + rng.choice(["", text[at + 1 :], extra + text[at:], extra + text[at + 1 :]])


def line_of_the_fault(text):
    """None where the standard library reads it all, and finds only what JSON and Unicode allow."""
    decoder, at = json.JSONDecoder(parse_int=str, parse_float=str, object_pairs_hook=list), 0
    try:
        while (at := json.decoder.WHITESPACE.match(text, at).end()) < len(text):
            value, at = decoder.raw_decode(text, at)
            json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except json.JSONDecodeError as error:
        return error.lineno
    except ValueError:
        return 0
    return None


@pytest.mark.parametrize("seed", range(8))
def test_damaged_json_is_refused_where_the_standard_library_refuses_it(seed):
    rng = random.Random(seed)
    mapping = """
    format: json
    each: /a
    allow_empty: true
    fields: {v: {from: '*', several: first}}
    """
    whole, streamed = mapper(mapping), mapper(mapping, window=rng.choice([64, 200]))
    texts = [damaged(rng, irregular.payload(rng)) for _ in range(60)]
    together = collect(whole, *texts).problems
    for index, text in enumerate(texts):
        line = line_of_the_fault(text)
        readings = [[problem for problem in together if problem.payload == index]]
        readings += [collect(streamed, text).problems] if index < 6 else []
        for problems in readings:
            places = [problem.place for problem in problems if "not valid JSON" in problem.reason]
            assert len(places) == (line is not None), text
            # A broken true, false or null is noticed where it should have ended.
            late = line and any("invalid character" in problem.reason for problem in problems)
            assert not line or places == [f"line {line}"] or (late and places == [f"line {line + 1}"]), text


def test_a_stray_quote_is_not_taken_for_a_document_that_is_too_large(monkeypatch):
    monkeypatch.setattr(json_text, "MAX_DOCUMENT", 500)
    payload = '[{"v": 1},\n{"v": "5" disk"},\n' + '{"v": 2},\n' * 200 + "{}]"
    refusal = collect(mapper("format: json\nfields: {v: v}", window=64), payload).refusal
    assert refusal.startswith("line 2: ")
    assert '"5" disk' in refusal


@pytest.mark.parametrize("shift", [0, 1, 2, 3])
def test_escapes_at_every_border(shift):
    """Of the index's words of 64 bytes, and of the windows, which also cut characters in two."""
    values = [f"{'x' * n}{end}" for n in range(shift, 200, 4) for end in ("\\", '\\"', '\\\\"]', "😀", "\0")]
    lines = (json.dumps({"v": value}, ensure_ascii=bool(n % 2)) for n, value in enumerate(values))
    payload = "\ufeff" + "\r\n".join(lines)
    for window in (None, 1500 + shift):
        made = mapper("format: json\nfields: {v: v}", window=window)
        assert [row["v"] for row in collect(made, payload).values] == values


@pytest.mark.parametrize(
    ("payload", "expected"),
    [
        ('[{"a":1,"b":2},{"b":3,"a":4}]', ["12", "43"]),
        ('[{"a":1,"b":2},{"\\u0061":3,"b":4}]', ["12", "34"]),
        ('[{"a":1,"b":2},{"ab":3,"":4},{"a":5,"b":6}]', ["12", "56"]),
        ('[{"a":1},{"b":2,"a":3,"b":2}]', ["1", "32"]),
        ('[{"a":1,"a":2},{"a":3,"a":3}]', ["3"]),
    ],
)
def test_objects_that_only_seem_alike(payload, expected):
    rows = run("format: json\nfields: {a: a, b: b}", payload).good
    assert [row["a"] + (row["b"] or "") for row in rows] == expected


def test_nesting_is_read_up_to_its_limit():
    mapping = "format: json\nfields: {v: v}"
    assert run(mapping, "[" * 255 + '{"v": "[[{{"}' + "]" * 255).values == [{"v": "[[{{"}]
    assert "nested more than 256" in run(mapping, "[" * 256 + '{"v": 1}' + "]" * 256).refusal


def test_a_refused_payload_is_no_longer_being_read():
    mapping = "format: json\nfile: {fields: {n: {from: /0, required: true}}}\nfields: {v: v}"
    before = set(threading.enumerate())
    assert "required" in collect(mapper(mapping, window=64), '{"v": 1}\n' * 100).refusal
    assert set(threading.enumerate()) <= before
