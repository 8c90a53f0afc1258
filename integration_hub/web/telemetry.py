"""FastAPI's own telemetry, which the hub never uses."""

from typing import Any

OFF: Any = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
