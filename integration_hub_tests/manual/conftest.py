import os
from unittest import mock

import pytest

from integration_hub.cli.demo.stage import staged
from integration_hub.orchestration.instance import open_instance, prepare_home
from integration_hub_tests.manual.demo import Demo


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty current folder. The variables that a test sets end with it."""
    monkeypatch.chdir(tmp_path)
    with mock.patch.dict(os.environ):
        for name in ("DAGSTER_HOME", "IHUB_PROJECT"):
            os.environ.pop(name, None)
        yield tmp_path


@pytest.fixture
def demo(folder):
    with staged(folder) as stage:
        yield Demo(stage)


@pytest.fixture(scope="session")
def dagster_home(tmp_path_factory):
    root = tmp_path_factory.mktemp("dagster")
    with open_instance(root):
        return prepare_home(root)


@pytest.fixture
def _shared_dagster(folder, dagster_home):
    """Making an instance takes longer than a command's run."""
    os.environ["DAGSTER_HOME"] = str(dagster_home)
