"""JSON Schemas of the definitions, from their models, so that editors can complete the YAML.

A setting's description is the comment on its field. Read only here, comments cost a run nothing.
"""

import ast
import inspect
import io
import tokenize
from copy import deepcopy
from datetime import timedelta
from functools import cache
from typing import Any

from pydantic import BaseModel, SecretStr, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from integration_hub.config.connections import Settings
from integration_hub.config.dataset import Dataset
from integration_hub.config.export_mapping import ExportMapping
from integration_hub.config.hub import HubFile
from integration_hub.config.mapping import Mapping
from integration_hub.config.routes import Route
from integration_hub.config.spellings import Schema

KINDS: dict[str, Any] = {
    "hub": HubFile,
    "connection": Settings,
    "mapping": Mapping | ExportMapping,
    "route": Route,
    "dataset": Dataset,
}
_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}
_VARIABLE = {
    "type": "object",
    "description": "Takes the value from this variable, in the environment or in .env.",
    "properties": {"env": {"type": "string"}},
    "required": ["env"],
    "additionalProperties": False,
}


def json_schema(kind: str) -> Schema:
    found = TypeAdapter(KINDS[kind]).json_schema(schema_generator=_AsTyped, ref_template="#/$defs/{model}")
    return {"$schema": "http://json-schema.org/draft-07/schema#", **found}


class _AsTyped(GenerateJsonSchema):
    """Describes what people may type, which is more than the models hold once it has been read."""

    def generate(self, schema: Any, mode: Any = "validation") -> Schema:
        found = super().generate(schema, mode)
        found.setdefault("$defs", {})["Variable"] = _VARIABLE
        loosened: Schema = _loosened(found, found["$defs"])
        return loosened

    def sort(self, value: Schema, parent_key: str | None = None) -> Schema:
        return value

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def tagged_union_schema(self, schema: Any) -> Schema:
        return self.get_flattened_anyof([self.generate_inner(each) for each in schema["choices"].values()])

    def function_before_schema(self, schema: Any) -> Schema:
        return _spellings(schema, self.generate_inner(schema["schema"]))

    def function_plain_schema(self, schema: Any) -> Schema:
        return _spellings(schema, {})

    def decimal_schema(self, schema: Any) -> Schema:
        return {"type": "number"}

    def encode_default(self, dft: Any) -> Any:
        if isinstance(dft, SecretStr):
            return dft.get_secret_value()
        if isinstance(dft, BaseModel):
            return None
        if isinstance(dft, timedelta):
            seconds = int(dft.total_seconds())
            return next(f"{seconds // size}{unit}" for unit, size in _UNITS.items() if not seconds % size)
        return super().encode_default(dft)

    def model_schema(self, schema: Any) -> Schema:
        found, model = super().model_schema(schema), schema["cls"]
        own = next(each for each in (*found.get("anyOf", ()), found) if "properties" in each)
        if "additionalProperties" in found:  # Beside a short form, it would refuse every key.
            own["additionalProperties"] = found.pop("additionalProperties")
        for name, field in model.model_fields.items():
            described = (_comments(base).get(name) for base in model.__mro__ if issubclass(base, BaseModel))
            if text := next(filter(None, described), None):
                own["properties"][field.alias or name]["description"] = text
        return found


def _spellings(validator: Any, read: Schema) -> Schema:
    respell = getattr(validator["function"]["function"], "spellings", None)
    ways = deepcopy(respell(read)) if respell else [read]  # pydantic writes defaults into them.
    return ways[0] if len(ways) == 1 else {"anyOf": ways}


def _loosened(part: Any, models: Schema) -> Any:
    """Any plain value may be a variable, and text may look like a number to an editor."""
    if isinstance(part, list):
        return [_loosened(each, models) for each in part]
    if not isinstance(part, dict) or part is _VARIABLE:
        return part
    if "typeOf" in part:
        types = [models[link.rpartition("/")[2]]["properties"]["type"] for link in part["typeOf"]]
        return {"enum": [name for each in types for name in each.get("enum") or [each["const"]]]}
    own = {key: _loosened(value, models) for key, value in part.items()}
    if own.get("type") not in ("string", "integer", "number", "boolean", "secret") or "const" in own:
        return own
    notes = {key: own.pop(key) for key in ("description", "default") if key in own}
    if own["type"] == "string" and "enum" not in own:
        own = {"type": ["string", "number", "boolean"]}
    variable = {"$ref": "#/$defs/Variable"}
    return notes | {"anyOf": [variable] if own["type"] == "secret" else [own, variable]}


@cache
def _comments(model: type[BaseModel]) -> dict[str, str]:
    """For each field, the comment beside it, or else those on the lines above."""
    source = inspect.getsource(model) if model is not BaseModel else "class Base: ..."
    beside: dict[int, str] = {}
    alone: dict[int, str] = {}
    for token in tokenize.generate_tokens(io.StringIO(source).readline):
        text = token.string.lstrip("# ")
        if token.type == tokenize.COMMENT and not text.startswith(("noqa", "type: ignore")):
            (alone if token.line.lstrip().startswith("#") else beside)[token.start[0]] = text
    found = {}
    for node in ast.iter_child_nodes(ast.parse(source).body[0]):
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name):
            first = node.lineno
            while first - 1 in alone:
                first -= 1
            above = " ".join(alone[line] for line in range(first, node.lineno))
            found[node.target.id] = beside.get(node.end_lineno or 0) or above
    return found
