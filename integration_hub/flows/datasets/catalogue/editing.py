"""Writes definitions from the catalogue. An edit keeps a file's comments and the user's own text."""

import hashlib
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ruamel.yaml.comments import CommentedMap, CommentedSeq

from integration_hub.config.dataset import CustomColumn, Dataset, Mode
from integration_hub.config.definitions import find
from integration_hub.errors import SetupError
from integration_hub.flows.datasets import custom_columns
from integration_hub.flows.datasets.bi_endpoints import App
from integration_hub.flows.datasets.catalogue import listing
from integration_hub.flows.datasets.catalogue.entries import Entry
from integration_hub.flows.datasets.catalogue.files import ReadOnlyError, editing
from integration_hub.flows.datasets.former_table import find_former_table
from integration_hub.flows.datasets.tables import Tables
from integration_hub.project import Project


@dataclass(frozen=True)
class Update:
    changes: list[str]
    key_change: str | None
    is_other_table: bool = False


def add(
    project: Project,
    connection: str,
    entity: str,
    *,
    dataset_id: str | None = None,
    name: str | None = None,
    description: str | None = None,
    loads: Collection[Mode] = (),
    entries: Mapping[str, Entry] | None = None,
) -> tuple[str, list[Mode]]:
    """Writes a dataset, or gives an existing one the loads that it lacks.

    Returns its id and those loads. Without `entries`, the catalogue is read.
    """
    entry = listing.readable(entries or listing.read(project, connection), entity)
    if not entry.key:
        raise SetupError(f"The ERP declares no key for {entity}. Write its definition by hand, with key.")
    possible = listing.possible_loads(entry)
    if impossible := set(loads) - set(possible):
        raise SetupError(f"{entity} can have no {min(impossible)} load. Choose from: {', '.join(possible)}.")
    wanted = possible[: 1 + max(map(possible.index, loads or possible))]  # Each builds on those before it.
    same = {
        own: dataset
        for own, dataset in listing.datasets_of(project, connection).items()
        if dataset.entity == entity
    }
    dataset_id = dataset_id or default_id(project, connection, entity)
    existing = same.get(dataset_id)
    if not existing and dataset_id.casefold() in map(str.casefold, project.definitions.datasets):
        raise SetupError(f"There is another dataset '{dataset_id}'. Give this one another id.")
    missing = [mode for mode in wanted if not existing or mode not in existing.loads]
    if not missing:
        raise SetupError(f"{entity} is the dataset '{dataset_id}' already, with those loads.")
    with editing(project, dataset_id) as file:
        if name or not existing:
            file["name"] = name or entity
        if description or (entry.description and not existing):
            file["description"] = description or entry.description
        if not existing:
            file.update(connection=connection, entity=entity, key=_inline(entry.key))
            _add_columns(project, connection, entry, file)
        _add_loads(file, entry, missing)
        _describe(file, entry)
    return dataset_id, missing


def apply(project: Project, connection: str, entries: Mapping[str, Entry] | None = None) -> list[str]:
    """Refreshes relationships and descriptions. Returns the datasets that changed."""
    entries = entries or listing.read(project, connection)
    changed, unwritten = [], dict[str, str]()
    for name, dataset in listing.datasets_of(project, connection).items():
        if dataset.entity in entries:
            try:
                with editing(project, name) as file:
                    _describe(file, entries[dataset.entity])
            except ReadOnlyError as error:
                unwritten |= error.files
            changed += [name] * (project.definitions.datasets[name] != dataset)
    if unwritten:
        raise ReadOnlyError(unwritten)
    return changed


def update(project: Project, dataset_id: str) -> Update:
    """Rewrites a custom endpoint's columns in the definition. `rename_columns` does the table's."""
    dataset = find("dataset", dataset_id, project.definitions.datasets)
    erp, company = listing.open_erp(project, dataset.connection)
    if not custom_columns.is_custom(erp, company, dataset):
        return Update([], None)
    now = custom_columns.published(App(erp, company), dataset.entity)
    changes = now.column_changes(dataset)
    former_table = dataset.custom_table or find_former_table(Tables(project, dataset_id))
    is_other_table = former_table not in (None, now.table)
    if is_other_table:
        changes = [f"its table was {former_table} and is {now.table}, so the next load recreates the dataset"]
        with editing(project, dataset_id) as file:
            changes += _switch_table(file, dataset, now)
    elif changes:
        with editing(project, dataset_id) as file:
            file["custom_table"] = now.table
            columns = now.for_dataset(dataset.custom_columns)
            _put_columns(file, columns)
            _follow_names(file, dataset, {column.field: column.name for column in columns.values()})
    return Update(changes, now.key_change(project.definitions.datasets[dataset_id]), is_other_table)


def default_id(project: Project, connection: str, entity: str) -> str:
    """That of the entity set's dataset, if it has one."""
    for name, dataset in listing.datasets_of(project, connection).items():
        if dataset.entity == entity:
            return name
    own = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", entity).lower()
    return f"{connection}_{own}" if own in project.definitions.datasets else own


def _add_columns(project: Project, connection: str, entry: Entry, file: CommentedMap) -> None:
    business_key = list(entry.business_key)
    if entry.custom:
        now = custom_columns.published(App(*listing.open_erp(project, connection)), entry.name)
        business_key = now.primary_key
    if business_key:
        file["business_key"] = _inline(business_key)
    if entry.children:
        file["children"] = _inline(entry.children)
    if entry.custom:
        file["custom_table"] = now.table
        _put_columns(file, now.columns)


