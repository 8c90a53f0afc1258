"""Real backups of a store, made and restored while it is in use."""

import sqlite3
import subprocess
from contextlib import closing

import sqlalchemy as sa

from integration_hub_tests.postgres import find_binaries


def back_up(url, file):
    if url.startswith("sqlite"):
        _copy(sa.make_url(url).database, file)
    else:
        _run("pg_dump", url, "--format=custom", f"--file={file}")


def restore(url, file):
    if url.startswith("sqlite"):
        _copy(file, sa.make_url(url).database)
    else:
        _run("pg_restore", url, "--clean", "--single-transaction", file)


def _copy(source, target):
    with closing(sqlite3.connect(source)) as original, closing(sqlite3.connect(target)) as copy:
        original.backup(copy)


def _run(program, url, *arguments):
    subprocess.run(
        [find_binaries() / program, "--dbname", url.replace("+psycopg2", ""), *arguments], check=True
    )
