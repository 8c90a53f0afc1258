"""Gathers the console's pages behind its gate."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.staticfiles import StaticFiles

from integration_hub.errors import HubError, TransientError
from integration_hub.project import Project
from integration_hub.web.console import catalogue, deliveries, messages, overview, sign_in
from integration_hub.web.console.current import Current
from integration_hub.web.console.gate import Gate
from integration_hub.web.console.visit import BASE, Visit
from integration_hub.web.telemetry import OFF


def mount(outer: FastAPI, project: Project) -> None:
    current = Current(project)
    app = FastAPI(openapi_url=None, redirect_slashes=False, telemetry=OFF)
    app.add_middleware(Gate, current=current)
    for kind in (HubError, HTTPException, RequestValidationError):
        app.add_exception_handler(kind, _explain)
    for router in (sign_in.router(), overview.router, messages.router, deliveries.router, catalogue.router):
        app.include_router(router)
    app.mount("/static", StaticFiles(packages=[(__package__, "static")]))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        current.close()

    entrance = APIRouter(lifespan=lifespan, include_in_schema=False)
    for path in ("/", BASE):
        entrance.add_api_route(path, lambda: RedirectResponse(f"{BASE}/"))
    outer.include_router(entrance)
    outer.mount(BASE, app)


def _explain(request: Request, error: Exception) -> Response:
    visit: Visit | None = getattr(request.state, "visit", None)
    if visit is None:  # A static file.
        return PlainTextResponse("There is no such file.", 404)
    if isinstance(error, HTTPException):
        return visit.refuse(
            error.status_code, "There is no such page." if error.status_code == 404 else error.detail
        )
    if isinstance(error, RequestValidationError):
        return visit.refuse(400, " ".join(f"{found['loc'][-1]}: {found['msg']}." for found in error.errors()))
    if isinstance(error, HubError) and (isinstance(error, TransientError) or not visit.person):
        return visit.unavailable(error)
    return visit.refuse(400, str(error))
