"""A web server and a mail server that keep what they are sent."""

import json
import socket
import threading
from contextlib import contextmanager
from email import message_from_bytes, policy
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from aiosmtpd.controller import Controller

from integration_hub_tests.projects import write_project

TOKEN = "T0K3N-of-the-webhook"


class Hook(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.bodies, self.down = {}, set()

    def add(self, hub, **types):
        """Makes these the hub's channels: a type, or settings, by name."""
        channels, variables = {}, {}
        for name, own in types.items():
            variables[f"HOOK_{name}"] = f"http://127.0.0.1:{self.server_port}/{name}/{TOKEN}"
            channels[name] = {"url": {"env": f"HOOK_{name}"}} | (
                {"type": own} if isinstance(own, str) else own
            )
        write_project(hub.root, {}, variables)
        hub.change("hub", alerts={"channels": channels})

    def told(self, name="ops"):
        """What a plain webhook was told since the last call."""
        bodies = self.bodies.pop(name, [])
        return [f"{n['event']} {n['kind']} {n['subject']}" for body in bodies for n in body["notices"]]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        name, body = self.path.split("/")[1], self.rfile.read(int(self.headers["Content-Length"]))
        if name not in self.server.down:
            self.server.bodies.setdefault(name, []).append(json.loads(body))
        self.send_response(503 if name in self.server.down else 202)
        self.end_headers()
        self.wfile.write(self.path.encode())

    def log_message(self, *_):
        pass


@contextmanager
def listening():
    with Hook() as hook:
        threading.Thread(target=hook.serve_forever, args=(0.01,), daemon=True).start()
        yield hook
        hook.shutdown()


class _Mailbox(list):
    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.append((envelope.rcpt_tos, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"


@contextmanager
def mail_server(**options):
    """Yields its port, and each mail's recipients and content."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    controller = Controller(mails := _Mailbox(), hostname="127.0.0.1", port=port, **options)
    controller.start()
    try:
        yield port, mails
    finally:
        controller.stop()
