from decimal import Decimal

import pytest
import yaml
from deltalake import DeltaTable

from integration_hub.config.loader import load_definitions
from integration_hub.errors import DataError, SetupError, TransientError
from integration_hub.flows import datasets
from integration_hub.flows.datasets import catalogue
from integration_hub.flows.datasets.catalogue.endpoints import Endpoints
from integration_hub.project import Project
from integration_hub_tests.cli.commands import ihub
from integration_hub_tests.connectors.sql.conftest import run
from integration_hub_tests.flows.datasets.conftest import ENTRIES, Killed, ago, guid, killed_after
from integration_hub_tests.projects import write_project

pytestmark = pytest.mark.slow

AMOUNT = "98765432109876.54"


@pytest.fixture
def endpoints(app):
    app.fill(2, amount=AMOUNT, code="00420", legacy_flag=True)
    own = Endpoints(app.project, "erp")
    own.create("entries", "postings", "transactional", "Ours")
    own.add_columns("postings", ["code", "Amount", "legacy flag"])
    return own


@pytest.fixture
def loaded(app, endpoints):
    catalogue.add(app.project, "erp", "postings")
    load(app)


def load(app, mode=None, **options):
    return datasets.load(app.project, "postings", "north", mode, **options)


def first(app):
    row = app.table("postings", by="systemId")[0]
    return {name: value for name, value in row.items() if not name.startswith("system")}


@pytest.mark.usefixtures("loaded")
def test_real_names_and_types_are_stored(app):
    assert first(app) == {"entryNo": 0, "code": "00420", "amount": Decimal(AMOUNT), "legacyFlag": True}
    assert catalogue.preview(app.project, "erp", "postings").column_names[2:] == list(first(app))
    app.remove(1)
    assert load(app).deleted == 1
    app.change(0, amount="0.000000000000000000001")
    with pytest.raises(DataError, match=f"'amount' is 0.000000000000000000001 .*{guid(0)}"):
        load(app)


@pytest.mark.usefixtures("endpoints")
def test_an_older_apps_decimals_stay_text_even_after_an_upgrade(app):
    with app.server.setup() as state:
        state["version"] = "26.4"
    catalogue.add(app.project, "erp", "postings")
    load(app)
    with app.server.setup() as state:
        state["version"] = "26.10"
    load(app)
    assert (first(app)["amount"], first(app)["entryNo"]) == (AMOUNT.replace(".", ","), 0)


@pytest.mark.usefixtures("loaded")
def test_moved_and_renamed_columns_never_mix(app, endpoints):
    before = first(app)
    endpoints.clear_columns("postings", ["code", "legacyFlag"])
    endpoints.add_columns("postings", ["posted", "code"])
    with app.server.setup() as state:
        state["names"] = {"entries.code": "Source Code", "entries.entryNumber": "Line No."}
    with pytest.raises(SetupError, match=r"col2 was code .* is posted .*ihub catalogue update"):
        load(app)
    assert list(catalogue.outdated(app.project, "erp")) == ["postings"]
    assert "renamed code to sourceCode" in ihub(app.root, "catalogue", "update", "postings").stdout
    assert first(app) == {"lineNo": 0, "sourceCode": "00420", "amount": before["amount"], "legacyFlag": True}
    app.change(1, code="new")
    with Project.load(app.root) as app.project:
        result = load(app)
    assert (result.mode, result.read) == ("full", 2)
    assert first(app) == {
        "lineNo": 0,
        "sourceCode": "00420",
        "amount": before["amount"],
        "legacyFlag": None,
        "posted": "",
    }
    assert app.table("postings", by="systemId")[1]["sourceCode"] == "new"


@pytest.mark.usefixtures("loaded")
def test_an_edit_during_a_load_drops_it_even_if_undone(app):
    def meanwhile(_):
        with app.server.setup() as state:
            state["endpoints"][0]["revision"] += 2

    app.change(0, code="new")
    with pytest.raises(TransientError, match="edited during the load"):
        load(app, "full", progress=meanwhile)
    assert first(app)["code"] == "00420"


@pytest.mark.usefixtures("loaded")
def test_a_changed_primary_key_is_reported_and_never_applied(app):
    with app.server.setup() as state:
        state["keys"] = {"entries": ["entryNumber", "code"]}
    assert "is now [entryNo, code]" in catalogue.update(app.project, "postings").key_change
    assert app.project.definitions.datasets["postings"].business_key == ("entryNo",)
    with pytest.raises(SetupError, match="Change business_key"):
        load(app)


@pytest.mark.usefixtures("loaded")
def test_an_endpoint_that_goes_leaves_its_dataset(app, endpoints):
    endpoints.publish("postings", False)
    assert "postings" not in catalogue.read(app.project, "erp")
    with pytest.raises(SetupError, match="postings is not published"):
        load(app)
    endpoints.publish("postings")
    load(app)
    endpoints.delete("postings")
    with pytest.raises(SetupError, match="was deleted in Business Central"):
        load(app)
    assert len(app.table("postings", by="systemId")) == 2


