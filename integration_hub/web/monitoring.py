"""`/health/live`, `/health` and `/metrics`, for monitors outside Dagster."""

import hmac
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from ipaddress import ip_address

from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.encoders import jsonable_encoder
from fastapi.responses import JSONResponse

from integration_hub.config.console import Access
from integration_hub.errors import HubError
from integration_hub.project import Project

_FORWARDING = ("forwarded", "x-forwarded-", "x-real-ip", "via")

live = APIRouter(include_in_schema=False)


@live.api_route("/health/live", methods=["GET", "HEAD"])
async def _live() -> dict[str, str]:
    """Asks nothing of the store, since restarting this process would not bring that back."""
    return {"status": "live"}


def router(project: Project) -> APIRouter:
    """Also watches for what Dagster cannot tell of, for as long as the server runs."""
    from integration_hub.operations import health, metrics
    from integration_hub.operations.alerts.watcher import Watcher
    from integration_hub.web.console.current import Current

    current = Current(project)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with Watcher(current.project).running():
            yield
        current.close()

    def admit(request: Request) -> None:
        if not (_is_local(request) or _has_key(request, current.project())):
            advice = "Send console.monitor_key of hub.yaml as a bearer token."
            raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})

    routes = APIRouter(lifespan=lifespan, include_in_schema=False, dependencies=[Depends(admit)])

    @routes.api_route("/health", methods=["GET", "HEAD"])
    def _health() -> Response:
        found = health.check(current.project())
        body = {
            "status": found.status,
            "daemon_heard_at": found.daemon_heard_at,
            "causes": [cause.as_record() for cause in found.causes],
        }
        code = 200 if found.is_working else 503
        return JSONResponse(jsonable_encoder(body), code, {"Cache-Control": "no-store"})

    @routes.get("/metrics")
    def _metrics() -> Response:
        return Response(metrics.exposition(current.project()), media_type=metrics.CONTENT_TYPE)

    return routes


def _is_local(request: Request) -> bool:
    """A proxy on this machine calls from loopback too, and so does a page whose name was pointed here."""
    if any(name.startswith(_FORWARDING) for name in request.headers):
        return False
    try:
        hosts = request.client and request.client.host, request.url.hostname
        return all(host == "localhost" or ip_address(host or "").is_loopback for host in hosts)
    except ValueError:
        return False


def _has_key(request: Request, project: Project) -> bool:
    scheme, _, given = request.headers.get("authorization", "").partition(" ")
    try:
        key = project.settings(Access).console.monitor_key
    except HubError:  # A stranger is not told what is wrong with the settings.
        return False
    if key is None or scheme.lower() != "bearer":
        return False
    return hmac.compare_digest(given.strip().encode("latin-1"), key.get_secret_value().encode())
