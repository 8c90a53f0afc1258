"""The soak. It needs PostgreSQL, Redis and the right to mount a tmpfs, and exits 1 unless all is clean."""

import argparse
import random
import signal
import sys
import time
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path

from integration_hub_tests.benchmarks.harness import report
from integration_hub_tests.benchmarks.soak import audit, faults
from integration_hub_tests.benchmarks.soak.routes import DATASETS, ROUTES
from integration_hub_tests.benchmarks.soak.services import Services
from integration_hub_tests.benchmarks.soak.stage import staged
from integration_hub_tests.benchmarks.soak.traffic import Traffic
from integration_hub_tests.benchmarks.soak.workers import Workers

_RUNS = {route: ("run", route.id) for route in ROUTES}
_LOADS = [("load", name) for name in DATASETS]
_FAULT_EVERY = 0.7  # Seconds.
_PATIENCE = 90  # Seconds without an arrival, after which what is missing is lost.
_RUN_TIMEOUT = 240  # Seconds for the daemon's last runs to end, or to be ended by the hub.
_MAX_NAMED = 10  # Leftovers that are printed for each route.


class Soak:
    def __init__(self, stage, workers, traffic, options):
        self.stage, self.workers, self.traffic, self.options = stage, workers, traffic, options
        self.mischief = faults.Mischief(stage.servers, random.Random(f"{options.seed} faults"))
        self.services = Services(stage.stack, stage.variables)
        self.outages = Counter()
        self.daemon_runs = []
        self.started = time.monotonic()

    def storm(self):
        """Documents and outages come in step with the kills, so a slow machine sees the same mix."""
        outages, resume, strike = self._outages(), 0, 0
        while outages or not self.traffic.is_over():
            self._check_time()
            self.workers.tend()
            self.services.tend()
            self.traffic.is_over()
            # All documents are out before the last kills.
            self.traffic.progress = self._progress / 0.95
            if (now := time.monotonic()) > strike:
                self.mischief.strike()
                strike = now + _FAULT_EVERY
            if outages and now > resume:
                pause = next(outages, None)
                outages, resume = (None, 0) if pause is None else (outages, time.monotonic() + pause)
        self.mischief.end()
        self.traffic.end_trade()

    def calm(self):
        """Only the usual runs, with no person's action. A last round would show what is sent once more."""
        missing, since = None, time.monotonic()
        while time.monotonic() - since < _PATIENCE:
            tallies = audit.routes(self.stage, self.traffic.sent)
            behind = {
                r: t.lost + t.partial + len(audit.list_leftovers(self.stage, r)) for r, t in tallies.items()
            }
            if behind != missing:
                missing, since = behind, time.monotonic()
                self._say(f"{sum(behind.values()):,} to come")
            if not any(behind.values()):
                break
            self._round([_RUNS[route] for route in ROUTES if behind[route]])
        self._wait_for_daemon_runs()
        self.services.stop()
        self._round([*_RUNS.values(), *_LOADS])

    def _wait_for_daemon_runs(self):
        """Each run that the daemon has started so far must end. Later ones are cut off when it stops."""
        self.daemon_runs = self.services.list_runs()
        run_ids = {run.run_id for run in self.daemon_runs}
        deadline = time.monotonic() + _RUN_TIMEOUT
        while not all(run.is_finished for run in self.daemon_runs) and time.monotonic() < deadline:
            self.services.tend()
            time.sleep(2)
            self.daemon_runs = [run for run in self.services.list_runs() if run.run_id in run_ids]

    @property
    def _progress(self):
        return self.workers.kills.total() / self.options.kills

    def _outages(self):
        stage, stack = self.stage, self.stage.stack
        store = "crash of the store's PostgreSQL", lambda: faults.crash(stack.postgres)
        erp = "crash of the ERP's PostgreSQL", lambda: faults.crash(stage.erp_postgres)
        disk = "full disk", lambda: faults.fill_disk(stage)
        runs = "kill of the Celery worker's forks", self.services.kill_runs
        worker, daemon, redis = (
            (f"kill of {title}", partial(self.services.kill, name))
            for name, title in (("worker", "the Celery worker"), ("daemon", "the daemon"), ("redis", "Redis"))
        )
        plan = [store, runs, erp, worker, runs, disk, daemon, runs, erp, redis, store]
        for number, (name, outage) in enumerate(plan, 1):
            while self._progress < number / (len(plan) + 1):
                yield 0
            self._say(name)
            yield from outage()
            self.outages[name] += 1
        while self._progress < 1:
            yield 0

    def _round(self, commands):
        for _ in self.workers.run_each(commands):
            if self.stage.stack.services:
                self.services.tend()
            self._check_time()

    def _check_time(self):
        if time.monotonic() - self.started > self.options.minutes * 60:
            sys.exit(f"The soak has not ended within {self.options.minutes} minutes.")

    def _say(self, text):
        seconds = time.monotonic() - self.started
        print(f"{seconds:4.0f} s, {self.workers.kills.total()} kills: {text}", file=sys.stderr, flush=True)


