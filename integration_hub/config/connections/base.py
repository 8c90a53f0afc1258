"""What the settings of all connection types share."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from integration_hub.config.base import Model
from integration_hub.config.spellings import or_text


class ConnectionSettings(Model):
    description: str | None = None  # Shown in Dagster.
    # Seconds that one call may wait for the other side.
    timeout: float = Field(default=60, gt=0)


class _Company(Model):
    id: str  # The ERP's own id for it.
    enabled: bool = True  # With false, nothing of this company is loaded or exported.


@or_text
def _short_company(value: Any) -> Any:
    return value if isinstance(value, dict | _Company) else {"id": value}


Company = Annotated[_Company, BeforeValidator(_short_company)]
