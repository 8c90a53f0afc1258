"""What is timed. A workload stages new input, is done by the hub or a script, and gives the result."""

import json
import shutil
from contextlib import closing
from decimal import Decimal
from itertools import count

import pandas as pd
import sqlalchemy as sa
import xmltodict
from deltalake import DeltaTable, write_deltalake

from integration_hub.flows.datasets import load
from integration_hub.flows.exports import run_export
from integration_hub.flows.imports import run_import
from integration_hub_tests.benchmarks import exports
from integration_hub_tests.benchmarks.interfaces.erps import plain_client
from integration_hub_tests.flows.imports.erps import HEADERS, LINES, target_of
from integration_hub_tests.orders import EXPORT, IMPORT, order, orders

PARTNER = "acme"
# The entity set, its key, a name and an amount.
CUSTOMERS = {
    "bc": ("customers", "id", "displayName", "creditLimit"),
    "fo": ("CustomersV3", "CustomerAccount", "OrganizationName", "CreditLimit"),
    "b1": ("BusinessPartners", "CardCode", "CardName", "CreditLimit"),
}
_batches = count()


class Import:
    company = None

    def __init__(self, hub, name, size, erp, *, each=False):
        self.hub, self.name, self.size, self._each = hub, name, size, each
        self.job, self.command = f"import_{name}", f"ihub run {name}"
        self.customer, self.items = "C1", "ABCDE"
        self._folder = hub.exchange / name
        self._folder.mkdir()
        route = IMPORT | erp | {"triggers": []}
        hub.define(f"routes/{name}", route | {"receive": [IMPORT["receive"][0] | {"folder": name}]})
        endpoint = {"endpoint": name, "processing": "immediate"}
        hub.define(f"routes/{name}_calls", route | {"connection": PARTNER, "receive": [endpoint]})

    def bodies(self):
        """Under references that the hub has not seen."""
        self.prefix = f"T{next(_batches)}-"
        each = [order(f"{self.prefix}{n}", *self.items, customer=self.customer) for n in range(self.size)]
        return [orders(one) for one in each] if self._each else [orders(*each)]

    def stage(self):
        for number, body in enumerate(self.bodies()):
            self.hub.drop(f"../{self.name}/{self.prefix}{number}.xml", body)

    def python(self, project):
        run_import(project, self.name)

    def plain(self):
        paths = sorted(self._folder.glob("*.xml"))
        with self.connect() as erp:
            self.take(erp, (path.read_bytes() for path in paths))
        (archive := self.hub.exchange / "done").mkdir(exist_ok=True)
        for path in paths:
            path.rename(archive / path.name)

    def take(self, erp, bodies):
        parsed = (xmltodict.parse(body, force_list=["Order", "Line"]) for body in bodies)
        self._write(erp, [each for file in parsed for each in file["Orders"]["Order"]])


class IntoSql(Import):
    def __init__(self, hub, name, size, *, each=False):
        super().__init__(hub, name, size, {}, each=each)

    def connect(self):
        return sa.create_engine(self.hub.erp_url).connect()

    def _write(self, db, found):
        headers = pd.json_normalize(found)[["ID", "Customer", "Total"]].rename(columns=str.lower)
        lines = pd.json_normalize(found, "Line", ["ID"]).rename(columns=str.lower)
        with db.begin():
            known = pd.read_sql("select reference from orders", db)["reference"]
            for table, frame, number in (("orders", headers, "total"), ("order_lines", lines, "quantity")):
                frame = frame[~frame["id"].isin(known)].rename(columns={"id": "reference"})
                frame[number] = frame[number].map(Decimal).map(str)
                frame.to_sql(table, db, if_exists="append", index=False)

    def result(self):
        found = self.hub.sql("select * from orders join order_lines using (reference)")
        self.hub.sql("delete from orders"), self.hub.sql("delete from order_lines")
        assert len(found) == 5 * self.size
        return sorted((reference.removeprefix(self.prefix), *rest) for reference, *rest in found)


