"""A payload that cannot be read is refused with its real cause, and with a setting that works."""

import gzip

import pytest

from integration_hub_tests.mapping.helpers import collect, mapper, run, workbook

ORDER = "<Order><ID>ä</ID></Order>"
PAYLOADS = {
    "gzip": (gzip.compress(b"ID\n1\n"), "compressed with gzip"),
    "pdf": (b"%PDF-1.7\n%\xe2\xe3\n", "a PDF file"),
    "xls": (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(50), "an .xls workbook or has a password"),
    "html": (b"<!DOCTYPE html>\n<html><meta charset=utf-8>502</html>", "an HTML page"),
    "excel": (workbook(["ID"], [1]), "Set format: excel"),
    "xml": (ORDER.encode(), "Set format: xml"),
    "json": (b'[{"ID": 1}]', "Set format: json"),
}


def build_mapping(format_type, settings=""):
    return f"format: {{type: {format_type}, {settings}}}\nfields: {{id: ID}}"


def declare(encoding):
    return f'<?xml version="1.0" encoding="{encoding}"?>\n{ORDER}'


@pytest.mark.parametrize("window", [None, 8])
@pytest.mark.parametrize(
    ("format_type", "content"),
    [(name, content) for name in ("csv", "json", "xml", "excel") for content in PAYLOADS if content != name],
)
def test_a_payload_of_another_format_is_named(format_type, content, window):
    payload, cause = PAYLOADS[content]
    refusal = collect(mapper(build_mapping(format_type), window=window), payload).refusal
    assert cause in refusal
    assert "encoding" not in refusal


@pytest.mark.parametrize(
    ("format_type", "payload", "cause", "settings"),
    [
        ("xml", declare("utf-16").encode(), "names an encoding that the bytes are not in", "encoding: utf-8"),
        ("xml", declare("ANSI").encode("cp1252"), "Unsupported encoding: ANSI", "encoding: cp1252"),
        ("xml", ORDER.encode("cp1252"), "not in the expected encoding", "encoding: cp1252"),
        ("xml", ORDER.encode("utf-16-le"), "NUL characters", "encoding: utf-16le"),
        ("json", '{"ID": "\\u00e4"}'.encode("utf-16-le"), "NUL characters", "encoding: utf-16le"),
        ("csv", "ID\nä\n".encode("utf-16"), "not utf-8 text", "encoding: utf-16"),
        ("csv", "ID^N\nä^1\n".encode(), "set delimiter", "delimiter: ^"),
    ],
    ids=range(7),
)
def test_the_named_setting_makes_a_payload_readable(format_type, payload, cause, settings):
    refusal = run(build_mapping(format_type), payload).refusal
    name, value = settings.split(": ")
    assert cause in refusal
    assert f"set {name} in the format" in refusal.lower()
    assert value in refusal
    assert run(build_mapping(format_type, settings), payload).values == [{"id": "ä"}]


@pytest.mark.parametrize(
    ("format_type", "payload", "cause"),
    [
        ("xml", "\n" + declare("UTF-8"), "an empty line or another document comes before <?xml"),
        ("xml", ORDER * 2, "more follows the root element"),
        ("xml", "ID,N\n1,2\n", "does not start with an element. Check format"),
        ("xml", "<Order><ID>A & B</ID></Order>", "must be written as &amp;"),
        ("xml", "<Order><Encoding></Order>", "tag mismatch: Encoding"),
        ("xml", "<Order><depth></Order>", "tag mismatch: depth"),
        ("excel", "ID,N\n1,2\n", "Set format: csv"),
        ("excel", " \n", "the payload is empty"),
        ("csv", "1,2\n3,4\n", "set header: false"),
    ],
)
def test_a_parser_error_names_its_cause(format_type, payload, cause):
    assert cause in run(build_mapping(format_type), payload).refusal
