"""DataFrames, Dagster and the SQL export."""

from datetime import UTC, date, datetime
from decimal import Decimal

import dagster as dg
import pytest
import sqlalchemy as sa

import integration_hub
from integration_hub.errors import HubError, SetupError
from integration_hub.flows import datasets
from integration_hub.orchestration import datasets as assets
from integration_hub.orchestration.instance import execute, open_instance
from integration_hub.sandbox.http import HttpServer, Response
from integration_hub_tests.flows.datasets.conftest import ago
from integration_hub_tests.projects import write_project

pytestmark = pytest.mark.slow

BIG = "98765432109876.54000000000000000001"


def test_a_frame_keeps_exact_types(world):
    world.add(1, amount=BIG, entry_number=2**53 + 1)
    world.add(2, entry_number=None)
    world.load()
    frame = integration_hub.read_dataset("ledger", columns=["amount", "entryNumber"], project=world.root)
    assert frame.iloc[0].to_dict() == {"company": "north", "amount": Decimal(BIG), "entryNumber": 2**53 + 1}
    with pytest.raises(SetupError, match="Did you mean 'amount'"):
        integration_hub.read_dataset("ledger", columns=["amont"], project=world.root)


def test_downstream_assets_get_frames(world):
    world.fill(2)
    world.fill(3, "south")
    world.load(company="south")
    key, seen = dg.AssetKey(["datasets", "ledger"]), {}

    @dg.asset(ins={"rows": dg.AssetIn(key, metadata={"columns": ["id"]})})
    def whole(rows):
        seen["whole"] = rows.shape

    @dg.asset(ins={"rows": dg.AssetIn(key)}, partitions_def=dg.StaticPartitionsDefinition(["north", "south"]))
    def each(rows):
        seen["each"] = list(rows["company"])

    own = dg.Definitions(
        [whole, each],
        jobs=[dg.define_asset_job("one", [key, each.key]), dg.define_asset_job("every", [whole])],
    )
    merged = dg.Definitions.merge(integration_hub.build_definitions(world.root), own)
    merged.resolve_job_def("one").execute_in_process(partition_key="north")
    merged.resolve_job_def("every").execute_in_process()
    assert seen == {"each": ["north"] * 2, "whole": (5, 2)}


def test_the_asset_carries_its_facts_and_its_check_can_fail(world):
    link = {"columns": ["code"], "entity": "items", "key": ["number"]}
    world.define(descriptions={"code": "![x](http://h/x)"}, relationships=[link], fresh_within="2h")
    world.fill(2)
    built = assets.build(world.project, "ledger")
    (spec,) = built.asset.specs
    assert spec.metadata["relationships"].value == [link]
    assert spec.freshness_policy.fail_window.seconds == 7200
    execute(world.project, built, {}, "north")
    world.add(3, modified_at=ago(days=3))
    assert "had missed 1" in execute(world.project, built, {"mode": "reconcile"}, "north").summary
    with open_instance(world.root) as instance:
        metadata = instance.get_latest_materialization_event(spec.key).asset_materialization.metadata
        history = instance.event_log_storage.get_asset_check_execution_history(
            dg.AssetCheckKey(spec.key, assets.MATCHES), 5
        )
    assert [record.evaluation.passed for record in history] == [False, True]
    assert metadata["dagster/row_count"].value == 3
    texts = {column.name: column.description for column in metadata["dagster/column_schema"].value.columns}
    assert texts["code"] == r"\!\[x\](http\://h/x)"


@pytest.fixture(params=["sqlite", "postgres"])
def query(request, world, tmp_path):
    url = (
        f"sqlite:///{tmp_path}/bi.db"
        if request.param == "sqlite"
        else request.getfixturevalue("new_postgres_url")()
    )
    write_project(world.root, {"connections/bi": {"type": "sql", "url": {"env": "BI_URL"}}}, {"BI_URL": url})
    engine = sa.create_engine(url)

    def run(statement):
        with engine.begin() as connection:
            result = connection.exec_driver_sql(statement)
            return list(map(tuple, result)) if result.returns_rows else None

    run("create table theirs (a integer)")
    yield run
    engine.dispose()


