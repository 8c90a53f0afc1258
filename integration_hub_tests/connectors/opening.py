"""Opening a connector from settings, as a project does."""

from contextlib import ExitStack
from pathlib import Path

import pytest

from integration_hub.config.connections import settings_model
from integration_hub.connectors import open_connector


def opened(settings, root=Path()):
    return open_connector("partner", settings_model().validate_python({"timeout": 10} | settings), root)


@pytest.fixture
def connect(tmp_path):
    with ExitStack() as stack:

        def connect(settings, **changes):
            return stack.enter_context(opened(settings | changes, tmp_path))

        yield connect
