"""Messages without a source, and a handler whose work can be counted."""

from integration_hub.storage.store import messages
from integration_hub.storage.store.payloads import Payload
from integration_hub_tests.orders import IMPORT

WORK = """
def work(context):
    context.json()
    with context.connection("erp").transaction() as connection:
        connection.exec_driver_sql("insert into stock values (?, '1')", (context.properties["id"],))
"""


def arrive(hub, name, text):
    with hub.store() as connection:
        arrival = messages.Arrival("orders", "test", name, "exchange", "", Payload.of(text.encode()))
        return messages.add(connection, arrival).message_id


def with_working_handler(hub):
    """It adds a row to the ERP's stock for each call."""
    hub.define("code/shop.py", WORK)
    route = {name: IMPORT[name] for name in ("direction", "object", "connection", "receive")}
    hub.define("routes/orders", route | {"handler": "shop:work"})
