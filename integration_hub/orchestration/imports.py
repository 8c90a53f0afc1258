"""Import and dispatch routes as assets."""

import dagster as dg

from integration_hub.config.routes import DispatchRoute, ImportRoute
from integration_hub.config.routes.receive import Files, Search
from integration_hub.config.routes.receive_http import Endpoint, Poll
from integration_hub.orchestration import flow
from integration_hub.orchestration.connections import kind
from integration_hub.orchestration.messages import message_jobs
from integration_hub.orchestration.names import code, console_link
from integration_hub.orchestration.sensors import arrival_sensor
from integration_hub.project import Project

_CONFIG = {"receive": dg.Field(bool, default_value=True, description="Off: process only stored messages.")}
_DOCUMENTS = ("done", "duplicate", "skipped", "waiting", "held", "parked")


def parts(project: Project) -> flow.Parts:
    definitions = project.definitions
    routes = {name: route for name, route in definitions.inbound.items() if route.enabled}
    flows = {name: build(project, name) for name in routes}
    watched: dict[str, dict[str, flow.Flow]] = {}
    for name, route in routes.items():
        # A partner who calls us was told that the message will be processed.
        called = any(isinstance(entry, Endpoint) for entry in route.receive)
        if route.triggers or called or name in definitions.feeders:
            watched.setdefault(route.connection, {})[name] = flows[name]
    sensors = [arrival_sensor(project, name, own) for name, own in watched.items()]
    return flow.Parts(list(flows.values()), sensors, message_jobs(project) if flows else ())


def build(project: Project, route_id: str) -> flow.Flow:
    definitions = project.definitions
    route = definitions.inbound[route_id]

    def work(opened: Project, context: dg.AssetExecutionContext) -> flow.Report:
        receive = context.op_execution_context.op_config["receive"]
        return run_and_report(opened, route_id, context.run.run_id, receive=receive)

    feeders = [name for name in definitions.feeders.get(route_id, ()) if definitions.routes[name].enabled]
    places = ", ".join(map(_place, route.receive))
    source = (
        f"{places} on {code(route.connection)}"
        if places
        else ", ".join(map(code, feeders)) or "submitted files"
    )
    erp = route.erp if isinstance(route, ImportRoute) else None
    built = flow.define(
        project,
        "import",
        route_id,
        work,
        source=route.connection,
        upstream=[flow.asset_key("import", name) for name in feeders],
        connections={route.connection, *([erp.connection] if erp else [])},
        config=_CONFIG,
        description=flow.describe(route.name, route.description, f"Reads from {source}, and {_task(route)}."),
        kinds={_method(project, route), *([kind(project, erp.connection)] if erp else [])},
        metadata={"definition": definitions.files["route", route_id]},
    )
    crons = [trigger.schedule for trigger in route.triggers if trigger.schedule]
    flow.add_schedule(project, built, "schedule", crons, "Receives what has arrived and processes it.")
    return built


def _place(entry: Files | Search | Endpoint | Poll) -> str:
    if isinstance(entry, Files):
        return ", ".join(code(f"{entry.folder}/{pattern}") for pattern in entry.pattern)
    if isinstance(entry, Search):
        return code(entry.path)
    return f"the endpoint {code(entry.endpoint)}" if isinstance(entry, Endpoint) else code(entry.get)


def _task(route: ImportRoute | DispatchRoute) -> str:
    if isinstance(route, DispatchRoute):
        targets = dict.fromkeys(name for rule in route.rules for name in rule.to)
        return f"hands each message by its rules to {', '.join(map(code, targets))}"
    if route.erp is None:
        return f"calls {code(route.handler or '')} for each message"
    place = f"{code(route.erp.name)} on {code(route.erp.connection)}"
    return f"writes each {route.object.replace('_', ' ')} once into {place}"


def _method(project: Project, route: ImportRoute | DispatchRoute) -> str:
    if isinstance(route, DispatchRoute):
        return "dispatch"
    return project.definitions.mappings[route.mapping[0]].format.type if route.mapping else "python"


def run_and_report(project: Project, route_id: str, run_id: str, *, receive: bool) -> flow.Report:
    from integration_hub.flows.imports import run_import

    result = run_import(project, route_id, receive=receive, run_id=run_id)
    metadata: dict[str, object] = {
        "messages received": result.received,
        "messages redelivered": result.redelivered,
        "messages processed": result.messages.total(),
        "messages open": result.open_messages,
        **{f"documents {status}": result.documents[status] for status in _DOCUMENTS},
    }
    if result.messages:
        metadata |= console_link(project.links.console("messages", run=run_id))
    if result.open_messages:
        metadata |= console_link(project.links.console("messages/causes"), "errors by cause")
    # Each ends in a full stop, as Dagster shows them without their line breaks.
    warnings = result.warnings + [
        f"Message {failed.message.id} ({failed.message.transport_id}) is {failed.status}:"
        f" {str(failed.reason).rstrip('.')}."
        for failed in result.problems
    ]
    if result.open_messages:
        warnings.append(f"Messages that need a person: {result.open_messages} (ihub messages list --open).")
        warnings += [f"  {str(cause).rstrip('.')}." for cause in result.causes]
    counts = {"processed": result.messages.total(), "redelivered": result.redelivered}
    counts |= {status: result.messages[status] for status in ("dispatched", "unassigned", "parked")}
    summary = "Messages: " + ", ".join(
        f"{n} {word}" for word, n in counts.items() if n or word == "processed"
    )
    if result.documents:
        summary += ". Documents: " + ", ".join(f"{n} {s}" for s in _DOCUMENTS if (n := result.documents[s]))
    tags: dict[str, object] = {"messages": result.messages.total(), "documents": result.documents["done"]}
    return flow.Report(f"{summary}.", metadata, tags, warnings)
