"""Signing in and out."""

import threading
import time
from collections import deque
from typing import Annotated

from fastapi import APIRouter, Form, Response
from starlette.responses import RedirectResponse

from integration_hub.config.console import Access
from integration_hub.storage.store import sign_ins
from integration_hub.web.console import access
from integration_hub.web.console.visit import BASE, ThisVisit, Visit, cookie_name

MAX_TRIES = 10  # A minute, for one name.


def router() -> APIRouter:
    routes = APIRouter()
    tries: dict[str | None, deque[float]] = {}
    counting = threading.Lock()

    @routes.get("/sign-in")
    def form(visit: ThisVisit, token: str = "", back: str = "") -> Response:
        if token and (own := access.follow_link(visit.project, token)):
            return _signed_in(visit, own, back)
        if visit.person:
            return RedirectResponse(_inside(back), 303)
        return _form(visit, back, "This link has expired, or is not for this hub." if token else "")

    @routes.post("/sign-in")
    def sign_in(
        visit: ThisVisit,
        name: Annotated[str, Form()] = "",
        password: Annotated[str, Form()] = "",
        back: Annotated[str, Form()] = "",
    ) -> Response:
        # Unknown names share one count, so that they cannot fill the memory.
        known = name if name in visit.project.settings(Access).console.users else None
        with counting:
            own = tries.setdefault(known, deque(maxlen=MAX_TRIES))
            if len(own) == MAX_TRIES and time.monotonic() - own[0] < 60:
                return _form(visit, back, "Too many tries. Wait a minute.", 429)
            own.append(time.monotonic())
        if token := access.check_password(visit.project, name, password):
            return _signed_in(visit, token, back)
        return _form(visit, back, "The name or the password is wrong.")

    @routes.post("/sign-out")
    def sign_out(visit: ThisVisit) -> Response:
        with visit.project.store.transaction() as connection:
            sign_ins.remove(connection, visit.request.cookies.get(cookie_name(visit.request), ""))
        response = RedirectResponse(f"{BASE}/sign-in", 303)
        response.delete_cookie(cookie_name(visit.request), BASE)
        return response

    return routes


def _form(visit: Visit, back: str, problem: str, status: int = 401) -> Response:
    users = bool(visit.project.settings(Access).console.users)
    return visit.page("sign_in.html", status if problem else 200, users=users, back=back, problem=problem)


def _inside(back: str) -> str:
    """A link from outside must not lead through the sign-in to another site."""
    return back if back.startswith(f"{BASE}/") else f"{BASE}/"


def _signed_in(visit: Visit, token: str, back: str) -> Response:
    request = visit.request
    response = RedirectResponse(_inside(back), 303)
    secure = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
    age = int(access.LIFETIME.total_seconds())
    response.set_cookie(cookie_name(request), token, age, path=BASE, secure=secure, httponly=True)
    return response
