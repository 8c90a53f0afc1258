"""The part of hub.yaml that says how long finished work is kept."""

from datetime import timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from integration_hub.config.base import Model
from integration_hub.config.schedule import Cron, duration
from integration_hub.config.spellings import as_text


@as_text
def _age(value: Any) -> timedelta | None:
    if str(value).strip().lower() == "forever":
        return None
    # Someone who writes 6m for six months must not lose all but the last six minutes.
    age: timedelta = duration(value)
    if age < timedelta(days=1):
        raise ValueError("write a number of days, such as 90d, or forever.")
    return age


Age = Annotated[timedelta | None, BeforeValidator(_age)]


class Retention(Model):
    schedule: Cron = "0 4 * * *"  # When the job runs.
    payloads: Age = timedelta(days=90)  # How long the payloads of finished work are kept, or forever.
    log: Age = timedelta(days=730)  # How long finished messages and deliveries stay in the log, or forever.
    runs: Age = timedelta(days=30)  # How long Dagster keeps a run, or forever.

    @model_validator(mode="after")
    def _log_outlasts_payloads(self) -> Self:
        if "log" in self.model_fields_set and self.log and (not self.payloads or self.log < self.payloads):
            raise ValueError("log must be at least as long as payloads, which are found through it.")
        return self

    @property
    def log_age(self) -> timedelta | None:
        return self.log and self.payloads and max(self.log, self.payloads)
