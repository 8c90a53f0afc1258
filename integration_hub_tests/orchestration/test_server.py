import socket
from contextlib import ExitStack

import httpx
import pytest

from integration_hub.errors import SetupError
from integration_hub.orchestration import server
from integration_hub_tests.postgres import free_port

pytestmark = pytest.mark.slow


@pytest.fixture
def taken(monkeypatch):
    """A rival takes the first port that is found free, before Dagster can. Holds that port."""
    real, ports = server._free_port, []
    monkeypatch.delenv("DAGSTER_HOME", raising=False)
    with ExitStack() as stack:

        def find(wanted):
            # Never the usual port, which another test may want.
            port = real(0 if wanted == 3000 else wanted)
            if not ports:
                stack.enter_context(socket.create_server(("127.0.0.1", port)))
                ports.append(port)
            return port

        monkeypatch.setattr(server, "_free_port", find)
        yield ports


@pytest.mark.timeout(300)
def test_dagster_moves_on_if_its_port_is_taken_while_it_starts(hub, taken):
    with server.serve(hub.root, None, {}) as started:
        assert httpx.URL(started.url).port != taken[0]
        assert (
            "dagster_version" in httpx.get(f"{started.url}/server_info", trust_env=False, timeout=60).json()
        )


def test_a_chosen_port_that_is_taken_while_dagster_starts_is_an_error(hub, taken):
    port = free_port()
    with pytest.raises(SetupError, match=f"Port {port} is in use"), server.serve(hub.root, port, {}):
        pass
