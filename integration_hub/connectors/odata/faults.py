"""The ERPs' error bodies."""

import re
from typing import Any

from lxml import etree

from integration_hub.connectors.http.answer import Answer
from integration_hub.errors import DataError

# It differs on every call, and would keep equal errors from being grouped.
_CORRELATION = re.compile(r"\s*CorrelationId:\s*[0-9a-f-]{36}\.?")


def fault(answer: Answer) -> tuple[str, str]:
    """The ERP's code and words, each empty where the body has none."""
    try:
        body = answer.json()
    except DataError:
        return _xml_fault(answer.content)
    error = body.get("error", body.get("odata.error")) if isinstance(body, dict) else None
    if isinstance(error, str):  # From a token endpoint.
        return error, str(body.get("error_description", ""))
    if not isinstance(error, dict):
        return "", str(body.get("Message", "")) if isinstance(body, dict) else ""
    code, messages = str(error.get("code") or ""), []
    while isinstance(error, dict):  # Finance & Operations puts the cause innermost.
        message: Any = error.get("message") or ""
        messages.append(str(message.get("value", "") if isinstance(message, dict) else message))
        error = error.get("innererror") or error.get("internalexception")
    return code, _CORRELATION.sub("", " ".join(dict.fromkeys(messages))).strip()


def reason(answer: Answer) -> str:
    code, message = fault(answer)
    return f"{message.rstrip('.')} ({code})".strip() if code else message


def _xml_fault(content: bytes) -> tuple[str, str]:
    try:
        root = etree.fromstring(content, etree.XMLParser(resolve_entities=False))
    except etree.XMLSyntaxError:
        return "", ""
    return root.findtext("{*}code", ""), root.findtext("{*}message", "")
