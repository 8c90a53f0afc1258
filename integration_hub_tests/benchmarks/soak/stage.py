"""Sets up the hub's disk, the databases, the stand-ins and the project, and takes them down again."""

import tempfile
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from integration_hub.sandbox.azure_files import AzureFilesServer
from integration_hub.sandbox.business_central import BusinessCentralServer
from integration_hub.sandbox.distributor import Distributor
from integration_hub.sandbox.service_bus import ServiceBusServer
from integration_hub.sandbox.sftp import SftpServer
from integration_hub_tests.benchmarks.soak.disk import small_disk
from integration_hub_tests.benchmarks.soak.erps import ApiErp, SqlErp
from integration_hub_tests.benchmarks.soak.partner import KEY, Partner
from integration_hub_tests.benchmarks.soak.partner_api import PartnerApi
from integration_hub_tests.benchmarks.soak.routes import definitions
from integration_hub_tests.postgres import Postgres, find_binaries, free_port, restartable_postgres
from integration_hub_tests.production.stack import Stack, production_stack
from integration_hub_tests.projects import write_project

# The stand-in commits a dropped write after two seconds. With the usual 600, the soak would mostly wait.
_SETTLING_SECONDS = 20


@dataclass(frozen=True)
class Stage:
    disk: Path  # Holds the project, the lake, temporary files, the shared folder, the store and Dagster's.
    logs: Path
    port: int  # For `ihub serve`.
    stack: Stack
    erp_postgres: Postgres
    servers: dict  # The stand-ins, by their connection's id.
    erps: dict
    partner: Partner

    @property
    def variables(self):
        return {"TMPDIR": str(self.disk / "tmp")}


@contextmanager
def staged(seed, logs=None):
    with ExitStack() as opened:
        enter = opened.enter_context
        scratch = Path(enter(tempfile.TemporaryDirectory(prefix="ihub-soak-")))
        scratch.chmod(0o755)  # PostgreSQL runs as another user.
        disk = enter(small_disk(scratch / "disk"))
        root, logs = disk / "project", (logs or scratch / "logs").resolve()
        for folder in (root, logs, disk / "tmp"):
            folder.mkdir(parents=True, exist_ok=True)
        (root / "logs").symlink_to(logs)
        with patch.object(tempfile, "tempdir", str(disk)):
            stack = enter(production_stack(root))
        erp_postgres = enter(restartable_postgres(find_binaries()))
        distributor = Distributor(scratch / "erp.db", seed, size=600)
        erps = {"sql": SqlErp(f"{erp_postgres.url}/postgres"), "api": ApiErp(distributor)}
        servers = {
            "api": enter(BusinessCentralServer(distributor)),
            "sftp": enter(SftpServer(scratch / "sftp")),
            "mailbox": enter(SftpServer(scratch / "mailbox")),
            "share": enter(AzureFilesServer()),
            "bus": enter(ServiceBusServer()),
            "http": enter(PartnerApi()),
        }
        servers["api"].faults.page_size = 400
        servers["api"].faults.commit_after_drop = 2
        servers["mailbox"].faults.remove_on_download = servers["mailbox"].faults.take_on_close = True
        connections = {name: server.connection() for name, server in servers.items()}
        connections["api"]["settling_time"] = _SETTLING_SECONDS
        connections["http"]["inbound"] = {"key": {"env": "PARTNER_KEY"}}
        connections["folder"] = {"type": "folder", "path": "exchange"}
        connections["sql"] = {"type": "sql", "url": erps["sql"].url}
        variables = {"STORE_URL": stack.database("store"), "PARTNER_KEY": KEY}
        write_project(root, definitions(connections), variables)
        port = free_port()
        directories = {"folder": root / "exchange", "sftp": scratch / "sftp", "mailbox": scratch / "mailbox"}
        partner = Partner(directories, servers, f"http://127.0.0.1:{port}", seed)
        opened.callback(partner.hub.close)
        opened.callback(stack.kill_all)  # Before the stand-ins go.
        yield Stage(disk, logs, port, stack, erp_postgres, servers, erps, partner)
