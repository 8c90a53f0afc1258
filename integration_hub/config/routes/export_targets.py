"""Where an export's payload goes: a file, a queue or topic, or a web API."""

import re
from datetime import UTC, datetime
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from integration_hub.config.base import Model
from integration_hub.config.mapping.conditions import Condition
from integration_hub.config.mapping.patterns import format_instant
from integration_hub.config.routes.base import Folder

Kind = Literal["file", "queue", "http"]

PLACEHOLDER = re.compile(r"\{([^{}:]+)(?::([1-9]))?\}")  # The digit pads with zeros.
UNFIT_FOR_A_NAME = re.compile(r'[/\\:*?"<>|\x00-\x1f]')
PARTNER_ID = "partner_id"

_RESPONSE_SETTINGS = {"error_when", "retry_when", "ignore_errors"}
_SETTINGS: dict[Kind, set[str]] = {
    "file": {"file", "folder", "date_format", "upload"},
    "queue": {"queue", "topic", "subject", "date_format", "each"},
    "http": {"path", "method", "each", "partner_id", "update", "delete"} | _RESPONSE_SETTINGS,
}


def placeholders(*templates: str | None) -> list[str]:
    return [match[1] for template in templates for match in PLACEHOLDER.finditer(template or "")]


def _plain_name(name: str) -> str:
    if UNFIT_FOR_A_NAME.search(PLACEHOLDER.sub("x", name)) or not name.strip("."):
        raise ValueError('a file name cannot hold / \\ : * ? " < > or |.')
    return name


def _date_format(pattern: str) -> str:
    _plain_name(format_instant(pattern, datetime(2000, 1, 1, tzinfo=UTC)))
    return pattern


def split_response_path(path: str) -> list[str]:
    """Return the keys and list indexes that lead from the top of a response's JSON to `path`."""
    return [key for key in path.split("/") if key]


def _validate_response_condition(condition: Condition) -> Condition:
    for _, test in condition.tests():
        if not test.from_ or test.reads_message or re.search(r"[\[\]*]|^\$\.|\.\.", test.from_):
            raise ValueError("a test of a response needs from, with a path of keys such as /errors/0/code.")
    return condition


ResponseCondition = Annotated[Condition, AfterValidator(_validate_response_condition)]


class Call(Model):
    method: Literal["POST", "PUT", "PATCH", "DELETE"]  # The request's method.
    path: str  # Under the connection's url. It may have {partner_id}.


class Deliver(Model):
    # Sends nothing when there are no rows. That is the default, except in a full run.
    skip_empty: bool | None = None
    folder: Folder = "."  # The file's folder.
    # Its name, which may have %d, {company}, {counter} and parameters.
    file: Annotated[str, Field(min_length=1, max_length=150), AfterValidator(_plain_name)] | None = None
    # The date pattern for %d.
    date_format: Annotated[str, Field(min_length=1), AfterValidator(_date_format)] = "yyyyMMdd_HHmmss"
    # With direct, the file is written under its final name, for a server that takes it when it is closed.
    upload: Literal["rename", "direct"] = "rename"
    queue: str | None = None  # A Service Bus queue.
    topic: str | None = None  # A Service Bus topic.
    subject: str | None = None  # The message's subject.
    each: bool = False  # One message or request for each document.
    path: str | None = None  # For HTTP: under the connection's url.
    method: Literal["POST", "PUT", "PATCH"] = "POST"  # The request's method.
    partner_id: str | None = None  # Where the answer has the partner's id: a path in its JSON, or location.
    update: Call | None = None  # The call for a document that the partner has already.
    delete: Call | None = None  # The call for a deleted document.
    error_when: ResponseCondition | None = None  # A 2xx response that matches this is a refusal.
    retry_when: ResponseCondition | None = None  # A response that matches this is retried, like a 429.
    ignore_errors: bool = False  # Accepts a 2xx response even if its JSON has errors or userErrors.

    @property
    def kind(self) -> Kind:
        return "file" if self.file else "http" if self.path is not None else "queue"

    @property
    def place(self) -> str:
        """The folder, queue, topic or path."""
        return self.folder if self.file else self.queue or self.topic or self.path or ""

    @property
    def name(self) -> str:
        """The file's name or the message's subject."""
        return self.file or self.subject or ""

    @property
    def paths(self) -> list[str]:
        return [call.path for call in (self, self.update, self.delete) if call and call.path]

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum([bool(self.file), bool(self.queue), bool(self.topic), self.path is not None]) != 1:
            raise ValueError("give one of file, queue, topic and path.")
        own = _SETTINGS[self.kind] | {"skip_empty"}
        if stray := sorted(self.model_fields_set - own):
            raise ValueError(
                f"{stray[0]} does not go with this target, which takes {', '.join(sorted(own))}."
            )
        if (self.partner_id or self.update or self.delete) and not self.each:
            raise ValueError("partner_id, update and delete are about single documents. Add each: true.")
        if PARTNER_ID in placeholders(self.path):
            raise ValueError("a new document has no {partner_id} yet. Use it in update and delete.")
        if PARTNER_ID in placeholders(*self.paths) and not self.partner_id:
            raise ValueError("say where the answer has the partner's id, as in partner_id: /id.")
        return self
