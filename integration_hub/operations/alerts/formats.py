"""Notices as each kind of channel takes them. A partner's text goes only where no markup is read."""

import html
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime, make_msgid
from typing import Any, NamedTuple

from integration_hub.config.alerts import Mail
from integration_hub.storage.store.alerts import Notice

# Teams takes about 28 KB in a card. Slack takes 3,000 characters in a block and about 13,000 in all.
_IN_FULL, _LONGEST_TEXT, _LONGEST_BLOCK = 8, 500, 1100
_WORDS = {
    "store": "cannot be reached",
    "daemon": "has stopped",
    "channel": "is failing",
    "error": "is failing",
    "held": "is held",
    "open": "needs a person",
    "backlog": "has a backlog",
    "silence": "is overdue",
    "warning": "has a warning",
}


class _Item(NamedTuple):
    title: str
    text: str
    link: str | None = None
    is_alert: bool = False


@dataclass(frozen=True)
class Bulletin:
    hub: str
    notices: Sequence[Notice]
    zone: tzinfo

    @property
    def title(self) -> str:
        first = _title(next((one for one in self.notices if one.event == "alert"), self.notices[0]))
        return f"{self.hub}: {first}" + f" (and {len(self.notices) - 1} more)" * (len(self.notices) > 1)

    def webhook(self) -> dict[str, Any]:
        notices = [
            one._asdict() | {"since": one.since.isoformat(), "at": one.at.isoformat()} for one in self.notices
        ]
        return {"hub": self.hub, "title": self.title, "notices": notices}

    def slack(self) -> dict[str, Any]:
        def escaped(text: str) -> str:
            return html.escape(text, quote=False)

        def plain(text: str) -> dict[str, Any]:
            # Escaping lengthens a text, and a cut must not halve an entity.
            fitted = re.sub(r"&\w*…$", "…", _cut(escaped(text), _LONGEST_BLOCK))
            return {"type": "plain_text", "text": fitted, "emoji": False}

        blocks: list[dict[str, Any]] = [{"type": "header", "text": plain(self.hub)}]
        for item in self._for_chat():
            blocks.append({"type": "section", "text": plain(f"{item.title}\n{item.text}")})
            if item.link:
                link = {"type": "mrkdwn", "text": f"<{escaped(item.link)}|Open>", "verbatim": True}
                blocks.append({"type": "context", "elements": [link]})
        unfurling = {"unfurl_links": False, "unfurl_media": False}
        return {"text": escaped(self.title), "mrkdwn": False, "blocks": blocks, **unfurling}

    def teams(self) -> dict[str, Any]:
        def plain(text: str, **style: object) -> dict[str, Any]:
            # Unlike a TextBlock, a run reads no Markdown. It still reads {{DATE(...)}}.
            run = {"type": "TextRun", "text": re.sub(r"\{(?=\{)", "{ ", text), **style}
            return {"type": "RichTextBlock", "inlines": [run]}

        body = [plain(self.hub, isSubtle=True)]
        for item in self._for_chat():
            colour = "Attention" if item.is_alert else "Default"
            body += [plain(item.title, weight="Bolder", color=colour) | {"separator": True}, plain(item.text)]
            if item.link:
                action = {"type": "Action.OpenUrl", "title": "Open", "url": item.link}
                body.append({"type": "ActionSet", "actions": [action]})
        card = {"type": "AdaptiveCard", "version": "1.4", "msteams": {"width": "Full"}, "body": body}
        attachment = {"contentType": "application/vnd.microsoft.card.adaptive", "content": card}
        return {"type": "message", "attachments": [attachment]}

    def mail(self, channel: Mail) -> EmailMessage:
        message = EmailMessage(SMTP)
        message["From"], message["To"] = channel.sender, ", ".join(channel.to)
        message["Subject"] = _inert(self.title)
        message["Date"] = format_datetime(datetime.now(UTC))
        message["Message-ID"] = make_msgid(domain=channel.sender.partition("@")[2])
        message["Auto-Submitted"] = "auto-generated"
        parts = ("\n".join(filter(None, item[:3])) for item in map(self._item, self.notices))
        message.set_content("\n\n".join(parts), cte="quoted-printable")
        return message

    def _for_chat(self) -> Iterator[_Item]:
        for item in map(self._item, self.notices[:_IN_FULL]):
            yield item._replace(text=_cut(item.text, _LONGEST_TEXT))
        if rest := self.notices[_IN_FULL:]:
            yield _Item(f"And {len(rest)} more", _cut("; ".join(map(_title, rest)), _LONGEST_BLOCK))

    def _item(self, notice: Notice) -> _Item:
        since, at = (
            f"{time.astimezone(self.zone):%a %Y-%m-%d %H:%M %Z}" for time in (notice.since, notice.at)
        )
        text = f"It lasted from {since} to {at}." if notice.event == "recovery" else _inert(notice.text)
        return _Item(_title(notice), text, notice.link, notice.event == "alert")


def _title(notice: Notice) -> str:
    if notice.event == "test":
        return "Test"
    if notice.event == "recovery":
        return f"Recovered: {notice.subject} ({notice.kind})"
    return f"Alert: {notice.subject} {_WORDS[notice.kind]}"


def _inert(text: str) -> str:
    """One line, with nothing that reorders letters, and no address that a reader's program would link."""
    shown = "".join(c for c in " ".join(text.split()) if unicodedata.category(c) not in ("Cc", "Cf", "Cs"))
    return re.sub(r":(?=//)|(?<=www)\.|(?<=mailto):|\\(?=\\)", r"[\g<0>]", shown, flags=re.IGNORECASE)


def _cut(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 1]}…"
