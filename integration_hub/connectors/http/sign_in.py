"""Ways of signing in. Each hands out credentials and replaces them when they stop working."""

import base64
import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING
from urllib.parse import quote_plus, urlencode

import httpx
import msgspec

from integration_hub.config.connections.http import ApiKey, Basic, Bearer, ClientCredentials, NoAuth
from integration_hub.errors import SetupError, TransientError

if TYPE_CHECKING:
    from integration_hub.connectors.http.session import Session


@dataclass(frozen=True, eq=False, repr=False)
class Credentials:
    headers: Mapping[str, str] = field(default_factory=dict)
    parameters: Mapping[str, str] = field(default_factory=dict)
    renew_at: float = math.inf  # On the monotonic clock.


class SignIn:
    """Threads that find the same credentials expired share one renewal."""

    def __init__(self, obtain: Callable[[], Credentials], *, renewable: bool = True) -> None:
        self.renewable = renewable
        self.current: Credentials | None = None
        self._obtain = obtain
        self._lock = threading.Lock()

    def credentials(self, refused: Credentials | None = None) -> Credentials:
        with self._lock:
            if self.current is None or self.current is refused or time.monotonic() >= self.current.renew_at:
                self.current = None
                self.current = self._obtain()
            return self.current


def sign_in_with(
    auth: NoAuth | Basic | Bearer | ApiKey | ClientCredentials, session: Session, scope: str | None = None
) -> SignIn:
    fixed = Credentials()
    match auth:
        case ClientCredentials():
            return SignIn(lambda: _token(auth, session, auth.scope or scope))
        case Basic():
            fixed = Credentials(_basic(session, auth.user, auth.password.get_secret_value()))
        case Bearer():
            token = auth.token.get_secret_value().strip()
            fixed = Credentials({"Authorization": f"Bearer {token}"})
        case ApiKey():
            key = auth.key.get_secret_value().strip()
            fixed = (
                Credentials({}, {auth.parameter: key}) if auth.parameter else Credentials({auth.header: key})
            )
    return SignIn(lambda: fixed, renewable=False)


def _basic(session: Session, user: str, password: str) -> dict[str, str]:
    return {
        "Authorization": "Basic " + session.hide(base64.b64encode(f"{user}:{password}".encode()).decode())
    }


class _Token(msgspec.Struct):
    access_token: str
    expires_in: float = math.inf


def _token(auth: ClientCredentials, session: Session, scope: str | None) -> Credentials:
    secret = auth.client_secret.get_secret_value()
    url = httpx.URL(auth.token_url)
    form = {"grant_type": "client_credentials"}
    headers = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}
    if scope and url.path.endswith("/oauth2/token") and scope.endswith("/.default"):
        form["resource"] = scope.removesuffix("/.default")  # Entra ID's older endpoint ignores scopes.
    elif scope:
        form["scope"] = scope
    if auth.send_as == "basic":
        headers |= _basic(session, quote_plus(auth.client_id), quote_plus(secret))
    else:
        form |= {"client_id": auth.client_id, "client_secret": secret}
    asked = time.monotonic()
    answer = session.ask_to_sign_in(url, headers, urlencode(form).encode())
    try:
        # Not strict, since some servers quote expires_in.
        token = msgspec.json.decode(answer.content, type=_Token, strict=False)
    except msgspec.ValidationError:
        raise SetupError(f"Connection {session.name}: token_url gave no access token.") from None
    except ValueError, RecursionError:
        raise TransientError(f"Connection {session.name}: token_url did not answer in JSON.") from None
    return Credentials(
        {"Authorization": f"Bearer {session.hide(token.access_token)}"},
        renew_at=asked + max(token.expires_in - 60, token.expires_in / 2),
    )
