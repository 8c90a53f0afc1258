"""Stores and lakes of every format open whole and go on working, and those of a newer one are refused."""

import json
import multiprocessing
import shutil
import tarfile
from contextlib import closing

import alembic
import pytest
import sqlalchemy as sa
from alembic.config import Config
from alembic.migration import MigrationContext
from alembic.operations import Operations
from alembic.runtime.environment import EnvironmentContext

from integration_hub.errors import SetupError
from integration_hub.storage.store import Store, cursors, expiry, messages, migrations
from integration_hub.storage.store.inbound import claims
from integration_hub_tests.flows.exports.helpers import add, collect, run, sent_ids, statuses
from integration_hub_tests.orders import MAPPING, Hub, order, orders
from integration_hub_tests.recovery.formats import contents

FORMATS = sorted(path.stem for path in contents.FOLDER.glob("*.json"))


def unpack(name, folder):
    with tarfile.open(contents.FOLDER / f"{name}.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return json.loads((contents.FOLDER / f"{name}.json").read_text())


def create(url, revision):
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        migrations.upgrade(connection, revision)


def move_to_postgres(file, url, revision):
    """The same rows in the same old format, so that its migrations meet them on both databases."""
    create(url, revision)
    source, target = (sa.create_engine(each, poolclass=sa.NullPool) for each in (f"sqlite:///{file}", url))
    old = sa.MetaData()
    with source.connect() as reading, target.begin() as writing:
        old.reflect(reading)
        for table in old.sorted_tables:
            writing.execute(table.delete())
            if rows := reading.execute(table.select()).mappings().all():
                writing.execute(table.insert(), rows)
        for name, last in reading.exec_driver_sql("select name, seq from sqlite_sequence"):
            writing.exec_driver_sql("select setval(pg_get_serial_sequence(%s, 'id'), %s)", (name, last))


def test_todays_format_has_a_fixture():
    assert any(name.startswith(migrations.HEAD) for name in FORMATS), contents.FOLDER / "__init__.py"


def open_fixture(name, tmp_path, new_database_url):
    hub = Hub(tmp_path / "hub")
    recorded = contents.remove_dropped_columns(unpack(name, tmp_path)["store"])
    if (url := new_database_url()).startswith("postgresql"):
        move_to_postgres(hub.root / ".ihub/store.db", url, name.partition("-")[0])
        hub.define("hub", {"store": url, "payloads": ".ihub/store.db.payloads"})
    return hub, recorded


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_a_store_opens_whole_and_work_goes_on(name, tmp_path, new_database_url):
    hub, recorded = open_fixture(name, tmp_path, new_database_url)
    with hub.open() as project:
        assert contents.of_store(project, recorded["columns"]) == recorded
    assert {message.status for message in hub.messages()} == set(messages.Status)
    assert statuses(hub) == ["baseline", *["delivered"] * 3, "superseded", "held", "prepared"]

    hub.drop("done.xml", orders(order(1, "Äpfel", "B"), order(2)))
    hub.drop("new.xml", orders(order(3), order(8)))
    result = hub.run()
    assert (result.redelivered, result.documents) == (0, {"done": 2, "duplicate": 3})
    hub.run("handed")
    assert hub.orders() == [("1", ["B", "Äpfel"]), *((reference, ["A"]) for reference in "23578")]

    add(hub, 5)
    run(hub)
    assert sent_ids(hub) == [4, 5]
    run(hub)
    assert collect(hub) == {}


@pytest.mark.slow
@pytest.mark.parametrize("has_payload", [True, False])
def test_a_change_held_by_format_0007_keeps_the_erps_work(tmp_path, new_database_url, has_payload):
    hub, _ = open_fixture("0007-1", tmp_path, new_database_url)
    hub.define("mappings/order", MAPPING.replace("item: Item", "item: {from: Item, transform: lower}"))
    hub.sql("insert into order_lines values ('2', 'FREIGHT', '1')")
    if not has_payload:
        with hub.store() as connection:
            expiry.remove_message_payloads(connection, [1])
    hub.apply()  # The held document had no plan yet, so this only computes one.
    assert dict(hub.orders())["2"] == ["A", "FREIGHT"]
    hub.apply()
    if has_payload:
        assert dict(hub.orders())["2"] == ["FREIGHT", "c"]
    else:
        assert (hub.outcomes(6)[0].reason_code, dict(hub.orders())["2"]) == ("base_unknown", ["A", "FREIGHT"])


def test_each_state_of_a_claim_in_format_0007_is_migrated(tmp_path, new_database_url):
    create(url := new_database_url(), "0007")
    # The key, checksum, applied flag and action, then the states that they mean.
    rows = {
        "creating": ("k", "c", False, "due", "creating", "due"),
        "updating": ("k", "", True, None, "updating", "none"),
        "sent": ("k", "c", True, "Open|1", "applied", "sent"),
        "forgotten": ("k", "c", True, "forgotten", "applied", "unknown"),
        "lost key": ("", "c", True, None, "applied", "none"),
    }
    statement = sa.text(
        "insert into documents (identity, route, key, loose_key, checksum, applied, action, message_id,"
        " position, receipt_order, filled)"
        " values (:name, 'r', :key, :key, :checksum, :applied, :action, 3, 0, 10737418241, 'a')"
    )
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        for name, row in rows.items():
            connection.execute(
                statement,
                dict(zip(("name", "key", "checksum", "applied", "action"), (name, *row[:4]), strict=True)),
            )
    with closing(Store(url, tmp_path)) as store, store.reading() as connection:
        migrated = claims.find_by_identity(connection, rows)
    assert {name: (x.state, x.action_state) for name, x in migrated.items()} == {
        name: row[4:] for name, row in rows.items()
    }
    assert (migrated["sent"].state_before_action, migrated["lost key"].key) == ("Open|1", None)
    assert {claim.root_id for claim in migrated.values()} == {5}


@pytest.mark.parametrize("name", FORMATS)
def test_a_lake_opens_whole_and_loads_go_on(name, tmp_path, world):
    recorded = unpack(name, tmp_path)["lake"]
    contents.define_datasets(world)
    shutil.copytree(tmp_path / "lake", world.project.lake_location)
    for state in world.folder.glob("_hub/*/*.json"):  # The stand-in has another port each time.
        state.write_text(state.read_text().replace(recorded["url"], world.server.url))
    assert contents.of_lake(world.project) == recorded["tables"]

    # The unchanged rows keep a timestamp before the fixture's watermark, whatever today's date is.
    contents.fill_ledger(
        world, modified_at=json.loads(recorded["tables"]["ledger"]["rows"][0])[-1][:10] + "T00:00:00Z"
    )
    world.change(1, amount="0.00125")
    world.add(10)
    result = world.load("incremental")
    assert (result.mode, result.read, result.rows, result.table_rows) == ("incremental", 2, 4, 7)
    assert [str(amount.normalize()) for amount in world.column("amount")[:2]] == [
        "98765432109876.54",
        "0.00125",
    ]


def test_a_lake_of_a_newer_format_is_refused_and_left_alone(world):
    world.fill(2)
    world.load()
    [state] = world.folder.glob("_hub/north/*.json")
    state.write_text(json.dumps({"format": 99, "shape": "of another kind"}))
    before = set(world.folder.rglob("*"))
    with pytest.raises(SetupError, match=r"format 99.*Upgrade the hub"):
        world.load("full")
    assert set(world.folder.rglob("*")) == before


def open_and_write(url, root, together, name):
    together.wait()
    with closing(Store(url, root)) as store, store.transaction() as connection:
        cursors.put(connection, name, "opened")


@pytest.mark.slow
def test_several_processes_migrate_one_store_at_once(new_database_url, tmp_path):
    create(url := new_database_url(), "0002")
    forking = multiprocessing.get_context("forkserver")
    together = forking.Barrier(4)
    processes = [forking.Process(target=open_and_write, args=(url, tmp_path, together, n)) for n in "abcd"]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * 4
    with closing(Store(url, tmp_path)) as store, store.reading() as connection:
        assert [cursors.get(connection, name) for name in "abcd"] == ["opened"] * 4
        assert connection.exec_driver_sql("select count(*) from store_identity").scalar() == 1


def test_a_migration_keeps_out_of_one_that_dagster_is_running(new_database_url, tmp_path):
    with (
        EnvironmentContext(Config(), None) as dagsters,
        sa.create_engine("sqlite://").connect() as other,
        Operations.context(MigrationContext.configure(other)),
    ):
        with closing(Store(new_database_url(), tmp_path)) as store, store.reading() as connection:
            assert migrations.is_current(connection)
        assert (alembic.context.config, alembic.op.get_bind()) == (dagsters.config, other)


def test_a_migration_that_fails_leaves_the_old_format(new_database_url, tmp_path):
    create(url := new_database_url(), "0002")
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    with engine.begin() as connection:
        connection.exec_driver_sql("create table pauses (in_the_way text)")
    before = sa.inspect(engine).get_table_names()
    with pytest.raises(SetupError, match="already exists"):
        Store(url, tmp_path)
    assert sa.inspect(engine).get_table_names() == before


def test_a_running_hub_stops_writing_once_a_newer_one_has_migrated(new_database_url, tmp_path):
    with closing(Store(new_database_url(), tmp_path)) as store:
        with store.transaction() as connection:
            connection.exec_driver_sql("update hub_version set version_num = '9999'")
        with pytest.raises(SetupError, match=r"format 9999.*Upgrade the hub"), store.transaction():
            pass
