"""The templates, and how they spell times, sizes and addresses. Everything is escaped."""

from datetime import UTC, datetime
from urllib.parse import urlencode

import jinja2
from babel.dates import format_timedelta
from jinja2.runtime import Context

from integration_hub.wording import counted

BASE = "/console"


def _url(path: str, /, **query: object) -> str:
    given = {name: value for name, value in query.items() if value not in (None, "", (), [])}
    return f"{BASE}{path}?{urlencode(given, doseq=True)}".rstrip("?")


@jinja2.pass_context
def _local(context: Context, instant: datetime) -> str:
    return f"{instant.astimezone(context['visit'].zone):%Y-%m-%d %H:%M:%S}"


def _age(instant: datetime) -> str:
    return format_timedelta(datetime.now(UTC) - instant, threshold=1.5, format="short", locale="en")


def _size(count: int) -> str:
    for unit, size in (("GB", 1 << 30), ("MB", 1 << 20), ("KB", 1 << 10)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count} bytes"


def _shown(value: object) -> object:
    # A lone surrogate, as from a file name that is not UTF-8, could not be sent.
    if type(value) is str and not value.isascii():
        return value.encode(errors="backslashreplace").decode()
    return "" if value is None else value


templates = jinja2.Environment(
    loader=jinja2.PackageLoader("integration_hub.web.console"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    finalize=_shown,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.globals["url"] = _url
templates.filters.update(local=_local, age=_age, size=_size, counted=counted, number="{:,}".format)