SQL = {"connection": "bi", "table": "copy"}


@pytest.mark.usefixtures("small_files")
def test_the_sql_copy_is_typed_and_gets_only_changes(world, query):
    def copied(company="north"):
        rows = query(f"select id, code, amount from copy where company = '{company}' order by id")
        return [(key, code, Decimal(amount)) for key, code, amount in rows]

    def source(company="north"):
        return [(row["id"], row["code"], row["amount"]) for row in world.source(company)]

    world.define(sql=SQL, retention="0s", key=["posted", "id"])
    for company in world.erp.companies:
        world.fill(30, company, code="00420")
        assert world.load(company=company).exported == 30
    stamp = datetime.now(UTC).replace(microsecond=0)
    world.change(1, amount=BIG, posted=date(2027, 1, 31), modified_at=stamp)
    world.remove(2)
    world.add(30)
    assert world.load().exported == 2
    assert (copied(), copied("south")) == (source(), source("south"))
    assert query('select posted, "legacyFlag" from copy where posted is not null')[0] in [
        ("2027-01-31", 0),
        (date(2027, 1, 31), False),
    ]
    assert world.load().exported == world.load("full").exported == 0
    world.sql("alter table entries add column region text default 'EU'")
    world.load("full")
    assert query("select distinct region from copy where company = 'north'") == [("EU",)]
    query("drop table copy")
    datasets.compact(world.project, "ledger")
    world.load()
    assert copied() == source()


def test_the_sql_copy_has_the_lines_and_leaves_other_tables_alone(world, query):
    world.define(entity="salesOrders", children="salesOrderLines", sql=SQL)
    for _ in range(3):
        world.erp.churn()
        world.load()
        lines = world.server.rows("salesOrderLines", "north")
        assert sorted(query('select id, header_id from "copy__salesOrderLines"')) == [
            (line["id"], line["documentId"]) for line in lines
        ]
    world.define(entity="salesOrders", sql=SQL | {"table": "theirs"})
    with pytest.raises(SetupError, match="theirs exists and is not this dataset's copy"):
        world.load()


def test_a_renamed_company_is_once_in_the_lines_and_the_sql_copy(world, query):
    for name in ("north", "nord"):
        world.settings["companies"] = {name: world.server.connection()["companies"]["north"]}
        world.define(entity="salesOrders", children="salesOrderLines", sql=SQL)
        world.load(company=name)
    assert world.table("ledger__salesOrderLines", "north") == []
    for table in ("copy", "copy__salesOrderLines"):
        assert query(f'select distinct company from "{table}"') == [("nord",)]


def test_an_object_stores_credentials_come_from_dotenv(world, monkeypatch):
    signatures = []

    class Bucket(HttpServer):
        def handle(self, request):
            signatures.append(request.headers.get("Authorization", ""))
            return Response(403)

    with Bucket() as bucket:
        # Whatever the hub passes on, no request can leave this server.
        for name in ("AWS_ENDPOINT_URL", "AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT"):
            monkeypatch.setenv(name, bucket.origin)
        monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
        keys = {"AWS_ACCESS_KEY_ID": "FROMDOTENV", "AWS_SECRET_ACCESS_KEY": "hush", "AWS_REGION": "eu-west-1"}
        for name in keys:
            monkeypatch.delenv(name, raising=False)
        write_project(world.root, {}, keys)
        world.define(hub={"lake": "s3://bucket/lake"})
        with pytest.raises(HubError, match="s3://bucket/lake/ledger") as refused:
            world.load()
    assert "FROMDOTENV" in signatures[0]
    assert "hush" not in str(refused.value)
