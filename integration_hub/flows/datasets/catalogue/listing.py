"""Reading a connection's catalogue, and what of it is no dataset yet."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

import msgspec
import pyarrow as pa

from integration_hub.config.connections import ODATA_TYPES
from integration_hub.config.dataset import Dataset, Mode
from integration_hub.config.definitions import find
from integration_hub.connectors.odata import ODataConnector
from integration_hub.errors import SetupError
from integration_hub.flows.datasets import custom_columns
from integration_hub.flows.datasets.bi_endpoints import App, is_app
from integration_hub.flows.datasets.catalogue.entries import Entry, from_app, from_metadata
from integration_hub.project import Project
from integration_hub.storage.lake.folder import Folder

PREVIEW_ROWS = 20


@dataclass(frozen=True)
class Offer:
    entry: Entry
    partial: bool  # It is a dataset that lacks some of its loads.
    missing: list[Mode]


@dataclass(frozen=True)
class Outdated:
    reason: str
    updatable: bool  # Otherwise it takes a person, in the ERP or in the definition.


def erp_connections(project: Project) -> list[str]:
    return [name for name, own in project.definitions.connections.items() if own.type in ODATA_TYPES]


def open_erp(project: Project, connection: str) -> tuple[ODataConnector, str]:
    """The connection, and the company through which its catalogue is read."""
    known = {name: project.definitions.connections[name] for name in erp_connections(project)}
    companies = find("ERP connection", connection, known).companies
    if not companies:
        raise SetupError(f"The connection '{connection}' has no enabled company.")
    return project.connector(connection, ODataConnector), min(companies, key=str.casefold)


def read(project: Project, connection: str, *, saved: bool = False) -> dict[str, Entry]:
    """From the ERP, or with `saved` as it was last read."""
    find("connection", connection, project.definitions.connections)
    folder, path = Folder(str(Path(project.root, ".ihub", "catalogue")), {}), f"{connection}.json"
    if saved:
        if (content := folder.get(path)) is None:
            raise SetupError(f"The catalogue of '{connection}' was never read. Run: ihub catalogue list")
        return msgspec.json.decode(content, type=dict[str, Entry])
    erp, company = open_erp(project, connection)
    erp.refresh()
    entries = from_metadata(erp.entity_sets(company), project.definitions.connections[connection].type)
    if is_app(erp):
        entries = from_app(App(erp, company), entries)
    with suppress(OSError):  # The whole project may be read-only.
        folder.put(path, msgspec.json.encode(entries))
    return entries


def datasets_of(project: Project, connection: str) -> dict[str, Dataset]:
    return {name: own for name, own in project.definitions.datasets.items() if own.connection == connection}


def child_tables(project: Project, connection: str) -> dict[str, str]:
    """The lines that come with a dataset, each with that dataset."""
    return {child: name for name, own in datasets_of(project, connection).items() for child in own.children}


def possible_loads(entry: Entry) -> list[Mode]:
    return ["full", "incremental", "delete"] if entry.modified else ["full"]


def offers(
    project: Project, connection: str, entries: Mapping[str, Entry], category: str = "", search: str = ""
) -> list[Offer]:
    """Each word of `search` must occur in the name, table, business key or description."""
    categories = {entry.category for entry in entries.values()}
    chosen = {name for name in categories if name.casefold().startswith(category.strip().casefold())}
    if category and not chosen:
        find("category", category, dict.fromkeys(categories))
    loads: dict[str, set[Mode]] = {}
    for dataset in datasets_of(project, connection).values():
        loads.setdefault(dataset.entity, set()).update(dataset.loads)
    found, children = [], child_tables(project, connection)
    for name, entry in sorted(entries.items(), key=lambda item: item[0].casefold()):
        text = " ".join([name, entry.table, *entry.business_key, entry.description]).casefold()
        missing = [mode for mode in possible_loads(entry) if mode not in loads.get(name, ())]
        if (
            missing
            and not (entry.inside and name in children)
            and entry.category in chosen
            and all(word in text for word in search.casefold().split())
        ):
            found.append(Offer(entry, name in loads, missing))
    return found


def outdated(project: Project, connection: str) -> dict[str, Outdated]:
    """The datasets that no longer match their custom endpoint."""
    found = {}
    if custom := {name: own for name, own in datasets_of(project, connection).items() if own.custom_columns}:
        erp, company = open_erp(project, connection)
        for name, dataset in custom.items():
            try:
                now = custom_columns.published(App(erp, company), dataset.entity)
            except SetupError as error:
                found[name] = Outdated(str(error), False)
                continue
            changes = "; ".join(now.column_changes(dataset))
            reasons = [changes and f"the columns of {dataset.entity} have changed: {changes}."]
            if reason := " ".join(filter(None, [*reasons, now.key_change(dataset)])):
                found[name] = Outdated(reason, bool(changes))
    return found


def readable(entries: Mapping[str, Entry], entity: str) -> Entry:
    entry = find("entity set", entity, entries)
    if entry.inside:
        raise SetupError(
            f"The ERP serves {entity} only inside {entry.inside}. Add that, and they are its child table."
        )
    return entry


def preview(
    project: Project, connection: str, entity: str, entries: Mapping[str, Entry] | None = None
) -> pa.Table:
    """The first rows, under the names that a dataset would give them."""
    entry = readable(entries or read(project, connection), entity)
    erp, company = open_erp(project, connection)
    pages = []
    for page in erp.read(entity, company, page_size=PREVIEW_ROWS, floats=True):
        pages.append(page.table)
        if sum(map(len, pages)) >= PREVIEW_ROWS:
            break
    rows = pa.concat_tables(pages).slice(0, PREVIEW_ROWS)
    if not entry.custom:
        return rows
    columns = custom_columns.published(App(erp, company), entity).columns
    own = [name for name in rows.column_names if not custom_columns.is_place(name)]
    return rows.select([*own, *columns]).rename_columns([*own, *(column.name for column in columns.values())])


def trimmed(value: object) -> object:
    """A decimal without the zeros that its column's scale adds. Its own `normalize` rounds to 28 digits."""
    if not isinstance(value, Decimal):
        return value
    text = format(value, "f")
    return text.rstrip("0").rstrip(".") if "." in text else text
