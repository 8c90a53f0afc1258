"""`ihub init --production`: the Compose file is validated, and the proxy is run."""

import re
import shutil
import subprocess
from contextlib import contextmanager

import httpx
import pytest
import yaml
from dotenv import dotenv_values

from integration_hub.config.console import Access
from integration_hub.config.storage import Storage
from integration_hub.project import Project
from integration_hub.storage.store import payload_folder
from integration_hub.web.server import serving
from integration_hub_tests.cli.commands import eventually, ihub
from integration_hub_tests.conftest import missing
from integration_hub_tests.orders import order, orders
from integration_hub_tests.postgres import free_port
from integration_hub_tests.production.stack import listens

pytestmark = pytest.mark.slow

PASSWORD = "a long password"


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("production")
    ihub(folder, "init", "--production")
    return folder


def test_an_existing_project_keeps_its_state_and_its_own_variables(hub):
    hub.define("hub", "lake: {env: MY_LAKE} # Ours.\nstore: sqlite:///state/my.db\nhold_minimum: 7\n")
    (hub.root / ".env").write_text("MY_LAKE=data\nKEPT='a${b}'")
    hub.drop("a.xml", orders(order("A")))
    hub.run()

    def places():
        with hub.open() as project, project.store.reading() as connection:
            folder = connection.get_execution_options()[payload_folder.OPTION]
            return str(connection.engine.url), project.lake_location, folder.location

    before = places()
    ihub(hub.root, "init", "--production")
    assert places() == before
    assert [message.status for message in hub.messages()] == ["done"]
    assert "# Ours." in (hub.root / "definitions/hub.yaml").read_text()
    assert hub.open().environment["KEPT"] == "a${b}"
    production = hub.open().definitions.settings(Storage, dotenv_values(hub.root / "deploy/.env"))
    assert (production.lake, production.payloads) == ("/shared/lake", "/shared/payloads")
    assert production.store.get_secret_value().startswith("postgresql://")
    assert "exists already" in ihub(hub.root, "init", "--production", code=1).stderr


def test_secrets_stand_only_in_the_file_that_git_ignores(root):
    variables = dotenv_values(root / "deploy/.env")
    made = {value for name, value in variables.items() if re.search("PASSWORD|SECRET|KEY", name)}
    assert len(made) == 4
    assert (root / "deploy/.env").stat().st_mode & 0o077 == 0
    assert ".env" in (root / ".gitignore").read_text().split()
    files = [path for path in root.rglob("*") if path.is_file()]
    assert [path for path in files if any(each in path.read_text() for each in made)] == [
        root / "deploy/.env"
    ]
    needed = re.findall(r"env: (\w+)", (root / "deploy/dagster.yaml").read_text())
    assert set(needed) == {"HUB_DAGSTER_DB", "HUB_BROKER"} <= variables.keys()


def test_compose_accepts_the_file_and_only_the_proxy_is_published(root):
    resolved = subprocess.check_output([program("docker-compose"), "config"], cwd=root / "deploy")
    services = yaml.safe_load(resolved)["services"]
    assert set(services) == {"postgres", "redis", "daemon", "worker", "webserver", "console", "api", "proxy"}
    assert [name for name, service in services.items() if "ports" in service] == ["proxy"]
    for service in services.values():
        assert service["healthcheck"]["test"]
        assert service["user"] not in ("root", "0")
        assert "/" not in service.get("image", "")
    console = Project.load(root).definitions.settings(Access, services["console"]["environment"]).console
    assert console.proxy.secret.get_secret_value() == services["proxy"]["environment"]["PROXY_SECRET"]


@contextmanager
def proxy(root, folder, upstreams, variables):
    """The project's Caddyfile, with loopback in place of the services' names."""
    caddy, health = program("caddy"), free_port()
    text = (root / "deploy/Caddyfile").read_text().replace(":2020", f":{health}")
    for service, url in upstreams.items():
        text = text.replace(f"reverse_proxy {service}", f"reverse_proxy {url}")
    (folder / "Caddyfile").write_text(text.replace("admin off", "admin off\n\tdefault_bind 127.0.0.1"))
    hashed = subprocess.check_output([caddy, "hash-password", "--plaintext", PASSWORD], text=True)
    (folder / "dagster.users").write_text(f"engineer {hashed}")
    (folder / "console.users").write_text(f"clerk {hashed}")
    with subprocess.Popen([caddy, "run"], cwd=folder, env={"HOME": str(folder), **variables}) as process:
        try:
            eventually(lambda: process.poll() is not None or listens(health))
            yield
        finally:
            process.kill()


def test_the_proxy_signs_people_in_and_overwrites_who_they_claim_to_be(root, tmp_path):
    dagster, console, api = (f"http://127.0.0.1:{free_port()}" for _ in range(3))
    local = dotenv_values(root / ".env")
    variables = {"IHUB_DAGSTER_URL": dagster, "IHUB_CONSOLE_URL": console, "HUB_API_URL": api}
    clerk, engineer = ("clerk", PASSWORD), ("engineer", PASSWORD)
    claim = {"X-Forwarded-User": "director", "X-Hub-Proxy-Secret": "guessed"}
    with (
        Project.load(root) as project,
        serving(project, 0, only="console") as pages,
        serving(project, 0, only="api") as partners,
        # Any server without a sign-in will do for Dagster.
        proxy(
            root,
            tmp_path,
            {"webserver:3000": partners.url, "console:8000": pages.url, "api:8000": partners.url},
            variables | {"PROXY_SECRET": local["HUB_PROXY_SECRET"]},
        ),
        httpx.Client(trust_env=False, timeout=60) as client,
    ):

        def status(url, auth=None, **headers):
            return client.get(url, auth=auth, headers=headers).status_code

        page = client.get(f"{console}/console/", auth=clerk, headers=claim)
        assert (page.status_code, "clerk" in page.text, "director" in page.text) == (200, True, False)
        assert status(f"{console}/console/", **claim) == 401
        assert status(f"{console}/metrics") == 401
        assert status(f"{console}/metrics", Authorization=f"Bearer {local['HUB_MONITOR_KEY']}") == 200

        assert [status(f"{dagster}/docs", auth) for auth in (None, clerk, engineer)] == [401, 401, 200]
        assert status(f"{dagster}/docs", engineer, Origin=dagster) == 200
        assert status(f"{dagster}/docs", engineer, Origin=api) == 403
        assert status(f"{dagster}/graphql", engineer, **{"Sec-Fetch-Site": "cross-site"}) == 403

        assert (status(f"{api}/docs"), status(f"{api}/console/", **claim)) == (200, 404)
