"""Counts from the outside: in the ERPs, at the partners, and in the lake with deltalake's own reader."""

from deltalake import DeltaTable
from deltalake.exceptions import TableNotFoundError

from integration_hub.config.dataset import child_table
from integration_hub_tests.benchmarks.soak import documents, tally
from integration_hub_tests.benchmarks.soak.routes import DATASETS, FILES, ROUTES


def routes(stage, sent):
    def arrivals(route):
        return (stage.erps[route.erp] if route.direction == "import" else stage.partner).arrivals(route)

    return {route: tally.count(sent[route], arrivals(route)) for route in ROUTES}


def list_leftovers(stage, route):
    """The files and messages that the hub did not remove, and the rows that it did not mark."""
    leftovers = []
    if route.direction == "import" or route.transport in FILES:
        noun = "file" if route.transport in FILES else "queue message"
        leftovers += [f"{noun} {name}" for name in stage.partner.names(route)]
    if route.manner == "mark":
        leftovers += [f"unmarked row {key}" for key in stage.erps[route.erp].list_unmarked(route)]
    return leftovers


def datasets(stage):
    """For each table, the source's rows and how many differ."""
    erp, found = stage.servers["api"], {}
    for name, own in DATASETS.items():
        children = {child_table(name, child): child for child in own.get("children", ())}
        for table, entity in ({name: own["entity"]} | children).items():
            source = [row | {"company": c} for c in erp.distributor.companies for row in erp.rows(entity, c)]
            found[table] = len(source), tally.differing(_rows(stage, table), source)
    return found


def _rows(stage, name):
    try:
        table = DeltaTable(stage.stack.root / ".ihub" / "lake" / name).to_pyarrow_table(engine="datafusion")
    except TableNotFoundError:
        return []
    return table.select([each for each in table.column_names if not each.startswith("header_")]).to_pylist()


def sabotage(stage, sent):
    """Causes what the count must notice: 1 lost, 2 doubled, 2 partial, 1 left over, 1 differing customer."""
    into_sql, into_folder = (next(r for r in ROUTES if r.direction == way) for way in ("import", "export"))
    lost, doubled, partial = (document.reference for document in sent[into_sql][:3])
    stage.erps["sql"].execute(
        "delete from orders where reference = :lost;"
        "delete from order_lines where reference in (:lost, :partial);"
        "insert into orders (reference) values (:doubled)",
        lost=lost,
        doubled=doubled,
        partial=partial,
    )
    payload = documents.write(into_folder.format, sent[into_folder][:1])
    stage.partner.put(into_folder, "twice.csv", payload)
    stage.partner.put(into_folder, "cut.csv", payload[:-2])
    stage.partner.put(into_folder, "orphan.tmp", payload)
    stage.erps["api"].distributor.insert("customers", "north", number="UNSEEN")