def test_what_is_refused(app, endpoints):
    app.sql(*(f"alter table entries add column extra{number} text" for number in range(47)))
    extras = [f"extra{number}" for number in range(47)]
    for action, message in (
        (lambda: endpoints.create("Entries", "Sales header", "master"), "not camelCase"),
        (lambda: endpoints.create("Entries", "items", "master"), "already"),
        (lambda: endpoints.create("Entry", "other", "master"), "Did you mean 'Entries'"),
        (lambda: endpoints.clear_columns("postings", ["code", "Entry No."]), "primary key"),
        (lambda: endpoints.add_columns("postings", extras), "room for 46 more"),
    ):
        with pytest.raises(SetupError, match=message):
            action()
    endpoints.add_columns("postings", extras[:46])
    assert sum(row["columnNo"] is not None for row in endpoints.columns("postings")) == 50


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": "26.3.9"}, "26.4 or later"),
        ({"premium": False}, "Premium"),
        ({"managementEnabled": False}, "setup page"),
    ],
)
def test_requirements_are_named(app, change, message):
    with app.server.setup() as state:
        state.update(change)
    with pytest.raises(SetupError, match=message):
        Endpoints(app.project, "erp")


@pytest.mark.usefixtures("loaded")
def test_an_endpoint_made_again_on_another_table_is_loaded_anew(app, endpoints):
    app.sql(ENTRIES.replace("table entries", "table archive"))
    app.erp.insert("archive", "north", id=guid(7), entry_number=7, modified_at=ago(days=1))
    endpoints.delete("postings")
    endpoints.create("archive", "postings", "transactional")
    endpoints.add_columns("postings", ["code", "Amount", "legacy flag"])
    load(app)
    assert [row["systemId"] for row in app.table("postings", by="systemId")] == [guid(7)]


def edit_definition(app, **changes):
    path = app.root / "definitions/datasets/postings.yaml"
    settings = yaml.safe_load(path.read_text()) | changes
    path.write_text(yaml.safe_dump({key: value for key, value in settings.items() if value is not None}))
    app.project.definitions = load_definitions(app.root, app.project.environment)


def recreate_on_vendors(app, endpoints):
    """Its field numbers are those of the entries, with other names and types."""
    app.sql(
        "create table vendors (company text, id guid_text, number text, rating integer, amount text,"
        " modified_at instant_text, primary key (company, id))"
    )
    for company in ("north", "south"):
        app.erp.insert("vendors", company, id=guid(7), number="V7", rating=3, amount="high")
    endpoints.delete("postings")
    endpoints.create("vendors", "postings", "master")
    endpoints.add_columns("postings", ["rating", "amount"])


@pytest.mark.parametrize("has_custom_table", [True, False])
@pytest.mark.usefixtures("loaded")
def test_update_after_a_change_of_table_gives_a_fresh_table(app, endpoints, has_custom_table):
    url = f"sqlite:///{app.root}/warehouse.db"
    run(url, "create table other (a)")
    write_project(app.root, {"connections/warehouse": {"type": "sql", "url": url}})
    edit_definition(app, sql={"connection": "warehouse", "table": "postings"}, rename={"code": "label"})
    if not has_custom_table:
        edit_definition(app, custom_table=None)
    app.fill(2, "south")
    for company in ("north", "south"):
        datasets.load(app.project, "postings", company)
    old_row = first(app)
    recreate_on_vendors(app, endpoints)

    output = ihub(app.root, "catalogue", "update", "postings").stdout

    assert "its table was Entries and is Vendors" in output
    assert "removed code from rename" in output
    with Project.load(app.root) as app.project:
        with pytest.raises(Killed):
            load(app, progress=killed_after(1))
        assert first(app) == old_row

        result = load(app, "incremental")

        assert (result.mode, result.held, result.table_rows) == ("full", False, 1)
        assert first(app) == {"no": "V7", "rating": 3, "amount": "high"}
        assert app.table("postings", "south", by="systemId") == []
        DeltaTable(app.folder.with_name("postings")).create_checkpoint()
        with pytest.raises(SetupError, match="never loaded for south"):
            datasets.read(app.project, "postings", "south")
        datasets.compact(app.project, "postings")
        modes = [datasets.load(app.project, "postings", name).mode for name in ("south", "south", "north")]
    assert modes == ["full", "incremental and delete", "incremental and delete"]
    copied = run(url, "select * from postings order by company")
    assert [(row[0], *row[3:]) for row in copied] == [("north", "V7", 3, "high"), ("south", "V7", 3, "high")]


def test_update_follows_no_field_number_to_another_table_without_a_lake(app, endpoints):
    catalogue.add(app.project, "erp", "postings")
    edit_definition(app, select=["code"], verify=["code", "amount"])
    recreate_on_vendors(app, endpoints)

    assert catalogue.update(app.project, "postings").key_change is None

    dataset = app.project.definitions.datasets["postings"]
    assert (dataset.business_key, dataset.select, dataset.verify) == (("no",), ("systemId",), ("amount",))
