"""The project in the current folder, and the person at the keyboard."""

import getpass
import os
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from integration_hub.project import Project

DEMO_DIRECTORY = Path(".ihub/demo")


def project_root() -> Path:
    return Path(os.environ.get("IHUB_PROJECT", "."))


def load_project() -> Project:
    from integration_hub.project import Project

    return Project.load(project_root())


def who(way: str = "command line") -> str:
    """For the log of actions."""
    try:
        name = getpass.getuser()
    except KeyError, OSError:  # A container's user may have no name.
        name = "someone"
    return f"{name} ({way})" if way else name
