import json
import logging
import re
import ssl
import subprocess
from datetime import UTC, datetime

import pytest
from aiosmtpd.smtp import AuthResult

from integration_hub.errors import HubError
from integration_hub.operations.alerts.channels import send
from integration_hub.storage.store.alerts import Notice
from integration_hub_tests.operations.listeners import TOKEN, mail_server
from integration_hub_tests.projects import write_project

HOSTILE = (
    "Größe <!channel> <at>Everyone</at> [pay](https://evil.example) <https://evil.example|bank>"
    " www.evil.example {{DATE(2027-01-01T00:00:00Z)}} \u202e\x00\r\nBcc: thief@evil.example\r\n.\r\n"
)
MAIL = {"type": "email", "host": "127.0.0.1", "from": "hub@example.com", "to": ["a@example.com"]}


def tell(hub, name, text=HOSTILE, count=1):
    now = datetime.now(UTC)
    notice = Notice("alert", "k", "route orders", "open", text, "https://hub.example/console/", now, now)
    with hub.open() as project:
        return send(project, name, [notice] * count)


def parts(value):
    if isinstance(value, dict):
        yield value
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from parts(each)


def test_a_partners_text_stays_text_in_slack_and_teams(hub, hook):
    hook.add(hub, slack="slack", teams="teams")
    for name, kind, markup in (("slack", "plain_text", r"<"), ("teams", "TextRun", r"\{\{")):
        tell(hub, name)
        [body] = hook.bodies[name]
        [part] = [each for each in parts(body) if "evil" in str(each.get("text", [])) and "type" in each][-1:]
        assert part["type"] == kind
        assert "Größe" in part["text"]
        assert not re.search(rf"{markup}|://|www\.|[\u202e\x00\r]", part["text"])
        assert json.dumps(body).count("Bcc") == 1
        assert "https://hub.example/console/" in json.dumps(body)
    card = hook.bodies["teams"][0]["attachments"][0]
    assert card["contentType"] == "application/vnd.microsoft.card.adaptive"
    assert card["content"]["type"] == "AdaptiveCard"


@pytest.mark.parametrize("letter", ["&", "\U0001f600"])
def test_a_storm_fits_each_services_limits(hub, hook, letter):
    hook.add(hub, slack="slack", teams="teams")
    for name in ("slack", "teams"):
        tell(hub, name, letter * 5000, count=50)
    assert len(json.dumps(hook.bodies["teams"][0], ensure_ascii=False).encode()) < 28_000
    blocks = hook.bodies["slack"][0]["blocks"]
    texts = [each["text"] for each in parts(blocks) if isinstance(each.get("text"), str)]
    assert len(blocks) <= 50
    assert max(map(len, texts)) <= 3000
    assert sum(map(len, texts)) < 12_000
    assert not re.search("&(?!amp;)", "".join(texts))


def test_a_webhooks_address_is_never_shown(hub, hook, caplog):
    caplog.set_level(logging.DEBUG)
    hook.add(hub, ops="webhook")
    tell(hub, "ops")
    hook.down.add("ops")
    shown = []
    for address in (None, f"http://chat.example/{TOKEN}", f"chat.example/{TOKEN}", f"https://[/{TOKEN}"):
        write_project(hub.root, {}, address and {"HOOK_ops": address})
        with pytest.raises(HubError) as error:
            tell(hub, "ops")
        shown.append(str(error.value))
    assert "503" in shown[0]
    assert "Use https" in shown[1]
    assert TOKEN not in "".join(shown) + caplog.text
    hub.change("hub", alerts={"channels": {"ops": {"type": "slack", "url": f"https://chat.example/{TOKEN}"}}})
    with pytest.raises(HubError, match="env") as error:
        hub.open()
    assert TOKEN not in str(error.value)


def test_a_partners_text_makes_no_header_or_recipient(hub):
    with mail_server() as (port, mails):
        hub.change("hub", alerts={"channels": {"mail": MAIL | {"port": port, "security": "none"}}})
        tell(hub, "mail")
    [(recipients, mail)] = mails
    assert (recipients, mail["Bcc"], mail.get_content_type()) == (["a@example.com"], None, "text/plain")
    assert mail["Subject"] == "Integration Hub: Alert: route orders needs a person"
    assert "Größe <!channel>" in mail.get_content()
    assert "https://evil" not in mail.get_content()


@pytest.mark.filterwarnings("ignore:Session.login_data is deprecated")
def test_a_password_goes_only_to_a_server_that_is_trusted(hub):
    key, certificate = hub.root / "key.pem", hub.root / "ca.pem"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=mail"
    more = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*request.split(), *more], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    seen = []

    def authenticator(server, session, envelope, mechanism, given):
        seen.append(given.password)
        return AuthResult(success=True)

    with mail_server(tls_context=tls, authenticator=authenticator) as (port, mails):
        channel = MAIL | {"port": port, "user": "hub", "password": {"env": "MAIL_PASSWORD"}}
        write_project(hub.root, {}, {"MAIL_PASSWORD": "open sesame"})
        hub.change("hub", alerts={"channels": {"any": channel, "ours": channel | {"ca_file": "ca.pem"}}})
        with pytest.raises(HubError, match="certificate"):
            tell(hub, "any")
        assert seen == []
        tell(hub, "ours")
    assert (seen, len(mails)) == ([b"open sesame"], 1)
