"""Whether the hub works, and what is wrong. It answers also when the store does not."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

from integration_hub.errors import HubError
from integration_hub.operations.alerts import Cause, current, heartbeat
from integration_hub.operations.alerts.causes import store_cause
from integration_hub.project import Project


@dataclass(frozen=True)
class Health:
    causes: list[Cause]
    daemon_heard_at: datetime | None

    @property
    def has_store(self) -> bool:
        return all(cause.kind != "store" for cause in self.causes)

    @property
    def status(self) -> Literal["ok", "attention", "starting", "down"]:
        if any(cause.kind in ("store", "daemon") for cause in self.causes):
            return "down"
        if not self.daemon_heard_at:
            return "starting"
        return "attention" if self.causes else "ok"

    @property
    def is_working(self) -> bool:
        return self.status in ("ok", "attention")


def check(project: Project) -> Health:
    try:
        with project.store.reading() as connection:
            beat = heartbeat.last_beat(connection)
    except HubError as error:
        return Health([store_cause(error, datetime.now(UTC))], None)
    return Health(current(project), beat)
