from datetime import UTC, datetime

import pytest

from integration_hub.config.problems import DefinitionsError
from integration_hub.connectors.files.folder import Folder
from integration_hub.errors import DataError, SetupError, UnknownOutcomeError
from integration_hub.flows.exports import release, resend
from integration_hub_tests.flows.exports.helpers import collect, log, run, statuses, tried
from integration_hub_tests.orders import EXPORT

YEAR = datetime.now(UTC).year
TWO_ROWS = b"item,quantity\r\nI0000,0\r\nI0001,0.25\r\n"
FILTERED = {
    "connection": "erp",
    "sql": "select item from stock where item <> :but order by item limit :most",
    "parameters": {"but": "I0000", "most": 9},
}


def named(hub, file, **more):
    hub.change("routes/stock", deliver={"folder": "out", "file": file, **more})


def interrupt_rename(hub, monkeypatch, instead):
    """Leaves a delivery uploaded, with the outcome of its rename unknown."""

    def rename(self, path, target, overwrite):
        instead(hub.exchange / path, hub.exchange / target)
        raise UnknownOutcomeError("No answer.")

    with monkeypatch.context() as patch:
        patch.setattr(Folder, "rename", rename)
        with pytest.raises(UnknownOutcomeError):
            run(hub, "stock")
    hub.sql("drop table stock")  # The next run only finishes that delivery.


def test_rows_arrive_as_a_file_and_the_run_is_logged(any_hub):
    any_hub.stock(2)
    [delivery] = run(any_hub, "stock").deliveries
    assert (delivery.status, delivery.lines, delivery.size) == ("delivered", 2, len(TWO_ROWS))
    assert collect(any_hub) == {f"stock_{YEAR}.csv": TWO_ROWS}
    assert any_hub.files("out") == []
    [entry] = log(any_hub)
    assert (entry["status"], entry["lines"], entry["checksum"]) == ("done", 2, delivery.checksum)
    assert entry["target"] == f"exchange:out/stock_{YEAR}.csv"


def test_a_dated_name_is_never_used_twice(hub):
    run(hub, "stock")
    collect(hub)
    (hub.exchange / "out" / f"stock_{YEAR}_2.csv").write_bytes(b"theirs")
    run(hub, "stock")
    assert collect(hub) == {f"stock_{YEAR}_2.csv": b"theirs", f"stock_{YEAR}_3.csv": b"item,quantity\r\n"}


def test_a_date_is_written_in_the_hubs_zone_as_erp_users_spell_it(hub, monkeypatch):
    class NewYear(datetime):
        now = staticmethod(lambda zone: datetime(2027, 12, 31, 23, 20, tzinfo=UTC))

    monkeypatch.setattr("integration_hub.flows.exports.sending.datetime", NewYear)
    hub.change("hub", time_zone="Europe/Berlin")
    named(hub, "s_%d_{counter:4}.csv", date_format="YYYY-MM-DD_HHmm")
    run(hub, "stock")
    assert list(collect(hub)) == ["s_2028-01-01_0020_0001.csv"]


def test_a_fixed_name_is_replaced_only_by_the_same_selection(hub):
    hub.change("routes/stock", erp=FILTERED)
    named(hub, "stock.csv")
    run(hub, "stock")
    hub.stock(3)
    run(hub, "stock")
    assert "stock_2.csv" in run(hub, "stock", {"most": "1"}).warnings[0]
    assert collect(hub) == {"stock.csv": b"item\r\nI0001\r\nI0002\r\n", "stock_2.csv": b"item\r\nI0001\r\n"}


def test_skip_empty_sends_nothing(hub):
    hub.change("routes/stock", deliver=EXPORT["deliver"] | {"skip_empty": True})
    assert run(hub, "stock").deliveries == []
    assert (statuses(hub), [entry["status"] for entry in log(hub)]) == ([], ["done"])


def test_parameters_are_bound_and_typed(any_hub):
    any_hub.stock(3)
    any_hub.change("routes/stock", erp=FILTERED)
    assert run(any_hub, "stock").lines == 2
    assert run(any_hub, "stock", {"but": "x' and 1 = 0 --", "most": "3"}).lines == 3
    with pytest.raises(SetupError, match="takes a value like 9"):
        run(any_hub, "stock", {"most": "all"})
    with pytest.raises(SetupError, match="Did you mean 'most'"):
        run(any_hub, "stock", {"mots": "1"})


def test_a_run_overrides_file_settings_within_their_rules(hub):
    hub.stock(1)
    run(hub, "stock", {"deliver.file": "once.txt", "format.delimiter": "|", "format.header": "false"})
    assert collect(hub) == {"once.txt": b"I0000|0\r\n"}
    with pytest.raises(SetupError, match=r"deliver\.folder: a folder lies inside"):
        run(hub, "stock", {"deliver.folder": "../up"})
    hub.change("routes/stock", erp=FILTERED)
    named(hub, "{but}.csv")
    with pytest.raises(SetupError, match="cannot stand in a file's name"):
        run(hub, "stock", {"but": "../x"})


def test_a_test_run_touches_nothing(hub):
    hub.stock(2)
    assert tried(hub, "stock") == [TWO_ROWS.decode()]
    assert not (hub.root / ".ihub").exists()
    assert not (hub.exchange / "out").exists()


