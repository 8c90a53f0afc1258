import os
import threading

import pytest

from integration_hub.connectors.files.folder import _rename_by_link
from integration_hub.errors import DataError, SetupError
from integration_hub_tests.connectors.files.conftest import get, names, put


@pytest.fixture
def files(connect):
    files = connect({"type": "folder", "path": "exchange"})
    files.make_folder("")
    return files


def test_links_lead_nowhere_outside(files, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    (outside / "secret").write_bytes(b"secret")
    (tmp_path / "exchange/door").symlink_to(outside)
    (tmp_path / "exchange/soft").symlink_to(outside / "secret")
    os.mkfifo(tmp_path / "exchange/pipe")

    assert names(files) == []
    for name in ("soft", "pipe"):
        with pytest.raises(FileNotFoundError):
            get(files, name)
    for call in (files.list_files, files.make_folder, files.stat, files.delete):
        with pytest.raises(SetupError, match="leads outside"):
            call("door/secret")
    (tmp_path / "exchange/hard").hardlink_to(outside / "secret")
    put(files, "soft", b"new")
    put(files, "hard", b"new")
    assert (outside / "secret").read_bytes() == b"secret"


def test_the_connections_own_folder_may_be_a_link(files, connect, tmp_path):
    put(files, "a", b"a")
    (tmp_path / "mount").symlink_to(tmp_path / "exchange")
    assert get(connect({"type": "folder", "path": "mount"}), "a") == b"a"


def test_a_name_too_long_is_bad_data(files):
    with pytest.raises(DataError, match="too long"):
        put(files, "x" * 300, b"")


def test_renaming_by_link_replaces_nothing(tmp_path):
    (tmp_path / "a").write_text("a")
    (tmp_path / "b").write_text("b")
    with pytest.raises(FileExistsError):
        _rename_by_link(tmp_path / "a", tmp_path / "b")
    _rename_by_link(tmp_path / "a", tmp_path / "c")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"b": "b", "c": "a"}


@pytest.mark.slow
def test_renaming_by_link_keeps_a_file_that_arrives_under_the_old_name(tmp_path):
    """The partner replaces its file a few times running. Its last version must always survive."""
    for turn in range(200):
        folder = tmp_path / str(turn)
        folder.mkdir()
        for version in range(4):
            (folder / f"v{version}").write_text(str(version))
        (folder / "v0").rename(folder / "orders")
        partner = threading.Thread(
            target=lambda at=folder: [(at / f"v{version}").replace(at / "orders") for version in (1, 2, 3)]
        )
        partner.start()
        try:
            _rename_by_link(folder / "orders", folder / "claimed")
        except FileNotFoundError:  # Linux will not link a file in the instant that it is replaced.
            assert not (folder / "claimed").exists()
        partner.join()
        left = {file.name: file.read_text() for file in folder.iterdir()}
        assert left.keys() <= {"orders", "claimed"}
        assert list(left.values()).count("3") == 1


def test_a_missing_folder_is_named_with_the_connections_path(connect):
    files = connect({"type": "folder", "path": "exchnage"})
    with pytest.raises(SetupError, match="the folder 'exchnage' does not exist"):
        files.test([])
    with pytest.raises(SetupError, match="the folder 'in' does not exist in 'exchnage'"):
        files.test(["in"])
