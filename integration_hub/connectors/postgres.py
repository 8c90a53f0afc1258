"""TLS and keep-alives for PostgreSQL, for `sql` connections and the store alike.

Left alone, libpq accepts any certificate, and goes on in the clear when the server offers none.
"""

import ipaddress
import os
import re
from pathlib import Path

import certifi
import sqlalchemy as sa

# The server then ends the session of a host that has vanished, and frees its locks, after a minute.
# The system's default is over two hours.
KEEP_ALIVE = {
    "tcp_keepalives_idle": 30,
    "tcp_keepalives_interval": 10,
    "tcp_keepalives_count": 3,
    "tcp_user_timeout": 60_000,  # Milliseconds. No keep-alive is sent while an answer is under way.
}

_UNVERIFIED = re.compile(r"certificate verify failed|server certificate for|root certificate file")


def tls_options(url: sa.URL, root: Path, ca_file: str | None = None) -> dict[str, str]:
    """libpq's options to verify any server but one on this machine, unless the user chose an `sslmode`."""

    def given(option: str) -> str:
        return ",".join(url.normalized_query.get(option, ())) or os.environ.get(f"PG{option.upper()}", "")

    authority = ca_file or given("sslrootcert")
    hosts = ",".join([url.host or "", given("host"), given("hostaddr")]).split(",")
    # A service's host is in a file of libpq's own.
    local = all(map(_is_local, hosts)) and not given("service")
    mode = given("sslmode") or ("prefer" if local and not authority else "verify-full")
    if authority:
        return {"sslmode": mode, "sslrootcert": authority if authority == "system" else str(root / authority)}
    if mode == "verify-full" and not Path("~/.postgresql/root.crt").expanduser().exists():
        return {"sslmode": mode, "sslrootcert": certifi.where()}
    return {"sslmode": mode}


def tls_advice(cause: str, *, authority: str) -> str | None:
    """What to do if libpq's words say that the server could not be verified."""
    if _UNVERIFIED.search(cause):
        return (
            f"Use the host name on the server's certificate, and for a private CA set {authority}. "
            "To encrypt without verifying the server, add sslmode=require to the URL."
        )
    if "does not support SSL" in cause:
        return "Turn on TLS there. To send password and data unencrypted, add sslmode=disable to the URL."
    return None


def _is_local(host: str) -> bool:
    name = re.sub(r"^([^:]*):\d+$", r"\1", host)  # SQLAlchemy takes host=name:port.
    try:
        return ipaddress.ip_address(name).is_loopback
    except ValueError:
        return name.lower() in ("", "localhost") or name.startswith(("/", "@"))  # The last are Unix sockets.
