"""Settings of a SQL database."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, SecretStr, ValidationInfo

from integration_hub.config.base import Loading, TimeZone
from integration_hub.config.connections.base import ConnectionSettings

_PASSWORD = re.compile(r"://[^/:]*:.+@|(?:password|pwd|secret|token)(?:=|%3D)", re.IGNORECASE)


def _no_typed_password(value: Any, info: ValidationInfo) -> Any:
    if isinstance(info.context, Loading) and isinstance(value, str) and _PASSWORD.search(value):
        raise ValueError("this URL holds a password. Write {env: NAME} and set NAME in .env.")
    return value


DatabaseUrl = Annotated[SecretStr, BeforeValidator(_no_typed_password)]


class SqlSettings(ConnectionSettings):
    type: Literal["sql"]
    url: DatabaseUrl  # A SQLAlchemy URL. One with a password must be a variable.
    ca_file: str | None = None  # A private CA, for PostgreSQL. Other drivers take theirs in the URL.
    time_zone: TimeZone = "UTC"  # Of the values in timestamp columns that store no zone.
