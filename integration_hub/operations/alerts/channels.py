"""Hands notices to a webhook or a mail server."""

import logging
import smtplib
import ssl
from collections.abc import Sequence
from contextlib import closing, suppress
from contextvars import ContextVar
from email.message import EmailMessage
from typing import Any
from zoneinfo import ZoneInfo

import httpx

from integration_hub.config.alerts import Mail, Webhook
from integration_hub.connectors.secrets import Secrets
from integration_hub.errors import TransientError
from integration_hub.operations.alerts.formats import Bulletin
from integration_hub.operations.alerts.settings import alert_settings
from integration_hub.project import Project
from integration_hub.storage.store.alerts import Notice

_SECONDS = 10
_PORTS = {"starttls": 587, "tls": 465, "none": 25}

# httpx logs each request's address, and a webhook's is its secret.
_posting = ContextVar("posting", default=False)
logging.getLogger("httpx").addFilter(lambda _: not _posting.get())


def send(project: Project, name: str, notices: Sequence[Notice]) -> str | None:
    """Sends those that the channel wants, as one message. Returns what went wrong if only some got it."""
    settings = alert_settings(project, name)
    channel = settings.channels[name]
    wanted = [notice for notice in notices if notice.event == "test" or notice.kind in channel.kinds]
    if not wanted:
        return None
    bulletin = Bulletin(settings.name, wanted, ZoneInfo(project.definitions.hub.time_zone))
    try:
        trust = httpx.create_ssl_context()
        if channel.ca_file:
            trust = ssl.create_default_context(cafile=project.root / channel.ca_file)
        if isinstance(channel, Mail):
            return _mail(channel, bulletin.mail(channel), trust)
        _post(channel, getattr(bulletin, channel.type)(), trust)
    except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
        reason = Secrets(channel).hidden(str(error) or type(error).__name__).rstrip(".")
        raise TransientError(f"Channel {name} cannot be reached: {reason[:300]}.") from None
    return None


def _post(channel: Webhook, body: dict[str, Any], trust: ssl.SSLContext) -> None:
    url, token = channel.url.get_secret_value(), _posting.set(True)
    try:
        with httpx.stream("POST", url, json=body, verify=trust, timeout=_SECONDS) as answer:
            if not answer.is_success:  # Its body is left unread, as it may quote the address.
                raise OSError(f"it answered {answer.status_code}")
    finally:
        _posting.reset(token)


def _mail(channel: Mail, message: EmailMessage, trust: ssl.SSLContext) -> str | None:
    place = channel.host, channel.port or _PORTS[channel.security]
    server = (
        smtplib.SMTP_SSL(*place, timeout=_SECONDS, context=trust)
        if channel.security == "tls"
        else smtplib.SMTP(*place, timeout=_SECONDS)
    )
    with closing(server):
        if channel.security == "starttls":
            server.starttls(context=trust)
        if channel.user and channel.password:
            server.login(channel.user, channel.password.get_secret_value())
        refused = server.send_message(message)
        with suppress(OSError):  # The message has gone, whatever the server says now.
            server.quit()
    return f"The mail server refused {', '.join(refused)}. The others got the notice." if refused else None
