import io
import random
import shutil
import threading
from contextlib import closing
from dataclasses import replace

import pytest
import sqlalchemy as sa

from integration_hub.errors import DataError, SetupError, TransientError
from integration_hub.storage.store import Store, messages, payload_files, payloads
from integration_hub.storage.store.payloads import PART_SIZE, Payload
from integration_hub.storage.store.schema.imports import message_payloads
from integration_hub.storage.store.schema.imports import messages as message_table
from integration_hub_tests.s3 import bucket, s3_server  # noqa: F401

LARGE = random.Random(1).randbytes(PART_SIZE + 1)


def arrive(connection, content):
    payload = content if isinstance(content, Payload) else Payload.of(content)
    arrival = messages.Arrival("route", "in", payload.checksum, "shop", "", payload)
    return messages.add(connection, arrival).message_id


def add(store, content):
    with store.transaction() as connection:
        return arrive(connection, content)


def read(store, owner_id):
    copied = io.BytesIO()
    with store.reading() as connection:
        payloads.copy(connection, message_payloads, owner_id, copied)
        assert payloads.load(connection, message_payloads, [owner_id] * 2) == [copied.getvalue()] * 2
    return copied.getvalue()


def assert_unreadable(store, owner_id, reason):
    with store.reading() as connection:
        copied = io.BytesIO()
        with pytest.raises(DataError, match=f"message {owner_id}.*{reason}"):
            payloads.copy(connection, message_payloads, owner_id, copied)
        assert not copied.getvalue()
        with pytest.raises(DataError, match=f"message {owner_id}.*{reason}"):
            payloads.load(connection, message_payloads, [owner_id])


def orphan(store):
    with store.reading() as connection:
        return payloads.put(connection, Payload.of(LARGE))


class OnDisk:
    def __init__(self, folder):
        self.folder, self.settings = folder, (folder.name, {})

    def paths(self):
        return [file.relative_to(self.folder).as_posix() for file in self.folder.glob("*/*")]

    def write(self, path, content):
        (self.folder / path).write_bytes(content)

    def delete(self, path):
        (self.folder / path).unlink()


class InBucket:
    def __init__(self, bucket):  # noqa: F811
        self.bucket, self.settings = bucket, (f"{bucket.url}/kept/", bucket.environment)

    def paths(self):
        return [key.removeprefix("kept/") for key in self.bucket.objects()]

    def write(self, path, content):
        self.bucket.client.put_object(Bucket=self.bucket.name, Key=f"kept/{path}", Body=content)

    def delete(self, path):
        self.bucket.client.delete_object(Bucket=self.bucket.name, Key=f"kept/{path}")


@pytest.fixture(params=["sqlite, folder", "postgresql, bucket"])
def kept(request, tmp_path):
    """A store, and a look from outside at the place of its files."""
    if request.param == "sqlite, folder":
        url, place = "sqlite:///store.db", OnDisk(tmp_path / "kept")
    else:
        url = request.getfixturevalue("new_postgres_url")()
        place = InBucket(request.getfixturevalue("bucket"))
    with closing(Store(url, tmp_path, *place.settings)) as store:
        yield store, place


def test_only_large_payloads_become_files(kept):
    store, place = kept
    sizes = [0, 1, PART_SIZE, PART_SIZE + 1, payload_files.CHUNK_SIZE + 1]
    contents = [random.Random(size).randbytes(size) for size in sizes]
    assert [read(store, add(store, content)) for content in contents] == contents
    assert len(place.paths()) == 2
    with store.reading() as connection:
        assert connection.scalar(sa.func.sum(sa.func.length(message_payloads.c.content))) == PART_SIZE + 1


def test_by_default_files_lie_beside_sqlite_and_postgresql_has_none(new_database_url, tmp_path):
    url = new_database_url()
    with closing(Store(url, tmp_path)) as store:
        assert read(store, add(store, LARGE)) == LARGE
        assert payloads.sweep(store) == 0
    holders = [file for file in tmp_path.rglob("*") if file.is_file() and file.stat().st_size == len(LARGE)]
    assert [file.parent.parent.suffix for file in holders] == [".payloads"] * url.startswith("sqlite")


