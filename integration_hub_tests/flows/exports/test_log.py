from integration_hub.flows.exports.outcome import logged
from integration_hub.storage.store import export_runs
from integration_hub_tests.flows.exports.helpers import log, run


def test_a_run_is_in_the_log_while_it_is_in_progress(hub):
    with hub.open() as project, logged(project, "stock", "full", None):
        assert [(entry["status"], entry["seconds"]) for entry in log(hub)] == [("in_progress", None)]
    assert [entry["status"] for entry in log(hub)] == ["done"]


def test_the_next_run_ends_the_entry_of_one_that_died(hub):
    with hub.open() as project, project.store.transaction() as connection:
        export_runs.begin(connection, "stock", "full", None)
    run(hub, "stock")
    assert [entry["status"] for entry in log(hub)] == ["error", "done"]
