import threading
from decimal import Decimal

import pyarrow as pa
import pytest
import sqlalchemy as sa
from hypothesis import given
from hypothesis import strategies as st

from integration_hub.connectors.files.folder import Folder
from integration_hub.connectors.sql.engines import SqliteConnection
from integration_hub.errors import DataError, SetupError
from integration_hub.flows.exports import release
from integration_hub.flows.exports.keys import digests, join_key, key_column, split_key
from integration_hub.storage.store import deliveries
from integration_hub_tests.flows.exports.helpers import (
    INVOICES,
    MARK,
    MARKED,
    add,
    collect,
    flagged,
    run,
    sent_ids,
    statuses,
    tried,
    with_invoices,
)
from integration_hub_tests.orders import Hub

both_ways = pytest.mark.parametrize("incremental", [{"key": "id"}, MARKED], ids=["remembered", "marked"])
LINES = {"lines": {"sql": "select invoice_id, item from lines", "link": {"invoice_id": "id"}}}


def during_upload(monkeypatch, act):
    real, acts = Folder.write_file, [act]

    def upload(*arguments):
        real(*arguments)
        while acts:
            acts.pop()()

    monkeypatch.setattr(Folder, "write_file", upload)


def test_without_mark_what_is_new_or_changed_goes(any_hub):
    hub = with_invoices(any_hub, 1, 2)
    run(hub)
    assert sent_ids(hub) == [1, 2]
    assert run(hub).deliveries == []
    add(hub, 3)
    hub.sql("update invoices set amount = '9' where id = 1")
    assert tried(hub) == ["id,amount\r\n1,9\r\n3,1.50\r\n"]
    run(hub)
    assert sent_ids(hub) == [1, 3]
    run(hub, mode="full")
    assert sent_ids(hub) == [1, 2, 3]
    with hub.store() as connection:
        assert [d.name for d in deliveries.search(connection, key="2")] == [
            "invoices_3.csv",
            "invoices_1.csv",
        ]


def test_with_mark_exactly_the_sent_rows_are_flagged_and_a_cleared_one_goes_again(any_hub):
    erp = {"connection": "erp", "sql": "select * from invoices where id <> 2 order by id; -- Not 2."}
    hub = with_invoices(any_hub, 1, 2, 3, erp=erp, incremental=MARKED)
    assert len(tried(hub)[0].splitlines()) == 3
    assert flagged(hub) == []
    assert run(hub).warnings == []
    assert sent_ids(hub) == flagged(hub) == [1, 3]
    assert hub.sql("select id from invoices where exported_at is null") == [(2,)]
    assert run(hub).deliveries == []
    hub.sql("update invoices set is_exported = null where id = 3")
    run(hub)
    assert (sent_ids(hub), flagged(hub)) == ([3], [1, 3])


@pytest.mark.slow
@both_ways
def test_a_late_commit_is_sent_once(tmp_path, new_postgres_url, incremental):
    hub = with_invoices(Hub(tmp_path, new_postgres_url()), incremental=incremental)
    with sa.create_engine(hub.erp_url, poolclass=sa.NullPool).begin() as slow:
        slow.exec_driver_sql("insert into invoices (id, amount) values (501, '1')")
        add(hub, 502)
        run(hub)
    run(hub)
    run(hub)
    assert sent_ids(hub) == [502, 501]


def test_a_row_or_line_that_changes_under_way_is_not_marked(any_hub, monkeypatch):
    hub = with_invoices(
        any_hub, 1, 2, 3, erp=INVOICES["erp"] | {"children": LINES}, format="json", incremental=MARKED
    )

    def change():
        hub.sql("update invoices set amount = '2' where id = 1")
        hub.sql("insert into lines values (2, 1, 'late')")
        add(hub, 4)

    during_upload(monkeypatch, change)
    assert "go again: 2" in run(hub).warnings[0]
    assert flagged(hub) == [3]
    assert run(hub).lines == 3
    assert flagged(hub) == [1, 2, 3, 4]


@pytest.mark.slow
def test_marking_waits_for_a_change_that_has_not_committed(tmp_path, new_postgres_url, monkeypatch):
    hub = with_invoices(Hub(tmp_path, new_postgres_url()), 1, 2, incremental=MARKED)
    with sa.create_engine(hub.erp_url, poolclass=sa.NullPool).connect() as other:
        other.exec_driver_sql("update invoices set amount = '7' where id = 1")
        commit = threading.Timer(0.7, other.commit)
        during_upload(monkeypatch, commit.start)
        run(hub)
        commit.join()
    assert flagged(hub) == [2]


