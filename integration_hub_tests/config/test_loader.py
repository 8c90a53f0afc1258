from datetime import date
from decimal import Decimal

import pytest

from integration_hub.config.checks.warnings import warnings
from integration_hub.config.problems import DefinitionsError
from integration_hub.connectors.sql import Sql
from integration_hub.errors import SetupError
from integration_hub.example_project import EXAMPLE
from integration_hub.project import Project
from integration_hub_tests.orders import EXPORT, IMPORT


def problems(hub):
    with pytest.raises(DefinitionsError) as caught:
        hub.open()
    return [str(problem).removeprefix("definitions/") for problem in caught.value.problems]


def test_the_example_loads_with_no_variable_set():
    definitions = Project.load(EXAMPLE).definitions
    assert definitions.connections["bc"].companies == ("north", "south")
    assert definitions.imports["customer_orders"].key == ("customer", "reference")


def test_all_problems_come_at_once_with_line_and_fix(hub):
    hub.define("hub", "time_zone: Europe/Berlim")
    hub.define("connections/bc", "\n# Ours\ntype: sfpt")
    hub.define(
        "routes/out",
        """
        direction: export
        object: stock
        connection: exchnge
        erp:
          connection: erp
          sqll: select 1
        format: {type: csv, header: maybe}
        triggers:
          - schedule: "0 3 * * *"
          - schedule: "0 25 * * *"
        """,
    )
    assert problems(hub) == [
        "connections/bc.yaml:2: type: 'sfpt' is not allowed here. Did you mean 'sftp'?",
        "hub.yaml:1: time_zone: 'Europe/Berlim' is not a time zone. Did you mean 'Europe/Berlin'?",
        "routes/out.yaml:1: the key 'deliver' is missing. Add it.",
        "routes/out.yaml:3: connection: there is no connection 'exchnge'. Did you mean 'exchange'?",
        "routes/out.yaml:6: erp.sqll: unknown key. Did you mean 'sql'?",
        "routes/out.yaml:7: format.header: expected true or false.",
        "routes/out.yaml:10: triggers[2].schedule: '25' is not a valid hour."
        " Use 0 to 23, *, a range or a list.",
    ]


def test_a_duplicate_key_hides_no_other_problem(hub):
    hub.define("connections/exchange", "type: folder\npath: a\npath: b\ntimeot: 3")
    assert problems(hub) == [
        "connections/exchange.yaml:3: 'path' is already set on line 2. Keep one.",
        "connections/exchange.yaml:4: timeot: unknown key. Did you mean 'timeout'?",
    ]


def test_a_misspelt_key_hides_no_problem_across_files(hub):
    hub.change("routes/orders", descripton="x", reference="referense")
    found = "\n".join(problems(hub))
    assert "Did you mean 'description'?" in found
    assert "the mapping has no 'referense' here. Did you mean 'reference'?" in found


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("type: folder\n\tpath: a", ":2: not valid YAML"),
        ("type: folder\npath: *.xml", ":2: not valid YAML"),
        ("type: folder\npath: *files", ":2: *files names no anchor"),
        ("type: folder\npath: a\n---\ntype: folder", ":3: a file holds one definition"),
        ("- type: folder", ":1: expected keys and values"),
        ("just text", ":1: expected keys and values"),
        ("", ":1: the key 'type' is missing"),
        ("type: folder\npath:", ":2: path: expected text, but it is empty"),
        ("type: folder\npath: {env: not a name}", ":2: env takes the name of a variable"),
        ("{env: ALL}", ":1: a whole file cannot come from a variable"),
        ("path: " + "[" * 70 + "]" * 70, "nested more than 64 levels"),
        ("path: " + "[" * 100_000, "nest"),
        ("#" * 1_100_000, "larger than 1 MB"),
        (
            "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "aliases expand to more than",
        ),
    ],
    ids=lambda value: value[:24],
)
def test_a_broken_file_is_one_clear_problem(hub, text, expected):
    hub.define("connections/exchange", text)
    [problem] = problems(hub)
    assert expected in problem


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_loads(hub, encoding):
    (hub.root / "definitions/hub.yaml").write_bytes("---\r\ntime_zone: Europe/Berlin\r\n".encode(encoding))
    assert hub.open().definitions.hub.time_zone == "Europe/Berlin"


