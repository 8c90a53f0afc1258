"""The examples of the README, and of projects, the sandbox, storage and deployment."""

import os
import re
import shutil
import sys
from pathlib import Path

import httpx
import pytest
import sqlalchemy as sa

from integration_hub.config.console import Access
from integration_hub.config.storage import Storage
from integration_hub.project import Project
from integration_hub.storage.store import payloads
from integration_hub.storage.store.schema.imports import message_payloads
from integration_hub.web.server import serving
from integration_hub_tests.manual.demo import paste, python
from integration_hub_tests.manual.examples import example
from integration_hub_tests.manual.terminal import shell
from integration_hub_tests.manual.test_imports import peppol_order_lands
from integration_hub_tests.orders import Hub
from integration_hub_tests.postgres import find_binaries
from integration_hub_tests.recovery.helpers import arrive

pytestmark = pytest.mark.slow


@example("../README.md")
def test_the_readme(demo, blocks):
    script, route = blocks
    demo.paste("routes/customer_orders", route)
    peppol_order_lands(demo)
    assert "No problems" in shell(script)[-1]
    assert Path.cwd() != demo.root


@example("projects.md#projects")
def test_a_projects_folder(folder, blocks):
    [tree] = blocks
    shell("ihub init && ihub status")
    shown = {
        f"definitions/{name}" if inner else name for inner, name in re.findall(r"(?m)^( *)([^\s/]+)", tree)
    }
    found = {
        path.relative_to(folder).as_posix() for path in [*folder.glob("*"), *folder.glob("definitions/*")]
    }
    assert shown == found - {".gitignore", ".vscode"}


@example("sandbox.md#stand-ins-for-your-project")
def test_the_sandbox(folder, blocks):
    [script] = blocks
    started = [re.findall(r"connections/(\w+)\.yaml", printed)[1:] for printed in shell(script)]
    assert started == [
        ["bc", "fo", "b1", "bi", "sftp", "azure_files", "service_bus"],
        ["bc", "service_bus"],
        ["bc"],
    ]
    assert "SANDBOX_BC_URL" in (folder / ".env").read_text()


@example("sandbox.md#in-your-tests")
def test_a_users_test(folder, blocks, request, dagster_home):
    conftest, test = blocks
    [plugin] = python(conftest)["pytest_plugins"]
    assert request.config.pluginmanager.has_plugin(plugin)
    shell("ihub init --example")
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["DAGSTER_HOME"] = str(dagster_home)
    server = request.getfixturevalue("sandbox_bc")
    python(test)["test_customers_load_while_throttled"](server)
    assert server.faults.throttle == 0


@example("storage.md#storage")
def test_storage_for_several_machines_loads(folder, blocks):
    [settings] = blocks
    os.environ["HUB_STORE"] = "postgresql://hub:secret@db.example/hub"
    storage = paste(folder, "hub", settings).settings(Storage)
    assert (storage.store.get_secret_value(), storage.lake) == (os.environ["HUB_STORE"], "s3://erp-hub/lake")


@example("deployment.md#going-live")
def test_going_live(folder, blocks):
    [script] = blocks
    shell(script)
    assert (folder / "deploy/compose.yaml").is_file()
    with Project.load(folder) as project:
        assert project.lake_location == str(folder / ".ihub/lake")


def without_containers(script, shared):
    """Each command that Compose would run in a container, to run here."""
    script = re.sub(r"docker compose (stop|up) .*|docker compose exec (-T )?postgres ", "", script)
    script = re.sub(r"docker compose run --rm -T --entrypoint (\w+) console", r"\1", script)
    return script.replace("docker compose run --rm console", "ihub").replace("/shared", str(shared))


@example("deployment.md#backup-and-restore")
def test_a_backup_brings_back_the_store_and_its_payload_files(folder, blocks, postgres_server):
    back_up, restore = (without_containers(script, folder / "shared") for script in blocks)
    server = sa.make_url(postgres_server)
    os.environ |= {"HOME": str(folder), "PGHOST": server.host, "PGPORT": str(server.port)}
    os.environ["PATH"] = f"{find_binaries()}{os.pathsep}{os.environ['PATH']}"
    shell("createdb -U hub hub")
    hub, large = Hub(folder), "x" * (payloads.PART_SIZE + 1)
    hub.define("hub", {"store": f"{postgres_server}/hub", "payloads": "shared/payloads"})
    kept = arrive(hub, "kept", large)
    shell(back_up)
    arrive(hub, "lost", "y")
    shutil.rmtree(folder / "shared/payloads")
    assert "kept" in shell(restore)[-1]
    assert [message.id for message in hub.messages()] == [kept]
    with hub.store() as connection:
        assert payloads.load(connection, message_payloads, [kept]) == [large.encode()]


@example("console.md#signing-in", "deployment.md#sign-in")
def test_the_proxy_signs_in_operators_and_viewers(folder, blocks):
    [settings] = blocks
    with paste(folder, "hub", settings) as project, serving(project, 0) as server:
        proxy = project.settings(Access).console.proxy
        pages = [
            httpx.get(
                f"{server.url}/console/",
                headers={proxy.user_header: user, "X-Hub-Proxy-Secret": proxy.secret.get_secret_value()},
                trust_env=False,
            )
            for user in (proxy.operators[0], "another")
        ]
    assert [(page.status_code, "viewer" in page.text) for page in pages] == [(200, False), (200, True)]
