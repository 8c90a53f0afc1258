"""An export route as an asset. Its runs are the export log."""

import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import dagster as dg

from integration_hub.config.checks.exports import source_connection
from integration_hub.config.routes import ExportRoute
from integration_hub.errors import SetupError
from integration_hub.flows.exports import parameters
from integration_hub.orchestration import failures, flow
from integration_hub.orchestration.connections import kind
from integration_hub.orchestration.export_sensors import event_sensors
from integration_hub.orchestration.names import code, console_link, who
from integration_hub.project import Project
from integration_hub.wording import counted

if TYPE_CHECKING:
    from integration_hub.flows.exports.outcome import ExportResult
    from integration_hub.flows.exports.run import Trial

_PREVIEW_BYTES = 4000


def parts(project: Project) -> flow.Parts:
    routes = project.definitions.exports
    flows = {name: build(project, name) for name, route in routes.items() if route.enabled}
    return flow.Parts(list(flows.values()), event_sensors(project, flows))


def build(project: Project, route_id: str) -> flow.Flow:
    route = project.definitions.exports[route_id]
    source = source_connection(project.definitions, route) or route.connection
    deliver = route.deliver
    target = f"{deliver.folder}/{deliver.file}".removeprefix("./") if deliver.file else deliver.place
    built = flow.define(
        project,
        "export",
        route_id,
        lambda opened, context: _work(opened, route_id, context),
        source=source,
        upstream=[flow.asset_key("load", str(route.erp.dataset))] if _loaded(project, route) else (),
        connections={route.connection, source},
        config=_config(project, route),
        description=flow.describe(
            route.name,
            route.description,
            f"Reads {code(route.erp.dataset or route.erp.function or source)},"
            f" and delivers {code(target or '/')} to {code(route.connection)}.",
        ),
        kinds={route.format.type if route.format else "mapping", kind(project, route.connection)},
        metadata={
            "definition": project.definitions.files["route", route_id],
            "query" if route.erp.sql else route.erp.kind: dg.MetadataValue.text(
                getattr(route.erp, route.erp.kind)
            ),
        },
    )
    for mode in ("full", "incremental"):
        crons = [t.schedule for t in route.triggers if t.schedule and (t.run or route.scheduled_mode) == mode]
        suffix = "schedule" if mode == route.scheduled_mode else mode
        flow.add_schedule(
            project, built, suffix, crons, f"A {mode} export to {code(target)}.", {"mode": mode}
        )
    return built


def run_config(
    project: Project, route_id: str, mode: str, given: Mapping[str, str], companies: Sequence[str]
) -> dict[str, Any]:
    """The run config for what was typed on the command line."""
    route = project.definitions.exports[route_id]
    typed = parameters.resolve(project.definitions, route, given)
    config: dict[str, Any] = {"mode": mode, "companies": list(companies)}
    for name in given.keys() & typed.keys():
        part, _, own = name.rpartition(".")
        config.setdefault(part or "parameters", {})[own] = _in_config(typed[name])
    return config


def _loaded(project: Project, route: ExportRoute) -> bool:
    return bool(route.erp.dataset) and project.definitions.datasets[str(route.erp.dataset)].enabled


def _config(project: Project, route: ExportRoute) -> dict[str, dg.Field]:
    modes = dg.Enum(
        "ExportMode", [dg.EnumValue(m) for m in ("auto", "full", "incremental", "events", "baseline")]
    )
    config = {
        "mode": dg.Field(
            modes, default_value="auto", description="baseline notes rows as sent, and sends none."
        ),
        "test": dg.Field(bool, default_value=False, description="Gives you the file, and changes nothing."),
        "companies": dg.Field([str], default_value=[], description="Empty means all of the route's."),
        "release": dg.Field(int, is_required=False, description="A held delivery's id: sends it instead."),
        "dismiss": dg.Field(
            int,
            is_required=False,
            description="A held increment's id: records it as sent, and sends nothing.",
        ),
        "resend": dg.Field(
            int, is_required=False, description="A delivery's id: sends its bytes again instead."
        ),
        "abandon": dg.Field(int, is_required=False, description="An open delivery's id: gives it up."),
        "after": dg.Field(
            int, is_required=False, description="Confirms a baseline on a live route: its last delivery's id."
        ),
        "by": dg.Field(str, is_required=False, description="Who does one of these, for the log."),
    }
    declared = dict(route.erp.parameters)
    with suppress(SetupError):  # A broken function fails its own runs, and not every route's.
        declared = parameters.declared(project.definitions, route)
    groups: dict[str, dict[str, dg.Field]] = {}
    for name, default in (declared | parameters.settings(route)).items():
        part, _, own = name.rpartition(".")
        value = _in_config(default)
        field = (
            dg.Field(str, is_required=False)
            if default is None
            else dg.Field(type(value), default_value=value)
        )
        groups.setdefault(part or "parameters", {})[own] = field
    return config | {part: dg.Field(fields) for part, fields in groups.items()}


