"""A partner's web API: it lists orders for the hub to poll, and takes invoices."""

import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from urllib.parse import urlencode

from integration_hub.sandbox.http import HangUp, HttpServer, Response
from integration_hub.sandbox.odata.server import json_response
from integration_hub.sandbox.switches import Switches

_PAGE = 250


@dataclass(slots=True)
class Faults(Switches):
    throttle: int = 0
    drop_before: int = 0
    drop_after: int = 0
    fail_after: int = 0
    cut_answers: int = 0


class PartnerApi(HttpServer):
    def __init__(self):
        super().__init__()
        self.faults = Faults()
        self.invoices = []  # Each request's idempotency key and body.
        self._orders = {}
        self._tokens = set()

    def connection(self):
        auth = {"token_url": f"{self.origin}/token", "client_id": "hub", "client_secret": "partner-secret"}
        return {"type": "http", "url": self.origin, "auth": {"type": "client_credentials"} | auth}

    def list_order(self, document):
        """One that is listed again moves to the end, which shifts the pages."""
        self._orders.pop(document.reference, None)
        self._orders[document.reference] = datetime.now(UTC), document

    def expire_sign_ins(self):
        self._tokens.clear()

    def handle(self, request):
        if request.path == "/token":
            self._tokens.add(token := secrets.token_hex())
            return json_response(200, {"access_token": token, "token_type": "Bearer", "expires_in": 3600})
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in self._tokens:
            return Response(401)
        if self.faults.spend("throttle"):
            return Response(429, headers={"Retry-After": 1})
        if self.faults.spend("drop_before"):
            raise HangUp
        response = self._page(request.query) if request.method == "GET" else self._take(request)
        if self.faults.spend("drop_after"):
            raise HangUp
        response.cut = self.faults.spend("cut_answers")
        return Response(502) if self.faults.spend("fail_after") else response

    def _take(self, request):
        self.invoices.append((request.headers["Idempotency-Key"], request.body))
        return json_response(201, {"received": True})

    def _page(self, query):
        since, start = (
            datetime.fromisoformat(query.get("since", "2000-01-01T00:00Z")),
            int(query.get("at", 0)),
        )
        listed = [(at, document) for at, document in list(self._orders.values()) if at >= since]
        page = [each.as_dict() | {"updated_at": at.isoformat()} for at, each in listed[start : start + _PAGE]]
        response = json_response(200, {"orders": page})
        if len(listed) > start + _PAGE:
            link = f"{self.origin}/orders?{urlencode(query | {'at': start + _PAGE})}"
            response.headers["Link"] = f'<{link}>; rel="next"'
        return response
