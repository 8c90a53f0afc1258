"""Who a request comes from: someone with a link, a user with a password, or a proxy's user."""

import hmac
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from integration_hub.config.console import PROXY_SECRET_HEADER, Access, Console, Role
from integration_hub.project import Project
from integration_hub.storage.store import sign_ins
from integration_hub.storage.store.sign_ins import SignIn

LIFETIME = timedelta(hours=12)


@dataclass(frozen=True)
class Person:
    name: str
    role: str
    by_proxy: bool = False

    @property
    def may_act(self) -> bool:
        return self.role == "operator"


def same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode(errors="replace"))


def new_link(project: Project, url: str, name: str, role: Role = "operator") -> str:
    """Whoever can write to the store can act on it anyway, and so may hand out links."""
    token = _start(project, name, role, None, datetime.now(UTC) + LIFETIME)
    return f"{url}/console/sign-in?token={token}"


def follow_link(project: Project, token: str) -> str | None:
    """A token for the cookie, so that signing out there does not spoil the link."""
    with project.store.reading() as connection:
        found = sign_ins.find(connection, token)
    if found is None or found.proof:
        return None
    return _start(project, found.name, found.role, None, found.expires_at)


def check_password(project: Project, name: str, password: str) -> str | None:
    user = project.settings(Access).console.users.get(name)
    if not same(password, user.password.get_secret_value() if user else secrets.token_hex()) or not user:
        return None
    return _start(project, name, user.role, password, datetime.now(UTC) + LIFETIME)


def _start(project: Project, name: str, role: str, password: str | None, until: datetime) -> str:
    token = secrets.token_urlsafe(32)
    with project.store.transaction() as connection:
        sign_ins.add(connection, token, SignIn(name, role, password and _proof(token, password), until))
    return token


def _proof(token: str, password: str) -> str:
    """Lets a new password end old sign-ins. The store lacks the token, so it is no help in guessing."""
    return hmac.new(token.encode(), password.encode(), "sha256").hexdigest()


def identify(project: Project, headers: Mapping[str, str], token: str | None) -> Person | None:
    settings = project.settings(Access).console
    return _from_proxy(settings, headers) or (_from_token(project, settings, token) if token else None)


def _from_proxy(settings: Console, headers: Mapping[str, str]) -> Person | None:
    proxy = settings.proxy
    if not proxy or not same(headers.get(PROXY_SECRET_HEADER, ""), proxy.secret.get_secret_value()):
        return None
    name = headers.get(proxy.user_header, "")
    return Person(name, "operator" if name in proxy.operators else "viewer", by_proxy=True) if name else None


def _from_token(project: Project, settings: Console, token: str) -> Person | None:
    with project.store.reading() as connection:
        found = sign_ins.find(connection, token)
    if found is None:
        return None
    if found.proof is None:
        return Person(found.name, found.role)
    user = settings.users.get(found.name)
    if user and same(found.proof, _proof(token, user.password.get_secret_value())):
        return Person(found.name, user.role)
    return None