def test_a_damaged_or_missing_file_is_named(kept):
    store, place = kept
    owner_id = add(store, LARGE)
    [path] = place.paths()
    for content in (LARGE[:-1], LARGE + b"x", b"x" + LARGE[1:], b""):
        place.write(path, content)
        assert_unreadable(store, owner_id, f"{path} is damaged")
    place.delete(path)
    assert_unreadable(store, owner_id, f"{path} is missing")


def test_a_removed_payload_says_so_and_its_file_goes_at_once(kept):
    store, place = kept
    empty, small, large, deleted, spared = (add(store, c) for c in (b"", b"a", LARGE, LARGE * 2, LARGE * 3))
    with store.transaction() as connection:
        payloads.remove(connection, message_payloads, [empty, small, large, *range(100, 40_000)])
        connection.execute(message_table.delete().filter_by(id=deleted))
        still = payloads.is_kept(message_payloads, message_table.c.id)
        assert connection.scalars(sa.select(message_table.c.id).where(still)).all() == [spared]
    for owner_id in (empty, small, large):
        assert_unreadable(store, owner_id, "was removed")
    assert [payloads.sweep(store), payloads.sweep(store)] == [2, 0]
    assert len(place.paths()) == 1
    assert read(store, spared) == LARGE * 3


def test_no_trace_of_a_removed_payload_stays_beside_sqlite(tmp_path):
    def holders():
        return [file for file in tmp_path.rglob("*") if file.is_file() and b"<iban>" in file.read_bytes()]

    with closing(Store("sqlite:///store.db", tmp_path)) as store:
        ids = [add(store, b"<iban>" * times) for times in (1, 10_000, 200_000)]
        assert len(holders()) >= 2
        with store.transaction() as connection:
            payloads.remove(connection, message_payloads, ids)
        payloads.sweep(store)
        assert holders() == []


def test_a_sweep_takes_only_its_own_old_orphans(kept, tmp_path, monkeypatch):
    store, place = kept
    named, lost = add(store, LARGE), orphan(store)
    place.write(f"{lost}.txt", b"A person's note.")
    with closing(Store("sqlite:///other.db", tmp_path, *place.settings)) as other:
        add(other, LARGE)
    before = set(place.paths())
    assert payloads.sweep(store) == 0
    monkeypatch.setattr(payload_files, "ORPHAN_SECONDS", -60)
    assert payloads.sweep(store) == 1
    assert before - set(place.paths()) == {lost}
    assert read(store, named) == LARGE


@pytest.mark.slow
def test_however_slow_a_writer_is_no_row_names_a_swept_file(kept, monkeypatch):
    store, _ = kept
    monkeypatch.setattr(payload_files, "ORPHAN_SECONDS", -60)
    late = replace(Payload.of(LARGE), path=orphan(store))
    payloads.sweep(store)
    with pytest.raises(TransientError, match="cleared away"):
        add(store, late)

    sweeper = threading.Thread(target=payloads.sweep, args=[store])
    with store.transaction() as connection:
        owner_id = arrive(connection, LARGE)
        sweeper.start()
        sweeper.join(0.3)
        assert sweeper.is_alive()
    sweeper.join()
    assert read(store, owner_id) == LARGE


def test_a_place_that_is_gone_or_unset_needs_a_person(new_postgres_url, tmp_path):
    url = new_postgres_url()
    with closing(Store(url, tmp_path, "share")) as store, closing(Store(url, tmp_path)) as unset:
        owner_id = add(store, LARGE)
        with pytest.raises(SetupError, match=r"Set payloads in hub\.yaml"):
            read(unset, owner_id)
        shutil.rmtree(tmp_path / "share")
        with pytest.raises(SetupError, match="not mounted"):
            read(store, owner_id)


@pytest.mark.slow
@pytest.mark.parametrize("location", ["notes.txt", "s3://absent/kept", "ftp://127.0.0.1/kept"])
def test_nothing_is_recorded_if_the_file_cannot_be_written(bucket, tmp_path, location):  # noqa: F811
    (tmp_path / "notes.txt").touch()
    with closing(Store("sqlite:///store.db", tmp_path, location, bucket.environment)) as store:
        with pytest.raises(SetupError, match=r"Check payloads in hub\.yaml") as caught:
            add(store, LARGE)
        assert "dummy-secret" not in str(caught.value)
        with store.reading() as connection:
            assert connection.scalar(sa.func.count(message_table.c.id)) == 0
