"""One request to the console: who makes it, on which project, and the ways to answer it."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import IO, Annotated, Any
from urllib.parse import quote, unquote, urlsplit
from zoneinfo import ZoneInfo

from fastapi import Depends, Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response, StreamingResponse

from integration_hub.config.console import Addresses, Links
from integration_hub.errors import HubError
from integration_hub.project import Project
from integration_hub.web.console.access import Person
from integration_hub.web.console.current import Current
from integration_hub.web.console.rendering import BASE, templates

__all__ = ["BASE", "ThisVisit", "Visit", "cookie_name", "download"]

log = logging.getLogger(__name__)

_NOTICE = "ihub_notice"


def cookie_name(request: Request) -> str:
    """Browsers share cookies among a host's ports, and two hubs may run on one host."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"ihub_{port if port.isascii() and port.isdigit() else 'console'}"


@dataclass
class Visit:
    request: Request
    current: Current
    # Shared among requests, so only its store is used. Work that needs connections calls `reopen`.
    project: Project
    person: Person | None = None

    @property
    def name(self) -> str:
        return self.person.name if self.person else ""

    @property
    def may_act(self) -> bool:
        return bool(self.person and self.person.may_act)

    @cached_property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self.project.definitions.hub.time_zone)

    @cached_property
    def links(self) -> Links:
        """Not the project's, which are fixed before Dagster has chosen its port."""
        return Links.of(self.project.settings(Addresses), self.project.environment)

    def page(self, template: str, status: int = 200, /, **values: Any) -> Response:
        kind, _, text = unquote(self.request.cookies.get(_NOTICE, "")).partition(":")
        notice = {"text": text, "failed": kind == "failed"} if text and self.person else None
        response = HTMLResponse(
            templates.get_template(template).render(values, visit=self, notice=notice), status
        )
        if notice:
            response.delete_cookie(_NOTICE, BASE)
        return response

    def back(self, notice: str, to: str | None = None, *, failed: bool = False) -> Response:
        """Ends an action, on the page that it came from unless `to` names another, such as /messages."""
        came = urlsplit(self.request.headers.get("referer", ""))
        page = f"{came.path}?{came.query}".rstrip("?") if came.path.startswith(f"{BASE}/") else f"{BASE}/"
        response = RedirectResponse(page if to is None else f"{BASE}{to}", 303)
        # A cookie holds 4 KB, and each byte may take three here.
        text = f"{'failed' if failed else 'done'}:{notice}".encode(errors="replace")[:1200]
        response.set_cookie(_NOTICE, quote(text, safe=""), max_age=60, path=BASE, httponly=True)
        return response

    def refuse(self, status: int, reason: str) -> Response:
        if "application/json" in self.request.headers.get("accept", ""):
            return JSONResponse({"error": reason}, status)
        return self.page("refusal.html", status, status=status, reason=reason)

    def unavailable(self, error: HubError) -> Response:
        """Its text names hosts and files, so a stranger gets none of it."""
        log.error("The console cannot serve: %s", error)
        return self.refuse(503, str(error) if self.person else "The hub is not available. Its log says why.")


def _visit(request: Request) -> Visit:
    visit: Visit = request.state.visit
    return visit


ThisVisit = Annotated[Visit, Depends(_visit)]


def download(file: IO[bytes], name: str) -> Response:
    """Takes the file over. A browser saves it and never shows it, whatever it holds."""
    size = file.seek(0, 2)
    file.seek(0)

    def parts() -> Iterator[bytes]:
        with file:
            while part := file.read(1 << 20):
                yield part

    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(name[-200:], safe='')}",
        "Content-Length": str(size),
    }
    return StreamingResponse(parts(), media_type="application/octet-stream", headers=headers)
