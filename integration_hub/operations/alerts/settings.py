"""Resolves `alerts` in hub.yaml a channel at a time, so that one's unset variable stops no other."""

from dataclasses import replace

from pydantic import TypeAdapter

from integration_hub.config.alerts import Alerting, Alerts
from integration_hub.project import Project


def channel_names(project: Project) -> list[str]:
    return list(project.definitions.hub_source.data.get("alerts", {}).get("channels", ()))


def alert_settings(project: Project, channel: str | None = None) -> Alerts:
    """With only this channel, or with none."""
    source = project.definitions.hub_source.part(["alerts"])
    given = source.data.get("alerts", {})
    own = given | {"channels": {channel: given["channels"][channel]} if channel else {}}
    variables = {
        at: name for at, name in source.variables.items() if at[1:2] != ("channels",) or at[2:3] == (channel,)
    }
    narrowed = replace(source, data={"alerts": own}, variables=variables)
    return narrowed.resolve(project.environment).validate(TypeAdapter(Alerting)).alerts
