"""Kills a real process at a chosen step of a flow."""

import multiprocessing
import os
import signal
from contextlib import contextmanager
from itertools import count

from integration_hub.connectors.files import FileConnector
from integration_hub.connectors.files.azure_files import AzureFiles
from integration_hub.connectors.files.folder import Folder
from integration_hub.connectors.files.sftp import Sftp
from integration_hub.connectors.odata import ODataConnector
from integration_hub.connectors.service_bus import ServiceBus
from integration_hub.connectors.sql import Sql
from integration_hub.flows.exports import run_export
from integration_hub.flows.imports import pipeline, run_import  # noqa: F401  (loaded once, by the fork server)
from integration_hub.project import Project
from integration_hub.storage.store import Store

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload([__name__, "alembic.command", "pandas", "psycopg2", "pyarrow.acero"])


def start(root, route, die_at=None):
    process = _processes.Process(target=_run, args=(root, route, die_at))
    process.start()
    return process


def killed_at(step, root, route):
    """Runs a route and kills it at a step. False if the run had fewer steps, and so ended by itself."""
    process = start(root, route, step)
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return process.exitcode != 0


def _run(root, route, die_at):
    steps = count(1)

    def step():
        if next(steps) == die_at:
            os.kill(os.getpid(), signal.SIGKILL)

    def after_call(real):
        def call(*args, **kwargs):
            result = real(*args, **kwargs)
            step()
            return result

        return call

    def amid_upload(real):
        def chunks(self, path, source, size, length):
            for chunk in real(self, path, source, size, min(length, size // 2 + 1)):
                yield chunk
                step()

        return chunks

    def around_commit(real):
        @contextmanager
        def transaction(self):
            with real(self) as connection:
                yield connection
                step()
            step()

        return transaction

    with Project.load(root) as project:
        assert project.store
        calls = dict.fromkeys((Folder, Sftp, AzureFiles), ("write_file", "rename", "delete"))
        calls |= {ServiceBus: ["drain"], ODataConnector: ["create", "update", "edit", "call"]}
        for owner, names in calls.items():
            for name in names:
                setattr(owner, name, after_call(getattr(owner, name)))
        FileConnector._chunks = amid_upload(FileConnector._chunks)
        for owner in (Store, Sql):
            owner.transaction = around_commit(owner.transaction)
        (run_import if route in project.definitions.inbound else run_export)(project, route)
