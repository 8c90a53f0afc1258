"""Servers that turn every caller away, and may quote what they were given."""

import html
import json
import socket
import socketserver
import struct
import threading
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import unquote_plus

from integration_hub.sandbox import sftp
from integration_hub.sandbox.http import Response
from integration_hub.sandbox.service_bus import ServiceBusServer, requests
from integration_hub.sandbox.service_bus.message import Message
from integration_hub_tests.connectors.entra import private_tls
from integration_hub_tests.connectors.http.scripted import Scripted
from integration_hub_tests.secrets.marker import MARKER


@dataclass
class Ports:
    web: int  # With TLS, as are bus and mail.
    sftp: int
    bus: int
    postgres: int
    mail: int
    host_key: str = "SHA256:" + "a" * 43


@contextmanager
def closed_ports():
    """Bound and not listening, so that no one else can answer there."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield Ports(*[holder.getsockname()[1]] * 5)


@contextmanager
def refusing(root, monkeypatch, *, quote, admit=False):
    """With `admit`, a sign-in gets a token that holds the marker, and what follows fails."""
    tls = private_tls(root)

    def said(given):
        return f"No entry for {given}" if quote else "No entry"

    def answer(request):
        origin = f"https://{request.headers['Host']}"
        if "openid-configuration" in request.path:
            found = {"issuer": f"{origin}/t/v2.0", "token_endpoint": f"{origin}/t/token"}
            return Response(body=json.dumps(found | {"authorization_endpoint": origin}).encode())
        if admit and request.path.endswith(("/token", "/Login")):
            token = {"token_type": "Bearer", "access_token": f"token.{MARKER}", "expires_in": 3599}
            cookies = [f"B1SESSION=session.{MARKER}", "ROUTEID=.node1"]
            return Response(body=json.dumps(token).encode(), headers={"Set-Cookie": cookies})
        sent = f"{request.body.decode()} {request.target} {request.headers.items()[::-1]}"
        words, status = said(f"{sent} {unquote_plus(sent)}"), 403 if quote else 401
        if "x-ms-version" in request.headers:
            body = f"<Error><Code>InvalidInput</Code><Message>{html.escape(words)}</Message></Error>"
            return Response(400 if quote else 403, body.encode(), {"Content-Type": "application/xml"})
        error = {"error": {"code": "No", "message": words}}
        if request.path.endswith("/token"):
            error = {"error": "invalid_client", "error_description": words}
        return Response(status, json.dumps(error).encode(), {"Content-Type": "application/json"})

    def postgres(caller):
        while len(caller.recv(4096)) == 8:  # It asks for encryption.
            caller.sendall(b"N")
        caller.sendall(b"R" + struct.pack("!ii", 8, 3))
        words = said(caller.recv(4096)[5:-1].decode())
        fields = f"SFATAL\0C28P01\0Mpassword authentication failed. {words}\0\0".encode()
        caller.sendall(b"E" + struct.pack("!i", len(fields) + 4) + fields)

    def mail(caller):
        with tls.wrap_socket(caller, server_side=True) as secured:
            for line in (b"220 here\r\n", b"250-here\r\n250 AUTH PLAIN\r\n"):
                secured.sendall(line)
                given = secured.recv(4096).decode().strip()
            secured.sendall(f"535 {said(given)}\r\n".encode())

    def hang_up(self, _, password):
        self._connection.disconnect(11, said(password))

    def token_reply(_, request, *__, **___):
        status = {"status-code": 401, "status-description": said(request.body)}
        return Message.build(None, correlation_id=request.id, properties=status)

    if quote:
        monkeypatch.setattr(sftp._SignIn, "validate_password", hang_up)
        monkeypatch.setattr(requests, "token_reply", token_reply)
    with ExitStack() as stack:
        web = stack.enter_context(Scripted(answer, tls=tls))
        files = stack.enter_context(sftp.SftpServer(root / "sftp"))
        bus = stack.enter_context(ServiceBusServer(tls=tls))
        bus.add_queue("in")
        others = [stack.enter_context(_serving(talk)) for talk in (postgres, mail)]
        # A URL that a slip has left without its host would go to this machine's own PostgreSQL.
        monkeypatch.setenv("PGHOST", "127.0.0.1")
        monkeypatch.setenv("PGPORT", str(others[0]))
        yield Ports(web.port, files.port, bus.port, *others, files.host_key)


@contextmanager
def _serving(talk):
    def handle(caller, *_):
        with suppress(OSError):
            talk(caller)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), handle) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
