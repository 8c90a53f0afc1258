"""The project's Dagster instance, and runs that the command line starts on it."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dagster as dg
import sqlalchemy as sa
import yaml
from filelock import FileLock

from integration_hub.config.loader import read_environment
from integration_hub.errors import SetupError, TransientError
from integration_hub.example_project import EXAMPLE
from integration_hub.orchestration.build import assemble
from integration_hub.orchestration.flow import Flow, Parts
from integration_hub.orchestration.liveness import WATCHED_TAG, alive
from integration_hub.orchestration.revisions import load_revisions_once
from integration_hub.project import Project

_REDIS = "redis://:password@host/0"
_ADDRESSES = {"postgres_url": "postgresql://user:password@host/database", "broker": _REDIS, "backend": _REDIS}


@dataclass(frozen=True)
class Run:
    status: str  # done, warning or error.
    summary: str
    warnings: str = ""


def project_file(root: Path, name: str) -> Path:
    """The project's own `dagster.yaml` or `workspace.yaml`, or else the standard one."""
    return root / name if (root / name).exists() else EXAMPLE / name


def prepare_home(root: Path) -> Path:
    """`DAGSTER_HOME` if it is set, or else a folder in the project with the project's settings.

    Dagster's programs start there. In the project they would read `.env` their own way: once, over the
    process's variables, and with `${...}` in a secret expanded.
    """
    if home := os.environ.get("DAGSTER_HOME"):
        folder = Path(home).expanduser()
    else:
        folder = root / ".ihub" / "dagster"
        folder.mkdir(parents=True, exist_ok=True)
        wanted, copy = project_file(root, "dagster.yaml"), folder / "dagster.yaml"
        # Only if it differs, so that a full disk does not keep a worker from starting.
        if not copy.exists() or copy.read_bytes() != wanted.read_bytes():
            # Renamed into place, as a running daemon may be reading it.
            Path(shutil.copy(wanted, folder / f".{uuid.uuid4()}")).replace(copy)
    _export_variables(root, folder / "dagster.yaml")
    return folder


def _export_variables(root: Path, settings: Path) -> None:
    """Dagster reads only the process's variables. The rest of `.env` stays out, so that edits to it count."""
    environment = read_environment(root)
    try:
        wanted = list(_variables(yaml.safe_load(settings.read_bytes()))) if settings.exists() else []
    except yaml.YAMLError as error:
        raise SetupError(f"dagster.yaml is not valid YAML: {error}") from None
    names = {name for _, name in wanted}
    if unset := sorted(names - environment.keys()):
        raise SetupError(f"dagster.yaml needs {', '.join(unset)}. Set that in .env or in the environment.")
    for key, name in wanted:
        if key in _ADDRESSES and not _is_url(environment[name]):
            raise SetupError(
                f"{name} is not a URL. Write it as {_ADDRESSES[key]}, with a password's signs escaped,"
                " as %40 for @ and %2F for /."
            )
    os.environ.update({name: environment[name] for name in names})
    for key, name in wanted:
        if key == "postgres_url":  # SQLAlchemy defaults to psycopg 3, and dagster-postgres installs psycopg2.
            os.environ[name] = re.sub(r"^postgresql:", "postgresql+psycopg2:", environment[name])


def _is_url(text: str) -> bool:
    """A library would take a part of a malformed password for the host or port, and show it in errors."""
    try:
        url = urlsplit(text)
        url.port  # noqa: B018  (raises unless it is a number)
    except ValueError:
        return False
    is_whole = text.count("@") == (url.username is not None) and text.split() == [text]
    return is_whole and text.lower().startswith(f"{url.scheme}://")


def _variables(settings: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each setting that a variable gives, with that variable's name."""
    if isinstance(settings, dict):
        if settings.keys() == {"env"} and isinstance(settings["env"], str):
            yield key, settings["env"]
        for own, value in settings.items():
            yield from _variables(value, own)
    elif isinstance(settings, list):
        for each in settings:
            yield from _variables(each, key)


def process_variables(root: Path) -> dict[str, str]:
    """With which Dagster's own programs find the project and its instance."""
    return {"DAGSTER_HOME": str(prepare_home(root)), "IHUB_PROJECT": str(root)}


def open_instance(root: Path) -> dg.DagsterInstance:
    home = prepare_home(root)
    load_revisions_once()
    # Two processes that create Dagster's tables at once trip over each other.
    with FileLock(home / ".opening"), _translated():
        instance = dg.DagsterInstance.from_config(str(home))
        instance.get_runs_count(dg.RunsFilter(run_ids=["none"]))
        instance.has_asset_key(dg.AssetKey("none"))
    return instance


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except dg.DagsterInvalidConfigError as error:
        raise SetupError(f"dagster.yaml cannot be used: {error}") from None
    except Exception as error:
        cause: BaseException | None = error
        while cause and not isinstance(cause, sa.exc.OperationalError | TransientError):
            cause = cause.__cause__ or cause.__context__
        if isinstance(cause, TransientError):
            raise cause from None
        if not isinstance(cause, sa.exc.OperationalError):
            raise
        words = " ".join(str(cause.orig).split())
        raise TransientError(f"Dagster's database is not available: {words}") from None


def _note_outages(instance: dg.DagsterInstance) -> list[TransientError]:
    """Dagster would print the statement of an event that it cannot store, and end the run without a cause."""
    store, outages = instance.handle_new_event, []

    def handle(*arguments: Any, **options: Any) -> None:
        try:
            with _translated():
                store(*arguments, **options)
        except TransientError as error:
            outages.append(error)
            raise

    instance.handle_new_event = handle  # type: ignore[method-assign]
    return outages


def execute_job(
    project: Project, job: dg.JobDefinition, config: Mapping[str, Any], company: str | None = None
) -> dg.ExecuteInProcessResult:
    """Runs a job in this process, so that it appears in the run history."""
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    run_id = str(uuid.uuid4())
    with open_instance(project.root) as instance, alive(project, run_id), _translated():
        outages = _note_outages(instance)
        result = job.execute_in_process(
            {**config, **quiet},
            instance=instance,
            partition_key=company,
            raise_on_error=False,
            run_id=run_id,
            tags={WATCHED_TAG: str(project.root)},
        )
    if outages and not result.success:
        raise outages[0]
    return result


def execute(project: Project, flow: Flow, config: Mapping[str, Any], company: str | None = None) -> Run:
    job = assemble(project, Parts([flow])).resolve_job_def(flow.job.name)
    result = execute_job(project, job, flow.run_config(config), company)
    for event in result.get_step_failure_events():
        failure = event.step_failure_data
        if failure.user_failure_data:
            return Run("error", failure.user_failure_data.description or "")
        return Run("error", failure.error.to_string() if failure.error else "The run failed.")
    for event in result.get_asset_materialization_events():
        values = {name: str(value.value) for name, value in event.materialization.metadata.items()}
        return Run(values["status"], values["summary"], values.get("warnings", ""))
    return Run("error", "The run was interrupted.")
