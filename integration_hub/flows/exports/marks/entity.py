"""Flags on an entity of an ERP's API."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from integration_hub.config.routes.export_sources import Mark
from integration_hub.connectors.odata import ConflictError, ODataConnector, Record
from integration_hub.errors import SetupError
from integration_hub.flows.exports.keys import split_key
from integration_hub.flows.exports.marks import Unchanged, at_a_time
from integration_hub.flows.exports.outcome import Notes
from integration_hub.flows.exports.plan import Plan
from integration_hub.flows.exports.sources.entity import read_keys


class EntityMarks:
    def __init__(self, plan: Plan, mark: Mark) -> None:
        self._erp = plan.project.connector(str(plan.route.erp.connection), ODataConnector)
        self._plan, self._mark = plan, mark
        self._entity = str(mark.entity or plan.route.erp.entity)
        self._names = mark.key or plan.route.key
        # SAP leaves a user-defined field null until it is first set.
        self._nulls = plan.project.definitions.connections[self._erp.name].type == "sap_b1"

    def pending(self, company: str, notes: Notes) -> list[str]:
        flag = self._erp.entity_set(self._entity, company).property(self._mark.flag)
        unsent: list[Any] = [self._value(company, sent=False), *[""] * (flag.kind == "text")]
        values = [self._erp.literal(value, flag) for value in unsent] + ["null"] * self._nulls
        condition = " or ".join(f"{flag.name} eq {value}" for value in dict.fromkeys(values))
        return read_keys(self._erp, self._entity, company, self._names, condition)

    def check(self, company: str, keys: Sequence[str]) -> None:
        entity = self._erp.entity_set(self._entity, company)
        self._erp.literal(self._value(company, sent=True), entity.property(self._mark.flag))
        if self._mark.at and entity.property(self._mark.at).kind != "instant":
            raise SetupError(f"mark's at needs a property for an instant, unlike {self._mark.at}.")
        if not set(entity.key) <= {*self._names, "dataAreaId"}:
            for key in keys:
                self._find(company, key)

    def set(self, company: str, keys: Sequence[str], unchanged: Unchanged, at: datetime, again: bool) -> None:
        changes = {self._mark.flag: self._value(company, sent=True)}
        changes |= {self._mark.at: at} if self._mark.at else {}
        for some in at_a_time(self._plan, keys, 20):
            # Found first, so that a change after the comparison makes the ERP refuse the old ETag.
            records = {key: self._find(company, key) for key in some}
            due = [key for key in some if again or not self._is_set(records[key])]
            marked = unchanged(due) if due else []
            for key in marked:
                try:
                    self._update(records[key], changes)
                except ConflictError:  # Perhaps in a property that is not exported.
                    record = self._find(company, key)
                    records[key] = record if unchanged([key]) else None
                    self._update(records[key], changes)
            # An ERP may accept a write to a read-only property, and every run would send these again.
            sample = next((key for key in marked if records[key]), None)
            if sample and not self._is_set(self._find(company, sample)):
                raise SetupError(f"{self._entity}.{self._mark.flag} did not stay set. Make it writable.")

    def _is_set(self, record: Record | None) -> bool:
        if not record:
            return True
        flag = self._erp.entity_set(self._entity, record.company).property(self._mark.flag)
        value, sent = record.values.get(flag.name), self._value(record.company, sent=True)
        return value is not None and self._erp.literal(value, flag) == self._erp.literal(sent, flag)

    def _update(self, record: Record | None, changes: dict[str, Any]) -> None:
        if record:
            self._erp.update(record, changes)

    def _find(self, company: str, key: str) -> Record | None:
        match = dict(zip(self._names, split_key(key), strict=True))
        found = [record for record in self._erp.find(self._entity, company, match) if not record.posted]
        if len(found) > 1:
            raise SetupError(f"Several rows of {self._entity} have the key {key}. Add a property to the key.")
        return found[0] if found else None

    def _value(self, company: str, *, sent: bool) -> Any:
        if self._mark.sent is not None:
            return self._mark.sent if sent else self._mark.unsent
        kind = self._erp.entity_set(self._entity, company).property(self._mark.flag).kind
        if kind == "text":
            raise SetupError(f"{self._mark.flag} is text. Give mark its values, such as sent: Y, unsent: N.")
        return int(sent) if kind == "integer" else sent
