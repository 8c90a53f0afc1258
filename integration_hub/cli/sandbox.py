"""`ihub sandbox`: the stand-ins alone."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from integration_hub.cli.output import print_table
from integration_hub.cli.stopping import until_stopped

app = typer.Typer()

_FOLDER = Path(".ihub/sandbox")
_CHURN_EVERY = 15  # Seconds.


@app.command()
def sandbox(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[NAME]...", help="bc, fo, b1, bi, sftp, azure_files or service_bus. Default: all."
        ),
    ] = None,
    queue: Annotated[
        list[str] | None, typer.Option(help="A queue, or TOPIC/SUBSCRIPTION. Default: the example's.")
    ] = None,
    fault: Annotated[
        list[str] | None, typer.Option(metavar="NAME.SWITCH=VALUE", help="As in bc.throttle=3.")
    ] = None,
    churn: Annotated[bool, typer.Option("--churn", help="Keep changing the ERP's rows.")] = False,
) -> None:
    """Start local stand-ins for the ERPs and transports, and write their addresses into .env."""
    import yaml

    from integration_hub.sandbox import suite
    from integration_hub.sandbox.buyers import Buyers
    from integration_hub.sandbox.distributor import Distributor
    from integration_hub.sandbox.variables import PARTNER_KEYS, as_variables, save_variables
    from integration_hub.sandbox.warehouse import Warehouse

    with until_stopped(), ExitStack() as stack:
        distributor = Distributor(_FOLDER / "erp.db")
        Buyers(distributor)
        Warehouse(distributor)
        servers = {
            name: stack.enter_context(
                suite.start(name, distributor, _FOLDER.resolve(), queue or suite.QUEUES)
            )
            for name in names or suite.NAMES
        }
        for switch in fault or []:
            suite.set_fault(servers, switch)
        connections = {"erp_db": {"type": "sql", "url": distributor.url}}
        connections |= {name: server.connection() for name, server in servers.items()}
        (_FOLDER / "connections").mkdir(exist_ok=True)
        save_variables(Path(), PARTNER_KEYS)
        rows = []
        for name, settings in connections.items():
            definition, variables = as_variables(name, settings)
            save_variables(Path(), variables)
            file = _FOLDER / "connections" / f"{name}.yaml"
            file.write_text(yaml.safe_dump(definition, sort_keys=False, default_flow_style=None))
            rows.append((name, settings["type"], servers[name].port if name in servers else None, file))
        print_table(["Stand-in", "Type", "Port", "Copy into definitions/connections"], rows)
        if "sftp" in servers:
            print(f"The SFTP server's files are in {_FOLDER / 'sftp'}.")
        print(
            "Their addresses are in .env; restart ihub dev if it is running. Ctrl-C stops them.", flush=True
        )
        while True:
            time.sleep(_CHURN_EVERY)
            if churn:
                distributor.churn()
