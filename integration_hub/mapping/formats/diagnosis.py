"""Names the cause when a payload that could not be read is not in the mapping's format at all.

This only words an error. No payload is read in another way because of it.
"""

import re
from dataclasses import replace

from integration_hub.config.mapping.formats import Format
from integration_hub.mapping.batch import Problem

HEAD_SIZE = 256

_TEXT_FORMATS = ("csv", "fixed", "json", "jsonl")
_ALL_FORMATS = (*_TEXT_FORMATS, "xml", "excel")
_START = rb"(?:\xef\xbb\xbf)?\s*"
# The first bytes, the formats that cannot read such a payload, and the reason.
_CAUSES = [
    (rb"\s{0,%d}\Z" % (HEAD_SIZE - 1), ("xml", "excel"), "the payload is empty"),
    (rb"\x1f\x8b", _ALL_FORMATS, "the payload is compressed with gzip. Unpack it first"),
    (rb"%PDF-", _ALL_FORMATS, "the payload is a PDF file, which a mapping cannot read"),
    (
        rb"\xd0\xcf\x11\xe0",
        _ALL_FORMATS,
        "the payload is an .xls workbook or has a password. format: excel reads .xlsx without one",
    ),
    (
        rb"PK\x03\x04",
        (*_TEXT_FORMATS, "xml"),
        "the payload is a workbook or a ZIP archive. Set format: excel, or unpack it first",
    ),
    (
        _START + rb"(?i:<!doctype html|<html)",
        _ALL_FORMATS,
        "the payload is an HTML page, such as a server's error page, which a mapping cannot read",
    ),
    (_START + rb"<[?!A-Za-z]", (*_TEXT_FORMATS, "excel"), "the payload looks like XML. Set format: xml"),
    (
        _START + rb'[\[\s]*\{\s*"',
        ("csv", "fixed", "xml", "excel"),
        "the payload looks like JSON. Set format: json",
    ),
    (rb"[^\0-\x08]+\Z", ("excel",), "the payload is text, and no workbook. Set format: csv or fixed"),
]
# The parsers report these as errors of syntax. They apply only where the format does not set `encoding`.
_ENCODING_CAUSES = [
    (
        rb"(?!<\0\?)(?:[^\0]\0){3}",
        (*_TEXT_FORMATS, "xml"),
        "the text is full of NUL characters. Set encoding in the format, such as utf-16le",
    ),
    (
        rb"""(?i:<\?xml[^>]*encoding\s*=\s*["']utf-?(?:16|32))""",
        ("xml",),
        "the XML declaration names an encoding that the bytes are not in. Set encoding in the format: utf-8",
    ),
]


def explain_problem(problem: Problem, head: bytes, settings: Format) -> Problem:
    """`problem` is why a payload could not be read, and `head` its first `HEAD_SIZE` bytes."""
    causes = _CAUSES if "encoding" in settings.model_fields_set else [*_CAUSES, *_ENCODING_CAUSES]
    for pattern, formats, reason in causes:
        if settings.type in formats and re.match(pattern, head):
            return replace(problem, place="", value=None, reason=reason)
    return problem