@pytest.mark.slow
def test_a_result_under_half_the_last_is_held_until_released(hub):
    named(hub, "stock_{counter}.csv")
    for rows in (200, 100, 49, 10):
        hub.stock(rows)
        result = run(hub, "stock")
    assert statuses(hub) == ["delivered", "delivered", "superseded", "held"]
    assert "ihub deliveries release 4" in result.warnings[0]
    assert len(collect(hub)) == 2
    hub.stock(0)
    with hub.open() as project:
        with pytest.raises(SetupError, match="is superseded"):
            release(project, "stock", 3)
        release(project, "stock", 4)
    assert {name: content.count(b"\n") for name, content in collect(hub).items()} == {"stock_3.csv": 11}


def test_resend_sends_the_same_bytes_and_spares_a_newer_file(hub):
    named(hub, "stock.csv")
    hub.stock(2)
    run(hub, "stock")
    hub.stock(0)
    run(hub, "stock")
    with hub.open() as project:
        resend(project, "stock", 1)
        assert collect(hub) == {"stock.csv": b"item,quantity\r\n", "stock_2.csv": TWO_ROWS}
        resend(project, "stock", 1)
    assert collect(hub) == {"stock.csv": TWO_ROWS}


def test_a_failed_query_sends_nothing_and_is_logged(hub):
    hub.sql("drop table stock")
    with pytest.raises(SetupError, match="stock"):
        run(hub, "stock")
    assert (statuses(hub), hub.files("out")) == ([], [])
    assert [(entry["status"], "no such table" in entry["message"]) for entry in log(hub)] == [("error", True)]


def test_an_open_delivery_is_finished_before_a_new_one(hub):
    hub.stock(2)
    (hub.exchange / "out").write_text("A file is in the folder's place.")
    for _ in range(2):
        with pytest.raises(SetupError):
            run(hub, "stock")
    assert statuses(hub) == ["prepared"]
    (hub.exchange / "out").unlink()
    hub.stock(0)
    run(hub, "stock")
    assert collect(hub) == {f"stock_{YEAR}.csv": TWO_ROWS, f"stock_{YEAR}_2.csv": b"item,quantity\r\n"}


def test_an_unmounted_share_does_not_pass_for_a_collected_file(hub, monkeypatch):
    hub.stock(2)
    interrupt_rename(hub, monkeypatch, lambda old, new: None)
    hub.exchange.rename(hub.root / "away")
    with pytest.raises(SetupError, match="out"):
        run(hub, "stock")
    assert statuses(hub) == ["uploaded"]
    (hub.root / "away").rename(hub.exchange)
    with pytest.raises(SetupError, match="no such table"):
        run(hub, "stock")
    assert (statuses(hub), collect(hub)) == (["delivered"], {f"stock_{YEAR}.csv": TWO_ROWS})


def test_a_file_left_under_both_names_goes_once(hub, monkeypatch):
    hub.stock(2)
    interrupt_rename(hub, monkeypatch, lambda old, new: new.hardlink_to(old))
    with pytest.raises(SetupError, match="no such table"):
        run(hub, "stock")
    assert (statuses(hub), hub.files("out")) == (["delivered"], [f"stock_{YEAR}.csv"])


def test_a_temporary_file_that_is_taken_before_its_rename_is_unconfirmed(hub, monkeypatch):
    real = Folder.rename
    with monkeypatch.context() as patch:
        patch.setattr(
            Folder, "rename", lambda self, old, *a, **k: self.delete(old) or real(self, old, *a, **k)
        )
        result = run(hub, "stock")
    assert "before it could be renamed" in result.warnings[0]
    assert statuses(hub) == ["unconfirmed"]


def test_companies_go_in_turn_or_together_and_one_bad_value_holds_up_no_other(hub):
    hub.sql("insert into stock values ('north', '☃'), ('south', '2')")
    erp = {"connection": "erp", "sql": "select quantity from stock where item = :company"}
    hub.change(
        "routes/stock", erp=erp, companies=["north", "south"], format={"type": "csv", "encoding": "ascii"}
    )
    named(hub, "{company}.csv")
    with pytest.raises(DataError, match="north: Row 1"):
        run(hub, "stock")
    assert collect(hub) == {"south.csv": b"quantity\r\n2\r\n"}
    assert run(hub, "stock", companies=["south"]).lines == 1
    hub.change("routes/stock", together=True, format="csv")
    named(hub, "all.csv")
    assert tried(hub, "stock") == ["company,quantity\r\nnorth,☃\r\nsouth,2\r\n"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"companies": ["a", "b"]}, "each company would get the same rows"),
        ({"companies": ["a", "b"], "deliver": {"file": "x.csv"}}, "replace the file of the one before"),
        ({"deliver": {"file": "same.csv"}}, "the route other writes this file too"),
        ({"deliver": {"file": "{conter}.csv"}}, "Did you mean 'counter'"),
        ({"deliver": {"file": "%d.csv", "date_format": "HH:mm"}}, "a file name cannot hold"),
        ({"deliver": {"queue": "q"}}, "of type service_bus"),
        ({"deliver": {"file": "x", "each": True}}, "each does not go with this target"),
        ({"erp": {"connection": "erp", "sql": "x", "filter": "y"}}, "filter does not go with sql"),
        ({"triggers": [{"schedule": "@daily", "run": "incremental"}]}, "needs the documents' key"),
        ({"incremental": {"key": "id", "mark": {"flag": "f"}}}, "name the table"),
    ],
)
def test_a_route_that_cannot_work_is_refused_when_loaded(hub, changes, message):
    hub.define("routes/other", EXPORT | {"deliver": {"file": "SAME.csv"}})
    hub.change("routes/stock", **changes)
    with pytest.raises(DefinitionsError, match=message):
        hub.open()
