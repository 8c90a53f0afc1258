"""The two operations of the partner API, with their status codes and their OpenAPI description.

The description is public, so it names no partner and no endpoint.
"""

import asyncio
import logging
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response, Security
from fastapi.security import APIKeyHeader

from integration_hub.config.base import suggest
from integration_hub.config.routes.receive_http import Endpoint
from integration_hub.errors import HubError
from integration_hub.project import Project
from integration_hub.storage.store.messages import Status
from integration_hub.web.inbound import storing
from integration_hub.web.inbound.batching import Batcher
from integration_hub.web.inbound.intake import Intake, InvalidError
from integration_hub.web.inbound.partners import load_partners, unauthorized, unavailable
from integration_hub.web.inbound.reports import Refusal, Report, report_on

log = logging.getLogger(__name__)

MAX_KEY = 255

# An immediate call's answer. Every other status leaves the outcome open, which is 202.
_CODES: dict[str, int] = {
    Status.DONE: 200,
    Status.DUPLICATE: 200,
    Status.SKIPPED: 200,
    Status.PARKED: 422,
    Status.CANCELLED: 422,
}
_PRIVATE = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}

_KEY = APIKeyHeader(
    name="X-API-Key",
    scheme_name="key",
    description="Your key. `Authorization: Bearer KEY` works too. A partner that signs sends none.",
    auto_error=False,
)
_SIGNATURE = (
    "For a partner that signs: the HMAC-SHA256, in hex or Base64, of X-Timestamp, the method, the path and"
    " the Idempotency-Key or nothing, each followed by a line feed, and then the body."
)


def _headers(**described: str) -> list[dict[str, Any]]:
    described |= {"X_Signature": _SIGNATURE, "X_Timestamp": "With X-Signature: the Unix time in seconds."}
    return [
        {"name": name.replace("_", "-"), "in": "header", "description": text, "schema": {"type": "string"}}
        for name, text in described.items()
    ]


def _refusals(described: dict[int, str]) -> dict[int | str, dict[str, Any]]:
    described |= {
        401: "The name, key or signature is wrong.",
        429: "Over your rate. Wait as Retry-After says.",
        503: "The hub is not available. Send the same request again.",
    }
    return {code: {"model": Refusal, "description": text} for code, text in sorted(described.items())}


_SEND_ANSWERS: dict[int | str, dict[str, Any]] = {
    202: {"model": Report, "description": "Stored. Ask status_url for the outcome."},
    422: {
        "model": Report | Refusal,
        "description": "Bad data, with the reasons. Without a message_id, nothing was stored.",
    },
    **_refusals(
        {
            400: "The Idempotency-Key cannot be used.",
            404: "You have no such endpoint.",
            408: "The body came too slowly.",
            409: "The Idempotency-Key was used for another body.",
            413: "The body is over your limit.",
            415: "The body is compressed or a multipart form.",
        }
    ),
}
_SEND_REQUEST = {
    "parameters": _headers(Idempotency_Key="Your id for this call. A repeat gets the same message."),
    "requestBody": {
        "required": True,
        "content": {
            **{kind: {"schema": {}} for kind in ("application/json", "application/xml", "text/csv")},
            "application/octet-stream": {"schema": {"type": "string", "format": "binary"}},
        },
    },
}


def router(project: Project) -> APIRouter:
    partners = load_partners(project)
    store = project.store
    commits = Batcher(partial(storing.store_all, store))
    intakes: dict[str, dict[str, Intake]] = {name: {} for name in partners}
    for route_id, route in project.definitions.inbound.items():
        for entry in route.receive:
            if route.enabled and isinstance(entry, Endpoint):
                intakes[route.connection][entry.endpoint] = Intake(project, route_id, entry, commits)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        commits.close()
        for own in intakes.values():
            for intake in own.values():
                intake.close()

    @asynccontextmanager
    async def admitted(name: str, request: Request) -> AsyncIterator[bytes]:
        if name not in partners:
            raise unauthorized()
        if (partner := partners[name]) is None:
            raise unavailable()
        try:
            async with partner.admitted(request) as body:
                yield body
        except HubError as error:
            log.warning("A call from %s got 503: %s", name, error)
            raise unavailable() from None

    api = APIRouter(prefix="/inbound", tags=["Partners"], dependencies=[Security(_KEY)], lifespan=lifespan)

    @api.post(
        "/{partner}/{endpoint}",
        operation_id="send_message",
        response_model=Report,
        response_description="Processed at once. Each document has its outcome and the ERP's number.",
        responses=_SEND_ANSWERS,
        openapi_extra=_SEND_REQUEST,
    )
    async def send_a_message(partner: str, endpoint: str, request: Request) -> Response:
        """The body is the message, in the format agreed for this endpoint."""
        async with admitted(partner, request) as body:
            if (intake := intakes[partner].get(endpoint)) is None:
                raise HTTPException(
                    404, f"You have no such endpoint. {suggest(endpoint[:100], intakes[partner])}"
                )
            _refuse_wrapped(request)
            try:
                report = await intake.take(body, _idempotency_key(request))
            except InvalidError as error:
                return _json(422, Refusal(detail=str(error), reasons=error.reasons))
        code = _CODES.get(report.status, 202) if intake.is_immediate else 202
        return _answer(code, report, partner, request)

    @api.get(
        "/{partner}/messages/{message_id}",
        operation_id="get_message",
        response_model=Report,
        response_description="The message's status, and each document's outcome so far.",
        responses=_refusals({404: "You sent no such message."}),
        openapi_extra={"parameters": _headers()},
    )
    async def get_a_message(partner: str, message_id: str, request: Request) -> Response:
        """What became of a message that you sent."""
        async with admitted(partner, request):
            is_id = re.fullmatch(r"[0-9]{1,18}", message_id)
            report = await asyncio.to_thread(report_on, project, partner, int(message_id)) if is_id else None
        if report is None:
            raise HTTPException(404, "You sent no such message.")
        return _answer(200, report, partner, request)

    return api


def _idempotency_key(request: Request) -> str | None:
    keys = request.headers.getlist("Idempotency-Key")
    if len(keys) > 1 or (keys and not re.fullmatch(rf"[ -~]{{1,{MAX_KEY}}}", keys[0])):
        raise HTTPException(
            400, f"Send one Idempotency-Key of 1 to {MAX_KEY} printable ASCII characters, or none."
        )
    return keys[0] if keys else None


def _refuse_wrapped(request: Request) -> None:
    if request.headers.get("Content-Encoding", "identity").lower() != "identity":
        raise HTTPException(415, "Send the body without compression.", {"Accept-Encoding": "identity"})
    if request.headers.get("Content-Type", "").lower().startswith("multipart/"):
        raise HTTPException(415, "Send the file itself as the body, not a form: curl --data-binary @FILE")


def _answer(code: int, report: Report, partner: str, request: Request) -> Response:
    report.status_url = f"{request.base_url}inbound/{partner}/messages/{report.message_id}"
    response = _json(code, report)
    if code == 202:
        response.headers["Location"] = report.status_url
    return response


def _json(code: int, content: Report | Refusal) -> Response:
    return Response(content.model_dump_json(), code, _PRIVATE, "application/json")
