import os

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from integration_hub.connectors.files.paths import native, portable
from integration_hub_tests.connectors.files.conftest import get, names

pytestmark = pytest.mark.slow


@given(st.binary())
@example("\uf7e4".encode() + b"\xe4")
def test_any_name_becomes_valid_text_and_back(name):
    stored = portable(name.decode(errors="surrogateescape")).encode()
    assert native(stored.decode()).encode(errors="surrogateescape") == name


@pytest.mark.parametrize("kind", ["folder", "openssh"])
def test_a_name_that_is_not_utf8_is_a_file_like_any_other(request, connect, tmp_path, kind):
    folder = tmp_path / "in"
    folder.mkdir()
    (folder / "a.csv").write_bytes(b"a")
    (folder / os.fsdecode("März.csv".encode("latin-1"))).write_bytes(b"march")
    settings = {"type": "folder"} if kind == "folder" else request.getfixturevalue("start_openssh")()
    files = connect(settings, path=str(folder))

    assert names(files) == ["M\uf7e4rz.csv", "a.csv"]
    files.rename("M\uf7e4rz.csv", "M\uf7e4rz.done")
    assert get(files, "M\uf7e4rz.done") == b"march"
    assert (folder / os.fsdecode(b"M\xe4rz.done")).exists()
