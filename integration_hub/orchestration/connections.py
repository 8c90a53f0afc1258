"""Connections in the asset graph, and the job that tests them."""

import dagster as dg

from integration_hub.orchestration.names import connection_key
from integration_hub.orchestration.resources import describe, shown_settings
from integration_hub.project import Project

# Dagster shows a logo for some of these, and the word for the rest.
_KINDS = {"folder": "file", "azure_files": "azure", "service_bus": "azure", "sap_b1": "sap"}


def kind(project: Project, connection: str) -> str:
    connection_type = project.definitions.connections[connection].type
    return _KINDS.get(connection_type, connection_type)


def source_spec(project: Project, name: str) -> dg.AssetSpec:
    source = project.definitions.connections[name].source
    return dg.AssetSpec(
        connection_key(name),
        description=describe(project, name),
        group_name="connections",
        kinds={kind(project, name)},
        metadata={"definition": source.file, "settings": dg.MetadataValue.json(shown_settings(source.data))},
    )


def report_reached(context: dg.AssetExecutionContext, name: str) -> None:
    """Shows in the graph when a connection was last read. It would otherwise stay amber, as never made."""
    event = dg.AssetMaterialization(
        connection_key(name),
        metadata={"last read by": dg.MetadataValue.dagster_run(context.run.run_id)},
        # Always the version that Dagster assumes before the first, so that no run marks a route out of date.
        tags={"dagster/data_version": "INITIAL"},
    )
    context.instance.report_runless_asset_event(event)


def test_job(project: Project) -> dg.JobDefinition:
    names = dg.Field([str], default_value=[], description="The connections to test. Empty means all.")

    @dg.op(config_schema={"connections": names})
    def sign_in_and_look(context: dg.OpExecutionContext) -> None:
        from integration_hub.flows.connections import check_connections

        failures = []
        with project.reopen() as opened:
            for report in check_connections(opened, context.op_config["connections"]):
                if report.failure:
                    failures.append(f"{report.connection}: {report.failure}")
                else:
                    context.log.info("%s: %s", report.connection, "; ".join(report.seen))
        if failures:
            raise dg.Failure("\n".join(failures))

    @dg.job(
        description="Signs in to each connection and looks at what routes and datasets use. Changes nothing."
    )
    def test_connections() -> None:
        sign_in_and_look()

    return test_connections
