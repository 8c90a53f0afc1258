"""Dynamics 365 Finance & Operations."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import httpx

from integration_hub.config.base import suggest
from integration_hub.config.connections.erp import FinanceOperationsSettings
from integration_hub.connectors.http.sign_in import SignIn, sign_in_with
from integration_hub.connectors.odata.batches import Operation
from integration_hub.connectors.odata.client import Body, ODataConnector
from integration_hub.connectors.odata.metadata import EntitySet, Property
from integration_hub.connectors.odata.reader import Options
from integration_hub.errors import DataError, SetupError


class FinanceOperations(ODataConnector):
    empty_date = date(1900, 1, 1)
    default_page_size = 10_000
    max_operations = 5_000
    max_scale = 16

    def __init__(self, name: str, settings: FinanceOperationsSettings, root: Path) -> None:
        super().__init__(name, settings, root)
        base = self._session.base
        scope = f"{base.scheme}://{base.netloc.decode()}/.default"
        self._credentials = sign_in_with(settings.auth, self._session, scope)
        self._legal_entities: dict[str, str] = {}

    def _sign_in(self, company: str | None) -> SignIn:
        return self._credentials

    def _company_id(self, company: str) -> str:
        return super()._company_id(company).lower()

    def _check_company(self, company: str) -> str:
        if (code := self._company_id(company)) not in self._legal_entities:
            rows = self._list("LegalEntities", {"$select": "LegalEntityId,Name"}, "LegalEntityId")
            self._legal_entities = {row["LegalEntityId"].lower(): row.get("Name") for row in rows}
        if code not in self._legal_entities:
            hint = suggest(code, self._legal_entities)
            raise SetupError(f"Connection {self.name}: the ERP has no company '{code}' for {company}. {hint}")
        return self._legal_entities[code]

    def _address(self, entity: EntitySet, company: str) -> tuple[str, Options]:
        # A mistyped code is no error to the ERP. It would look like a company without rows.
        self._check_company(company)
        return entity.name, {"cross-company": "true"}

    def _scope(self, entity: EntitySet, company: str) -> Mapping[str, str]:
        return {"dataAreaId": self._company_id(company)} if "dataAreaId" in entity.properties else {}

    def _literal(self, declared: Property, value: Any) -> str:
        if declared.kind == "date":
            return str(self._json(declared, value))
        return (declared.type if declared.kind == "enum" else "") + super()._literal(declared, value)

    def _json(self, declared: Property, value: Any) -> Any:
        return f"{value}T12:00:00Z" if declared.kind == "date" else super()._json(declared, value)

    def _creation(self, entity: EntitySet, company: str, body: Body) -> list[Operation]:
        children = self._take_lines(entity, body)
        operations = super()._creation(entity, company, body)
        for name, lines in children.items():
            operations += self._tied(entity, company, body, name, lines)
        return operations

    def _line_creations(
        self, entity: EntitySet, company: str, key: Mapping[str, Any], child: str, lines: list[Body]
    ) -> list[Operation]:
        return self._tied(entity, company, self._body(entity, company, key), child, lines)

    def _tied(
        self, entity: EntitySet, company: str, header: Body, child: str, lines: list[Body]
    ) -> list[Operation]:
        """Lines are rows of their own entity set, which repeat the header's key."""
        rows = entity.children[child].rows
        link = entity.children[child].link or {name: name for name in entity.key}
        if absent := [name for name in link.values() if name not in rows.properties]:
            raise SetupError(
                f"{rows.name} has no {', '.join(absent)}, so its rows cannot be tied to {entity.name}."
            )
        if lines and (missing := [name for name in link if header.get(name) in (None, "")]):
            raise DataError(
                f"{entity.name}: {', '.join(missing)} must be given, to tie the lines to the header."
            )
        tie = {theirs: header.get(ours) for ours, theirs in link.items()}
        url = self._url(*self._address(rows, company))
        return [Operation("POST", url, line | tie) for line in lines]

    def _line_url(
        self,
        entity: EntitySet,
        company: str,
        key: Mapping[str, Any],
        child: str,
        line: Mapping[str, Any] | None,
    ) -> httpx.URL:
        rows = entity.children[child].rows
        return self._row_url(rows, company, line) if line else self._url(*self._address(rows, company))
