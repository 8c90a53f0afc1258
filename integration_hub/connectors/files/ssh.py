"""Opening an SSH connection: the pinned host key, then the sign-in."""

import io
import socket

import paramiko
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from paramiko.ssh_exception import IncompatiblePeer

from integration_hub.config.connections.files import SftpSettings
from integration_hub.connectors.secrets import mute
from integration_hub.errors import SetupError

mute("paramiko")


def connect(name: str, settings: SftpSettings) -> paramiko.Transport:
    key = _private_key(name, settings)
    transport = _trusted(name, settings)
    try:
        _sign_in(name, transport, settings, key)
    except BaseException:
        transport.close()
        raise
    transport.set_keepalive(30)
    return transport


def _trusted(name: str, settings: SftpSettings) -> paramiko.Transport:
    """A server has a host key of several types, and a fingerprint does not say which one is pinned."""
    seen: list[paramiko.PKey] = []
    while True:
        try:
            transport = _handshake(settings, without={key.get_name() for key in seen})
        except (paramiko.SSHException, EOFError, OSError) as error:
            if seen:
                break
            if isinstance(error, IncompatiblePeer):
                raise SetupError(
                    f"Connection {name}: {settings.host} offers no SSH algorithm that the hub accepts "
                    f"({error}). Ask its owner to allow ecdh-sha2-nistp256, aes128-ctr and an Ed25519 or "
                    "rsa-sha2 host key."
                ) from None
            raise
        key = transport.get_remote_server_key()
        if key.fingerprint in settings.host_key or _line(key) in settings.host_key:
            return transport
        transport.close()
        repeated = key.get_name() in {other.get_name() for other in seen}
        seen.append(key)
        if repeated or not settings.host_key:
            break
    problem = "is not the one in host_key" if settings.host_key else "is not known yet"
    raise SetupError(
        f"Connection {name}: the host key of {settings.host} {problem}. Its fingerprint is "
        f"{seen[0].fingerprint}. If the server's owner confirms that, set host_key: {_line(seen[0])}"
    )


def _line(key: paramiko.PKey) -> str:
    return f"{key.get_name()} {key.get_base64()}"


def _handshake(settings: SftpSettings, without: set[str]) -> paramiko.Transport:
    sock = socket.create_connection((settings.host, settings.port), settings.timeout)
    # Otherwise each small request waits for the acknowledgement of the last.
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    transport = paramiko.Transport(sock)
    try:
        transport.banner_timeout = transport.handshake_timeout = settings.timeout
        transport.auth_timeout = settings.timeout
        options = transport.get_security_options()
        # GCM needs no separate pass for the checksum.
        options.ciphers = sorted(options.ciphers, key=lambda cipher: "gcm" not in cipher)
        pinned = {key.split()[0] for key in settings.host_key}
        options.key_types = sorted(
            (algorithm for algorithm in options.key_types if _key_type(algorithm) not in without),
            key=lambda algorithm: _key_type(algorithm) not in pinned,
        )
        transport.start_client(timeout=settings.timeout)
        transport.get_remote_server_key()  # Raises if the time ran out, which start_client does not.
    except BaseException:
        transport.close()
        sock.close()
        raise
    return transport


def _key_type(algorithm: str) -> str:
    return "ssh-rsa" if algorithm.startswith("rsa-") else algorithm


def _sign_in(
    name: str, transport: paramiko.Transport, settings: SftpSettings, key: paramiko.PKey | None
) -> None:
    """Some servers want both the key and the password."""
    password = settings.password.get_secret_value() if settings.password else None
    for credential in (key, password):
        try:
            if isinstance(credential, paramiko.PKey):
                transport.auth_publickey(settings.user, credential)
            elif credential is not None:
                transport.auth_password(settings.user, credential)
        except paramiko.AuthenticationException as error:
            # paramiko uses the same class for a server that went away or fell silent.
            if not transport.is_active() or "timeout" in str(error):
                raise
        if transport.is_authenticated():
            return
    offered = " and ".join(["key"] * (key is not None) + ["password"] * (password is not None))
    raise SetupError(f"Connection {name}: {settings.host} refused the {offered} of user {settings.user}.")


def _private_key(name: str, settings: SftpSettings) -> paramiko.PKey | None:
    if settings.private_key is None:
        return None
    # A variable often holds the key on one line, with \n for each line end.
    text = settings.private_key.get_secret_value().replace("\\n", "\n").strip().encode()
    passphrase = settings.passphrase.get_secret_value().encode() if settings.passphrase else None
    load = serialization.load_ssh_private_key if b"OPENSSH" in text else serialization.load_pem_private_key
    try:
        key = load(text, passphrase)
        # paramiko reads only some of the forms, and must be told the type.
        plain = key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
        )
        kind: type[paramiko.PKey] = paramiko.ECDSAKey
        if isinstance(key, ed25519.Ed25519PrivateKey):
            kind = paramiko.Ed25519Key
        elif isinstance(key, rsa.RSAPrivateKey):
            kind = paramiko.RSAKey
        return kind.from_private_key(io.StringIO(plain.decode()))
    except ValueError, TypeError, UnsupportedAlgorithm, paramiko.SSHException:
        raise SetupError(
            f"Connection {name}: private_key cannot be read. It must hold the text of an Ed25519, ECDSA or "
            "RSA key in OpenSSH or PEM form, not a path or a PuTTY file, with passphrase if it has one."
        ) from None