@pytest.mark.parametrize("text", ["NO", "on", "0012", "1.10", "2027-01-01", "1e3", "12:30"])
def test_text_stays_as_typed(hub, text):
    hub.define("connections/bc", f"type: folder\npath: {text}")
    assert hub.open().definitions.connections["bc"].settings({}).path == text


def test_a_parameter_has_the_type_that_its_spelling_shows(hub):
    hub.define(
        "routes/stock",
        """
        direction: export
        object: stock
        connection: exchange
        erp:
          connection: erp
          sql: select 1
          parameters: {a: NO, b: 0012, c: 12, d: "12", e: 1.10, f: 2027-01-31}
        format: csv
        deliver: {file: a.csv}
        """,
    )
    values = list(hub.open().definitions.exports["stock"].erp.parameters.values())
    assert values == ["NO", "0012", 12, "12", Decimal("1.10"), date(2027, 1, 31)]
    assert [type(value) for value in values] == [str, str, int, str, Decimal, date]


def test_a_typed_secret_is_refused_and_not_repeated(hub):
    hub.define("connections/erp", "type: sql\nurl: postgresql://hub:hunter2@db/erp")
    hub.define("hub", "store: postgresql://db/hub?password=hunter2")
    hub.define(
        "connections/bc",
        """
        type: business_central
        url: https://erp.example
        auth: {type: client_credentials, token_url: {env: A}, client_id: a, client_secret: hunter2}
        companies: {north: 5d115c9c-44e3-ea11-bb43-000d3a2feca1}
        """,
    )
    found = problems(hub)
    assert len(found) == 3
    assert all("{env: NAME}" in problem and "hunter2" not in problem for problem in found)


def test_a_connections_variables_are_needed_only_at_run_time(hub):
    hub.define("connections/erp", "type: sql\nurl: {env: TEST_URL}\ntimeout: {env: TEST_TIMEOUT}")
    project = hub.open()
    with pytest.raises(SetupError, match=r"erp.yaml:2: url: the variable TEST_URL is not set"):
        project.connector("erp", Sql)
    (hub.root / ".env").write_text(f"TEST_URL={hub.erp_url}\nTEST_TIMEOUT=soon")
    with pytest.raises(SetupError, match=r"erp.yaml:3: timeout: expected a number"):
        project.reopen().connector("erp", Sql)
    (hub.root / ".env").write_text(f"TEST_URL={hub.erp_url}\nTEST_TIMEOUT=5")
    with project.reopen() as opened:
        assert opened.connector("erp", Sql).table("stock").columns == ["item", "quantity"]


def test_any_other_setting_can_come_from_a_variable(hub, monkeypatch):
    hub.change("routes/stock", enabled={"env": "TEST_ON"})
    assert "enabled: the variable TEST_ON is not set" in problems(hub)[0]
    (hub.root / ".env").write_text("TEST_ON=false")
    assert not hub.open().definitions.routes["stock"].enabled
    monkeypatch.setenv("TEST_ON", "true")
    assert hub.open().definitions.routes["stock"].enabled


