"""The test project's order route, pointed at an ERP stand-in."""

from contextlib import closing

from integration_hub_tests.orders import MAPPING, order

# An order's entity, reference and customer; and its lines' name, item and quantity.
HEADERS = {
    "bc": ("salesOrders", "externalDocumentNumber", "customerNumber"),
    "fo": ("SalesOrderHeadersV2", "SalesOrderNumber", "OrderingCustomerAccountNumber"),
    "b1": ("Orders", "NumAtCard", "CardCode"),
}
LINES = {
    "bc": ("salesOrderLines", "lineObjectNumber", "quantity"),
    "fo": ("SalesOrderLines", "ItemNumber", "OrderedSalesQuantity"),
    "b1": ("DocumentLines", "ItemCode", "Quantity"),
}


def target_of(name):
    entity, reference, customer, lines, item, quantity = HEADERS[name] + LINES[name]
    return {
        "connection": "api",
        "entity": entity,
        "rename": {"reference": reference, "customer": customer},
        "omit": "total",
        "children": {"lines": {"entity": lines, "rename": {"item": item, "quantity": quantity}}},
    }


class Erp:
    def __init__(self, hub, name, server):
        self.hub, self.server, self.faults = hub, server, server.faults
        self.distributor = server.distributor
        self.customer = self.distributor.rows("customers", "north")[0]["number"]
        self.items = [item["number"] for item in self.distributor.rows("items", "north")]
        self._column = "number" if name == "fo" else "external_document_number"
        self.target = target_of(name)
        self.settle(0.5)
        hub.define("mappings/order", MAPPING)
        hub.change("routes/orders", company="north", erp=self.target)

    def settle(self, seconds):
        self.hub.define("connections/api", self.server.connection() | {"settling_time": seconds})

    def order(self, reference, *items):
        """Items are given by their place in the distributor's list."""
        numbers = [self.items[item] if isinstance(item, int) else item for item in items or [0]]
        return order(f"T-{reference}", *numbers, customer=self.customer)

    def orders(self, table="sales_order", company="north"):
        """The test's own documents in the ERP, each with its items' places."""
        query = f"select id, {self._column} own from {table}s where company = ? and own like 'T-%' order by 2"
        with closing(self.distributor.connect()) as db:
            headers = db.execute(query, [company]).fetchall()
        return [(reference[2:], self._items(f"{table}_lines", company, guid)) for guid, reference in headers]

    def _items(self, table, company, guid):
        lines = self.distributor.rows(table, company, document_id=guid)
        return sorted(self.items.index(line["line_object_number"]) for line in lines)
