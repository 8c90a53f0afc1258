"""However a connection, a channel or the store fails, no secret shows anywhere."""

import base64
import logging
import traceback
from urllib.parse import quote

import pytest

from integration_hub.cli.production import instance_settings
from integration_hub.config.connections import Settings
from integration_hub.config.hub import HubFile
from integration_hub.connectors.secrets import Secrets
from integration_hub.errors import HubError, SetupError
from integration_hub.example_project import EXAMPLE
from integration_hub.orchestration.build import build_definitions
from integration_hub.orchestration.instance import open_instance
from integration_hub.project import Project
from integration_hub.sandbox.http import Response
from integration_hub.storage import objects
from integration_hub.storage.lake.folder import Folder
from integration_hub.storage.store.payload_folder import PayloadFolder
from integration_hub_tests.connectors.entra import private_tls
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.secrets import watching
from integration_hub_tests.secrets.marker import KEY, MARKER, SECRET, WORD, declared, planted, sightings
from integration_hub_tests.secrets.planting import Hidden, database_url, plant
from integration_hub_tests.secrets.servers import closed_ports, refusing

pytestmark = pytest.mark.slow

# As secrets come out of a clipboard or a shell. None changes the host that a secret names.
SLIPS = {
    "two lines": lambda text: text.replace(MARKER, f"{MARKER}\n{MARKER}é"),
    "quoted": lambda text: f'"{text}"',
    "bare signs": lambda text: text.replace(MARKER, f"{MARKER}@/;{MARKER}", 1).replace("Key=", "Key "),
    "only the secret": lambda _: SECRET,
}


