"""Signing in to Azure with Entra ID."""

from typing import Annotated, Literal

from pydantic import Field

from integration_hub.config.base import Model, Secret


class AppRegistration(Model):
    type: Literal["client_credentials"]
    tenant_id: str  # The Entra ID tenant.
    client_id: str  # The app registration's id.
    client_secret: Secret  # The app registration's secret.
    # The sign-in host of a national cloud, such as login.microsoftonline.us.
    authority: str | None = None


class ManagedIdentity(Model):
    type: Literal["managed_identity"]
    # Picks a user-assigned identity.
    client_id: str | None = None


EntraId = Annotated[AppRegistration | ManagedIdentity, Field(discriminator="type")]
