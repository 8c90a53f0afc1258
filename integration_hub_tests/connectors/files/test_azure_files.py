import io
import traceback

import pytest
from pydantic import ValidationError

from integration_hub.errors import DataError, SetupError, TransientError, UnknownOutcomeError
from integration_hub.sandbox.azure_files import AzureFilesServer
from integration_hub_tests.connectors.entra import TOKEN, Entra, private_tls
from integration_hub_tests.connectors.files.conftest import get, names, put


@pytest.fixture
def files(connect, share):
    return connect(share.connection())


def by_url(share):
    return {"type": "azure_files", "share": "exchange", "url": share.url}


def test_a_file_being_filled_has_its_full_size_but_a_changing_version(files, connect, share):
    watcher, seen = connect(share.connection()), []

    class Watched(io.BytesIO):
        def read(self, size):
            seen.append(watcher.stat("a"))
            return super().read(size)

    files.upload("a", Watched(b"x" * 5_000_000), 5_000_000)

    assert [file.size for file in seen] == [5_000_000] * 3
    assert len({file.version for file in seen}) == 3


@pytest.mark.slow
def test_a_file_of_zeros_is_no_finished_upload(files, share):
    share.faults.drop_before_range = 99
    with pytest.raises(TransientError):
        put(files, "a", b"abc")
    assert share.files() == {"a": b"\0\0\0"}


@pytest.mark.slow
def test_a_hiccup_does_not_fail_a_transfer(files, share):
    share.faults.throttle = share.faults.drop_before_range = 1
    put(files, "a", b"abcdef")
    share.faults.throttle = 1
    assert get(files, "a") == b"abcdef"


def test_a_download_that_is_cut_is_never_taken_as_whole(files, share):
    share.write("a", b"abcdef")
    share.faults.cut_downloads = 1
    with pytest.raises(TransientError):
        get(files, "a")


def test_a_file_replaced_between_ranges_is_not_spliced(files, share):
    share.write("a", b"1" * 5_000_000)

    class Meddling(io.BytesIO):
        def write(self, data):
            share.write("a", b"2" * 5_000_000)

    with pytest.raises(TransientError, match="changed while"):
        files.download("a", Meddling())


@pytest.mark.parametrize(("fault", "left"), [("drop_before_rename", "a"), ("drop_after_rename", "b")])
def test_a_rename_with_no_answer_has_an_unknown_outcome(files, share, fault, left):
    share.write("a", b"a")
    setattr(share.faults, fault, 1)
    with pytest.raises(UnknownOutcomeError):
        files.rename("a", "b")
    assert share.files() == {left: b"a"}


def test_a_delete_with_no_answer_is_not_repeated(files, share):
    share.write("a", b"a")
    share.faults.drop_after_delete = 1
    with pytest.raises(UnknownOutcomeError):
        files.delete("a")
    assert [request.method for request in share.requests] == ["DELETE"]


@pytest.mark.parametrize("name", ["stock?.csv", "12:30.csv", "in\\a", "x" * 256])
def test_a_name_that_the_share_cannot_hold_is_refused_not_cut(files, share, name):
    share.write("a", b"a")
    with pytest.raises(DataError, match="cannot hold"):
        files.rename("a", name, overwrite=True)
    assert share.files() == {"a": b"a"}


def test_names_that_differ_in_case_are_one_file(files, share):
    share.write("a", b"a")
    share.write("Stock.csv", b"old")
    with pytest.raises(FileExistsError):
        files.rename("a", "STOCK.CSV")


def test_every_page_is_listed(files, share):
    share.faults.page_size = 2
    for name in "abcde":
        share.write(f"in/{name}", b"")
    assert names(files, "in") == list("abcde")


def test_a_file_open_over_smb_is_tried_later(files, share):
    share.write("a", b"a")
    share.faults.sharing_violations = 1
    with pytest.raises(TransientError, match="SharingViolation"):
        files.rename("a", "b")


def test_a_read_only_share_can_be_read(files, share):
    share.write("in/a", b"a")
    share.faults.read_only = True
    files.make_folder("in")
    assert get(files, "in/a") == b"a"
    with pytest.raises(SetupError, match="AuthorizationPermissionMismatch"):
        files.delete("in/a")


