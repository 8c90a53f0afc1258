"""A loaded project: its definitions, connections and storage, as handed to the flows."""

from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, Self, cast

from integration_hub.config.base import Model
from integration_hub.config.console import Addresses, Links
from integration_hub.config.definitions import Definitions, find
from integration_hub.config.loader import load_definitions, read_environment
from integration_hub.config.storage import Storage
from integration_hub.connectors import open_connector
from integration_hub.connectors.base import Connector
from integration_hub.errors import SetupError

if TYPE_CHECKING:
    from collections.abc import Callable

    from integration_hub.storage.lake import LakeTable
    from integration_hub.storage.store import Store


class Project:
    """Opens the store and each connection on first use, and closes them together."""

    def __init__(self, root: Path, definitions: Definitions, environment: Mapping[str, str]) -> None:
        self.root = root
        self.definitions = definitions
        self.environment = environment
        self._connectors: dict[str, Connector] = {}
        self._opening = Lock()
        self._opened = ExitStack()

    @classmethod
    def load(cls, root: Path) -> Self:
        root = root.resolve()
        environment = read_environment(root)
        return cls(root, load_definitions(root, environment), environment)

    def reopen(self) -> Project:
        """The same definitions with sockets of their own and today's `.env`, for one run or sensor tick."""
        return Project(self.root, self.definitions, read_environment(self.root))

    def settings[M: Model](self, part: type[M]) -> M:
        return self.definitions.settings(part, self.environment)

    @cached_property
    def links(self) -> Links:
        return Links.of(self.settings(Addresses), self.environment)

    @cached_property
    def store(self) -> Store:
        from integration_hub.storage.store import Store

        storage = self.settings(Storage)
        store = Store(storage.store.get_secret_value(), self.root, storage.payloads, self.environment)
        self._opened.callback(store.close)
        return store

    @property
    def has_local_store(self) -> bool:
        if self.definitions.hub_source.part(Storage.model_fields).unset(self.environment):
            return False
        url = self.settings(Storage).store.get_secret_value()
        return url.startswith("sqlite") and (self.root / url.partition(":///")[2]).is_file()

    @property
    def lake_location(self) -> str:
        lake = self.settings(Storage).lake
        return lake.rstrip("/") if "://" in lake else str(self.root / lake)

    def lake_table(self, name: str) -> LakeTable:
        from integration_hub.storage.lake import LakeTable

        return LakeTable(f"{self.lake_location}/{name}", self.environment)

    # A callable and not type[C], which mypy refuses for an abstract class.
    def connector[C: Connector](self, name: str, kind: Callable[..., C]) -> C:
        connection = find("connection", name, self.definitions.connections)
        with self._opening:
            if name not in self._connectors:
                opened = open_connector(name, connection.settings(self.environment), self.root)
                self._connectors[name] = self._opened.enter_context(opened)
        if not isinstance(self._connectors[name], cast(Any, kind)):
            raise SetupError(f"'{name}' is a {connection.type} connection, which cannot be used here.")
        return cast(C, self._connectors[name])

    def close(self) -> None:
        self._connectors.clear()
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
