"""Several writes as one transaction, in the two forms of `$batch`."""

import email
import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import httpx
import msgspec

from integration_hub.connectors.http.answer import Answer


@dataclass(frozen=True)
class Operation:
    method: str
    url: httpx.URL
    body: Mapping[str, Any] | None = None
    headers: Mapping[str, str] = field(default_factory=dict)

    @property
    def content(self) -> bytes:
        return b"" if self.body is None else msgspec.json.encode(self.body)

    @property
    def all_headers(self) -> dict[str, str]:
        return {"Content-Type": "application/json", **self.headers}


def json_batch(operations: Sequence[Operation], base: httpx.URL) -> tuple[dict[str, str], bytes]:
    requests = [
        {
            "id": str(number),
            "method": operation.method,
            "url": operation.url.raw_path.removeprefix(base.raw_path).decode(),
            "headers": operation.all_headers,
            **({} if operation.body is None else {"body": operation.body}),
        }
        for number, operation in enumerate(operations, 1)
    ]
    headers = {"Content-Type": "application/json", "Isolation": "snapshot"}
    return headers, msgspec.json.encode({"requests": requests})


def multipart_batch(operations: Sequence[Operation], *, full_urls: bool) -> tuple[dict[str, str], bytes]:
    batch, changeset = f"batch_{uuid.uuid4()}", f"changeset_{uuid.uuid4()}"
    lines = [f"--{batch}", f"Content-Type: multipart/mixed; boundary={changeset}", ""]
    for number, operation in enumerate(operations, 1):
        lines += [f"--{changeset}", "Content-Type: application/http", "Content-Transfer-Encoding: binary"]
        lines += [f"Content-ID: {number}", ""]
        lines += [
            f"{operation.method} {operation.url if full_urls else operation.url.raw_path.decode()} HTTP/1.1"
        ]
        lines += [f"{name}: {value}" for name, value in operation.all_headers.items()]
        lines += ["", operation.content.decode()]
    lines += [f"--{changeset}--", f"--{batch}--", ""]
    return {"Content-Type": f"multipart/mixed; boundary={batch}"}, "\r\n".join(lines).encode()


class _Part(msgspec.Struct):
    status: int
    id: str | None = None
    headers: dict[str, str] = {}
    body: msgspec.Raw = msgspec.Raw()


class _Parts(msgspec.Struct):
    responses: list[_Part]


def parts(answer: Answer) -> list[Answer]:
    """The answers inside a batch's, in the order of the requests. Raises ValueError if they are garbled."""
    content_type = answer.headers.get("Content-Type", "")
    numbered: list[tuple[str | None, Answer]] = []
    if content_type.lower().startswith("multipart/"):
        message = email.message_from_bytes(f"Content-Type: {content_type}\r\n\r\n".encode() + answer.content)
        for part in message.walk():
            if isinstance(payload := part.get_payload(decode=True), bytes):
                inner = _http_answer(payload)
                numbered.append((str(part.get("Content-ID", "")) or inner.headers.get("Content-ID"), inner))
    else:
        for item in msgspec.json.decode(answer.content, type=_Parts).responses:
            numbered.append(
                (item.id, Answer(item.status, httpx.Headers(item.headers, "utf-8"), bytes(item.body)))
            )
    if all(number and number.isdecimal() for number, _ in numbered):
        numbered.sort(key=lambda pair: int(pair[0] or 0))
    return [inner for _, inner in numbered]


def _http_answer(payload: bytes) -> Answer:
    head, *body = re.split(rb"\r?\n\r?\n", payload.lstrip(), maxsplit=1)
    first, _, headers = head.partition(b"\n")
    if not (status := re.match(rb"HTTP/\S+ (\d{3})", first)):
        raise ValueError("a part has no status")
    fields = email.message_from_string(headers.decode(errors="replace")).items()
    return Answer(int(status[1]), httpx.Headers(fields, encoding="utf-8"), b"".join(body))
