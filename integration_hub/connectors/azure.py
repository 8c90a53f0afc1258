"""What the Azure connectors share: Entra ID and trust."""

import ssl
from pathlib import Path
from typing import TYPE_CHECKING, Any

from integration_hub.config.connections.azure import AppRegistration, EntraId
from integration_hub.connectors.secrets import Secrets, mute
from integration_hub.errors import HubError, SetupError, TransientError

if TYPE_CHECKING:
    from azure.core.credentials import AccessToken

mute("azure")


def trusted(name: str, ca_file: str | None, root: Path) -> str | None:
    """The path of a private CA's certificate."""
    if ca_file is None:
        return None
    if not (root / ca_file).is_file():
        raise SetupError(f"Connection {name}: ca_file {ca_file!r} does not exist.")
    try:
        ssl.create_default_context(cafile=root / ca_file)
    except OSError:  # The SDKs would report this as an outage.
        raise SetupError(
            f"Connection {name}: ca_file {ca_file!r} holds no certificate in PEM form."
        ) from None
    return str(root / ca_file)


def untrusted(name: str, error: BaseException) -> SetupError | None:
    """The SDKs report a bad certificate as an outage, but waiting does not cure it."""
    if "CERTIFICATE_VERIFY_FAILED" not in str(error):
        return None
    return SetupError(
        f"Connection {name}: the server's certificate is not trusted. For a private CA, set ca_file."
    )


class Credential:
    """Tokens for the one identity that the settings name. It never tries others."""

    def __init__(
        self, name: str, auth: EntraId, ca_file: str | None, timeout: float, secrets: Secrets
    ) -> None:
        # Slow to import, and most connections use a key.
        from azure.identity import ClientSecretCredential, ManagedIdentityCredential

        self._name, self._secrets = name, secrets
        self._inner: ClientSecretCredential | ManagedIdentityCredential
        options: dict[str, Any] = {"connection_timeout": timeout, "read_timeout": timeout, "retry_total": 1}
        if isinstance(auth, AppRegistration):
            if auth.authority:
                # Discovery would ask the public cloud about this host.
                options |= {"authority": auth.authority, "disable_instance_discovery": True}
                options["connection_verify"] = ca_file or True
            secret = auth.client_secret.get_secret_value()
            self._inner = ClientSecretCredential(auth.tenant_id, auth.client_id, secret, **options)
        else:
            self._inner = ManagedIdentityCredential(client_id=auth.client_id, **options)

    def get_token(self, *scopes: str, **_: Any) -> AccessToken:
        from azure.core.exceptions import AzureError

        try:
            token = self._inner.get_token(*scopes)
        except AzureError as error:
            raise self._explain(error) from None
        self._secrets.add(token.token)
        return token

    def close(self) -> None:
        self._inner.close()

    def _explain(self, error: Exception) -> HubError:
        from azure.core.exceptions import ServiceRequestError, ServiceResponseError

        reason = self._secrets.hidden(error).partition("\n")[0].rstrip(".")
        status = getattr(getattr(error, "response", None), "status_code", 0)
        # azure-identity wraps an outage in the class that it uses for a wrong secret.
        cause = error.__cause__
        down = status == 429 or status >= 500 or isinstance(cause, ServiceRequestError | ServiceResponseError)
        kind = TransientError if down else SetupError
        return untrusted(self._name, error) or kind(
            f"Connection {self._name}: could not sign in to Entra ID: {reason}."
        )
