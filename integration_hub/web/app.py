"""The web application. Each part of it brings its own sign-in and clean-up."""

from importlib.metadata import version
from typing import Literal

from fastapi import FastAPI
from fastapi_offline import FastAPIOffline

from integration_hub.project import Project
from integration_hub.web import monitoring
from integration_hub.web.telemetry import OFF

Part = Literal["api", "console"]


def create_app(project: Project, only: Part | None = None) -> FastAPI:
    # A client that follows a redirect for a slash may turn its POST into a GET.
    if only == "console":
        app = FastAPI(openapi_url=None, redirect_slashes=False, telemetry=OFF)
    else:
        from integration_hub.web import inbound, webhooks

        app = FastAPIOffline(
            title="Integration Hub",
            version=version("integration-hub"),
            redoc_url=None,  # It fetches its logo from another host.
            swagger_ui_parameters={"validatorUrl": None},
            redirect_slashes=False,
            telemetry=OFF,
        )
        app.include_router(inbound.router(project))
        app.include_router(webhooks.router(project))
    app.include_router(monitoring.live)
    if only != "api":
        from integration_hub.web import console

        app.include_router(monitoring.router(project))
        console.mount(app, project)
    return app
