"""Business Central's webhooks: subscriptions, the handshake, and notifications on request."""

import http.client
import json
import secrets
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import urlsplit

from integration_hub.sandbox.distributor.books import stored
from integration_hub.sandbox.http import Request, Response
from integration_hub.sandbox.odata.faults import Faults
from integration_hub.sandbox.odata.server import json_response
from integration_hub.sandbox.odata.views import RefusalError, bad_request
from integration_hub.sandbox.odata.writes import json_body

Snapshot = dict[str, object]  # A resource's rows by id.


@dataclass
class _Subscription:
    shown: dict[str, Any]
    told: Snapshot  # What the subscriber has been told of.


class Webhooks:
    def __init__(self, snapshot: Callable[[str], Snapshot], now: Callable[[], float]) -> None:
        self._snapshot = snapshot
        self._now = now
        self._subscriptions: dict[str, _Subscription] = {}

    def handle(self, request: Request, id: str | None) -> Response:
        self._expire()
        if id is None and request.method == "GET":
            return json_response(200, {"value": [item.shown for item in self._subscriptions.values()]})
        body = json_body(request)
        if id is None:
            shown = body | {"subscriptionId": uuid.uuid4().hex}
            subscription = _Subscription(shown, self._snapshot(str(body.get("resource"))))
        elif id not in self._subscriptions:
            raise RefusalError(404, "Internal_RecordNotFound", "The subscription does not exist.")
        elif request.method == "GET":
            return json_response(200, self._subscriptions[id].shown)
        elif "If-Match" not in request.headers:
            raise RefusalError(400, "BadRequest_InvalidToken", "If-Match is required.")
        elif request.method == "DELETE":
            del self._subscriptions[id]
            return Response(204)
        else:
            subscription = _Subscription(self._subscriptions[id].shown | body, self._subscriptions[id].told)
        token = secrets.token_hex(16)
        if _post(str(subscription.shown.get("notificationUrl")), f"validationToken={token}", b"") != (
            200,
            token,
        ):
            raise bad_request("The notification URL did not answer with the validation token.")
        subscription.shown |= {"expirationDateTime": self._time(days=3), "@odata.etag": f'W/"{token}"'}
        self._subscriptions[subscription.shown["subscriptionId"]] = subscription
        return json_response(200 if id else 201, subscription.shown)

    def notify(self, faults: Faults) -> None:
        self._expire()
        for id, subscription in list(self._subscriptions.items()):
            shown, before = subscription.shown, subscription.told
            resource = shown["resource"].lstrip("/")
            after = self._snapshot(resource)
            changes = [
                (
                    "deleted" if row not in after else "updated" if row in before else "created",
                    f"{resource}({row})",
                )
                for row in before | after
                if before.get(row) != after.get(row)
            ]
            if not changes:
                continue
            if len(changes) > faults.collection_above:  # This address cannot show what was deleted.
                changes = [
                    ("collection", f"{resource}?$filter=lastModifiedDateTime%20gt%20{self._time(hours=-1)}")
                ]
            common = {
                name: shown.get(name) for name in ("subscriptionId", "clientState", "expirationDateTime")
            }
            value = [
                common | {"changeType": kind, "resource": address, "lastModifiedDateTime": self._time()}
                for kind, address in changes
            ]
            status, _ = _post(
                shown["notificationUrl"], "", json.dumps({"value": faults.disturb(value)}).encode()
            )
            if 200 <= status < 300:
                subscription.told = after
            elif status not in (408, 429) and status < 500:
                del self._subscriptions[id]

    def _expire(self) -> None:
        for id, subscription in list(self._subscriptions.items()):
            if subscription.shown["expirationDateTime"] < self._time():
                del self._subscriptions[id]

    def _time(self, **later: int) -> str:
        return str(stored(datetime.fromtimestamp(self._now(), UTC) + timedelta(**later)))


def _post(url: str, query: str, body: bytes) -> tuple[int, str]:
    parts = urlsplit(url)
    if parts.scheme != "http" or parts.hostname not in ("127.0.0.1", "localhost"):
        raise bad_request("The stand-in notifies only http://127.0.0.1.")
    connection = http.client.HTTPConnection("127.0.0.1", parts.port, timeout=10)
    target = f"{parts.path or '/'}?{'&'.join(filter(None, [parts.query, query]))}".removesuffix("?")
    try:
        connection.request("POST", target, body, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return response.status, response.read().decode(errors="replace")
    except OSError, http.client.HTTPException:
        return 503, ""
    finally:
        connection.close()
