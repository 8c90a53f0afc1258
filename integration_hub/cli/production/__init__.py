"""What `ihub init --production` adds to a project. The files lie beside this module."""

import re
import secrets
from pathlib import Path

import yaml
from dotenv import set_key
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from integration_hub.config.console import Access
from integration_hub.config.storage import Storage
from integration_hub.example_project import EXAMPLE
from integration_hub.project import Project

_FILES = Path(__file__).parent
_COPIED = ("compose.yaml", "Dockerfile", "Dockerfile.dockerignore", "Caddyfile", "databases.sql")
_USERS = "# A name and a hash on each line. For a hash: docker compose run --rm proxy caddy hash-password\n"
_USER_HEADER = "X-Forwarded-User"
# The settings of hub.yaml that differ between machines, and their variables.
_VARIABLES = {
    ("store",): "HUB_STORE",
    ("lake",): "HUB_LAKE",
    ("payloads",): "HUB_PAYLOADS",
    ("console", "monitor_key"): "HUB_MONITOR_KEY",
    ("console", "proxy", "secret"): "HUB_PROXY_SECRET",
}


def write_production(root: Path) -> str:
    """Returns what the user has to do next."""
    project = Project.load(root)
    proxy = project.settings(Access).console.proxy
    names = _move_to_variables(root, project.settings(Storage))
    names[_USER_HEADER] = proxy.user_header if proxy else _USER_HEADER
    made = {name: secrets.token_hex(24) for name in ("postgres", "redis", "proxy", "monitor")}
    files = {name: (_FILES / name).read_text() for name in _COPIED} | {
        ".env": (_FILES / "variables.env").read_text().format(**made),
        "dagster.yaml": instance_settings(root / "dagster.yaml"),
        "dagster.users": _USERS,
        "console.users": _USERS,
    }
    folder = root / "deploy"
    folder.mkdir()
    (folder / ".env").touch(mode=0o600)
    ours = re.compile(rf"\b({'|'.join(names)})\b")
    for name, text in files.items():
        (folder / name).write_text(ours.sub(lambda found: names[found[0]], text), encoding="utf-8")
    return (
        "put the hub's wheel into deploy/\n"
        "  set your addresses and your connections' variables in deploy/.env\n"
        "  add people to deploy/dagster.users and deploy/console.users\n"
        "  cd deploy && docker compose up -d --build"
    )


def instance_settings(local: Path) -> str:
    """Production's `dagster.yaml`: the project's own, on PostgreSQL and with workers."""
    own = yaml.safe_load(local.read_bytes()) or {}
    settings = own | yaml.safe_load((_FILES / "dagster.yaml").read_bytes())
    return yaml.safe_dump(settings, sort_keys=False, default_flow_style=None)


def _move_to_variables(root: Path, storage: Storage) -> dict[str, str]:
    """Today's values go to `.env`, so this machine works as before. Gives each variable's actual name."""
    store = storage.store.get_secret_value()
    beside = f"{store.partition(':///')[2]}.payloads" if store.startswith("sqlite") else ".ihub/payloads"
    local = {"store": store, "lake": storage.lake, "payloads": storage.payloads or beside}
    editor, path, names = YAML(), root / "definitions" / "hub.yaml", {}
    editor.preserve_quotes = True
    hub = editor.load(path) or CommentedMap()
    if path.read_bytes() == (EXAMPLE / "definitions" / "hub.yaml").read_bytes():
        hub = CommentedMap(dict(hub))  # Without its comments, which speak of the defaults.
    for (*parents, key), variable in _VARIABLES.items():
        settings = hub
        for parent in parents:
            settings = settings.setdefault(parent, CommentedMap())
        if not isinstance(settings.get(key), dict):
            set_key(root / ".env", variable, local.get(key) or secrets.token_hex(24), quote_mode="auto")
            settings[key] = CommentedMap(env=variable)
            settings[key].fa.set_flow_style()
        names[variable] = settings[key]["env"]
    editor.dump(hub, path)
    return names
