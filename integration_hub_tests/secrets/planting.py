"""A project with the marker in every secret, and a route for each connection."""

import itertools
from dataclasses import dataclass
from urllib.parse import quote

import yaml

from integration_hub_tests.orders import EXPORT, IMPORT, Hub
from integration_hub_tests.partners import MAPPING, ROUTE
from integration_hub_tests.projects import write_project
from integration_hub_tests.secrets.marker import KEY, SECRET, WORD


@dataclass
class Hidden:
    """Goes into `.env`."""

    text: str


def database_url(ports):
    return f"postgresql://hub:{quote(SECRET, safe='')}@127.0.0.1:{ports.postgres}/erp"


def connections(ports, secret):
    origin, ca = f"https://127.0.0.1:{ports.web}", {"ca_file": "ca.pem"}
    web = {"url": f"{origin}/api", "attempts": 1, **ca}
    erp = web | {"companies": {"north": "0" * 32}}
    basic = {"type": "basic", "user": "hub", "password": secret(SECRET)}
    client = {"type": "client_credentials", "client_id": "hub", "client_secret": secret(SECRET)}
    oauth = client | {"token_url": f"{origin}/token"}
    entra = client | {"tenant_id": "t", "authority": origin}
    ssh = {"type": "sftp", "host": "127.0.0.1", "port": ports.sftp, "user": "hub", "host_key": ports.host_key}
    share = {"type": "azure_files", "share": "s", **ca}
    account = share | {"url": f"{origin}/account"}
    bus = f"Endpoint=sb://127.0.0.1:{ports.bus};SharedAccessKeyName=all;SharedAccessKey={KEY}"
    files = f"AccountName=account;AccountKey={KEY};FileEndpoint={origin}/account"
    api_key = {"type": "api_key", "key": secret(SECRET)}
    http = {
        "basic": {"auth": basic, "inbound": {"key": secret(SECRET)}},
        "bearer": {
            "auth": {"type": "bearer", "token": secret(SECRET)},
            "inbound": {"hmac": {"secret": secret(SECRET)}},
        },
        "header": {"auth": api_key, "headers": {"Ocp-Apim-Subscription-Key": secret(f"2{WORD[:-1]}")}},
        "query": {"auth": api_key | {"parameter": "code"}},
        "oauth": {"auth": oauth},
        "oauth_basic": {"auth": oauth | {"send_as": "basic"}},
    }
    return {f"http_{name}": {"type": "http", **web, **own} for name, own in http.items()} | {
        "bc_basic": {"type": "business_central", **erp, "auth": basic},
        "bc_oauth": {"type": "business_central", **erp, "auth": oauth},
        "fo": {"type": "finance_operations", **erp, "auth": oauth},
        "sap": {"type": "sap_b1", **erp, "auth": basic},
        "sftp_password": ssh | {"password": secret(SECRET)},
        "sftp_key": ssh | {"private_key": secret(SECRET), "passphrase": secret(SECRET)},
        "share_string": share | {"connection_string": secret(files)},
        "share_key": account | {"key": secret(KEY)},
        "share_sas": account | {"sas": secret(f"sv=2025-01-05&sig={quote(KEY, safe='')}")},
        "share_entra": account | {"auth": entra},
        "bus_string": {"type": "service_bus", "connection_string": secret(bus), **ca},
        "bus_entra": {"type": "service_bus", "namespace": f"127.0.0.1:{ports.bus}", "auth": entra, **ca},
        "sql_user": {"type": "sql", "url": secret(database_url(ports))},
        "sql_option": {
            "type": "sql",
            "url": secret(f"postgresql://hub@127.0.0.1:{ports.postgres}/erp?password={WORD}"),
        },
    }


def hub_file(ports, secret):
    mail = {"type": "email", "host": "127.0.0.1", "port": ports.mail, "security": "tls", "user": "hub"}
    mail |= {"password": secret(SECRET), "from": "hub@example.com", "to": "ops@example.com"}
    hook = {"type": "teams", "url": secret(f"https://127.0.0.1:{ports.web}/hook/{WORD}?sig={WORD}")}
    channels = {"mail": mail | {"ca_file": "ca.pem"}, "hook": hook | {"ca_file": "ca.pem"}}
    console = {
        "users": {"ops": {"password": Hidden(SECRET), "role": "operator"}},
        "proxy": {"secret": Hidden(WORD)},
        "monitor_key": Hidden(WORD),
    }
    return {"alerts": {"channels": channels, "after": "1s"}, "console": console}


def route(name, kind):
    """One that needs the connection at once."""
    if kind == "http":
        return ROUTE | {"connection": name, "receive": [{"get": "/orders", "next": "link_header"}]}
    if kind == "service_bus":
        return IMPORT | {"connection": name, "receive": [{"queue": "in"}]}
    if kind in ("sftp", "azure_files"):
        return IMPORT | {"connection": name}
    if kind != "sql":
        return EXPORT | {"erp": {"connection": name, "entity": "items"}}
    events = {"incremental": {"key": "a"}, "triggers": [{"event": {"connection": name, "table": "events"}}]}
    return EXPORT | events | {"erp": {"connection": name, "sql": "select 1 as a"}, "format": "json"}


def plant(root, ports, listener, spoil=str, only=None, **hub):
    """Returns the names that each connection shares with its route. Alerts also go to `listener`."""
    Hub(root).define("mappings/web_order", MAPPING)
    for path in root.glob("definitions/routes/*"):
        path.unlink()

    def secret(text):
        return Hidden(spoil(text))

    made = {name: own for name, own in connections(ports, secret).items() if name in (only or [name])}
    files = {"hub": hub_file(ports, secret) | hub}
    files["hub"]["alerts"]["channels"]["heard"] = {"type": "webhook", "url": Hidden(listener)}
    for name, settings in made.items():
        files[f"connections/{name}"] = settings | {"timeout": 10}
        files[f"routes/{name}"] = route(name, settings["type"])
    variables, numbers = {}, itertools.count()

    def moved(value):
        if isinstance(value, Hidden):
            variables[name := f"PLANTED_{next(numbers)}"] = value.text
            return {"env": name}
        return {key: moved(inner) for key, inner in value.items()} if isinstance(value, dict) else value

    write_project(root, {name: yaml.safe_dump(moved(content)) for name, content in files.items()}, variables)
    return list(made)
