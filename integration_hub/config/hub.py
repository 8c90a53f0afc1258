"""`definitions/hub.yaml`: the settings of the whole project."""

from decimal import Decimal

from pydantic import Field

from integration_hub.config.alerts import Alerting
from integration_hub.config.base import Model, TimeZone
from integration_hub.config.console import Access, Addresses
from integration_hub.config.retention import Retention
from integration_hub.config.storage import Storage

# Small results vary widely, so below `hold_minimum` only a collapse is held.
_COLLAPSE_MIN_ROWS = 10
_COLLAPSE_RATIO = Decimal("0.1")


class Hub(Model):
    # For schedules, file names, and times that arrive without an offset. If set, also for the date of a
    # time that has one.
    time_zone: TimeZone = "UTC"
    # A result below this share of the last one is held. 0 holds nothing.
    hold_below: Decimal = Field(default=Decimal("0.5"), ge=0, le=1)
    # After a result with fewer rows, only a fall to under a tenth of 10 rows or more is held.
    hold_minimum: int = Field(default=100, ge=1)
    retention: Retention = Field(default_factory=Retention)  # How long finished work is kept.

    @property
    def configured_time_zone(self) -> str | None:
        """None where `time_zone` is only the default, so that import mappings read dates as written."""
        return self.time_zone if "time_zone" in self.model_fields_set else None

    def is_suspicious(self, rows: int, last_rows: int) -> bool:
        """Return True if a fall from `last_rows` to `rows` must be held, in an export or a dataset."""
        if last_rows >= self.hold_minimum:
            return rows < last_rows * self.hold_below
        return last_rows >= _COLLAPSE_MIN_ROWS and rows < last_rows * min(self.hold_below, _COLLAPSE_RATIO)


class HubFile(Hub, Storage, Alerting, Addresses, Access):
    """The whole file. All parts but `Hub` are resolved at run time, like a connection's settings."""
