"""What every request to the console passes, before its body is read and whichever page it is for."""

from urllib.parse import urlencode, urlsplit

from starlette.concurrency import run_in_threadpool
from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from integration_hub.errors import HubError
from integration_hub.web.console import access
from integration_hub.web.console.current import Current
from integration_hub.web.console.visit import BASE, Visit, cookie_name

MAX_UPLOAD = 100 << 20
MAX_SIGN_IN = 4 << 10

_OPEN_TO_ALL = f"{BASE}/sign-in"
_OPEN_TO_VIEWERS = f"{BASE}/sign-out"
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self';"
        " form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class Gate:
    def __init__(self, app: ASGIApp, current: Current) -> None:
        self._app = app
        self._current = current

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        static = scope["path"].startswith(f"{BASE}/static/")

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = {"Cache-Control": "no-cache" if static else "no-store"}
                MutableHeaders(scope=message).update(_HEADERS | caching)
            await send(message)

        refusal = None if static else await run_in_threadpool(self._admit, Request(scope))
        await (refusal or self._app)(scope, receive, with_headers)

    def _admit(self, request: Request) -> Response | None:
        acts, path = request.method not in ("GET", "HEAD"), request.scope["path"]
        project = self._current.project(look=acts)
        visit = request.state.visit = Visit(request, self._current, project)
        try:
            visit.person = access.identify(
                project, request.headers, request.cookies.get(cookie_name(request))
            )
        except HubError as error:
            return visit.unavailable(error)
        if visit.person is None and path != _OPEN_TO_ALL:
            if acts:
                return visit.refuse(401, "Your sign-in has ended. Sign in again.")
            wanted = urlencode({"back": f"{path}?{request.url.query}".rstrip("?")})
            return RedirectResponse(f"{_OPEN_TO_ALL}?{wanted}", 303)
        if not acts:
            return None
        if not _from_own_page(visit):
            return visit.refuse(403, "This request did not come from the console's own pages.")
        if path not in (_OPEN_TO_ALL, _OPEN_TO_VIEWERS) and not visit.may_act:
            return visit.refuse(403, "You are signed in as a viewer, and viewers cannot act.")
        if "transfer-encoding" in request.headers:
            return visit.refuse(411, "The request must state its length.")
        limit = MAX_SIGN_IN if path == _OPEN_TO_ALL else MAX_UPLOAD
        if int(request.headers.get("content-length", 0)) > limit:
            advice = f"The console takes uploads of up to {MAX_UPLOAD >> 20} MB. For more, use ihub submit."
            return visit.refuse(413, "The request is too large." if path == _OPEN_TO_ALL else advice)
        return None


def _from_own_page(visit: Visit) -> bool:
    """Browsers set both headers themselves, and no page can. Another port of this host is foreign too."""
    headers = visit.request.headers
    if site := headers.get("sec-fetch-site"):
        return site == "same-origin"
    own = {headers.get("host"), urlsplit(visit.links.console_url or "").netloc} - {""}
    return headers.get("origin", "").partition("://")[2] in own