def _in_config(value: Any) -> int | str:
    """Dagster has no exact decimal and no date, so those are typed as text."""
    return value if isinstance(value, int) else str(value)


def _work(project: Project, route_id: str, context: dg.AssetExecutionContext) -> flow.Report:
    from integration_hub.flows.exports import actions, run

    config, run_id = context.op_execution_context.op_config, context.run.run_id
    by = config.get("by") or who(context)
    actions_by_key = {
        "release": actions.release,
        "dismiss": actions.dismiss,
        "resend": actions.resend,
        "abandon": actions.abandon,
    }
    for name, action in actions_by_key.items():
        if name in config:
            if config["test"]:
                raise SetupError(f"A test changes nothing, so it cannot {name} a delivery.")
            return _report(project, action(project, route_id, config[name], run_id=run_id, by=by))
    given = dict(config.get("parameters", {}))
    given |= {
        f"{part}.{name}": value
        for part in ("deliver", "format")
        for name, value in config.get(part, {}).items()
    }
    choice = {"mode": config["mode"], "companies": config["companies"]}
    if not config["test"]:
        choice |= {"run_id": run_id, "repeats": failures.repeated(context.run)}
        choice |= {"after": config.get("after"), "by": by}
        return _report(project, run.run_export(project, route_id, given, **choice))
    metadata: dict[str, Any] = {}
    lines, warnings = 0, list[str]()
    for number, trial in enumerate(run.try_export(project, route_id, given, **choice), 1):
        shown = _offer(context, number, trial)
        metadata |= {name if number == 1 else f"{name} {number}": value for name, value in shown.items()}
        lines, warnings = lines + trial.lines, warnings + trial.notes.warnings
    return flow.Report(
        f"Test: {counted(lines, 'line')}. Nothing was sent.",
        metadata,
        {"mode": "test", "lines": lines},
        warnings,
    )


def _offer(context: dg.AssetExecutionContext, number: int, trial: Trial) -> dict[str, Any]:
    """Puts the file beside the run's logs, which Dagster's web server serves to whoever may see the run."""
    start = trial.file.read(_PREVIEW_BYTES).decode(trial.encoding, errors="replace")
    preview = "A binary file." if "\0" in start else start
    shown: dict[str, Any] = {"preview": dg.MetadataValue.text(preview)}
    logs = context.instance.compute_log_manager
    locate = getattr(getattr(logs, "local_manager", logs), "get_captured_local_path", None)
    if locate:
        name = Path(trial.name)
        key, ending = [context.run.run_id, f"test_{number}", name.stem], name.suffix[1:] or "txt"
        path = Path(locate(key, ending))
        path.parent.mkdir(parents=True, exist_ok=True)
        trial.file.seek(0)
        with path.open("wb") as target:
            shutil.copyfileobj(trial.file, target)
        shown["download"] = dg.MetadataValue.url(quote("/".join(["/logs", *key, ending])))
        shown["file"] = dg.MetadataValue.path(path)
    return shown


def _unsent(company: str) -> str:
    return "nothing was sent" + f" for {company}" * bool(company)


def _report(project: Project, result: ExportResult) -> flow.Report:
    figures: dict[str, Any] = {"mode": result.mode, "lines": result.lines, "skipped": result.skipped}
    skipped = f" Skipped: {result.skipped:,}." if result.skipped else ""
    if not result.deliveries:
        why = "Paused" if result.paused else "No rows"
        return flow.Report(f"{why}, so nothing was sent.{skipped}", figures, figures, result.warnings)
    each = [
        f"{counted(d.lines, 'line')}, {d.status}: {d.target or _unsent(d.company)}" for d in result.deliveries
    ]
    if len(each) > 10:
        each = [f"{result.lines:,} lines in {len(each):,} deliveries: {result.target}"]
    if result.mode not in ("baseline", "dismiss"):
        figures |= {"target": result.target, "sha256": result.checksum}
    more: dict[str, Any] = {
        "bytes": sum(delivery.size for delivery in result.deliveries),
        "delivery": ", ".join(
            str(delivery.id) for delivery in result.deliveries[:10]
        ),  # Text is not plotted.
    }
    first, *others = result.deliveries
    page = (
        project.links.console("deliveries", route=first.route)
        if others
        else project.links.console(f"deliveries/{first.id}")
    )
    more |= console_link(page)
    remarks = skipped + (" This copy records nothing as sent." if result.mode == "copy" else "")
    return flow.Report(
        "; ".join(each) + (f".{remarks}" if remarks else ""), figures | more, figures, result.warnings
    )
