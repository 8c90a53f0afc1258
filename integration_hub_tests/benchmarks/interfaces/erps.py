"""The three ERP stand-ins in a process of their own, and a plain client for each."""

import multiprocessing
from contextlib import ExitStack, closing, contextmanager

import httpx

from integration_hub.sandbox.business_central import BusinessCentralServer
from integration_hub.sandbox.distributor import Distributor
from integration_hub.sandbox.finance_operations import FinanceOperationsServer
from integration_hub.sandbox.sap_b1 import SapB1Server

SERVERS = {"bc": BusinessCentralServer, "fo": FinanceOperationsServer, "b1": SapB1Server}
DELAY = 0.02  # Seconds for each answer.


class Replaying:
    """Builds each page of customers once, so that only the client is timed."""

    def __init__(self, distributor):
        super().__init__(distributor)
        self._saved = {}

    def _page(self, db, request, target):
        if target.view.table != "customers":
            return super()._page(db, request, target)
        asked = request.target, request.headers.get("Prefer")
        if asked not in self._saved:
            self._saved[asked] = super()._page(db, request, target)
        saved = self._saved[asked]
        return type(saved)(saved.status, saved.body, dict(saved.headers))


def _serve(pipe, path):
    distributor = Distributor(path)
    with ExitStack() as stack:
        connections = {}
        for name, kind in SERVERS.items():
            server = stack.enter_context(type(name, (Replaying, kind), {})(distributor))
            server.faults.delay = DELAY
            connections[name] = server.connection()
        pipe.send(connections)
        pipe.recv()


@contextmanager
def stand_ins(path, customers):
    """Yields the ERPs' shared data, and each one's connection."""
    distributor = Distributor(path)
    with closing(distributor.connect()) as db, db:
        db.execute(
            f"with recursive s(n) as (select 1 union all select n + 1 from s where n < {customers})"
            " insert into customers (company, id, number, display_name, city, credit_limit, modified_at)"
            " select 'north', printf('%08x-0000-4000-8000-000000000000', n), 'N' || n,"
            " 'Großhandel 商店 ' || n, 'Kraków', n || '.25',"
            " strftime('%Y-%m-%dT%H:%M:%fZ', 1700000000 + n, 'unixepoch') from s"
        )
    pipe, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=_serve, args=(theirs, path), daemon=True)
    process.start()
    yield distributor, pipe.recv()
    pipe.send("stop")
    process.join()


@contextmanager
def plain_client(name, connection):
    auth, company = connection["auth"], connection["companies"]["north"]
    base = connection["url"] + f"/companies({company})" * (name == "bc")
    with httpx.Client(base_url=base, timeout=120, trust_env=False) as web:
        if name == "b1":
            login = {"CompanyDB": company, "UserName": auth["user"], "Password": auth["password"]}
            web.post("Login", json=login).raise_for_status()
        else:
            resource = "https://api.businesscentral.dynamics.com" if name == "bc" else base.rpartition("/")[0]
            form = {"grant_type": "client_credentials", "scope": f"{resource}/.default"}
            answer = web.post(
                auth["token_url"], data=form | {k: auth[k] for k in ("client_id", "client_secret")}
            )
            web.headers["Authorization"] = f"Bearer {answer.raise_for_status().json()['access_token']}"
        yield web