def _add_loads(file: CommentedMap, entry: Entry, missing: Collection[Mode]) -> None:
    crons = {}
    if "full" in missing:
        crons["full"] = "0 3 * * 0" if "incremental" in missing else "0 3 * * *"
    if "incremental" in missing:
        file["modified"] = entry.modified
        file["deletes"] = "none"
        crons["incremental"] = "*/15 * * * *"
    if "delete" in missing:
        file["deletes"] = "compare" if entry.no_feed else "feed"
        if not entry.no_feed:  # Nothing else would compare keys.
            crons["reconcile"] = "0 2 * * *"
    for mode, cron in crons.items():
        _block(file, "schedules", CommentedMap).setdefault(mode, cron)
    if "full" in missing:
        file["fresh_within"] = "2h" if "incremental" in missing else "2d"


def _put_columns(file: CommentedMap, columns: Mapping[str, CustomColumn]) -> None:
    block = _block(file, "custom_columns", CommentedMap)
    for place in set(block) - set(columns):
        del block[place]
    for place, column in columns.items():
        block.setdefault(place, _inline({})).update(column.model_dump())


def _switch_table(file: CommentedMap, dataset: Dataset, endpoint: custom_columns.Published) -> list[str]:
    """Field numbers mean other fields in another table, so settings go by name. Returns what changed."""
    old_names, new_names = (
        {column.name for column in columns.values()} for columns in (dataset.custom_columns, endpoint.columns)
    )
    missing_names, changes = old_names - new_names, []
    file["custom_table"] = endpoint.table
    _put_columns(file, endpoint.columns)
    if dataset.business_key:
        file["business_key"] = _inline(endpoint.primary_key)
    for key in ("select", "verify", "rename", "descriptions"):
        value = getattr(dataset, key)
        if removed := [name for name in value if name in missing_names]:
            changes.append(f"removed {', '.join(removed)} from {key}")
            if isinstance(value, dict):
                for name in removed:
                    del file[key][name]
            else:  # An empty select would keep every column.
                kept = [name for name in value if name not in removed]
                file[key] = _inline(kept or (dataset.key if key == "select" else []))
    for index, relationship in reversed(list(enumerate(dataset.relationships))):
        if missing_names.intersection(relationship.columns):
            del file["relationships"][index]
    return changes


def _follow_names(file: CommentedMap, dataset: Dataset, names: Mapping[int, str]) -> None:
    """Settings that name a renamed column go on meaning the same field."""
    new = {column.name: names.get(column.field, column.name) for column in dataset.custom_columns.values()}

    def follow(block: CommentedMap, key: str) -> None:
        if isinstance(value := block.get(key), list):
            for index, name in enumerate(value):
                value[index] = new.get(name, name)
        elif isinstance(value, str):
            block[key] = new.get(value, value)
        elif value and any(new.get(name, name) != name for name in value):
            block[key] = CommentedMap((new.get(name, name), item) for name, item in value.items())
            block[key].ca.items.update({new.get(name, name): note for name, note in value.ca.items.items()})

    for key in ("key", "business_key", "select", "verify", "rename", "descriptions"):
        follow(file, key)
    for relationship in file.get("relationships") or ():
        follow(relationship, "columns")


def _describe(file: CommentedMap, entry: Entry) -> None:
    """Whatever is not as the catalogue once wrote it is the user's, and stays."""
    applied = set(str(file.get("applied") or "").split())

    def refresh(block: CommentedMap, key: str, text: str) -> None:
        if not block.get(key) or _digest(block[key]) in applied:
            if text:
                block[key] = text
            elif key in block:
                del block[key]

    refresh(file, "description", entry.description)
    if entry.descriptions or file.get("descriptions"):
        block = _block(file, "descriptions", CommentedMap)
        for name in dict.fromkeys([*block, *entry.descriptions]):
            refresh(block, name, entry.descriptions.get(name, ""))
    links = [
        {"columns": list(link.columns), "entity": link.entity, "key": list(link.key)}
        for link in entry.relationships
    ]
    if links or file.get("relationships"):
        present, current = _block(file, "relationships", CommentedSeq), set(map(_digest, links))
        for index in reversed(range(len(present))):
            if _digest(present[index]) in applied - current:
                del present[index]
        have = set(map(_digest, present))
        present.extend(_inline(link) for link in links if _digest(link) not in have)
    digests = " ".join(
        sorted({_digest(item) for item in (entry.description, *entry.descriptions.values(), *links) if item})
    )
    if digests and "applied" not in file:
        file["applied"] = digests
        file.yaml_add_eol_comment("Marks the catalogue's own text. Yours is never replaced.", "applied")
    elif "applied" in file:
        file["applied"] = digests


def _digest(item: Any) -> str:
    if isinstance(item, Mapping):
        item = [[value] if isinstance(value, str) else list(value) for _, value in sorted(item.items())]
        item = "|".join(",".join(map(str, part)) for part in item)
    return hashlib.sha256(str(item).encode()).hexdigest()[:8]


def _inline(value: Any) -> Any:
    node = CommentedMap(value) if isinstance(value, dict) else CommentedSeq(value)
    node.fa.set_flow_style()
    return node


def _block(file: CommentedMap, key: str, kind: type) -> Any:
    if file.get(key) is None:
        file[key] = kind()
    return file[key]