def test_a_column_that_differs_on_every_read_does_not_double_its_rows(hub):
    erp = {"connection": "erp", "sql": "select id, random() as noise from invoices"}
    with_invoices(hub, 1, 2, erp=erp, incremental=MARKED)
    assert "ignore" in run(hub).warnings[0]
    add(hub, 3)
    hub.change("routes/invoices", incremental=MARKED | {"ignore": "noise"})
    assert run(hub).warnings == []
    assert sent_ids(hub) == [1, 2, 3]


def test_rows_that_could_not_be_marked_are_marked_before_anything_else_goes(hub):
    with_invoices(hub, 1, incremental=MARKED)
    hub.sql("create trigger no before update on invoices begin select raise(abort, 'closed'); end")
    for _ in range(2):
        with pytest.raises(DataError, match="closed"):
            run(hub)
    hub.sql("drop trigger no")
    hub.change(
        "routes/invoices", erp={"connection": "erp", "sql": "select id, 'edited' as note from invoices"}
    )
    run(hub)
    assert sent_ids(hub) == flagged(hub) == [1]


@pytest.mark.slow
def test_a_key_that_would_mark_unsent_rows_is_refused_before_sending(hub):
    erp = {"connection": "erp", "sql": "select amount from invoices where id = 1"}
    with_invoices(hub, 1, 2, erp=erp, incremental=MARKED | {"key": "amount"})
    with pytest.raises(SetupError, match=r"Several rows of invoices have the key 1\.50"):
        run(hub)
    assert (collect(hub), flagged(hub)) == ({}, [])


def test_an_increment_costs_what_its_new_rows_cost(hub, monkeypatch):
    steps = []
    monkeypatch.setattr(
        SqliteConnection, "limit", lambda db, _: db.set_progress_handler(lambda: steps.append(1), 100)
    )
    with_invoices(hub, *range(20_000), incremental=MARKED)
    hub.sql("update invoices set is_exported = id >= 10")
    hub.sql("create index by_flag on invoices (is_exported)")
    hub.sql("analyze")
    assert run(hub).lines == 10
    # SQLite's instructions, in hundreds. One pass over the table would take several for each row.
    assert 0 < len(steps) < 100


def test_a_text_flag_needs_its_values(any_hub):
    hub = with_invoices(any_hub, 1, 2, 3, 4, incremental={"key": "id", "mark": MARK | {"flag": "state"}})
    hub.sql("alter table invoices add column state varchar(1)")
    hub.sql("update invoices set state = case id when 1 then 'Y' when 2 then 'N' when 3 then '' end")
    with pytest.raises(SetupError, match="neither 1 nor 0"):
        run(hub)
    hub.change(
        "routes/invoices",
        incremental={"key": "id", "mark": MARK | {"flag": "state", "sent": "Y", "unsent": "N"}},
    )
    run(hub)
    assert (sent_ids(hub), hub.sql("select distinct state from invoices")) == ([2, 3, 4], [("Y",)])


def test_a_compound_key_marks_no_neighbour(any_hub):
    erp = {"connection": "erp", "sql": "select a as x, b as y from pairs where a <> b"}
    mark = {"table": "pairs", "flag": "done", "key": ["a", "b"]}
    hub = with_invoices(any_hub, erp=erp, incremental={"key": ["x", "y"], "mark": mark})
    hub.sql("create table pairs (a text, b text, done integer default 0)")
    values = ["1", "01", "o'|\\"]
    hub.sql("insert into pairs (a, b) values (:a, :b)", [{"a": a, "b": b} for a in values for b in values])
    assert run(hub).lines == 6
    assert hub.sql("select count(*), sum(done) from pairs where (a <> b) = (done = 1)") == [(9, 6)]


@both_ways
def test_rows_that_share_a_key_are_one_document(hub, incremental):
    sql = "select id, item from invoices join lines on invoice_id = id"
    with_invoices(hub, 1, 2, erp={"connection": "erp", "sql": sql}, incremental=incremental)
    hub.sql("insert into lines values (1, 1, 'a'), (2, 1, 'b'), (1, 2, 'c')")
    run(hub)
    assert sorted(sent_ids(hub)) == [1, 1, 2]
    hub.sql("update lines set item = 'd' where item = 'c'")
    hub.sql("update invoices set is_exported = false where id = 1")
    run(hub)
    assert sent_ids(hub) == [1, 1]


