"""Asks a running Dagster web server for runs and reloads, as its own buttons do."""

from collections.abc import Mapping
from typing import Any

import httpx

from integration_hub.errors import SetupError, TransientError
from integration_hub.orchestration.names import LOCATION

_LAUNCH = """mutation($run: ExecutionParams!) {
  launchRun(executionParams: $run) {
    ... on LaunchRunSuccess { run { id } }
    ... on RunConfigValidationInvalid { errors { message } }
    ... on Error { message }
  }
}"""
_RELOAD = """mutation($name: String!) {
  reloadRepositoryLocation(repositoryLocationName: $name) {
    ... on WorkspaceLocationEntry { name locationOrLoadError { ... on Error { message } } }
    ... on Error { message }
  }
}"""


def launch(
    url: str, job: str, run_config: Mapping[str, Any] | None = None, company: str | None = None
) -> str:
    """Queues a run, and returns its id."""
    run = {
        "selector": {"repositoryLocationName": LOCATION, "repositoryName": "__repository__", "jobName": job},
        "executionMetadata": {"tags": [{"key": "dagster/partition", "value": company}] if company else []},
        "runConfigData": run_config or {},
    }
    answer = _ask(url, _LAUNCH, {"run": run})["launchRun"]
    if "run" not in answer:
        reason = " ".join(error.get("message", "") for error in answer.get("errors", [answer]))
        raise SetupError(f"Dagster did not start {job}: {reason[:500]}")
    return str(answer["run"]["id"])


def reload_definitions(url: str) -> None:
    answer = _ask(url, _RELOAD, {"name": LOCATION})["reloadRepositoryLocation"]
    if reason := answer.get("message") or (answer.get("locationOrLoadError") or {}).get("message"):
        raise SetupError(f"Dagster did not load the definitions: {reason[:500]}")


def _ask(url: str, query: str, variables: Mapping[str, Any]) -> dict[str, Any]:
    try:
        answer = httpx.post(
            f"{url}/graphql", json={"query": query, "variables": variables}, timeout=120, trust_env=False
        )
    except httpx.TransportError as error:
        raise TransientError(f"Dagster does not answer at {url}: {error}") from None
    try:
        return dict(answer.json()["data"])
    except ValueError, KeyError, TypeError:
        raise SetupError(
            f"{url} answered {answer.status_code}, and not as Dagster does. Check dagster_api in hub.yaml."
        ) from None
