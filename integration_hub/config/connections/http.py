"""Settings of a web API, and what the ERPs' settings share with it."""

import ipaddress
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, model_validator

from integration_hub.config.base import Model, OneOrMany, Secret
from integration_hub.config.connections.base import ConnectionSettings


def _web_address(text: str) -> str:
    text = text.strip()
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise ValueError("expected an address such as https://host/path.")
    if "@" in parts.netloc:
        raise ValueError("this address holds a user name or password. Move them to auth.")
    return text


def _base_address(text: str) -> str:
    if "?" in text or "#" in text:
        raise ValueError("this address must end before any ? or #. A key belongs in auth.")
    return text


def _header_name(text: str) -> str:
    if not (text.isascii() and text.replace("-", "").replace("_", "").isalnum()):
        raise ValueError("a header's name has only letters, digits, - and _.")
    return text


def is_exposed(address: str) -> bool:
    parts = urlsplit(address)
    try:
        local = ipaddress.ip_address(parts.hostname or "").is_loopback
    except ValueError:
        local = parts.hostname == "localhost"
    return parts.scheme == "http" and not local


Url = Annotated[str, AfterValidator(_web_address)]
BaseUrl = Annotated[Url, AfterValidator(_base_address)]
HeaderName = Annotated[str, AfterValidator(_header_name)]


class NoAuth(Model):
    type: Literal["none"] = "none"


class Basic(Model):
    type: Literal["basic"]
    user: str  # The account's name.
    password: Secret  # The account's password or access key.


class Bearer(Model):
    type: Literal["bearer"]
    token: Secret  # Sent as Authorization: Bearer.


class ApiKey(Model):
    type: Literal["api_key"]
    key: Secret  # The key itself.
    header: HeaderName = "X-API-Key"  # The header that carries it.
    parameter: str | None = None  # Sends the key in the query instead.

    @model_validator(mode="after")
    def _one_place(self) -> Self:
        if self.parameter and "header" in self.model_fields_set:
            raise ValueError("the key goes in a header or in a parameter. Keep one.")
        return self


class ClientCredentials(Model):
    type: Literal["client_credentials"]
    token_url: Url  # Where tokens are issued.
    client_id: str  # The app registration's id.
    client_secret: Secret  # The app registration's secret.
    scope: str | None = None  # On an ERP it follows from the address.
    # Whether id and secret go in the form or in an Authorization header.
    send_as: Literal["form", "basic"] = "form"


class WebSettings(ConnectionSettings):
    url: BaseUrl  # The base address, without a query or password.
    ca_file: str | None = None  # PEM certificates to trust in place of the public ones.
    allow_http: bool = False  # Permits http:// to another machine, which exposes secrets and data.
    max_requests: int = Field(default=5, ge=1, le=100)  # Requests in flight at once, in one process.
    attempts: int = Field(default=5, ge=1)  # Tries of one call.
    backoff: float = Field(default=0.5, ge=0)  # Seconds before the second attempt; it doubles.
    # Seconds of the longest pause. A longer Retry-After is left to the next run.
    max_wait: float = Field(default=120, ge=0)
    max_answer_mb: int = Field(default=512, ge=1)  # A larger answer, unpacked, is refused.
    max_pages: int = Field(default=100_000, ge=1)  # The most pages of one read.

    @model_validator(mode="after")
    def _encrypted(self) -> Self:
        token_url = getattr(getattr(self, "auth", None), "token_url", self.url)
        if not self.allow_http and (is_exposed(self.url) or is_exposed(token_url)):
            raise ValueError(
                "http:// shows secrets and data to the network. Use https:// or allow_http: true."
            )
        return self


def _hard_to_guess(secrets: tuple[SecretStr, ...]) -> tuple[SecretStr, ...]:
    for text in [secret.get_secret_value() for secret in secrets] or [""]:
        if len(text) < 16 or not text.isprintable() or text != text.strip():
            raise ValueError("use one line of at least 16 characters, such as from: openssl rand -hex 32")
    return secrets


# Several are valid at once while one replaces another.
PartnerSecrets = Annotated[OneOrMany[Secret], AfterValidator(_hard_to_guess)]


def _is_well_spelt(data: Any, model: type[Model]) -> bool:
    """A misspelt key has a better message of its own."""
    return isinstance(data, dict) and data.keys() <= model.model_fields.keys()


class Hmac(Model):
    secret: PartnerSecrets  # The shared secret, or several while one replaces another.
    header: HeaderName = "X-Signature"  # The header that carries the signature.
    # With body, as web shops sign, a captured request stays valid for ever.
    signs: Literal["request", "body"] = "request"


class Inbound(Model):
    """How a partner that calls the hub proves who it is, and how much it may send."""

    key: PartnerSecrets = ()  # The partner's key, or several while one replaces another.
    hmac: Hmac | None = None  # In place of key, for a partner that signs.
    max_body_mb: int = Field(default=10, ge=1, le=100)  # A larger body is refused.
    max_rate: float = Field(default=1000, gt=0)  # Requests a second.

    # Before the fields, which cannot be validated while their variables are unresolved.
    @model_validator(mode="before")
    @classmethod
    def _one_proof(cls, data: Any) -> Any:
        if _is_well_spelt(data, cls) and bool(data.get("key")) == bool(data.get("hmac")):
            raise ValueError("a partner has a key or signs with hmac. Set one of the two.")
        return data


class HttpSettings(WebSettings):
    type: Literal["http"]
    url: BaseUrl = ""  # The base address. A partner that only calls the hub has none.
    inbound: Inbound | None = None  # Lets the partner call the hub.
    # How the hub signs in.
    auth: NoAuth | Basic | Bearer | ApiKey | ClientCredentials = Field(
        default_factory=NoAuth, discriminator="type"
    )
    headers: dict[HeaderName, str] = Field(default_factory=dict)  # Sent with every request. Not for secrets.
    test_path: str | None = None  # What a connection test asks for, in place of `url` itself.

    @model_validator(mode="before")
    @classmethod
    def _has_a_direction(cls, data: Any) -> Any:
        if _is_well_spelt(data, cls) and not (data.get("url") or data.get("inbound")):
            raise ValueError("add url to call this partner, or inbound to let it call the hub.")
        return data

    @model_validator(mode="after")
    def _no_typed_credentials(self) -> Self:
        if any(name.lower() == "authorization" for name in self.headers):
            raise ValueError("an Authorization header is a secret. Set it with auth.")
        return self
