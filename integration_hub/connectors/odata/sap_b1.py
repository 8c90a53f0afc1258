"""SAP Business One's Service Layer, v1 and v2."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from integration_hub.config.connections.erp import SapB1Settings
from integration_hub.connectors.http.sign_in import Credentials, SignIn
from integration_hub.connectors.odata import batches
from integration_hub.connectors.odata.batches import Operation
from integration_hub.connectors.odata.client import LineChange, ODataConnector
from integration_hub.connectors.odata.finder import Record
from integration_hub.connectors.odata.metadata import EntitySet, Kind, Property
from integration_hub.connectors.odata.values import fit, property_for
from integration_hub.errors import SetupError


class SapB1(ODataConnector):
    """Each company is a database, with a session and custom fields of its own."""

    empty_date = date(1899, 12, 30)  # Most empty dates are null, and the rest this.
    default_page_size = 500
    pages_grow_to = 10_000
    # These hold dates in the server's zone, whatever their Z says. The time is a property apart.
    kinds: ClassVar[Mapping[str, Kind]] = {"Edm.DateTime": "date", "Edm.DateTimeOffset": "date"}
    sends_every_property = False
    doubles_are_amounts = True
    max_operations = 1_000
    max_scale = 6

    def __init__(self, name: str, settings: SapB1Settings, root: Path) -> None:
        super().__init__(name, settings, root)
        self._auth = settings.auth
        self._sign_ins = {company: SignIn(partial(self._log_in, company)) for company in settings.companies}

    def modified_since(self, field: str, instant: datetime) -> str:
        # From the day before, as the server's zone is unknown. A row never changed may have no stamp.
        day = fit(property_for(instant), instant).date() - timedelta(days=1)
        return f"({field} ge {self.literal(day)} or {field} eq null)"

    def close(self) -> None:
        for sign_in in self._sign_ins.values():
            credentials, sign_in.current = sign_in.current, None
            if credentials:
                self._session.sign_out(self._url("Logout"), credentials)
        super().close()

    def _log_in(self, company: str) -> Credentials:
        password = self._auth.password.get_secret_value()
        body = {"CompanyDB": self._company_id(company), "UserName": self._auth.user, "Password": password}
        headers = {"Content-Type": "application/json"}
        answer = self._session.ask_to_sign_in(self._url("Login"), headers, msgspec.json.encode(body))
        # All of them, since ROUTEID keeps us on the node that knows the session.
        cookies = [cookie.partition(";")[0].strip() for cookie in answer.headers.get_list("Set-Cookie")]
        sessions = [
            cookie.removeprefix("B1SESSION=") for cookie in cookies if cookie.startswith("B1SESSION=")
        ]
        if not sessions:
            raise SetupError(
                f"Connection {self.name}: signing in gave no session. url should end in /b1s/v2."
            )
        self._session.hide(sessions[0])
        return Credentials({"Cookie": "; ".join(cookies)})

    def _sign_in(self, company: str | None) -> SignIn:
        return self._sign_ins[self._metadata_owner(company)]

    def _metadata_owner(self, company: str | None) -> str:
        company = company or (self._enabled() or sorted(self._sign_ins))[0]
        self._company_id(company)
        return company

    def _check_company(self, company: str) -> str:
        self._session.retrying(self._sign_in(company).credentials)
        return self._company_id(company)

    def _literal(self, declared: Property, value: Any) -> str:
        if declared.kind == "boolean" and not declared.type:
            return "'tYES'" if value else "'tNO'"
        text = super()._literal(declared, value)
        return f"'{text}'" if declared.kind in ("date", "instant", "time") else text

    def _empty(self, declared: Property) -> None:
        return None

    def get_line_key(self, entity: str, company: str, child: str) -> Sequence[str]:
        has_numbers = "LineNum" in self.entity_set(entity, company).children[child].rows.properties
        return ("LineNum",) if has_numbers else ()

    def _build_edit(
        self, entity: EntitySet, record: Record, header: Operation | None, line_changes: Sequence[LineChange]
    ) -> list[Operation]:
        """A PATCH merges lines by LineNum. To remove one, it replaces the collection and names the others."""
        header = header or self._build_header_patch(entity, record, {})
        body, children = dict(header.body or {}), dict.fromkeys(change.child for change in line_changes)
        is_numbered = {
            child: bool(self.get_line_key(entity.name, record.company, child)) for child in children
        }
        replaces = not all(is_numbered.values()) or any(change.values is None for change in line_changes)
        for child in children:
            current, rows = record.values[child] or (), entity.children[child].rows
            changes = {each.line_index: each.values for each in line_changes if each.child == child}
            lines = []
            for index, line in enumerate(current):
                if (values := changes.get(index, {})) is not None and (replaces or index in changes):
                    kept = (
                        {"LineNum": line["LineNum"]}
                        if is_numbered[child]
                        else self._body(rows, record.company, line)
                    )
                    lines.append(kept | dict(values))
            added = [dict(x.values or {}) for x in line_changes if x.child == child and x.line_index is None]
            # Without a number of its own, a line could be merged into the old one at its position.
            numbers = itertools.count(
                max((x.get("LineNum") or 0 for x in [*current, *added]), default=-1) + 1
            )
            body[child] = lines + [
                {"LineNum": next(numbers)} | line if is_numbered[child] and "LineNum" not in line else line
                for line in added
            ]
        headers = {"B1S-ReplaceCollectionsOnPatch": "true"} if replaces else {}
        return [replace(header, body=body, headers={**header.headers, **headers})]

    def _batch(self, operations: Sequence[Operation]) -> tuple[dict[str, str], bytes]:
        return batches.multipart_batch(operations, full_urls=False)

    def _action_name(self, entity: EntitySet, name: str) -> str:
        return name
