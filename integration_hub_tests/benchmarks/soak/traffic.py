"""Hands the documents to the partners and the ERPs, in step with the soak's progress."""

import random
import sqlite3
import threading
from collections import Counter

import httpx
import sqlalchemy as sa

from integration_hub_tests.benchmarks.soak import documents
from integration_hub_tests.benchmarks.soak.erps import prefix
from integration_hub_tests.benchmarks.soak.routes import FILES, ROUTES

_SIZES = {1: 30, 5: 30, 30: 25, 150: 12, 1200: 1}  # Documents in a file or a posting, and how often.
_SENT_AGAIN = 0.04
_CALLERS = 4


class Traffic:
    def __init__(self, stage, total, seed):
        self.progress = 0.0  # The share of documents that is due.
        self.sent = {}
        self.sent_again = Counter()
        self.trading = threading.Event()
        self._stage, self._seed = stage, seed
        self._stopping = threading.Event()
        self._feeders, self._failures = [], []
        share = 0
        for route in ROUTES:
            chance, start = random.Random(f"{seed} {route.id}"), total * share // 100
            share += route.share
            numbers = range(start, total * share // 100)
            own = self.sent[route] = [documents.invent(chance, f"{prefix(route)}{n}") for n in numbers]
            ways = _CALLERS if route.manner in ("called", "stalled") else 1
            self._feeders += [
                self._thread(self._feed, route, own[way::ways], random.Random(chance.random()))
                for way in range(ways)
            ]
        self._trader = self._thread(self._trade)
        self._threads = [*self._feeders, self._trader, self._thread(self._collect)]

    def __enter__(self):
        self.trading.set()
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stopping.set()
        for thread in self._threads:
            thread.join()

    def is_over(self):
        """Whether all was handed over. Raises what a thread has raised."""
        if self._failures:
            raise self._failures[0]
        return not any(thread.is_alive() for thread in self._feeders)

    def end_trade(self):
        self.trading.clear()
        self._trader.join()

    def _thread(self, work, *arguments):
        def run():
            try:
                work(*arguments)
            except Exception as error:
                self._failures.append(error)

        return threading.Thread(target=run)

    def _feed(self, route, own, chance):
        at, batched = 0, route.direction == "export" or route.transport in FILES
        while at < len(own):
            size = chance.choices(list(_SIZES), _SIZES.values())[0] if batched else 1
            batch = own[at : at + min(size, len(own) // 8 + 1)]
            while self.progress < (at + len(batch)) / len(own):
                if self._stopping.wait(0.2):
                    return
            self._send(route, batch[0].reference, batch)
            at += len(batch)
            # A partner sends old orders under a new name, and an ERP raises an event again.
            if chance.random() < _SENT_AGAIN and (route.direction == "import" or route.manner == "events"):
                start = chance.randrange(at)
                again = own[start : min(start + len(batch), at)]
                self._send(route, f"{batch[0].reference}-again", again)
                self.sent_again[route] += len(again)

    def _send(self, route, name, batch):
        while not self._stopping.is_set():
            try:
                if route.direction == "import":
                    return self._stage.partner.send(route, name, batch)
                return self._stage.erps[route.erp].post(route, batch)
            except OSError, httpx.HTTPError, sa.exc.OperationalError, sqlite3.OperationalError:
                self._stopping.wait(0.3)
        return None

    def _trade(self):
        chance = random.Random(f"{self._seed} trade")
        open_orders = [
            r for r in ROUTES if (r.direction, r.erp) == ("import", "api") and r.manner != "posted"
        ]
        while self.trading.is_set() and not self._stopping.wait(2):
            self._stage.erps["api"].trade(chance, open_orders)

    def _collect(self):
        while not self._stopping.wait(0.05):
            self._stage.partner.collect()
