"""What every file connection must do alike."""

import io
import random
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from integration_hub.errors import DataError, SetupError, TransientError
from integration_hub_tests.connectors.files.conftest import get, names, put

pytestmark = pytest.mark.slow


@pytest.fixture(params=["folder", "sftp", "openssh", "azure_files"])
def settings(request, tmp_path):
    fixture = request.getfixturevalue
    return {
        "folder": lambda: {"type": "folder", "path": "top/hub"},
        "sftp": lambda: fixture("sftp_server").connection() | {"path": "top/hub"},
        "openssh": lambda: fixture("start_openssh")() | {"path": str(tmp_path / "top/hub")},
        "azure_files": lambda: fixture("share").connection() | {"path": "top/hub"},
    }[request.param]()


@pytest.fixture
def files(connect, settings):
    files = connect(settings)
    files.make_folder("in")
    return files


def test_content_comes_back_whole(files):
    for size in (0, 1, 32767, 32768, 32769, 9_000_001):
        content = random.Random(size).randbytes(size)
        put(files, "in/a.bin", content)
        assert get(files, "in/a.bin") == content
        assert files.stat("in/a.bin").size == size
    put(files, "in/a.bin", b"shorter")
    assert get(files, "in/a.bin") == b"shorter"


def test_a_listing_has_plain_files_only_and_agrees_with_stat(files):
    files.make_folder("in/done/2027")
    files.make_folder("in/done/2027")
    put(files, "in/b.csv", b"12")
    put(files, "in/a.csv", b"1")

    listed = files.list_files("in")

    assert [(file.name, file.size) for file in listed] == [("a.csv", 1), ("b.csv", 2)]
    assert listed == [files.stat("in/a.csv"), files.stat("/in//b.csv")] == files.list_files("./in/")
    assert abs(listed[0].modified - datetime.now(UTC)) < timedelta(minutes=1)
    assert files.stat("in/done") is None
    assert files.test(["in", "in/done"]) == ["Folder in: 2 files", "Folder in/done: 0 files"]
    assert files.test([]) == ["Folder .: 0 files"]


def test_the_version_follows_the_content(files, settings):
    put(files, "in/a", b"half")
    half = files.stat("in/a").version
    put(files, "in/a", b"half and the rest")
    whole = files.stat("in/a").version
    files.rename("in/a", "in/b")

    assert half != whole
    assert (files.stat("in/b").version == whole) == (settings["type"] != "azure_files")


def test_names_stay_as_they_are(files):
    for name in ("Größe 100%.csv", "a#b&c=d+e;.csv", "%2F%41", "-rf $(x) 'y'", "注文.xml", " a ", "dot."):
        put(files, f"in/{name}", name.encode())
        files.rename(f"in/{name}", name)
        assert (names(files), names(files, "in")) == ([name], [])
        assert get(files, name) == name.encode()
        files.delete(name)


def test_what_is_not_there(files):
    assert files.stat("in/gone") is None
    assert files.stat("nowhere/gone") is None
    files.delete("in/gone")
    files.delete("nowhere/gone")
    with pytest.raises(FileNotFoundError):
        get(files, "in/gone")
    put(files, "in/kept", b"kept")
    for overwrite in (False, True):
        with pytest.raises(FileNotFoundError):
            files.rename("in/gone", "in/kept", overwrite=overwrite)
    assert get(files, "in/kept") == b"kept"


def test_a_missing_folder_is_never_taken_for_a_missing_file(files):
    put(files, "in/a", b"a")
    for call in (
        lambda: files.list_files("nowhere"),
        lambda: files.test(["nowhere"]),
        lambda: put(files, "nowhere/a", b"a"),
        lambda: files.rename("in/a", "nowhere/a"),
        lambda: files.rename("in/a", "nowhere/a", overwrite=True),
    ):
        with pytest.raises(SetupError, match="partner: the folder 'nowhere' does not exist"):
            call()
    with pytest.raises(SetupError):
        files.make_folder("in/a")
    assert get(files, "in/a") == b"a"


def test_a_rename_replaces_only_when_asked(files):
    put(files, "in/new", b"today")
    put(files, "in/stock", b"yesterday")

    with pytest.raises(FileExistsError):
        files.rename("in/new", "in/stock")
    assert (get(files, "in/new"), get(files, "in/stock")) == (b"today", b"yesterday")

    files.rename("in/new", "in/stock", overwrite=True)
    assert (names(files, "in"), get(files, "in/stock")) == (["stock"], b"today")


def test_of_rival_renames_one_wins_and_nothing_is_lost(connect, settings, files):
    rivals = [files, connect(settings), connect(settings)]

    def wins(rival, path, target):
        try:
            rival.rename(path, target)
        except FileExistsError, FileNotFoundError:
            return False
        return True

    with ThreadPoolExecutor(3) as pool:
        for turn in range(10):
            own = [f"in/{turn}-{number}" for number in range(3)]
            for path in own:
                put(files, path, path.encode())
            published = list(pool.map(wins, rivals, own, [f"in/{turn}"] * 3))
            claimed = list(pool.map(wins, rivals, [f"in/{turn}"] * 3, [f"{path}.claim" for path in own]))
            assert (sum(published), sum(claimed)) == (1, 1)
    contents = [get(files, f"in/{name}") for name in names(files, "in")]
    assert len(contents) == len(set(contents)) == 30


def test_a_stream_of_the_wrong_length_is_not_cut_or_padded(files):
    for size in (4, 6):
        with pytest.raises(DataError, match=f"is not {size} bytes long"):
            files.upload("in/a", io.BytesIO(b"12345"), size)
    put(files, "in/a", b"fine")
    assert get(files, "in/a") == b"fine"


def test_a_file_that_grows_while_it_is_read_is_not_taken(connect, settings, files, tmp_path):
    put(files, "in/a", b"first half")

    class Meddling(io.BytesIO):
        def write(self, data):
            if self.tell() == 0 and settings["type"] == "folder":
                (tmp_path / "top/hub/in/a").write_bytes(b"first half, second half")
            elif self.tell() == 0:
                put(connect(settings), "in/a", b"first half, second half")
            return super().write(data)

    with pytest.raises(TransientError, match="changed while it was being read"):
        files.download("in/a", Meddling())


def test_no_path_leaves_the_folder(connect, settings, files):
    above = connect(settings, path=settings["path"].removesuffix("/hub"))
    put(above, "secret", b"secret")
    put(files, "a", b"a")
    for path in ("../secret", "in/../../secret", "..\\secret", "a\0b"):
        for call in (files.stat, files.delete, files.list_files, files.make_folder):
            with pytest.raises(DataError, match="outside"):
                call(path)
        with pytest.raises(DataError):
            put(files, path, b"x")
        with pytest.raises(DataError):
            files.rename("a", path, overwrite=True)
    assert get(above, "secret") == b"secret"


def test_it_works_again_after_closing(files):
    put(files, "a", b"a")
    files.close()
    files.close()
    assert get(files, "a") == b"a"
