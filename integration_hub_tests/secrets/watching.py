"""Sets a project to work as Dagster, an operator and a monitor would, and keeps all that they see."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import dagster as dg
import httpx
from dagster._core.remote_origin import InProcessCodeLocationOrigin
from dagster._core.types.loadable_target_origin import LoadableTargetOrigin
from dagster._core.workspace.context import WorkspaceProcessContext
from dagster._core.workspace.load_target import InProcessWorkspaceLoadTarget
from dagster._utils.error import serializable_error_info_from_exc_info
from dagster_graphql.test.utils import execute_dagster_graphql

from integration_hub.cli.main import main
from integration_hub.errors import HubError
from integration_hub.operations.alerts.telling import evaluate
from integration_hub.operations.alerts.watcher import Watcher
from integration_hub.orchestration.build import build_definitions
from integration_hub.project import Project
from integration_hub_tests.secrets.marker import WORD
from integration_hub_tests.web.console.helpers import console_of, crawl

ERROR = "message stack errorChain { error { message stack } }"
EVERYTHING = """{
  runsOrError { ... on Runs { results {
    runConfigYaml tags { key value }
    eventConnection { events {
      ... on MessageEvent { message }
      ... on ErrorEvent { error { ERROR } }
    } }
  } } }
  assetNodes { description metadataEntries { label ... on JsonMetadataEntry { jsonString } } }
  repositoriesOrError { ... on RepositoryConnection { nodes {
    allTopLevelResourceDetails { description configuredValues { key value } }
    sensors { description }
  } } }
}""".replace("ERROR", ERROR)


def command(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["ihub", *arguments])
    with suppress(SystemExit):
        main()


def test_connections(built, instance):
    job = built.resolve_job_def("test_connections")
    result = job.execute_in_process(instance=instance, raise_on_error=False)
    return "\n".join(map(dg.serialize_value, result.all_events)).replace("\\n", "\n")


def run_routes(built, instance, names):
    """In one run, which spares a start for each. Returns each route's reason for failing."""
    keys = [key for key in built.resolve_all_asset_keys() if key.path[0] != "connections"]
    keys = [key for key in keys if key.path[1] in names]
    result = built.resolve_implicit_global_asset_job_def().execute_in_process(
        asset_selection=keys, instance=instance, raise_on_error=False
    )
    return {
        event.step_key.partition("__")[2]: event.step_failure_data.error.to_string()
        for event in result.get_step_failure_events()
    }


def evaluate_sensors(built, instance):
    """What the daemon would keep of each tick."""
    repository = built.get_repository_def()

    def tick(sensor):
        try:
            with dg.build_sensor_context(instance=instance, repository_def=repository) as context:
                return repr(sensor.evaluate_tick(context))
        except Exception:
            return dg.serialize_value(serializable_error_info_from_exc_info(sys.exc_info()))

    with ThreadPoolExecutor(8) as pool:
        sensors = repository.sensor_defs
        return dict(zip([sensor.name for sensor in sensors], pool.map(tick, sensors), strict=True))


def graphql(root, instance):
    target = LoadableTargetOrigin(module_name=__name__, attribute="definitions")
    origin = InProcessCodeLocationOrigin(target, location_name=root.name)
    with WorkspaceProcessContext(instance, InProcessWorkspaceLoadTarget(origin)) as workspace:
        return json.dumps(execute_dagster_graphql(workspace.create_request_context(), EVERYTHING).data)


@dg.definitions
def definitions():
    return build_definitions()


def alert(root):
    """Twice, since a cause is told once it has held, and a third time for the channels that failed."""
    with Project.load(root) as project:
        watcher = Watcher(lambda: project)
        for minutes in (1, 2, 2.5):
            watcher.look(now := datetime.now(UTC) + timedelta(minutes=minutes))
            with suppress(HubError):
                evaluate(project, now)


def pages(root):
    with console_of(root) as console:
        with console.stranger(X_Hub_Proxy_Secret=WORD, X_Forwarded_User="ops") as client:
            found = {path: answer.text for path, answer in crawl(client, limit=40).items()}
        for path in ("/health", "/metrics"):
            headers = {"Authorization": f"Bearer {WORD}"}
            found[path] = httpx.get(console.url + path, headers=headers, trust_env=False).text
    return found


def files(root):
    """The store, Dagster's storage and its logs, with whatever else was written."""
    paths = [path for path in root.rglob("*") if path.is_file() and path.name != ".env"]
    return {str(path.relative_to(root)): path.read_bytes() for path in paths}
