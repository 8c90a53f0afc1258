"""Settings of the connections that hold files."""

import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from integration_hub.config.base import OneOrMany, Secret
from integration_hub.config.connections.azure import EntraId
from integration_hub.config.connections.base import ConnectionSettings

_HOST_KEY = re.compile(r"SHA256:[A-Za-z0-9+/]{43}|(?:ssh|ecdsa)-[\w-]+\s+AAAA[A-Za-z0-9+/]+=*")


def _host_key(text: str) -> str:
    """Keeps the key or fingerprint of a line from known_hosts, a .pub file or `ssh-keygen -l`."""
    if found := _HOST_KEY.search(text):
        return " ".join(found.group().split())
    raise ValueError("write the server's public key (ssh-ed25519 AAAA...) or its fingerprint (SHA256:...).")


def _account_url(url: str) -> str:
    if "?" in url:
        raise ValueError("the address must not hold a signature. Put the part after ? in sas.")
    if not url.lower().startswith(("https://", "http://")):
        raise ValueError("write the account's address, such as https://contoso.file.core.windows.net.")
    return url


class FolderSettings(ConnectionSettings):
    type: Literal["folder"]
    path: str  # Absolute, or from the project's folder.


class _RemoteFiles(ConnectionSettings):
    max_files: int = Field(default=1_000_000, ge=1)  # The most files in the listing of one folder.


class SftpSettings(_RemoteFiles):
    type: Literal["sftp"]
    host: str  # The server's name or address.
    port: int = Field(default=22, ge=1, le=65535)  # The server's port.
    user: str  # The account's name.
    password: Secret | None = None  # In place of private_key, or with it for a server that wants both.
    # The key's text, in OpenSSH or PEM form.
    private_key: Secret | None = None
    passphrase: Secret | None = None  # Unlocks private_key.
    # The server's key or fingerprint. Without one, connecting fails and shows the key that it has.
    host_key: OneOrMany[Annotated[str, AfterValidator(_host_key)]] = ()
    # Absolute, or from the folder in which the user starts.
    path: str = "."

    @model_validator(mode="after")
    def _has_sign_in(self) -> Self:
        if self.password is None and self.private_key is None:
            raise ValueError("give private_key or password.")
        return self


class AzureFilesSettings(_RemoteFiles):
    type: Literal["azure_files"]
    share: str  # The file share's name.
    path: str = ""  # A folder in the share, at which routes' folders start.
    connection_string: Secret | None = None  # With an account key or a SAS. In place of url.
    # The account's address, with one of key, sas and auth.
    url: Annotated[str, AfterValidator(_account_url)] | None = None
    key: Secret | None = None  # An account key.
    sas: Secret | None = None  # A shared access signature.
    auth: EntraId | None = None  # An Entra ID identity.
    ca_file: str | None = None  # PEM certificates to trust in place of the public ones.

    @model_validator(mode="after")
    def _one_sign_in(self) -> Self:
        ways = sum(way is not None for way in (self.connection_string, self.key, self.sas, self.auth))
        if ways != 1 or (self.url is None) == (self.connection_string is None):
            raise ValueError("give either connection_string, or url and one of key, sas and auth.")
        return self
