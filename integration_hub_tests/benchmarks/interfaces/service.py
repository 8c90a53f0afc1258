"""The service that a team would write with FastAPI, as the peer of the hub's API."""

import multiprocessing
import socket
from contextlib import ExitStack, contextmanager
from functools import cache

import uvicorn
from fastapi import FastAPI, Request


def plain_app():
    """An empty service, and the socket for it."""
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    off = dict.fromkeys(("tracing", "metrics", "logs", "auto_configure"), False)
    return FastAPI(telemetry=off), listener


def serve(app, listener):
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


@contextmanager
def plain_service(workloads):
    """Gives each call's body to its workload's script, in a process of its own. Yields the address."""
    app, listener = plain_app()
    by_name, stack = {workload.name: workload for workload in workloads}, ExitStack()
    connected = cache(lambda name: stack.enter_context(by_name[name].connect()))

    @app.post("/inbound/{partner}/{name}")
    async def take(name: str, request: Request):
        by_name[name].take(connected(name), [await request.body()])

    process = multiprocessing.get_context("fork").Process(target=serve, args=(app, listener), daemon=True)
    process.start()
    with listener:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    process.kill()
    process.join()
