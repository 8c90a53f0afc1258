"""Classifies a web API's response by its body, since many APIs report a failure with status 200."""

import codecs
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa

from integration_hub.config.mapping import Condition
from integration_hub.config.routes.export_targets import Deliver, split_response_path
from integration_hub.connectors.http import Answer
from integration_hub.connectors.http.answer import exact_json
from integration_hub.errors import DataError, HubError, TransientError, UnknownOutcomeError
from integration_hub.mapping.fields.conditions import holds
from integration_hub.mapping.fields.numbers import PLAIN
from integration_hub.mapping.rows import Column

# GraphQL error codes that stand for the statuses 500 and 429. Any other error rejects the request.
_ERROR_CLASSES = {"INTERNAL_SERVER_ERROR": UnknownOutcomeError, "THROTTLED": TransientError}


def classify_response(deliver: Deliver, response: Answer) -> type[HubError] | None:
    """Return the error class that the body stands for, or None if the status decides."""
    if response.status >= 500:  # The request may have been applied, whatever the body says.
        return None
    body = _parse_body(response)
    if deliver.retry_when and _evaluate_condition(deliver.retry_when, body):
        return TransientError
    if response.status >= 300:
        return None
    errors = [] if deliver.ignore_errors else _find_errors(body)
    codes = list(_find_values(errors, ("extensions", "code")))
    for code, error_class in _ERROR_CLASSES.items():
        if code in codes:
            return error_class
    if errors or (deliver.error_when and _evaluate_condition(deliver.error_when, body)):
        return DataError
    return None


def _parse_body(response: Answer) -> Any:
    """Return the body's JSON value, or its text if it is not JSON."""
    try:
        return exact_json(response.content.removeprefix(codecs.BOM_UTF8))
    except DataError:
        return response.content.decode(errors="replace")


def _find_errors(body: Any) -> list[Any]:
    """Return the non-empty top-level `errors`, and the `userErrors` of each GraphQL mutation."""
    if not isinstance(body, dict):
        return []
    errors = [value for name, value in body.items() if name.casefold() == "errors"]
    if isinstance(data := body.get("data"), dict):
        errors += _find_values(list(data.values()), ("userErrors",))
    return [error for error in errors if error and error != "0"]


def _find_values(node: Any, keys: Sequence[str]) -> Iterator[Any]:
    """Yield the values at a path. In a list, a numeric key is an index and any other searches all items."""
    if isinstance(node, list):
        if keys and keys[0].isdecimal():
            node, keys = node[int(keys[0]) :][:1], keys[1:]
        for item in node:
            yield from _find_values(item, keys)
    elif not keys:
        yield node
    elif isinstance(node, dict) and keys[0] in node:
        yield from _find_values(node[keys[0]], keys[1:])


def _evaluate_condition(condition: Condition, body: Any) -> bool:
    if condition.not_:
        return not _evaluate_condition(condition.not_, body)
    if parts := condition.all or condition.any:
        return (all if condition.all else any)(_evaluate_condition(part, body) for part in parts)
    values = list(_find_values(body, split_response_path(str(condition.from_)))) or [None]
    texts = [None if value in (None, {}) else str(value) for value in values]
    column = Column(pa.array(texts, pa.string()), pa.array([not isinstance(value, str) for value in values]))
    errors_by_row: dict[int, str] = {}
    # A value that cannot be tested, such as text against `above`, must not pass for a success.
    return bool(holds(condition, lambda _: column, PLAIN, errors_by_row).any() or errors_by_row)