class IntoApi(Import):
    def __init__(self, hub, dialect, size, distributor, connection):
        target = target_of(dialect) | {"connection": dialect}
        super().__init__(hub, f"into_{dialect}", size, {"company": "north", "erp": target})
        self._dialect, self._distributor, self._connection = dialect, distributor, connection
        self.customer = distributor.rows("customers", "north", number="C10001")[0]["number"]
        self.items = [item["number"] for item in distributor.rows("items", "north")[:5]]

    def connect(self):
        return plain_client(self._dialect, self._connection)

    def _write(self, web, found):
        entity, reference, customer, lines, item, quantity = HEADERS[self._dialect] + LINES[self._dialect]
        for each in found:
            if web.get(entity, params={"$filter": f"{reference} eq '{each['ID']}'"}).json()["value"]:
                continue
            header = {reference: each["ID"], customer: each["Customer"]}
            rows = [{item: line["Item"], quantity: float(line["Quantity"])} for line in each["Line"]]
            if self._dialect != "fo":
                web.post(entity, json=header | {lines: rows}).raise_for_status()
                continue
            web.post(entity, json=header).raise_for_status()  # It takes no nested lines.
            for row in rows:
                web.post(lines, json=row | {reference: each["ID"]}).raise_for_status()

    def result(self):
        own = "o.number" if self._dialect == "fo" else "o.external_document_number"
        with closing(self._distributor.connect()) as db:
            found = db.execute(
                f"select replace({own}, ?1, ''), customer_number, line_object_number, quantity"
                " from sales_orders o join sales_order_lines l"
                f" on l.company = o.company and document_id = o.id where {own} like ?1 || '%'",
                [self.prefix],
            ).fetchall()
        assert len(found) == 5 * self.size
        return sorted(map(tuple, found))


class Export:
    name, job, command, company = "ledger", "export_ledger", "ihub run ledger", None

    def __init__(self, hub, size):
        self.size, self._url, self._folder = size, hub.erp_url, hub.exchange / "out"
        self._folder.mkdir()
        exports.fill(hub.erp_url, size)
        hub.define("routes/ledger", EXPORT | {"erp": {"connection": "erp", "sql": exports.QUERY}})

    def stage(self):
        for path in self._folder.iterdir():
            path.unlink()

    def python(self, project):
        run_export(project, self.name)

    def plain(self):
        exports.pandas(self._url, self._folder)()

    def result(self):
        rows, digest = exports.contents(self._folder)
        assert rows == self.size
        return digest


class Load:
    company = "north"

    def __init__(self, hub, dialect, size, connection):
        self.name, self.size, self._dialect, self._connection = f"from_{dialect}", size, dialect, connection
        self.job, self.command = f"load_{self.name}", f"ihub load {self.name} --company north"
        self._entity, *self._columns = CUSTOMERS[dialect]
        self._folder = hub.root / ".ihub/lake" / self.name
        hub.define(
            f"datasets/{self.name}", {"connection": dialect, "entity": self._entity, "key": self._columns[0]}
        )

    def stage(self):
        shutil.rmtree(self._folder, ignore_errors=True)

    def python(self, project):
        load(project, self.name, "north")

    def plain(self):
        frames, link = [], self._entity
        with plain_client(self._dialect, self._connection) as web:
            while link:
                answer = web.get(link, headers={"Prefer": "odata.maxpagesize=10000"})
                page = json.loads(answer.content, parse_float=Decimal, parse_int=Decimal)
                frames.append(pd.DataFrame(page["value"]))
                link = page.get("@odata.nextLink")
        frame = pd.concat(frames, ignore_index=True).dropna(axis=1, how="all")
        write_deltalake(self._folder, frame.filter(regex="^[^@]"))

    def result(self):
        table = DeltaTable(self._folder).to_pyarrow_table(columns=self._columns)
        assert len(table) > self.size
        return sorted(tuple(row.values()) for row in table.to_pylist())
