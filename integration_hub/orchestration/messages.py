"""Jobs that act on messages. Their typed config is the form to fill in."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import dagster as dg

from integration_hub.errors import HubError, SetupError
from integration_hub.orchestration.names import who
from integration_hub.project import Project

if TYPE_CHECKING:
    from integration_hub.flows.imports.document_actions import DocumentAction
    from integration_hub.storage.store.message_log import Filter
    from integration_hub.storage.store.messages import Message

# The Launchpad shows only what has a default. An empty one chooses nothing.
_FILTER = {
    "ids": dg.Field([int], default_value=[]),
    "route": dg.Field(str, default_value=""),
    "statuses": dg.Field([str], default_value=[], description="parked, held, unassigned or waiting."),
    "reference": dg.Field(str, default_value=""),
    "cause": dg.Field(str, default_value="", description="A part of the reason."),
}
_RELEASE = dg.Field(bool, default_value=False, description="Approve the plans of held documents.")
_DOCUMENTS = {
    "documents": dg.Field(
        [int], default_value=[], description="With one id: only these documents, by position."
    )
}
_FILE = {
    "route": dg.Field(str),
    "file": dg.Field(str, description="A file in the project's folder; or with content, just a name for it."),
    "content": dg.Field(str, is_required=False, description="The payload itself, pasted as text."),
    "company": dg.Field(str, is_required=False),
}

Work = Callable[[Project, dg.OpExecutionContext], None]


def message_jobs(project: Project) -> list[dg.JobDefinition]:
    return [
        _job(project, "submit_file", _FILE, _submit, "Takes a file as if it had arrived, and processes it."),
        _job(
            project,
            "retry_messages",
            _FILTER | _DOCUMENTS | {"apply_held": _RELEASE},
            _retry,
            "Processes open messages again.",
        ),
        _job(
            project, "cancel_messages", _FILTER | _DOCUMENTS, _cancel, "Gives up on open or waiting messages."
        ),
    ]


def _job(
    project: Project, name: str, config: Mapping[str, Any], work: Work, description: str
) -> dg.JobDefinition:
    @dg.op(name=f"{name}_op", config_schema=dict(config))
    def step(context: dg.OpExecutionContext) -> None:
        try:
            with project.reopen() as opened:
                work(opened, context)
        except HubError as error:
            raise dg.Failure(str(error), allow_retries=False) from None

    @dg.job(name=name, description=description)
    def job() -> None:
        step()

    return job


def _filter(project: Project, context: dg.OpExecutionContext) -> Filter:
    from integration_hub.flows.imports import actions
    from integration_hub.storage.store.message_log import Filter

    given = {name: value for name, value in context.op_config.items() if name in _FILTER and value}
    if not given:
        raise SetupError(f"Say which messages, by one or more of: {', '.join(_FILTER)}.")
    actions.check_names(project, wanted := Filter(**given))
    return wanted


def _submit(project: Project, context: dg.OpExecutionContext) -> None:
    from integration_hub.flows.imports import actions

    config = context.op_config
    path = (project.root / config["file"]).resolve()
    # Whoever can launch a run must not get to read just any file of this machine, or the project's secrets.
    inside = path.is_relative_to(project.root) and not any(
        p[0] == "." for p in path.relative_to(project.root).parts
    )
    if "content" not in config and not inside:
        raise SetupError(
            "The file must lie in the project's folder, and not be hidden. Or paste it as content."
        )
    content = config["content"].encode() if "content" in config else None
    receipt = actions.upload(project, config["route"], path, config.get("company"), content, by=who(context))
    context.log.info("It is message %s.", receipt.message_id)
    _process(project, context, [config["route"]])


def _retry(project: Project, context: dg.OpExecutionContext) -> None:
    from integration_hub.flows.imports import actions, document_actions

    applies, message_filter = context.op_config["apply_held"], _filter(project, context)
    if context.op_config["documents"]:
        queued = [_act_on_documents(project, context, "apply" if applies else "retry")]
    elif applies:
        approval = actions.apply(project, message_filter, by=who(context))
        queued = approval.messages
        for line in document_actions.describe_unapproved(approval.unapproved):
            context.log.warning("%s", line)
    else:
        queued = actions.retry(project, message_filter, by=who(context))
    context.log.info("Messages put back in line: %s.", len(queued))
    _process(project, context, actions.routes_to_run(project, queued))


def _cancel(project: Project, context: dg.OpExecutionContext) -> None:
    from integration_hub.flows.imports import actions

    if positions := context.op_config["documents"]:
        _act_on_documents(project, context, "cancel")
        context.log.info("Documents cancelled: %s.", len(set(positions)))
    else:
        context.log.info("%s", actions.cancel(project, _filter(project, context), by=who(context)))


def _act_on_documents(project: Project, context: dg.OpExecutionContext, action: DocumentAction) -> Message:
    from integration_hub.flows.imports.document_actions import act_on_documents

    config = context.op_config
    if len(config["ids"]) != 1 or any(config[name] for name in _FILTER if name != "ids"):
        raise SetupError("documents goes with one message in ids, and with no other filter.")
    return act_on_documents(project, action, config["ids"][0], set(config["documents"]), by=who(context))


def _process(project: Project, context: dg.OpExecutionContext, route_ids: Iterable[str]) -> None:
    from integration_hub.flows.imports import with_targets
    from integration_hub.orchestration.flow import CHECK, asset_key
    from integration_hub.orchestration.imports import run_and_report

    for route_id in with_targets(project, route_ids):
        ended = run_and_report(project, route_id, context.run.run_id, receive=False)
        warnings = {"warnings": dg.MetadataValue.text("\n".join(ended.warnings))} if ended.warnings else {}
        context.log.info("%s: %s", route_id, "\n".join([ended.summary, *ended.warnings]))
        # Or the route's asset would go on warning of what has just been mended.
        key = asset_key("import", route_id)
        context.log_event(dg.AssetMaterialization(key, metadata={"summary": ended.summary} | ended.metadata))
        check = dg.AssetCheckEvaluation(
            key, CHECK, not warnings, warnings, severity=dg.AssetCheckSeverity.WARN
        )
        context.instance.report_runless_asset_event(check)
