"""Alerts: which causes hold now, and telling each channel once when one begins and once when it ends."""

from integration_hub.operations.alerts.causes import Cause, current
from integration_hub.operations.alerts.telling import evaluate

__all__ = ["Cause", "current", "evaluate"]
