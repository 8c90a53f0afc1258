"""The part of hub.yaml that says where the hub keeps its state."""

import re
from typing import Annotated

from pydantic import AfterValidator, SecretStr

from integration_hub.config.base import Model
from integration_hub.config.connections.sql import DatabaseUrl


def _one_host(url: SecretStr) -> SecretStr:
    """The rest of such a password would be looked up, and shown in errors, as the host or database."""
    if re.match(r"postgres[\w+]*://[^/:]*:[^@]*@.*@", url.get_secret_value(), re.DOTALL):
        raise ValueError("this URL has an @ too many. In a password, write it as %40.")
    return url


class Storage(Model):
    # The database of messages and deliveries: SQLite on a local disk, or PostgreSQL.
    store: Annotated[DatabaseUrl, AfterValidator(_one_host)] = SecretStr("sqlite:///.ihub/store.db")
    lake: str = ".ihub/lake"  # Where datasets lie: a folder or an object-store URL.
    # Where large payloads lie: a folder or an object-store URL. By default, beside a SQLite store,
    # and inside a PostgreSQL one.
    payloads: str | None = None
