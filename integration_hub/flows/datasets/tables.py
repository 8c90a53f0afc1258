"""A dataset's tables in the lake, and the locks on them."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import pyarrow as pa

from integration_hub.config.dataset import child_table
from integration_hub.config.definitions import find
from integration_hub.errors import DataError, SetupError
from integration_hub.flows.datasets.children import ChildTable
from integration_hub.project import Project
from integration_hub.storage.store import Lease


class Tables:
    def __init__(self, project: Project, dataset_id: str) -> None:
        self.project = project
        self.id = dataset_id
        self.dataset = find("dataset", dataset_id, project.definitions.datasets)
        self.companies = project.definitions.connections[self.dataset.connection].companies
        self.header = project.lake_table(dataset_id)
        self._leases: list[Lease] = []

    def children(self, company: str) -> list[ChildTable]:
        headers = self.header.files(company)
        return [
            ChildTable(self.project.lake_table(child_table(self.id, name)), name, company, headers)
            for name in dict.fromkeys(self.dataset.children)
        ]

    @contextmanager
    def commit_lock(self) -> Iterator[None]:
        with self._holding(f"dataset/{self.id}"):
            self.check()
            yield

    def check(self) -> None:
        """Raises if a lock was lost. It comes before each change that another load could meet."""
        for lease in self._leases:
            lease.check()

    @contextmanager
    def _holding(self, name: str) -> Iterator[None]:
        with self.project.store.lock(name) as lease:
            self._leases.append(lease)
            try:
                yield
            finally:
                self._leases.pop()

    @contextmanager
    def locked(self, *companies: str) -> Iterator[None]:
        """Keeps other work on these companies out."""
        with ExitStack() as held:
            # In one order everywhere, or two could wait for each other.
            for company in sorted(set(companies)):
                held.enter_context(self._holding(f"dataset/{self.id}/{company}"))
            yield

    @contextmanager
    def named_in_errors(self, company: str | None = None) -> Iterator[None]:
        try:
            with self.header.folder.translating():
                yield
        except (DataError, SetupError) as error:
            kind = DataError if isinstance(error, DataError) else SetupError
            raise kind(f"Dataset '{self.id}'{f' for {company}' if company else ''}: {error}") from None


def read(
    project: Project,
    dataset_id: str,
    company: str | None = None,
    *,
    child: str | None = None,
    columns: Sequence[str] | None = None,
) -> pa.Table:
    """The rows of a dataset or of one of its children as last committed, for one company or for all."""
    dataset = find("dataset", dataset_id, project.definitions.datasets)
    names = {name: child_table(dataset_id, name) for name in dataset.children}
    table = project.lake_table(find("child", child, names) if child else dataset_id)
    with table.folder.translating():
        rows = table.read(company, columns)
    if rows is None:
        whose, option = (f" for {company}", f" --company {company}") if company else ("", "")
        raise SetupError(
            f"The dataset '{dataset_id}' was never loaded{whose}. Run: ihub load {dataset_id}{option}"
        )
    return rows
