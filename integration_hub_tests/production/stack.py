"""Production's services on loopback: PostgreSQL, Redis, and `ihub daemon`, `worker` and `webserver`.

with production_stack(root) as stack:
    Hub(root, stack.database("erp"), stack.database("store"))  # Or any other project in `root`.
    stack.start_daemon()
    stack.start_worker("a")
    stack.kill("a")
    stack.start_worker("a")
"""

import os
import signal
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from unittest.mock import patch

import psutil
import sqlalchemy as sa

from integration_hub.cli.production import instance_settings
from integration_hub.example_project import EXAMPLE
from integration_hub.orchestration.instance import open_instance
from integration_hub_tests.cli.commands import IHUB, eventually
from integration_hub_tests.postgres import find_binaries, free_port, restartable_postgres
from integration_hub_tests.secrets.marker import WORD


@contextmanager
def production_stack(root, *, fsync=False):
    """Starts PostgreSQL and Redis. Whatever was started is killed at the end."""
    with ExitStack() as cleanup:
        postgres = cleanup.enter_context(restartable_postgres(find_binaries(), fsync=fsync))
        stack = Stack(root, postgres, cleanup)
        cleanup.callback(stack.kill_all)
        stack.start_redis()
        yield stack


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False


class Stack:
    """Each service has a name, under which it is killed and its output kept in `root/logs`."""

    def __init__(self, root, postgres, cleanup):
        self.root = root
        self.postgres = postgres  # With stop() and start().
        self.services = {}
        self._cleanup = cleanup
        self._redis_port = free_port()
        variables = {
            "HUB_DAGSTER_DB": self.database("dagster").replace("@", f":{WORD}@"),
            "HUB_BROKER": f"redis://:{WORD}@127.0.0.1:{self._redis_port}/0",
        }
        (root / "logs").mkdir(parents=True, exist_ok=True)
        (root / "dagster.yaml").write_text(instance_settings(EXAMPLE / "dagster.yaml"))
        with (root / ".env").open("a") as file:
            file.writelines(f"{name}={value}\n" for name, value in variables.items())

    def database(self, name):
        """Makes an empty database, and gives its URL."""
        url = self.postgres.url
        engine = sa.create_engine(f"{url}/postgres", isolation_level="AUTOCOMMIT", poolclass=sa.NullPool)
        with engine.connect() as connection:
            connection.exec_driver_sql(f"create database {name}")
        return f"{url}/{name}"

    @cached_property
    def instance(self):
        """Dagster's, to look at runs."""
        with patch.dict(os.environ):
            os.environ.pop("DAGSTER_HOME", None)
            return self._cleanup.enter_context(open_instance(self.root))

    def start(self, name, *command, **options):
        """`options` go to `subprocess.Popen`."""
        inherited = {k: v for k, v in os.environ.items() if k not in ("DAGSTER_HOME", "IHUB_PROJECT")}
        with self.log(name).open("ab") as log:
            self.services[name] = subprocess.Popen(
                list(map(str, command)),
                cwd=self.root,
                env=inherited | options.pop("env", {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
                start_new_session=True,
                **options,
            )
        return self.services[name]

    def start_redis(self):
        options = ["--bind", "127.0.0.1", "--port", self._redis_port, "--save", "", "--requirepass", WORD]
        self.start("redis", "redis-server", *options)
        self.until(lambda: listens(self._redis_port))

    def start_daemon(self, **options):
        return self.start("daemon", IHUB, "daemon", **options)

    def start_worker(self, name, concurrency=2, **options):
        """Returns at once. Runs wait in Redis until it is up."""
        return self.start(name, IHUB, "worker", "--name", name, "--concurrency", concurrency, **options)

    def start_webserver(self):
        """Gives its address, once it listens."""
        port = free_port()
        self.start("webserver", IHUB, "webserver", "--port", port)
        self.until(lambda: listens(port))
        return f"http://127.0.0.1:{port}"

    def until(self, look, seconds=150):
        """Waits for `look` to give something, and fails at once if a service has ended by itself."""

        def checked():
            for name, process in self.services.items():
                assert process.poll() is None, f"{name} has ended: {self.log(name).read_text()[-2000:]}"
            return look()

        return eventually(checked, seconds)

    def run_processes(self, worker):
        """The worker's forks, each of which executes one run or waits for it."""
        return psutil.Process(self.services[worker].pid).children()

    def kill(self, name):
        """SIGKILL for the service and all that it started, as when its container dies."""
        process = self.services.pop(name)
        family = []
        with suppress(psutil.NoSuchProcess):
            family = psutil.Process(process.pid).children(recursive=True)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        for child in family:
            with suppress(psutil.NoSuchProcess):
                child.kill()
        process.wait()

    def kill_all(self):
        for name in reversed(list(self.services)):
            self.kill(name)

    def log(self, name):
        return self.root / "logs" / f"{name}.log"
