"""Writes docs/reference.md from the models and the commands."""

import json
import re
from pathlib import Path

import typer

from integration_hub.cli.main import app
from integration_hub.config.schema import KINDS, json_schema

PAGE = Path(__file__).parents[2] / "docs" / "reference.md"
TOP = """\
# Reference

Every setting and command. [Projects](projects.md) has the rules of the YAML, and the other pages explain how
settings work together. `python -m integration_hub_tests.manual.reference` writes this page from the models.
"""
WORDS = {"number": "number", "integer": "whole number", "boolean": "`true`, `false`", "object": "keys"}
TITLES = {"HubFile": "hub.yaml", "SapB1Settings": "SAP Business One connection", "_Company": "Company"}
TITLES |= {"AzureFilesSettings": "Azure Files connection", "ServiceBusSettings": "Service Bus connection"}
TITLES |= {"BusinessCentralSettings": "Business Central connection"}
TITLES |= {"FinanceOperationsSettings": "Finance and Operations connection"}
CAPITALS = re.compile(r"\b(sql|csv|xml|json|http|sftp|api|hmac)\b", re.IGNORECASE)


def cell(text):
    return text.replace("|", "\\|").replace("$", "\\$").replace("<", "&lt;")


def members(schema):
    """The alternatives of a schema, however they are nested."""
    return [one for each in schema["anyOf"] for one in members(each)] if "anyOf" in schema else [schema]


def keys_of(model):
    return next(each for each in members(model) if "properties" in each)


class Settings:
    """A section for each model, where it is first met."""

    def __init__(self):
        self.titles = {}
        self.lines = []

    def add(self, kind):
        schema = json_schema(kind)
        self.kind, self.models, self.due = kind, schema["$defs"], []
        self.lines += ["", f"## {kind.capitalize()}" + "s" * (kind != "hub")]
        if "properties" in schema:
            self.link(schema)
        else:
            self.lines += ["", f"One of: {self.takes(schema)}."]
        while self.due:
            self.section(*self.due.pop(0))

    def link(self, model):
        identity = model["title"], *keys_of(model)["properties"]
        if identity not in self.titles:
            words = re.sub(r"(?<=.)([A-Z])", r" \1", model["title"]).capitalize()
            words = CAPITALS.sub(lambda found: found[0].upper(), words.replace(" settings", " connection"))
            title = TITLES.get(model["title"], words)
            taken = title in self.titles.values()
            self.titles[identity] = f"{title} of a {self.kind}" if taken else title
            self.due.append((self.titles[identity], model))
        title = self.titles[identity]
        return f"[{title}](#{title.lower().replace(' ', '-').replace('.', '')})"

    def takes(self, schema):
        ways = [each for each in members(schema) if each.get("type") != "null"]
        plain = [each for each in ways if not each.get("$ref", "").endswith("/Variable")]
        lists = [each for each in plain if each.get("type") == "array"]
        if lists and (single := [each for each in plain if each not in lists]):
            return self.takes({"anyOf": single}) + "; or a list"
        return ", ".join(dict.fromkeys(filter(None, map(self.one, plain)))) or "`{env: NAME}`"

    def one(self, schema):
        if "$ref" in schema:
            model = self.models[schema["$ref"].rpartition("/")[2]]
            short = [each for each in members(model) if "properties" not in each]
            return ", ".join([self.takes({"anyOf": short})] * bool(short) + [self.link(model)])
        if values := schema.get("enum") or [schema.get("const")] * ("const" in schema):
            return ", ".join(f"`{value}`" if value.isidentifier() else f'`"{value}"`' for value in values)
        if schema["type"] == "array":
            return f"a list of: {self.takes(schema['items'])}"
        if each := schema.get("additionalProperties") or next(
            iter(schema.get("patternProperties", {}).values()), None
        ):
            return f"by name: {self.takes(each)}"
        return (
            "text"
            if isinstance(schema["type"], list)
            else ""
            if "required" in schema
            else WORDS[schema["type"]]
        )

    def section(self, title, model):
        own = keys_of(model)
        self.lines += ["", f"### {title}", "", "| Key | Takes | Default | Meaning |", "|---|---|---|---|"]
        first = sorted(own["properties"], key=lambda key: (key != "direction", key != "type"))
        for key in first:
            schema = own["properties"][key]
            default = schema.get("default")
            shown = "" if default in (None, "", [], {}) else f"`{spelt(default)}`"
            shown = "required" if key in own.get("required", ()) else shown
            self.lines.append(
                f"| `{key}` | {self.takes(schema)} | {shown} | {cell(schema.get('description', ''))} |"
            )


def spelt(default):
    if isinstance(default, list):
        return ", ".join(default)
    return default if isinstance(default, str) and default.strip() else json.dumps(default).removesuffix(".0")


def commands(command, name="ihub"):
    for word, each in getattr(command, "commands", {}).items():
        if not hasattr(each, "commands") or each.invoke_without_command:
            words = [
                p.opts[0] if p.param_type_name == "option" else (p.metavar or p.name.upper())
                for p in each.params
            ]
            arguments = "".join(f" {word}" for word in words if not word.startswith("-"))
            options = " ".join(f"`{word}`" for word in words if word.startswith("-"))
            summary = " ".join(each.help.split("\n\n")[0].split())
            yield f"| `{name} {word}{arguments}` | {options} | {cell(summary)} |"
        yield from commands(each, f"{name} {word}")


def page():
    settings = Settings()
    for kind in KINDS:
        settings.add(kind)
    table = ["| Command | Options | Does |", "|---|---|---|", *commands(typer.main.get_command(app))]
    return "\n".join(
        [TOP, "## Commands", "", "`--help` explains each option.", "", *table, *settings.lines, ""]
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
