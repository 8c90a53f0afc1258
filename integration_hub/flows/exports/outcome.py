"""How a run of an export went, and its row in the export log."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from integration_hub.connectors.fencing import fenced
from integration_hub.errors import DataError, HubError, SetupError
from integration_hub.project import Project
from integration_hub.storage.store import Lease, deliveries, export_runs, restores
from integration_hub.storage.store.deliveries import Delivery

_MOST_WARNINGS = 20
_BY_TRIGGER = ("full", "incremental", "events")  # A pause fails any other mode, which a person has asked for.


@dataclass
class Notes:
    skipped: int = 0
    _warnings: list[str] = field(default_factory=list)
    _of_rows: int = 0

    def warn(self, *texts: str) -> None:
        self._warnings += [text for text in texts if text not in self._warnings]

    def warn_of_row(self, text: str) -> None:
        """These must not fill the memory or the log, nor crowd out a warning about the whole delivery."""
        self._of_rows += 1
        if self._of_rows <= _MOST_WARNINGS:
            self.warn(text)

    @property
    def warnings(self) -> list[str]:
        more = self._of_rows - _MOST_WARNINGS
        return self._warnings + [f"And {more:,} more."] * (more > 0)


@dataclass
class ExportResult(Notes):
    mode: str = ""
    deliveries: list[Delivery] = field(default_factory=list)  # Those that this run made or finished.
    errors: list[str] = field(default_factory=list)  # They fail the run, once the rest has gone.
    paused: bool = False  # Since a restore. The run must send nothing.

    @property
    def lines(self) -> int:
        return sum(delivery.lines for delivery in self.deliveries)

    @property
    def target(self) -> str:
        targets = list(dict.fromkeys(delivery.target for delivery in self.deliveries))
        return ", ".join(targets[:10]) + ", ..." * (len(targets) > 10)

    @property
    def checksum(self) -> str:
        return ", ".join(delivery.checksum for delivery in self.deliveries[:10])


@dataclass(frozen=True)
class Run:
    """A run that holds its route's lock."""

    project: Project
    route_id: str
    lease: Lease
    result: ExportResult
    run_id: str | None


@contextmanager
def logged(project: Project, route_id: str, mode: str, run_id: str | None) -> Iterator[Run]:
    result = ExportResult(mode=mode)

    def end(status: str, *messages: str) -> None:
        with lease.transaction() as connection:
            figures = {name: getattr(result, name) for name in ("lines", "skipped", "target", "checksum")}
            message = "\n".join([*messages, *result.warnings])
            export_runs.end(connection, number, status=status, message=message, **figures)

    with project.store.lock(f"route/{route_id}") as lease:
        with lease.transaction() as connection:
            number = export_runs.begin(connection, route_id, mode, run_id)
            result.paused = route_id in restores.paused(connection)
            # A baseline sends nothing but the open deliveries, and is a way to prepare for resuming.
            if result.paused and mode == "baseline":
                result.paused = bool(deliveries.search(connection, route=route_id, statuses=deliveries.OPEN))
        try:
            if result.paused:
                told = f"{route_id} is paused since the store was restored, and sends nothing."
                told += f" To go on: ihub resume {route_id}"
                if mode not in _BY_TRIGGER:
                    raise SetupError(told)
                result.warn(told)
            with fenced(lease.check):
                yield Run(project, route_id, lease, result, run_id)
            if result.errors:
                raise DataError("\n".join(result.errors[:_MOST_WARNINGS]))
        except BaseException as error:
            with suppress(HubError):  # The store may be what failed.
                end("error", str(error) or type(error).__name__)
            raise
        end("warning" if result.warnings else "done")