def test_a_missing_share_is_never_taken_for_a_missing_file(connect, share):
    files = connect(share.connection(), share="other")
    for call in (files.stat, files.delete, files.list_files, files.make_folder):
        with pytest.raises(SetupError, match="the share 'other' does not exist"):
            call("a")


def test_key_and_sas(connect, share):
    for number, way in enumerate([{"key": share.key}, {"sas": share.sas}, {"sas": f"?{share.sas}"}]):
        files = connect(by_url(share) | way)
        put(files, "new", b"a")
        files.rename("new", str(number))
    assert list(share.files()) == ["0", "1", "2"]
    for wrong in ({"key": "d3Jvbmc="}, {"key": "not base64!"}, {"sas": "sv=1&sig=wrong"}):
        with pytest.raises(SetupError, match="access was refused"):
            connect(by_url(share) | wrong).test([])
    with pytest.raises(SetupError, match="malformed"):
        connect(share.connection(), connection_string="nonsense").test([])


def test_settings_take_one_way_to_sign_in(connect, share):
    for wrong in (
        by_url(share),
        by_url(share) | {"key": "k", "sas": "s"},
        share.connection() | by_url(share),
    ):
        with pytest.raises(ValidationError, match="give either"):
            connect(wrong)
    with pytest.raises(ValidationError, match="must not hold a signature"):
        connect(by_url(share), url=f"{share.url}?{share.sas}", key="k")


@pytest.mark.slow
def test_the_signature_shows_in_no_log_or_error(connect, share, caplog):
    caplog.set_level("DEBUG")
    files = connect(by_url(share), sas=share.sas)
    put(files, "a", b"a")
    files.rename("a", "b")
    share.close()
    with pytest.raises(TransientError) as caught:
        files.stat("b")
    shown = caplog.text + "".join(traceback.format_exception(caught.value)) + repr(caught.value.__context__)
    assert "comp=rename" in shown
    assert share.sas.partition("sig=")[2] not in shown


def test_a_slow_share_times_out(connect, share):
    share.faults.delay = 1
    with pytest.raises(UnknownOutcomeError, match="timed out"):
        connect(share.connection(), timeout=0.1).rename("a", "b")


@pytest.mark.slow
def test_entra_id_over_tls_with_a_private_ca(connect, tmp_path):
    tls = private_tls(tmp_path)
    with AzureFilesServer(tls=tls) as share, Entra(tls=tls) as entra:
        share.tokens.add(TOKEN)
        settings = by_url(share) | {"ca_file": "ca.pem", "auth": entra.auth()}
        files = connect(settings)
        put(files, "a", b"a")
        files.rename("a", "b")
        assert (share.files(), entra.scope) == ({"b": b"a"}, "https://storage.azure.com/.default")

        with pytest.raises(SetupError, match="AADSTS7000215"):
            connect(settings, auth=entra.auth("wrong")).test([])
        with pytest.raises(SetupError, match="certificate is not trusted"):
            connect(share.connection()).test([])
        with pytest.raises(SetupError, match=r"ca_file 'other\.pem' does not exist"):
            connect(settings, ca_file="other.pem").test([])
        entra.close()
        with pytest.raises(TransientError, match="could not sign in"):
            connect(settings).test([])


def test_plain_http_to_another_machine_is_refused(connect):
    text = "AccountName=erp;AccountKey=a2V5;DefaultEndpointsProtocol=http;EndpointSuffix=invalid"
    for settings in ({"connection_string": text}, {"url": "HTTP://erp.invalid", "sas": "sig=a"}):
        with pytest.raises(SetupError, match="Use https"):
            names(connect({"type": "azure_files", "share": "exchange"} | settings))


def test_a_ca_file_without_a_certificate_is_no_outage(connect, share, tmp_path):
    (tmp_path / "ca.pem").write_text("ca.pem")
    with pytest.raises(SetupError, match="holds no certificate"):
        names(connect(share.connection(), ca_file="ca.pem"))


def test_a_malformed_address_is_shown_without_its_signature(connect, share):
    text = "FileEndpoint=https:///share?sig=hunter2;SharedAccessSignature=sig=hunter2"
    with pytest.raises(SetupError, match="Invalid URL") as caught:
        names(connect(share.connection(), connection_string=text))
    assert "hunter2" not in str(caught.value)
