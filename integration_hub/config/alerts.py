"""The part of hub.yaml that says who hears of trouble."""

import re
from datetime import timedelta
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, Field, SecretStr, model_validator

from integration_hub.config.base import Model, OneOrMany, Secret
from integration_hub.config.connections.http import is_exposed
from integration_hub.config.schedule import Duration

Kind = Literal["store", "daemon", "channel", "error", "held", "open", "backlog", "silence", "warning"]
KINDS: tuple[Kind, ...] = get_args(Kind)  # The gravest first.


def _webhook_address(secret: SecretStr) -> SecretStr:
    address = secret.get_secret_value().strip()
    if not re.fullmatch(r"https?://[\w.:\[\]-]+([/?]\S*)?", address):
        raise ValueError("the variable must hold an address such as https://host/path.")
    if is_exposed(address):
        raise ValueError("over http, anyone on the way could read alerts and their address. Use https.")
    return SecretStr(address)


def _mail_address(text: str) -> str:
    if not re.fullmatch(r"[\w.+'=-]+@[\w.-]+", text, re.ASCII):
        raise ValueError("write one plain address, such as ops@example.com. For several, write a list.")
    return text


MailAddress = Annotated[str, AfterValidator(_mail_address)]


class _Channel(Model):
    kinds: OneOrMany[Kind] = KINDS  # The kinds of alert that it gets.
    ca_file: str | None = None  # PEM certificates to trust in place of the public ones.


class Webhook(_Channel):
    type: Literal["teams", "slack", "webhook"]
    url: Annotated[Secret, AfterValidator(_webhook_address)]  # The webhook's address.


class Mail(_Channel):
    type: Literal["email"]
    host: str  # The SMTP server.
    port: int | None = Field(default=None, ge=1, le=65_535)  # By default, the usual one for `security`.
    security: Literal["starttls", "tls", "none"] = "starttls"  # How the connection is encrypted.
    user: str | None = None  # The account's name, if the server wants a sign-in.
    password: Secret | None = None  # The account's password.
    sender: MailAddress = Field(alias="from")  # The sender's address.
    to: OneOrMany[MailAddress] = Field(min_length=1)  # The recipients' addresses.

    @model_validator(mode="after")
    def _signs_in_safely(self) -> Self:
        if (self.user is None) != (self.password is None):
            raise ValueError("give both user and password, or neither.")
        if self.password and self.security == "none":
            raise ValueError("without TLS, anyone on the way could read the password. Remove security: none.")
        return self


Channel = Annotated[Webhook | Mail, Field(discriminator="type")]


class Alerts(Model):
    name: str = Field(default="Integration Hub", pattern=r"^[\w .,()-]{1,60}$")  # Tells hubs apart.
    channels: dict[str, Channel] = Field(default_factory=dict)  # Where alerts go, by a name of your choice.
    after: Duration = timedelta(minutes=1)  # How long a cause must hold, or be gone, before that is told.
    again: Duration = timedelta(days=1)  # How soon a cause that still holds may be told of with its news.
    backlog: Duration = timedelta(minutes=15)  # How long work may wait before that is an alert.
    # How long Dagster's daemon may be silent.
    daemon: Duration = Field(default=timedelta(minutes=3), ge=timedelta(minutes=1))


class Alerting(Model):
    alerts: Alerts = Field(default_factory=Alerts)  # Who hears of trouble.
