"""Dynamics 365 Business Central, online or on premises."""

import uuid
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import Path
from typing import Any, ClassVar

from integration_hub.config.connections.erp import BusinessCentralSettings
from integration_hub.connectors.http.sign_in import SignIn, sign_in_with
from integration_hub.connectors.odata import batches
from integration_hub.connectors.odata.batches import Operation
from integration_hub.connectors.odata.client import ODataConnector
from integration_hub.connectors.odata.metadata import EntitySet
from integration_hub.connectors.odata.reader import Options
from integration_hub.errors import SetupError


class BusinessCentral(ODataConnector):
    empty_date = date(1, 1, 1)
    default_page_size = 20_000
    pages_by_key = False  # Its own links do.
    max_operations = 100
    posted_as: ClassVar[Mapping[str, Sequence[str]]] = {
        "salesOrders": ("salesInvoices",),
        "purchaseOrders": ("purchaseInvoices",),
    }

    def __init__(self, name: str, settings: BusinessCentralSettings, root: Path) -> None:
        super().__init__(name, settings, root)
        scope = "https://api.businesscentral.dynamics.com/.default"
        self._credentials = sign_in_with(settings.auth, self._session, scope)

    def subscribe(self, entity: str, company: str, url: str, client_state: str) -> bool:
        """Renews or makes the webhook that tells `url` of an entity set's changes. True if it existed."""
        api = self._session.base.path.rstrip("/").rpartition("/api/")[2]
        resource = f"/api/{api}/{self._address(self.entity_set(entity, company), company)[0]}"
        body = {"notificationUrl": url, "resource": resource, "clientState": client_state}
        call = Operation("POST", self._url("subscriptions"), body)
        for row in self._list("subscriptions", {}, "notificationUrl", "resource", "subscriptionId"):
            if row["notificationUrl"] == url and row["resource"].strip("/").lower() == resource[1:].lower():
                address = self._url(f"subscriptions('{row['subscriptionId']}')")
                call = Operation("PATCH", address, body, {"If-Match": row.get("@odata.etag", "*")})
        self._write(company, f"subscribing to {entity}", [call])
        return call.method == "PATCH"

    def _sign_in(self, company: str | None) -> SignIn:
        return self._credentials

    def _company_id(self, company: str) -> str:
        return str(uuid.UUID(super()._company_id(company)))

    def _check_company(self, company: str) -> str:
        names = {row["id"].lower(): row.get("name") for row in self._list("companies", {}, "id")}
        if (wanted := self._company_id(company)) not in names:
            known = ", ".join(f"{name} ({guid})" for guid, name in names.items()) or "none"
            raise SetupError(
                f"Connection {self.name}: no company has the id of {company}. The ERP has: {known}."
            )
        return str(names[wanted])

    def _address(self, entity: EntitySet, company: str) -> tuple[str, Options]:
        if entity.name == "companies":
            return entity.name, {}
        return f"companies({self._company_id(company)})/{entity.name}", {}

    def _read_headers(self, page_size: int) -> dict[str, str]:
        # A replica lags by no stated limit, and would hide a write or fall behind a watermark.
        return super()._read_headers(page_size) | {"Data-Access-Intent": "ReadWrite"}

    def _needs_batch(self, operations: Sequence[Operation], nested: bool) -> bool:
        # Only a snapshot is documented to undo the header when one of its lines fails.
        return nested or len(operations) > 1

    def _batch(self, operations: Sequence[Operation]) -> tuple[dict[str, str], bytes]:
        return batches.json_batch(operations, self._session.base)

    def _posted_match(self, match: Mapping[str, Any]) -> Mapping[str, Any]:
        names = {"number": "orderNumber", "id": "orderId"}
        return {names.get(name, name): value for name, value in match.items()}
