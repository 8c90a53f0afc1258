"""Datasets in an S3-compatible store."""

import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pyarrow as pa
import pytest
from deltalake import DeltaTable

from integration_hub.errors import SetupError
from integration_hub.flows import datasets
from integration_hub_tests.flows.datasets.conftest import (  # noqa: F401
    Killed,
    killed_after,
    small_files,
    world,
)
from integration_hub_tests.projects import write_project
from integration_hub_tests.s3 import bucket, s3_server  # noqa: F401

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("small_files")]


def move(world, bucket, **variables):  # noqa: F811
    write_project(world.root, {}, bucket.environment | variables)
    world.define(hub={"lake": f"{bucket.url}/lake"}, retention="0s")


def test_loads_and_compaction_keep_each_company_equal_to_its_source(world, bucket):  # noqa: F811
    companies = sorted(world.erp.companies)[:2]

    def load_side_by_side():
        with ThreadPoolExecutor(2) as pool:
            return list(pool.map(lambda company: world.load(company=company), companies))

    def assert_equal():
        table = DeltaTable(f"{bucket.url}/lake/ledger", storage_options=bucket.environment)
        rows = sorted(pa.table(table.scan()).to_pylist(), key=lambda row: (row["company"], row["id"]))
        assert rows == [{"company": c} | row for c in companies for row in world.source(c)]
        return table

    move(world, bucket)
    for company in companies:
        world.fill(26, company)
    with pytest.raises(Killed):
        world.load(company=companies[0], progress=killed_after(4))
    assert [result.read for result in load_side_by_side()] == [10, 26]
    assert_equal()

    for company in companies:
        world.add(100, company)
        world.change(3, company, code="new")
        world.remove(15, company=company)
    assert {result.mode for result in load_side_by_side()} == {"incremental and delete"}
    assert_equal()

    tidied = datasets.compact(world.project, "ledger")
    assert tidied.files_after < tidied.files_before
    assert (
        len(assert_equal().file_uris()) == len(bucket.objects("lake/ledger/company=")) == tidied.files_after
    )
    assert not (world.root / ".ihub" / "lake").exists()


class Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_error(403)

    do_HEAD = do_GET  # noqa: N815


def test_refused_keys_need_a_person_and_are_not_retried(world, bucket):  # noqa: F811
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            move(world, bucket, AWS_ENDPOINT_URL=f"http://127.0.0.1:{server.server_port}")
            with pytest.raises(SetupError, match="403 Forbidden") as caught:
                world.load()
        finally:
            server.shutdown()
    assert str(caught.value).isprintable()
