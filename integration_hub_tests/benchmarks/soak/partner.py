"""The partners: they send orders by each transport, and collect what the hub delivers."""

import errno
import json
import random
import threading
import time
from collections import Counter, defaultdict
from itertools import count

import httpx

from integration_hub_tests.benchmarks.soak import documents
from integration_hub_tests.benchmarks.soak.routes import FILES, MIN_AGE, ROUTES
from integration_hub_tests.benchmarks.soak.tally import Arrival

KEY = "a-partner-key-for-the-soak"
_STALL_SECONDS = 2 * MIN_AGE, 12 * MIN_AGE


class Partner:
    def __init__(self, folders, servers, hub_url, seed):
        self.folders = folders
        self.share, self.bus, self.api = servers["share"], servers["bus"], servers["http"]
        self.mailbox = servers["mailbox"]
        self.stall_counts = Counter()
        self._random = random.Random(f"{seed} stalls")
        self.hub = httpx.Client(base_url=hub_url, headers={"X-API-Key": KEY}, timeout=60, trust_env=False)
        self._collected = defaultdict(list)
        self._numbers = count()
        self._collecting = threading.Lock()
        for route in ROUTES:
            if route.transport in folders:
                (folders[route.transport] / route.id).mkdir(parents=True)
            elif route.transport == "share":
                self.share.write(f"{route.id}/.keep", b"")
                self.share.remove(f"{route.id}/.keep")
            elif route.transport == "bus":
                self.bus.add_queue(route.id, lock_seconds=15)

    def send(self, route, name, batch):
        """Raises OSError or an HTTPError while the hub cannot take it."""
        if route.manner == "stalled":
            self._write_with_stall(route, f"{name}.csv", batch)
            return
        if route.transport in FILES:
            self.put(route, f"{name}.{route.format}", documents.write(route.format, batch))
            return
        (document,) = batch
        body = json.dumps(document.as_dict()).encode()
        if route.transport == "bus":
            self.bus.send(route.id, body, id=name)
        elif route.manner == "polled":
            self.api.list_order(document)
        else:
            headers = {"Idempotency-Key": name}
            self.hub.post(f"/inbound/http/{route.id}", content=body, headers=headers).raise_for_status()

    def put(self, route, name, payload):
        if route.transport == "share":
            self.share.write(f"{route.id}/{name}", payload)
            return
        path = self.folders[route.transport] / route.id / name
        path.with_suffix(".part").write_bytes(payload)
        path.with_suffix(".part").rename(path)
        if route.direction == "import" and route.transport == "sftp":
            path.with_suffix(".done").touch()

    def _write_with_stall(self, route, name, batch):
        """Writes under the final name, and pauses inside a line or between two documents."""
        payload = documents.write("csv", batch)
        # A document whose lines are cut at a line end would be held, which needs an operator.
        offset = len(documents.write("csv", batch[: self._random.randrange(len(batch)) + 1]))
        is_inside_line = offset == len(payload) or self._random.random() < 0.5
        if is_inside_line:
            offset -= self._random.randint(1, 4)
        with (self.folders[route.transport] / route.id / name).open("wb", buffering=0) as file:
            _write_all(file, payload[:offset])
            time.sleep(self._random.uniform(*_STALL_SECONDS))
            _write_all(file, payload[offset:])
        self.stall_counts["inside a line" if is_inside_line else "between documents"] += 1

    def names(self, route):
        """What lies in the route's folder or queue, and among its dead letters."""
        if route.transport == "bus":
            return [
                m.id for path in (route.id, f"{route.id}/$DeadLetterQueue") for m in self.bus.messages(path)
            ]
        if route.transport == "share":
            paths = (path.partition("/") for path in self.share.files())
            return [name for folder, _, name in paths if folder == route.id]
        if route.transport in self.folders:
            return [path.name for path in (self.folders[route.transport] / route.id).iterdir()]
        return []

    def collect(self):
        """Reads each file as soon as it has its name, and deletes it."""
        with self._collecting:
            while self.mailbox.taken_files:
                path, payload = self.mailbox.taken_files.pop(0)
                self._record(next(route for route in ROUTES if path.startswith(f"{route.id}/")), payload)
            for route in ROUTES:
                if route.direction == "export" and route.transport in FILES and route.transport != "mailbox":
                    for name in self.names(route):
                        if not name.endswith((".tmp", ".part")):
                            self._collect(route, name)

    def arrivals(self, route):
        if route.transport in FILES:
            self.collect()
            return list(self._collected[route])
        received = list(self.api.invoices)
        if route.transport == "bus":
            received = [(message.id, message.body) for message in self.bus.messages(route.id)]
        return [Arrival(id, each) for id, body in received for each in documents.read("json", body) or [None]]

    def _collect(self, route, name):
        if route.transport == "share":
            payload = self.share.files()[f"{route.id}/{name}"]
            self.share.remove(f"{route.id}/{name}")
        else:
            path = self.folders[route.transport] / route.id / name
            payload = path.read_bytes()
            path.unlink()
        self._record(route, payload)

    def _record(self, route, payload):
        for document in documents.read(route.format, payload) or [None]:
            self._collected[route].append(Arrival(next(self._numbers), document))


def _write_all(file, content):
    """Waits out a full disk. Starting the file again would be another fault than a stall."""
    while content:
        try:
            content = content[file.write(content) :]
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            time.sleep(0.3)
