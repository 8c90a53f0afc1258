"""Business Central's data formats and transformation rules, as field settings."""

import re
from typing import Any

from babel import Locale, UnknownLocaleError
from babel.numbers import get_decimal_symbol, get_group_symbol

from integration_hub.mapping.drafts.writing import Spec

TYPES = {"1": "date", "2": "decimal", "3": "datetime", "4": "boolean"}

_ALPHANUMERIC = {"regex": {"find": r"[\W_]+"}}
# These are exported by name alone.
_BUILT_IN: dict[str, Spec] = {
    "UPPERCASE": {"transform": ["upper"]},
    "LOWERCASE": {"transform": ["lower"]},
    "TITLECASE": {"transform": ["title"]},
    "TRIM": {"transform": ["trim"]},
    "FOURTH_TO_SIXTH_CHAR": {"transform": [{"substring": "4-6"}]},
    "YYYYMMDD_DATE": {"type": "date", "format": "yyyyMMdd"},
    "YYYYMMDDHHMMSS_FMT": {"type": "datetime", "format": "yyyyMMddHHmmss"},
    "ALPHANUMERIC_ONLY": {"transform": [_ALPHANUMERIC]},
    "DK_DECIMAL_FORMAT": {"type": "decimal", "decimal": ",", "thousands": "."},
    "US_DATE_FORMAT": {"type": "date", "format": "M/d/yyyy"},
    "US_DATETIME_FORMAT": {"type": "datetime", "format": "M/d/yyyy h:mm:ss tt"},
    "DELETE_NOTPROVIDED": {"transform": [{"replace": {"find": "NOTPROVIDED"}}]},
}
_SIMPLE = {"0": "upper", "1": "lower", "2": "title", "3": "trim", "7": _ALPHANUMERIC}
_WITHOUT_EQUAL = {"11": "custom code", "13": "a look-up in a table", "15": "a part of a date"}


class NoEqualError(Exception):
    """Says what a mapping cannot express."""


def unescaped(text: str | None) -> str:
    return (text or "").replace("&#032;", " ")


def typed(kind: str, pattern: str | None, culture: str | None) -> Spec:
    try:
        locale = Locale.parse(culture, sep="-") if culture else None
    except UnknownLocaleError, ValueError:
        raise NoEqualError(f"the culture {culture}") from None
    spec: Spec = {"type": kind}
    if kind == "decimal" and locale:
        spec["decimal"] = get_decimal_symbol(locale)
        if (thousands := get_group_symbol(locale)) in (".", ","):
            spec["thousands"] = thousands
    if kind in ("date", "datetime") and pattern:
        spec["format"] = pattern
    elif (
        kind == "date"
        and locale
        and "/" in (short := locale.date_formats["short"].pattern)
        and short[0] != "y"
    ):
        spec["format"] = "M/d/yyyy" if short[0] == "M" else "d/M/yyyy"
    return spec


def rule_settings(code: str, rules: dict[str, Any]) -> Spec:
    """The settings for a rule and for those that it chains to."""
    spec: Spec = {}
    done = set()
    while code and code not in done:
        done.add(code)
        rule = rules.get(code)
        if rule is not None and (rule.findtext("TransformationType") or "").strip():
            settings = _rule(rule)
        elif code.upper() in _BUILT_IN:
            settings = _BUILT_IN[code.upper()]
        else:
            raise NoEqualError(f"the rule {code}, which the export does not describe")
        if "type" in spec and "transform" in settings:
            raise NoEqualError(f"the rule {code}, which changes text after it was read as {spec['type']}")
        steps = [*spec.get("transform", ()), *settings.get("transform", ())]
        spec |= settings | ({"transform": steps} if steps else {})
        code = "" if rule is None else rule.findtext("NextTransformationRule") or ""
    return spec


def _rule(rule: Any) -> Spec:
    def value(name: str) -> str:
        return unescaped(rule.findtext(name))

    kind, find = value("TransformationType").strip(), value("FindValue")
    if kind in _SIMPLE:
        return {"transform": [_SIMPLE[kind]]}
    if kind == "4" and value("StartPosition").isdecimal() and (start := int(value("StartPosition"))):
        length = int(value("Length")) if value("Length").isdecimal() else 0
        return {"transform": [{"substring": f"{start}-{start + length - 1 if length else ''}"}]}
    if kind == "5":
        return {"transform": [{"replace": {"find": find, "with": value("ReplaceValue")}}]}
    if kind == "6":
        replacement = re.sub(
            r"\$(\d+)|\$\{(\w+)\}", r"\\g<\1\2>", value("ReplaceValue").replace("\\", "\\\\")
        )
        return {"transform": [{"regex": {"find": _expression(find), "with": replacement}}]}
    if kind == "10":
        return {"transform": [{"extract": _expression(find)}]}
    if name := {"8": "date", "9": "decimal", "12": "datetime"}.get(kind):
        return typed(name, value("DataFormat"), value("DataFormattingCulture"))
    if kind == "14" and (step := re.fullmatch(r"1(?:[.,]0*)?|0[.,](0*1)0*", value("Precision"))):
        direction = {">": {"rounding": "up"}, "<": {"rounding": "down"}}.get(value("Direction"), {})
        return {"type": "decimal", "round": len(step[1] or "")} | direction
    if kind == "16":
        return {"type": "datetime", "format": "unix"}
    raise NoEqualError(
        f"the rule {value('Code')}, which is {_WITHOUT_EQUAL.get(kind, 'not exported in full')}"
    )


def _expression(pattern: str) -> str:
    """.NET names a group with (?<name>, and Python with (?P<name>."""
    return re.sub(r"\(\?<(?=\w)", "(?P<", pattern)
