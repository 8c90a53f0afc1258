import random
import socket
import subprocess

import asyncssh
import pytest
from pydantic import ValidationError

from integration_hub.errors import SetupError, TransientError, UnknownOutcomeError
from integration_hub_tests.connectors.files.conftest import get, names, put
from integration_hub_tests.openssh import keygen

CONTENT = random.Random(1).randbytes(300_000)


@pytest.fixture
def files(connect, sftp_server):
    return connect(sftp_server.connection())


def fingerprint(public_key):
    return asyncssh.import_public_key(public_key).get_fingerprint()


def test_a_write_refused_early_in_a_long_upload_fails_it(files, sftp_server):
    sftp_server.faults.fail_writes = 1
    with pytest.raises(TransientError, match="No space left"):
        put(files, "a", CONTENT * 10)
    put(files, "a", CONTENT)
    assert get(files, "a") == CONTENT


@pytest.mark.parametrize("fault", ["fail_writes", "fail_syncs", "fail_closes"])
def test_a_refused_write_fails_the_upload_though_the_size_is_right(files, sftp_server, fault):
    setattr(sftp_server.faults, fault, 1)
    with pytest.raises(TransientError, match=r"could not write 'a': the server answered"):
        put(files, "a", CONTENT)
    assert files.stat("a").size == len(CONTENT)

    put(files, "a", CONTENT)
    assert (sftp_server.folder / "a").read_bytes() == CONTENT


def test_writes_that_openssh_refuses_are_noticed(connect, start_openssh):
    with pytest.raises(SetupError, match="Permission denied"):
        put(connect(start_openssh(refuse="write")), "a", CONTENT)


def test_a_cut_transfer_fails_and_the_next_call_connects_again(files, sftp_server):
    for transfer in (lambda: put(files, "a", CONTENT), lambda: get(files, "a")):
        sftp_server.faults.drop_at_byte = 100_000
        with pytest.raises(TransientError):
            transfer()
        put(files, "a", CONTENT)
    assert get(files, "a") == CONTENT


@pytest.mark.parametrize("size", [0, 100, 400_000])
def test_a_wrongly_stated_size_never_passes_for_the_whole_file(files, sftp_server, size):
    put(files, "a", CONTENT)
    sftp_server.faults.stated_size = size
    with pytest.raises(TransientError, match="changed while"):
        get(files, "a")
    with pytest.raises(TransientError, match=f"has {size} bytes, not 3"):
        put(files, "b", b"abc")


def test_short_reads_leave_no_gaps(files, sftp_server):
    put(files, "a", CONTENT)
    sftp_server.faults.max_read = 10_000
    assert get(files, "a") == CONTENT


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(("fault", "left"), [("drop_before_rename", "a"), ("drop_after_rename", "b")])
def test_a_rename_with_no_answer_has_an_unknown_outcome(files, sftp_server, fault, left, overwrite):
    put(files, "a", b"a")
    setattr(sftp_server.faults, fault, 1)
    with pytest.raises(UnknownOutcomeError):
        files.rename("a", "b", overwrite=overwrite)
    assert names(files) == [left]


@pytest.mark.parametrize("server", ["stand-in", "openssh"])
def test_overwriting_without_posix_rename(request, connect, sftp_server, tmp_path, server):
    sftp_server.faults.no_posix_rename = True
    settings = sftp_server.connection()
    if server == "openssh":
        settings = request.getfixturevalue("start_openssh")(refuse="posix-rename,fsync")
        settings["path"] = str(sftp_server.folder)
    files = connect(settings)
    for content in (b"yesterday", b"today"):
        put(files, "new", content)
        files.rename("new", "stock", overwrite=True)
        assert (names(files), get(files, "stock")) == (["stock"], content)


def test_the_old_file_stays_where_no_rename_is_allowed(connect, start_openssh):
    files = connect(start_openssh(refuse="posix-rename,rename"))
    put(files, "stock", b"yesterday")
    put(files, "new", b"today")
    with pytest.raises(SetupError):
        files.rename("new", "stock", overwrite=True)
    assert get(files, "stock") == b"yesterday"


def test_a_server_whose_rename_overwrites_is_not_let_to(files, sftp_server):
    sftp_server.faults.rename_overwrites = True
    put(files, "a", b"a")
    put(files, "b", b"b")
    with pytest.raises(FileExistsError):
        files.rename("a", "b")
    assert get(files, "b") == b"b"


