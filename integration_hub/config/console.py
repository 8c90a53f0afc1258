"""The parts of hub.yaml that say where the hub's pages are, and who may use the console."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Literal
from urllib.parse import quote, urlencode

from pydantic import AfterValidator, Field, SecretStr

from integration_hub.config.base import Model, OneOrMany, Secret
from integration_hub.config.connections.http import HeaderName

# `ihub dev` and `ihub demo` choose their ports when they start, and tell the runs through these.
CONSOLE_VARIABLE = "IHUB_CONSOLE_URL"
DAGSTER_VARIABLE = "IHUB_DAGSTER_URL"
DAGSTER_API_VARIABLE = "IHUB_DAGSTER_API"  # Behind a proxy, the address without its sign-in.
PROXY_SECRET_HEADER = "X-Hub-Proxy-Secret"

Role = Literal["viewer", "operator"]


def _web_address(url: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise ValueError("start this with https:// or http://.")
    return url.rstrip("/")


WebAddress = Annotated[str, AfterValidator(_web_address)]


class Addresses(Model):
    console_url: WebAddress | None = None  # The console's address as browsers reach it, without /console.
    dagster_url: WebAddress | None = None  # Dagster's address as browsers reach it.
    dagster_api: WebAddress | None = None  # Dagster's address as the console reaches it, if that differs.


def _long_enough(secret: SecretStr) -> SecretStr:
    if len(secret.get_secret_value()) < 12:
        raise ValueError("this must have at least 12 characters.")
    return secret


LongSecret = Annotated[Secret, AfterValidator(_long_enough)]


class User(Model):
    password: LongSecret  # At least 12 characters.
    role: Role = "viewer"  # Only an operator can act.


class Proxy(Model):
    """A proxy that has signed the person in. Its secret shows that a request came through it."""

    user_header: HeaderName = "X-Forwarded-User"  # The header with the person's name.
    secret: LongSecret  # What the proxy sends as X-Hub-Proxy-Secret.
    operators: OneOrMany[str] = ()  # The names that can act. Everyone else is a viewer.


class Console(Model):
    users: dict[str, User] = Field(default_factory=dict)  # Those who sign in with a password, by name.
    proxy: Proxy | None = None  # A proxy whose sign-in is trusted.
    monitor_key: LongSecret | None = None  # Opens /health and /metrics to other machines.


class Access(Model):
    console: Console = Console()  # Who may use the console.


@dataclass(frozen=True)
class Links:
    """Each link is None while its server's address is unknown."""

    console_url: str | None
    dagster_url: str | None
    dagster_api: str | None

    @classmethod
    def of(cls, addresses: Addresses, environment: Mapping[str, str]) -> Links:
        started = environment.get(DAGSTER_VARIABLE)
        return cls(
            addresses.console_url or environment.get(CONSOLE_VARIABLE),
            addresses.dagster_url or started,
            addresses.dagster_api
            or environment.get(DAGSTER_API_VARIABLE)
            or started
            or addresses.dagster_url,
        )

    def console(self, page: str = "", **query: object) -> str | None:
        """A page such as `messages` or `deliveries/12`."""
        address = f"{self.console_url}/console/{page}{'?' if query else ''}{urlencode(query)}"
        return self.console_url and address

    def dagster(self, *path: str) -> str | None:
        """A page such as `("runs", run_id)` or `("assets", "imports", "orders")`."""
        return self.dagster_url and "/".join([self.dagster_url, *(quote(part, safe="") for part in path)])
