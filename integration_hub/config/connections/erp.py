"""Settings of the ERPs that speak OData."""

import uuid
from typing import Literal, Self

from pydantic import Field, model_validator

from integration_hub.config.bi_endpoints import Overrides
from integration_hub.config.connections.base import Company
from integration_hub.config.connections.http import Basic, ClientCredentials, WebSettings


class ErpSettings(WebSettings):
    companies: dict[str, Company] = Field(min_length=1)  # Our name for each company, and the ERP's id for it.
    # Seconds to wait for an answer. These ERPs work on a request for up to ten minutes.
    timeout: float = Field(default=600, gt=0)
    # Seconds for which a write whose answer was lost may still commit. Until then "not found" proves nothing.
    settling_time: float = Field(default=600, ge=0)
    page_size: int | None = Field(default=None, ge=1)  # Rows to ask for at once. The default suits the ERP.

    @model_validator(mode="after")
    def _distinct_companies(self) -> Self:
        names: dict[str, str] = {}
        for name, company in self.companies.items():
            if (first := names.setdefault(company.id.strip("{} ").casefold(), name)) != name:
                raise ValueError(f"the companies {first} and {name} have the same id, which would double it.")
        return self


class BusinessCentralSettings(ErpSettings):
    type: Literal["business_central"]
    # An app registration, or on premises a user and access key.
    auth: ClientCredentials | Basic = Field(discriminator="type")
    # The BI Endpoints app's real names, where they differ from the assumed ones.
    bi_endpoints: Overrides = Field(default_factory=dict)

    @model_validator(mode="after")
    def _companies_by_guid(self) -> Self:
        for name, company in self.companies.items():
            try:
                uuid.UUID(company.id.strip())
            except ValueError:
                raise ValueError(f"the id of company {name} must be its GUID, not its name.") from None
        return self


class FinanceOperationsSettings(ErpSettings):
    type: Literal["finance_operations"]
    auth: ClientCredentials  # An app registration.


class SapB1Settings(ErpSettings):
    type: Literal["sap_b1"]
    auth: Basic  # A Service Layer user.
