"""A search for messages, as it stands in an address or a form."""

from datetime import date, datetime, time, timedelta
from typing import Any
from urllib.parse import unquote

from pydantic import BaseModel

from integration_hub.config.definitions import find
from integration_hub.storage.store.message_log import Filter
from integration_hub.storage.store.messages import OPEN, UNFINISHED, Status
from integration_hub.web.console.fields import Day, Text, Typed
from integration_hub.web.console.visit import Visit

STATUSES: dict[str, tuple[str, ...]] = {
    "open": OPEN,
    "unfinished": UNFINISHED,
    **{status.value: (status,) for status in Status},
}


class Search(BaseModel):
    number: Typed = ""
    route: Text = ""
    status: Text = ""
    partner: Text = ""
    since: Day = None
    until: Day = None  # Included, as people expect of a calendar.
    text: Typed = ""
    cause: str = ""  # Quoted twice, since a form respells line ends.
    run: Text = ""

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name in Search.model_fields if (value := getattr(self, name))}

    @property
    def whole_cause(self) -> str:
        return unquote(self.cause)

    def filter(self, visit: Visit) -> Filter:
        """All but `text`, which needs the payloads."""

        def midnight(day: date) -> datetime:
            return datetime.combine(day, time(), visit.zone)

        return Filter(
            number=self.number or None,
            route=self.route or None,
            statuses=find("status", self.status, STATUSES) if self.status else (),
            partner=self.partner or None,
            since=midnight(self.since) if self.since else None,
            until=midnight(self.until + timedelta(days=1)) if self.until else None,
            whole_cause=self.whole_cause or None,
            run_id=self.run or None,
        )
