"""Runs the web application in a thread of this process."""

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from integration_hub.errors import SetupError
from integration_hub.project import Project
from integration_hub.web.address import publish_console_url
from integration_hub.web.app import Part, create_app

LOOPBACK = "127.0.0.1"
_USUAL_PORT = 8000
_STOP_SECONDS = 30  # For the requests under way.
_MAX_HEADERS = 64 * 1024


class _BoundedHeaders(HttpToolsProtocol):
    """uvicorn's fast parser would keep a stranger's endless headers in memory."""

    _pending = 0  # Bytes since the last that ended the headers or belonged to a body.

    def data_received(self, data: bytes | memoryview) -> None:
        self._pending += len(data)
        super().data_received(data)
        if self._pending > _MAX_HEADERS and not self.transport.is_closing():
            self.send_400_response("The request's headers are too large.")

    def on_headers_complete(self) -> None:
        self._pending = 0
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._pending = 0
        super().on_body(body)


@dataclass(frozen=True)
class Server:
    url: str
    ended: threading.Event

    def wait(self, seconds: float | None = None) -> None:
        """Returns after `seconds`, and raises if the server ends before that."""
        if self.ended.wait(seconds):
            raise SetupError("The web server has stopped. Its log is above.")


@contextmanager
def serving(
    project: Project, port: int | None = None, host: str = LOOPBACK, only: Part | None = None
) -> Iterator[Server]:
    """Without a port it takes 8000, or else a free one. Port 0 is any free one."""
    config = uvicorn.Config(
        create_app(project, only),
        http=_BoundedHeaders,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        server_header=False,
        # Longer than a proxy's usual 60, so that it never sends on a connection that is being closed.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    running = uvicorn.Server(config)
    ended = threading.Event()  # After Ctrl-C, Thread.join can return while the thread still runs.

    def run() -> None:
        try:
            running.run([listener])
        finally:
            ended.set()

    with _listen(host, port) as listener:
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        server = Server(url, ended)
        threading.Thread(target=run, name="web", daemon=True).start()
        try:
            while not running.started:
                server.wait(0.01)
            with nullcontext() if only == "api" else publish_console_url(project.root, url):
                yield server
        finally:
            running.should_exit = True
            ended.wait()


def _listen(host: str, port: int | None) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, _USUAL_PORT if port is None else port), family=family)
    except OSError as error:
        if port is None:
            return _listen(host, 0)
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "No such host"
        raise SetupError(f"Cannot listen on {host}, port {port}: {cause}. See --host and --port.") from None
    # Connections inherit it. Without it, an answer's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
