"""The console: server-rendered pages for what Dagster's UI cannot show."""

from integration_hub.web.console.access import new_link
from integration_hub.web.console.app import mount

__all__ = ["mount", "new_link"]
