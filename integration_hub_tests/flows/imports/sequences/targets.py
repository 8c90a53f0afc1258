"""Opens a driver on each kind of ERP."""

from integration_hub.sandbox import suite
from integration_hub.sandbox.distributor import Distributor
from integration_hub_tests.flows.imports.sequences.driver import Driver
from integration_hub_tests.flows.imports.sequences.erps import ApiErp, SqlErp


def open_driver(stack, name, root):
    root.mkdir(exist_ok=True)
    if name.startswith("sql"):
        erp = SqlErp(root / "erp.db", has_line_ids=name == "sql_with_ids")
    else:
        erp = ApiErp(name, stack.enter_context(suite.start(name, Distributor(root / "erp.db"), root)))
    return stack.enter_context(Driver(root, erp))
