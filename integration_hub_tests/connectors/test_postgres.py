"""`hostaddr` keeps each connection on loopback, while `host` makes it look like another machine."""

import certifi
import pytest
import sqlalchemy as sa

from integration_hub.connectors.postgres import tls_options
from integration_hub.errors import SetupError
from integration_hub.storage.store.database import Store
from integration_hub_tests.connectors.entra import private_tls
from integration_hub_tests.connectors.opening import connect as connect
from integration_hub_tests.postgres import find_binaries, throwaway_postgres


def remote(server, options="", host="erp.invalid"):
    return f"{server.replace('127.0.0.1', host)}/postgres?hostaddr=127.0.0.1{options}"


@pytest.mark.slow
def test_another_machine_is_verified_unless_the_url_says_otherwise(connect, postgres_server, tmp_path):
    def encrypted(url, **settings):
        sql = connect({"type": "sql", "url": url}, **settings)
        (batch,) = sql.read("select ssl from pg_stat_ssl where pid = pg_backend_pid()")
        return batch["ssl"][0].as_py()

    private_tls(tmp_path)
    with throwaway_postgres(find_binaries(), tls_from=tmp_path) as server:
        with pytest.raises(SetupError, match=r"verify failed.*set ca_file.*sslmode=require"):
            encrypted(remote(server))
        with pytest.raises(SetupError, match="Use the host name on the server's certificate"):
            encrypted(remote(server, host="other.invalid"), ca_file="ca.pem")
        with pytest.raises(SetupError, match=r"absent\.pem"):
            encrypted(remote(server), ca_file="absent.pem")
        assert encrypted(remote(server), ca_file="ca.pem")
        assert encrypted(remote(server, "&sslmode=require"))
        with pytest.raises(SetupError, match=r"The store.*verify failed.*sslrootcert=FILE"):
            Store(remote(server), tmp_path)
        Store(remote(server, "&sslrootcert=ca.pem"), tmp_path).close()

    with pytest.raises(SetupError, match=r"does not support SSL.*sslmode=disable"):
        encrypted(remote(postgres_server))
    assert not encrypted(remote(postgres_server, "&sslmode=disable"))


@pytest.mark.parametrize(
    ("address", "mode"),
    [
        ("/erp", "prefer"),
        ("localhost/erp", "prefer"),
        ("[::1]/erp", "prefer"),
        ("/erp?host=/run/postgresql", "prefer"),
        ("/erp?host=localhost:5432&host=127.0.0.1:5433", "prefer"),
        ("/erp?host=localhost:5432&host=erp.invalid:5432", "verify-full"),
        ("localhost/erp?hostaddr=192.0.2.1", "verify-full"),
        ("localhost/erp?sslrootcert=ca.pem", "verify-full"),
        ("/erp?service=erp", "verify-full"),
    ],
)
def test_only_this_machine_goes_unverified(address, mode, tmp_path):
    assert tls_options(sa.make_url(f"postgresql://hub@{address}"), tmp_path)["sslmode"] == mode


def test_a_host_from_the_environment_is_verified_by_the_public_authorities(monkeypatch, tmp_path):
    monkeypatch.setenv("PGHOST", "erp.invalid")
    monkeypatch.setenv("HOME", str(tmp_path))
    options = tls_options(sa.make_url("postgresql:///erp"), tmp_path)
    assert options == {"sslmode": "verify-full", "sslrootcert": certifi.where()}


def test_ca_file_is_not_ignored_on_other_databases(connect):
    with pytest.raises(SetupError, match="ca_file is for PostgreSQL"):
        connect({"type": "sql", "url": "sqlite:///erp.db"}, ca_file="ca.pem")
