"""Marks for validators that accept more than their model says, so that the JSON Schemas accept it too."""

from collections.abc import Callable
from typing import Any

Schema = dict[str, Any]

TEXT: Schema = {"type": "string"}
SECRET: Schema = {"type": "secret"}  # Only a variable.


def typed_as[F: Callable[..., Any]](spellings: Callable[[Schema], list[Schema]]) -> Callable[[F], F]:
    """`spellings` gets the schema of what the validator returns, and gives those of what it takes."""

    def mark(validator: F) -> F:
        vars(validator)["spellings"] = spellings
        return validator

    return mark


def with_keys(read: Schema, **keys: Schema) -> Schema:
    return read | {"properties": read["properties"] | keys}


def _or_type(read: Schema) -> list[Schema]:
    kinds = [each["$ref"] for each in read["anyOf"]]
    return [{"typeOf": kinds}, *read["anyOf"]]


as_text = typed_as(lambda read: [TEXT])
or_text = typed_as(lambda read: [TEXT, read])
or_type = typed_as(_or_type)  # A union's `type` alone stands for that member.