@both_ways
def test_a_baseline_notes_history_and_sends_nothing(hub, incremental):
    with_invoices(hub, 1, 2, incremental=incremental)
    assert run(hub, mode="baseline").lines == 2
    add(hub, 3)
    run(hub)
    assert collect(hub) == {"invoices_1.csv": b"id,amount\r\n3,1.50\r\n"}


@pytest.mark.slow
@both_ways
@pytest.mark.parametrize("history", [(), (1,)])
def test_a_baseline_on_a_live_route_needs_the_last_deliverys_id_and_that_holds_once(
    hub, incremental, history
):
    with_invoices(hub, *history, incremental=incremental)
    run(hub, mode="baseline")
    add(hub, 2)
    with pytest.raises(SetupError, match=r"invoices is live, .* --after 1,"):
        run(hub, mode="baseline")
    run(hub)
    add(hub, 3)
    assert run(hub, mode="baseline", after=2).lines == 1
    add(hub, 4)
    with pytest.raises(SetupError, match="--after 3,"):
        run(hub, mode="baseline", after=2)
    run(hub)
    assert sent_ids(hub) == [2, 4]


def test_a_new_company_gets_its_baseline_beside_a_live_one(hub):
    erp = {"connection": "erp", "sql": "select id, amount from invoices where company = :company"}
    deliver = {"folder": "out", "file": "{company}_{counter}.csv"}
    with_invoices(hub, 1, 2, erp=erp, deliver=deliver, companies=["north", "south"])
    hub.sql("update invoices set company = 'south' where id = 2")
    run(hub, companies=["north"])
    with pytest.raises(SetupError, match="is live for north,"):
        run(hub, mode="baseline")
    assert run(hub, mode="baseline", companies=["south"]).lines == 1
    run(hub)
    assert sent_ids(hub) == [1]


def test_an_increment_never_replaces_a_file(hub):
    with_invoices(hub, 1, deliver={"folder": "out", "file": "new.csv"})
    for id in (2, 3):
        run(hub)
        add(hub, id)
    assert list(collect(hub)) == ["new.csv", "new_2.csv"]
    run(hub)
    assert list(collect(hub)) == ["new.csv"]


def test_a_held_export_marks_nothing_until_it_is_released(hub):
    with_invoices(hub, *range(100), incremental=MARKED)
    run(hub, mode="full")
    hub.sql("delete from invoices")
    add(hub, 500)
    run(hub, mode="full")
    assert (statuses(hub), flagged(hub)) == (["delivered", "held"], [])
    with hub.open() as project:
        release(project, "invoices", 2)
    assert flagged(hub) == [500]


def test_companies_with_the_same_key_are_remembered_apart(hub):
    erp = {"connection": "erp", "sql": "select 1 as id, amount from invoices where company = :company"}
    with_invoices(hub, 1, erp=erp, companies=["north", "south"])
    run(hub)
    hub.sql("insert into invoices (id, company, amount) values (2, 'south', '1.50')")
    assert [(delivery.company, delivery.lines) for delivery in run(hub).deliveries] == [("south", 1)]


def test_a_row_without_a_key_fails_a_full_export_and_waits_in_an_increment(hub):
    with_invoices(hub, 1, 2, 3, erp={"connection": "erp", "sql": "select nullif(id, 2) as id from invoices"})
    with pytest.raises(DataError, match="Row 2 has no id"):
        run(hub, mode="full")
    result = run(hub)
    assert (sent_ids(hub), result.skipped) == ([1, 3], 1)
    assert "rows without id" in result.warnings[0]


@given(st.lists(st.text("a|\\\n", max_size=4), min_size=1, max_size=3))
def test_a_key_reads_back(values):
    names = list(map(str, range(len(values))))
    [key] = key_column(pa.record_batch([[value] for value in values], names), names).to_pylist()
    assert (key, split_key(key)) == (join_key(values), values)


def test_a_digest_goes_by_values_and_never_changes():
    def digest(**row):
        return digests(pa.RecordBatch.from_pylist([row]), ())[0].as_py()

    lines = [{"item": "a"}, {"item": "b"}]
    # Stores hold these. Another value would send every document again after an upgrade.
    assert digest(id=5, lines=lines) == 7177194165964899316
    assert (
        digest(lines=lines[::-1], id=Decimal("5.00"), note=None)
        == digest(id=5.0, lines=lines)
        == 7177194165964899316
    )
    assert len({digest(id=50), digest(id=5), digest(id=5, note=""), digest(id="5.0"), digest(di=5)}) == 5
