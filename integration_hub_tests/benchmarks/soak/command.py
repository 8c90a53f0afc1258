"""One `ihub` command in a fork. The fork server imports this module, and with it all that runs need."""

import gc
import importlib
import os
import sys
import tempfile

from integration_hub.cli.main import main
from integration_hub_tests.benchmarks.soak import fuse

for module in ("integration_hub.orchestration.warm", "integration_hub.web.server", "dagster_celery.launcher"):
    importlib.import_module(module)
importlib.import_module("dagster_postgres")
gc.freeze()


def run(root, arguments, variables, log, note, length):
    os.chdir(root)
    for name in ("DAGSTER_HOME", "IHUB_PROJECT"):
        os.environ.pop(name, None)
    os.environ.update(variables)
    tempfile.tempdir = None
    with log.open("wb") as file:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(file.fileno(), stream.fileno())
    sys.argv = ["ihub", *arguments]
    fuse.light(note, length)
    main()
