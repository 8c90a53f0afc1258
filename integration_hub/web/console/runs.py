"""Runs a route for a person in the console."""

from collections.abc import Mapping
from typing import Any

from integration_hub.errors import SetupError
from integration_hub.web.console.visit import Visit


def start(visit: Visit, route_id: str, config: Mapping[str, Any]) -> str:
    """Queues a run with Dagster. With no Dagster to ask, it runs here, as on the command line.

    Returns a sentence on how it went.
    """
    from integration_hub.orchestration import api, instance
    from integration_hub.orchestration.routes import route_flow

    flow = route_flow(visit.project, route_id)
    if url := visit.links.dagster_api:
        return f"Run {api.launch(url, flow.job.name, flow.run_config(config))[:8]} of {route_id} is queued."
    ended = instance.execute(visit.project, flow, config)
    if ended.status == "error":
        raise SetupError(f"The run of {route_id} failed: {ended.summary}")
    return f"{route_id}: {ended.summary}"
