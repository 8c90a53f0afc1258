"""One route's flow, for a run that a person starts."""

from integration_hub.config.definitions import find_enabled
from integration_hub.orchestration import exports, imports
from integration_hub.orchestration.flow import Flow
from integration_hub.project import Project


def route_flow(project: Project, route_id: str) -> Flow:
    route = find_enabled("route", route_id, project.definitions.routes)
    build = imports.build if route.direction == "import" else exports.build
    return build(project, route_id)
