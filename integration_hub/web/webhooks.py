"""The address that Business Central's webhooks call."""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse

from integration_hub.errors import DataError, HubError
from integration_hub.project import Project
from integration_hub.web.inbound.bodies import Bodies

MAX_BODY_MB = 8  # A call holds 1,000 notifications at most.
_TIMEOUT = 60
_AS_TEXT = {"X-Content-Type-Options": "nosniff"}


def router(project: Project) -> APIRouter:
    routes = project.definitions.exports
    # Disabled ones too: an error status makes Business Central drop the subscription.
    listening = {name for name, route in routes.items() if any(event.webhook for event in route.events)}
    api = APIRouter(include_in_schema=False)
    if not listening:
        return api
    from integration_hub.flows.exports.events import webhooks

    # Anyone can call until the body is parsed, and parsed it can take many times its size.
    bodies, turn = Bodies(MAX_BODY_MB, _TIMEOUT), asyncio.Lock()

    @api.api_route(f"{webhooks.PATH}/{{route_id}}", methods=["GET", "POST"])
    async def notify(route_id: str, request: Request) -> Response:
        if route_id not in listening:
            return PlainTextResponse("No route follows webhooks under this name.", 404)
        if (token := request.query_params.get("validationToken")) is not None:
            return PlainTextResponse(token, headers=_AS_TEXT)
        try:
            async with bodies.read(request) as body, turn:
                known = await run_in_threadpool(webhooks.receive, project, route_id, body)
        except DataError as error:
            return PlainTextResponse(str(error), 400)
        except HubError:  # Business Central tries again for 36 hours.
            return PlainTextResponse("The store is not available.", 503)
        return Response(status_code=202) if known else PlainTextResponse("Unknown clientState.", 401)

    return api