def test_a_disabled_company_is_left_out(hub):
    hub.define(
        "connections/b1",
        """
        type: sap_b1
        url: {env: URL}
        auth: {type: basic, user: {env: A}, password: {env: B}}
        companies: {north: A, south: {id: B, enabled: false}, east: {id: {env: EAST}}}
        """,
    )
    assert hub.open().definitions.connections["b1"].companies == ("north", "east")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"connection": "erp"}, "connection: 'erp' is a sql connection"),
        ({"erp": IMPORT["erp"] | {"children": {}}}, "the mapping's 'lines' would not be written"),
        ({"erp": IMPORT["erp"] | {"key": ["referance"]}}, "Did you mean 'reference'?"),
        ({"erp": IMPORT["erp"] | {"omit": ["reference"]}}, "part of the key"),
        ({"erp": IMPORT["erp"] | {"rename": {"total": "customer"}}}, "both go to the column 'customer'"),
        ({"erp": IMPORT["erp"] | {"key": []}, "reference": []}, "add key"),
        ({"receive": []}, "the route receives nothing"),
        ({"receive": [{"folder": "in", "archive": "./in/"}]}, "would be received again"),
        ({"receive": [{"folder": "../in"}]}, "lies inside its connection"),
        ({"receive": [{"pattern": "in/*.xml"}]}, "only a file's name"),
        ({"erp": IMPORT["erp"] | {"children": {"lines": "orders"}}}, "holds the headers"),
        ({"rules": []}, "rules: only a dispatch route has rules"),
        ({"type": "dispatch"}, "type: a dispatch route has rules in place of mapping"),
        ({"triggers": [{"arrival": False}]}, "this starts nothing"),
        ({"triggers": ["dispatch"]}, "It comes from a rule"),
        ({"triggers": [{"event": {}}]}, "only an export"),
        ({"triggers": [{"schedule": "@daily", "run": "full"}]}, "no full or incremental run"),
        ({"direction": "export", "type": "dispatch"}, "its direction is import"),
        ({"receive": [{"queu": "orders"}]}, "Did you mean 'queue'?"),
        ({"receive": [{"foldr": "in"}]}, "Did you mean 'folder'?"),
        ({"receive": [{"queue": "orders"}]}, "Name one of type service_bus"),
        ({"receive": [{"topic": "orders"}]}, "topic and subscription"),
        ({"handler": "a:b"}, "there is no file definitions/code/a.py"),
        ({"mapping": []}, "give either mapping, or handler"),
        ({"version": "customer"}, "10 would come before 9"),
        ({"on_change": "update", "reference": []}, "Add reference"),
        ({"lookups": {"item": {"table": "a", "match": "b", "take": "c"}}}, "has no 'item' here"),
        ({"erp": IMPORT["erp"] | {"action": "post"}}, "a SQL table has no actions"),
        ({"triggers": ["arival"]}, "'arival' is not a trigger"),
    ],
)
def test_an_import_that_cannot_work_is_explained(hub, changes, expected):
    hub.change("routes/orders", **changes)
    assert expected in "\n".join(problems(hub))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"rules": [{"to": "orders"}]}, "'orders' cannot be fed by a rule"),
        ({"rules": [{"to": "fed"}, {"to": "fed"}]}, "no message gets this far"),
        ({"rules": [{"when": {"from": "/kind", "equals": "a"}, "to": "fed"}]}, "needs format"),
        ({"rules": [{"when": {"from": "$message.subjct", "equals": "a"}, "to": "fed"}]}, "mean 'subject'?"),
        ({"format": "xml", "rules": [{"when": {"from": "a[", "equals": "a"}, "to": "fed"}]}, "rules[1].when"),
        ({"receive": []}, "Add receive"),
        ({"format": "staged"}, "reads the payload itself"),
        ({"mapping": "order"}, "mapping: unknown key"),
    ],
)
def test_a_dispatch_route_that_cannot_work_is_explained(hub, changes, expected):
    hub.define("routes/fed", IMPORT | {"receive": [], "triggers": []})
    route = {
        "direction": "import",
        "type": "dispatch",
        "connection": "exchange",
        "receive": {"folder": "all"},
    }
    hub.define("routes/inbox", route | {"rules": [{"to": "fed"}]} | changes)
    assert expected in problems(hub)[0]


def test_likely_leftovers_are_warned_of(hub):
    hub.define("connections/bus", "{type: service_bus, connection_string: {env: BUS}}")
    search = IMPORT | {"connection": "bus", "receive": {"queue": "orders", "subject": "New"}}
    hub.define("routes/a", search | {"name": "Orders"})
    hub.define("routes/b", search | {"name": "orders"})
    hub.define("routes/c", search | {"receive": search["receive"] | {"priority": 1}})
    hub.define("routes/twin", IMPORT)
    hub.define("routes/twin_stock", EXPORT)
    assert [(each.file[19:], each.message.split(",")[0]) for each in warnings(hub.open().definitions)] == [
        ("b.yaml", "name: 'a' has the same name"),
        ("b.yaml", "receive: this ties with a search definition of 'a'"),
        ("twin.yaml", "receive[1]: 'orders' takes the same files"),
        ("twin_stock.yaml", "erp: 'stock' has the same direction"),
    ]


def test_no_definition_is_passed_over_in_silence(hub):
    hub.define("route/more", EXPORT)
    hub.define("routes/old/Stock.yml", EXPORT)
    hub.define("routes/my stock", EXPORT)
    found = "\n".join(problems(hub))
    assert "route/more.yaml:1: 'route' is not read. Did you mean 'routes'?" in found
    assert "has the same id" in found
    assert "routes/my stock.yaml:1: the file's name is its id" in found


def test_a_folder_without_definitions_is_not_a_project(tmp_path):
    with pytest.raises(SetupError, match="ihub init"):
        Project.load(tmp_path)
