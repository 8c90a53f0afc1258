"""Reads a project's `definitions/` folder, and gathers every problem instead of stopping at the first."""

import os
import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from collections.abc import Mapping as Named
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from pydantic import TypeAdapter

from integration_hub.config import checks
from integration_hub.config.base import Loading, suggest
from integration_hub.config.connections import Connection, settings_model
from integration_hub.config.dataset import Dataset
from integration_hub.config.definitions import Definitions
from integration_hub.config.export_mapping import ExportMapping, is_export_mapping
from integration_hub.config.hub import Hub, HubFile
from integration_hub.config.mapping import Mapping
from integration_hub.config.problems import DefinitionsError, KeyPath, Problem
from integration_hub.config.routes import Route
from integration_hub.config.source import Source
from integration_hub.errors import SetupError

_YAML = (".yaml", ".yml")
_ENDINGS = {"connection": _YAML, "mapping": _YAML, "route": _YAML, "dataset": _YAML, "lookup": (".csv",)}
_ENTRIES = ("hub.yaml", "code", *(f"{kind}s" for kind in _ENDINGS))
# Ids and company names become Dagster names and parts of paths.
MAX_ID = 100
_NAME = re.compile(rf"[A-Za-z0-9][A-Za-z0-9_-]{{0,{MAX_ID - 1}}}")
_NAME_RULE = f"Use letters, digits, _ and -, up to {MAX_ID} of them, and start with a letter or digit."


def read_environment(root: Path) -> Named[str, str]:
    """The process's variables, over those in the project's `.env`."""
    try:
        stored = dotenv_values(root / ".env", interpolate=False, encoding="utf-8-sig")
    except UnicodeDecodeError:  # Its own words would quote the secrets.
        raise SetupError(f"{root / '.env'} is not UTF-8 text. Save the file as UTF-8.") from None
    return ChainMap(os.environ, {name: value for name, value in stored.items() if value is not None})


def load_definitions(root: Path, environment: Named[str, str]) -> Definitions:
    """Needs no network and no secret. Raises a DefinitionsError that lists all problems."""
    return _Loader(require_project(root), environment).load()


def require_project(root: Path) -> Path:
    if not (root / "definitions").is_dir():
        raise SetupError(f"{root} has no definitions folder. Change to a project, or start one: ihub init")
    return root


class _Loader:
    def __init__(self, root: Path, environment: Named[str, str]) -> None:
        self._root = root
        self._folder = root / "definitions"
        self._environment = environment
        self._problems: list[Problem] = []
        self._sources: dict[tuple[str, str], Source] = {}
        self._paths = {kind: self._list(kind) for kind in _ENDINGS}
        self._context = Loading(root, self._paths)

    def load(self) -> Definitions:
        self._refuse_stray_files()
        hub, hub_source = self._hub()
        inward, outward = self._validator(Mapping), self._validator(ExportMapping)
        mappings = self._each("mapping", lambda it: (outward if is_export_mapping(it.data) else inward)(it))
        definitions = Definitions(
            folder=self._folder,
            hub=hub,
            hub_source=hub_source,
            connections=self._each("connection", self._connection),
            mappings={name: one for name, one in mappings.items() if isinstance(one, Mapping)},
            export_mappings={name: one for name, one in mappings.items() if isinstance(one, ExportMapping)},
            routes=self._each("route", self._validator(Route)),
            datasets=self._each("dataset", self._validator(Dataset)),
            sources=self._sources,
        )
        for kind, name, at, message in checks.across_files(definitions):
            self._problems.append(self._sources[kind, name].problem(at, message))
        if self._problems:
            raise DefinitionsError(self._problems)
        return definitions

    @contextmanager
    def _gathering(self) -> Iterator[None]:
        try:
            yield
        except DefinitionsError as error:
            self._problems += error.problems

    def _shown(self, path: Path) -> str:
        return path.relative_to(self._root).as_posix()

    def _report(self, path: Path, message: str) -> None:
        self._problems.append(Problem(self._shown(path), 1, message))

    def _list(self, kind: str) -> dict[str, Path]:
        paths: dict[str, Path] = {}
        for path in _files(self._folder / f"{kind}s", _ENDINGS[kind]):
            folded = path.stem.casefold().replace("-", "_")
            if not _NAME.fullmatch(path.stem):
                self._report(path, f"the file's name is its id. {_NAME_RULE}")
            elif folded in paths:
                self._report(path, f"{self._shown(paths[folded])} has the same id. Rename one of them.")
            else:
                paths[folded] = path
        return {path.stem: path for path in paths.values()}

    def _refuse_stray_files(self) -> None:
        """A definition in a misspelt folder would otherwise never run, with no word said."""
        for entry in self._folder.iterdir():
            if entry.name not in _ENTRIES and not entry.name.startswith("."):
                for path in _files(entry, _YAML) if entry.is_dir() else [entry] * (entry.suffix in _YAML):
                    self._report(path, f"'{entry.name}' is not read. {suggest(entry.name, _ENTRIES)}")

    def _each[T](self, kind: str, build: Callable[[Source], T]) -> dict[str, T]:
        built = {}
        for name, path in self._paths[kind].items():
            with self._gathering():
                source = self._sources[kind, name] = Source.read(path, self._shown(path))
                built[name] = build(source)
        return built

    def _validator(self, annotation: Any) -> Callable[[Source], Any]:
        model: TypeAdapter[Any] = TypeAdapter(annotation)

        def build(source: Source) -> Any:
            with self._gathering():
                source = source.resolve(self._environment)
            with self._gathering():
                return source.validate(model, self._context)
            try:
                # With its keys mended, the file can still take part in the checks across files.
                return replace(source, duplicates=()).validate(model, replace(self._context, mend_keys=True))
            except DefinitionsError:
                raise DefinitionsError([]) from None

        return build

    def _hub(self) -> tuple[Hub, Source]:
        path = self._folder / "hub.yaml"
        source = Source(self._shown(path), {}, {}, {})
        with self._gathering():
            if path.exists():
                source = Source.read(path, source.file)
                source.check(TypeAdapter(HubFile), self._context)
                own = source.part(Hub.model_fields).resolve(self._environment)
                return own.validate(TypeAdapter(Hub)), source
        return Hub(), source

    def _connection(self, source: Source) -> Connection:
        source.check(settings_model(), self._context)
        for key in ("type", "companies"):
            if (key,) in source.variables:
                raise DefinitionsError([source.problem((key,), "this cannot come from a variable.")])
        enabled = []
        for name, company in source.data.get("companies", {}).items():
            at = ("companies", name)
            if not _NAME.fullmatch(name):
                self._problems.append(source.problem(at, f"this is our own name for it. {_NAME_RULE}"))
            stated = isinstance(company, dict) and "enabled" in company
            if not stated or self._setting(source, (*at, "enabled"), company["enabled"]):
                enabled.append(name)
        return Connection(str(source.data["type"]), tuple(enabled), source)

    def _setting(self, source: Source, at: KeyPath, value: Any) -> bool:
        """One switch of a connection that is needed before run time."""
        variables = {at: source.variables[at]} if at in source.variables else {}
        part = replace(source, data=value, variables=variables)
        return part.resolve(self._environment).validate(TypeAdapter(bool))


def _files(folder: Path, endings: tuple[str, ...]) -> list[Path]:
    return sorted(
        path
        for path in folder.rglob("*")
        # Editors and mounted volumes keep copies under hidden names.
        if path.suffix.lower() in endings
        and not any(p.startswith(".") for p in path.relative_to(folder).parts)
    )