@pytest.fixture
def watch(tmp_path, monkeypatch, capfd, caplog):
    """Gives a function that plants the secrets, sets the project to work, and returns all that was seen."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("DAGSTER_HOME", "")
    monkeypatch.setenv("IHUB_PROJECT", str(tmp_path))
    caplog.set_level(logging.ERROR, "asyncssh")  # The SFTP stand-in's own log.
    caplog.set_level(logging.INFO)

    def watch(ports, spoil=str, only=None, routes=("http_query", "sql_user"), **hub):
        """Every connection is tested in a Dagster run. Only `routes` are run too, which takes longer."""
        with Scripted() as listener:
            names = plant(tmp_path, ports, listener.origin, spoil, only, **hub)
            built = build_definitions(tmp_path)
            with open_instance(tmp_path) as instance:
                seen = {"tests": watching.test_connections(built, instance)}
                assert [name for name in names if f"{name}: " not in seen["tests"]] == []
                if routes := only or (names if routes == "all" else routes):
                    failures = watching.run_routes(built, instance, routes)
                    assert failures.keys() == set(routes)
                    seen |= failures | {"graphql": watching.graphql(tmp_path, instance)}
                seen |= watching.evaluate_sensors(built, instance)
            watching.alert(tmp_path)
            if routes:
                watching.command(monkeypatch, "status")
                seen |= watching.pages(tmp_path)
        seen["alerts"] = b"".join(request.body for request in listener.requests).decode()
        return seen | watching.files(tmp_path) | {"output": "".join(capfd.readouterr()), "log": caplog.text}

    return watch


def test_every_secret_of_the_settings_is_planted(tmp_path):
    with closed_ports() as ports:
        plant(tmp_path, ports, "http://127.0.0.1", store=Hidden(database_url(ports)))
    project = Project.load(tmp_path)
    settings = [one.settings(project.environment) for one in project.definitions.connections.values()]
    found = {way for one in [*settings, project.settings(HubFile)] for way in planted(one)}
    assert found == {*declared(Settings), *declared(HubFile)}


@pytest.mark.parametrize("before", ["", "a", "ab"])
def test_the_marker_is_found_in_any_spelling(before):
    text = before + SECRET
    spellings = {"plain": text, "url": quote(text), "base64": base64.b64encode(text.encode())}
    assert sightings(spellings | {"none": "m4rk3r"}).keys() == spellings.keys()


def test_servers_that_are_down(watch, tmp_path):
    private_tls(tmp_path)
    with closed_ports() as ports:
        seen = watch(ports)
    assert sightings(seen) == {}
    assert all("refused" in seen[place] for place in ("graphql", "alerts", "output"))


@pytest.mark.parametrize(
    ("manner", "routes"), [("rejected", ()), ("quoted", "all"), ("admitted and then quoted", ())]
)
def test_servers_that_refuse(watch, tmp_path, monkeypatch, manner, routes):
    with refusing(tmp_path, monkeypatch, quote="quoted" in manner, admit="admitted" in manner) as ports:
        seen = watch(ports, routes=routes)
    assert sightings(seen) == {}
    shown = ["tests", "graphql", "alerts", "output", "/console/", "/health"]
    assert [place for place in shown[: None if routes else 1] if "No entry" not in seen[place]] == []
    assert "Nothing has arrived" not in seen["share_entra_arrivals"]  # It asks for a run, which tells.


@pytest.mark.parametrize("slip", SLIPS)
def test_malformed_secrets(watch, tmp_path, monkeypatch, slip):
    with refusing(tmp_path, monkeypatch, quote=True) as ports:
        assert sightings(watch(ports, SLIPS[slip], routes=())) == {}


def test_a_store_that_quotes_its_password(watch, tmp_path, monkeypatch):
    with refusing(tmp_path, monkeypatch, quote=True) as ports:
        seen = watch(ports, only=["sftp_key"], store=Hidden(database_url(ports)))
    assert sightings(seen) == {}
    assert all("No entry" in seen[place] for place in ("sftp_key", "output", "alerts"))


@pytest.mark.parametrize("slip", SLIPS)
def test_a_malformed_url_of_the_store(watch, tmp_path, monkeypatch, capfd, slip):
    with refusing(tmp_path, monkeypatch, quote=True) as ports:
        plant(
            tmp_path, ports, "http://127.0.0.1", only=["sap"], store=Hidden(SLIPS[slip](database_url(ports)))
        )
        watching.command(monkeypatch, "check", "--connect")
    assert "store" in (output := "".join(capfd.readouterr()))
    assert sightings({"output": output}) == {}


@pytest.mark.parametrize("slip", SLIPS)
@pytest.mark.parametrize("name", ["HUB_DAGSTER_DB", "HUB_BROKER"])
def test_a_malformed_url_of_dagster_s_database_or_of_redis(tmp_path, monkeypatch, name, slip):
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    (tmp_path / "dagster.yaml").write_text(instance_settings(EXAMPLE / "dagster.yaml"))
    with closed_ports() as ports:
        urls = {"HUB_DAGSTER_DB": database_url(ports), "HUB_BROKER": f"redis://:{WORD}@127.0.0.1:{ports.bus}"}
        for variable, url in (urls | {name: SLIPS[slip](urls[name])}).items():
            monkeypatch.setenv(variable, url)
        with pytest.raises(SetupError, match=f"{name} is not a URL") as caught:
            open_instance(tmp_path)
    assert sightings({name: "".join(traceback.format_exception(caught.value))}) == {}


@pytest.mark.parametrize("kept", ["lake", "payloads"])
def test_an_object_store_that_quotes_its_token(kept, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")

    def expired(request):
        return Response(
            400, f"<Error>ExpiredToken {request.headers['x-amz-security-token']}</Error>".encode()
        )

    with Scripted(expired) as server:
        variables = {"AWS_ENDPOINT_URL": server.origin, "AWS_ALLOW_HTTP": "true", "AWS_REGION": "us-east-1"}
        variables |= {"AWS_ACCESS_KEY_ID": "hub", "AWS_SECRET_ACCESS_KEY": WORD, "AWS_SESSION_TOKEN": KEY}
        place = "s3://bucket/hub"
        folder = Folder(place, variables) if kept == "lake" else PayloadFolder.at(place, tmp_path, variables)
        with pytest.raises(HubError, match="ExpiredToken") as caught, folder.translating():
            objects.entries(objects.file_system(place, variables), "")
    assert sightings({kept: "".join(traceback.format_exception(caught.value))}) == {}


def test_a_leak_is_seen_wherever_it_goes(watch, tmp_path, monkeypatch):
    monkeypatch.setattr(Secrets, "hidden", lambda _, text: str(text))
    with refusing(tmp_path, monkeypatch, quote=True) as ports:
        places = sightings(watch(ports, only=["share_entra"]))
    wanted = ["output", "graphql", "alerts", "/console/", "/health", ".ihub/store", ".ihub/dagster"]
    assert [start for start in wanted if not any(place.startswith(start) for place in places)] == []