def test_a_read_only_server_can_be_read(files, sftp_server):
    files.make_folder("in")
    put(files, "in/a", b"a")
    sftp_server.faults.read_only = True
    files.make_folder("in")
    assert (names(files, "in"), get(files, "in/a")) == (["a"], b"a")
    for change in (
        lambda: files.delete("in/a"),
        lambda: files.rename("in/a", "b"),
        lambda: put(files, "b", b""),
    ):
        with pytest.raises(SetupError, match="Permission denied"):
            change()


def test_a_long_listing_is_whole(connect, start_openssh, tmp_path):
    expected = [f"{number:04}.csv" for number in range(1000)]
    for name in expected:
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to(tmp_path / expected[0])
    assert names(connect(start_openssh(), path=str(tmp_path))) == expected


def test_an_unknown_or_changed_host_key_is_refused_with_its_fingerprint(connect, sftp_server):
    other = asyncssh.generate_private_key("ssh-ed25519").export_public_key().decode()
    for pinned, problem in (
        ([], "not known yet"),
        (other, "not the one"),
        (fingerprint(other), "not the one"),
    ):
        with pytest.raises(SetupError, match=problem) as caught:
            connect(sftp_server.connection(), host_key=pinned).test([])
        assert fingerprint(sftp_server.host_key) in str(caught.value)
        assert str(caught.value).endswith(f"host_key: {sftp_server.host_key}")


@pytest.mark.slow
def test_any_of_a_servers_host_keys_can_be_pinned_in_any_usual_form(connect, start_openssh):
    settings = start_openssh(host_keys=("ed25519", "ecdsa", "rsa"))
    for key in settings["host_key"]:
        for form in (key, f"[sftp.example.com]:2222 {key}", f"256 {fingerprint(key)} host (KEY)"):
            assert connect(settings, host_key=form).stat("nothing") is None
    with pytest.raises(ValidationError, match="public key"):
        connect(settings, host_key="MD5:00:11")


def test_a_server_with_no_algorithm_in_common_is_explained(connect, start_openssh):
    settings = start_openssh(config=["Ciphers chacha20-poly1305@openssh.com"])
    with pytest.raises(SetupError, match="no SSH algorithm"):
        connect(settings).test([])


@pytest.mark.slow
def test_private_keys_as_people_save_them(connect, start_openssh, tmp_path):
    pairs = [
        keygen(tmp_path / "ed"),
        keygen(tmp_path / "ec", "ecdsa"),
        keygen(tmp_path / "pem", "rsa", "-b", "2048", "-m", "PEM"),
        keygen(tmp_path / "pkcs8", "rsa", "-b", "2048", "-m", "PKCS8"),
    ]
    (tmp_path / "allowed").write_text("".join(public for _, public in pairs))
    settings = start_openssh(config=[f"AuthorizedKeysFile {tmp_path / 'allowed'}"])
    keys = [private for private, _ in pairs]
    for key in (*keys, keys[0].replace("\n", "\\n"), keys[0].replace("\n", "\r\n")):
        assert connect(settings, private_key=key).stat("nothing") is None

    subprocess.run(["ssh-keygen", "-qp", "-a", "1", "-N", "phrase", "-f", tmp_path / "ed"], check=True)
    locked = (tmp_path / "ed").read_text()
    assert connect(settings, private_key=locked, passphrase="phrase").stat("nothing") is None
    for wrong in (
        {"private_key": locked},
        {"private_key": locked, "passphrase": "x"},
        {"private_key": "id_rsa"},
    ):
        with pytest.raises(SetupError, match="private_key cannot be read"):
            connect(settings, **wrong).test([])


def test_sign_in(connect, sftp_server, caplog):
    caplog.set_level("DEBUG", "paramiko")
    settings = sftp_server.connection()
    assert connect(settings, password=None, private_key=sftp_server.private_key).test([])
    with pytest.raises(SetupError, match="refused the password of user hub") as caught:
        connect(settings, password="hunter2").test([])
    assert "hunter2" not in f"{caught.value} {caplog.text}"
    with pytest.raises(ValidationError, match="private_key or password"):
        connect(settings, password=None)


@pytest.mark.slow
def test_a_server_that_is_slow_silent_or_down_is_transient(connect, sftp_server):
    files = connect(sftp_server.connection(), timeout=1)
    files.test([])
    sftp_server.faults.delay = 60
    with pytest.raises(TransientError, match="no answer came in time"):
        files.stat("a")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        files = connect(sftp_server.connection(), port=silent.getsockname()[1], timeout=0.2)
        with pytest.raises(TransientError):
            files.test([])
    with pytest.raises(TransientError, match="refused"):
        files.test([])