def show(soak):
    """Prints the figures, and gives whether they are clean."""
    stage, workers = soak.stage, soak.workers
    tallies, tables = audit.routes(stage, soak.traffic.sent), audit.datasets(stage)
    leftovers = {route: audit.list_leftovers(stage, route) for route in ROUTES}
    rows = {r.id: [*t, soak.traffic.sent_again[r], len(leftovers[r])] for r, t in tallies.items()}
    rows["all"] = [sum(column) for column in zip(*rows.values(), strict=True)]
    columns = ["Route", "Documents", "Lost", "Doubled", "Partial", "Same id again", "Sent again", "Left over"]
    report("Documents", columns, [[name, *(f"{n:,}" for n in row)] for name, row in rows.items()])
    report("Datasets", ["Table", "Source rows", "Differing"], [(name, *row) for name, row in tables.items()])
    report("Where runs were killed", ["Module", "Kills"], workers.kills.most_common())
    report("Why runs failed", ["Cause", "Runs"], workers.errors.most_common())
    met = soak.mischief.happened
    for name in stage.servers:
        print(f"Faults of {name}: {_listed({fault: n for (own, fault), n in met.items() if own == name})}")
    print(f"Outages: {_listed(soak.outages)}")
    print(f"Runs of `ihub run` and `ihub load`, each in a fork, three at once: {_listed(workers.endings)}")
    run_counts = Counter(run.status.value.lower() for run in soak.daemon_runs)
    print(f"Runs that `ihub daemon` sent to `ihub worker`: {_listed(run_counts)}")
    print(f"Stalls of a partner's writer: {_listed(stage.partner.stall_counts)}")
    print(f"Kills of `ihub serve`: {workers.server_kills}")
    problems = [
        *(f"Left over on {r.id}: {item}" for r, items in leftovers.items() for item in items[:_MAX_NAMED]),
        *(
            f"Run {run.run_id} of {run.job_name} is still {run.status.value.lower()}"
            for run in soak.daemon_runs
            if not run.is_finished
        ),
        *(f"Service {description}" for description in soak.services.unexpected_exits),
        *(f"Ended by a signal that the soak did not send: {name}" for name in workers.signalled),
    ]
    print(*problems, f"Seed {soak.options.seed}, {time.monotonic() - soak.started:.0f} s", sep="\n")
    has_differing_rows = any(differing for _, differing in tables.values())
    return all(tally.is_clean for tally in tallies.values()) and not (problems or has_differing_rows)


def _listed(counts):
    return ", ".join(f"{name} {count}" for name, count in sorted(counts.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--documents", type=int, default=100_000)
    parser.add_argument("--kills", type=int, default=200, help="of runs at work")
    parser.add_argument("--seed", type=int, default=1, help="fixes documents and choices, but not timing")
    parser.add_argument("--minutes", type=int, default=30, help="after which it gives up")
    parser.add_argument("--logs", type=Path, help="a folder that keeps each process's output")
    parser.add_argument("--sabotage", action="store_true", help="spoil the result, to see the count fail")
    options = parser.parse_args()
    if options.documents < 100 or options.kills < 1:
        parser.error("it takes at least 100 documents and 1 kill")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("Stopped."))
    with staged(options.seed, options.logs) as stage:
        server, commands = ("serve", "--port", str(stage.port)), [*_RUNS.values(), *_LOADS]
        chance = random.Random(f"{options.seed} workers")
        workers = Workers(stage.stack.root, stage.logs, stage.variables, server, commands, chance)
        with Traffic(stage, options.documents, options.seed) as traffic, closing(workers):
            soak = Soak(stage, workers, traffic, options)
            soak.storm()
            soak.calm()
            if options.sabotage:
                audit.sabotage(stage, traffic.sent)
            clean = show(soak)
    print("Clean." if clean else "FAILED.")
    sys.exit(not clean)


if __name__ == "__main__":
    main()
