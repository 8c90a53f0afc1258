"""Settings of an Azure Service Bus namespace."""

from typing import Literal, Self

from pydantic import Field, model_validator

from integration_hub.config.base import Secret
from integration_hub.config.connections.azure import EntraId
from integration_hub.config.connections.base import ConnectionSettings


class ServiceBusSettings(ConnectionSettings):
    type: Literal["service_bus"]
    connection_string: Secret | None = None  # With a shared key or signature. In place of namespace and auth.
    # The host name, such as contoso.servicebus.windows.net.
    namespace: str | None = None
    auth: EntraId | None = None  # An Entra ID identity.
    ca_file: str | None = None  # PEM certificates to trust in place of the public ones.
    # The most that drain one queue. Completing a message takes a round trip, so more are faster.
    receivers: int = Field(default=8, ge=1, le=64)

    @model_validator(mode="after")
    def _one_sign_in(self) -> Self:
        given = [value is not None for value in (self.connection_string, self.namespace, self.auth)]
        if given not in ([True, False, False], [False, True, True]):
            raise ValueError("give either connection_string, or namespace and auth.")
        return self
