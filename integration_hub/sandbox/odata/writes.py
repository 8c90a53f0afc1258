"""A stand-in's writes: single requests, batches, and the faults around a commit."""

import email
import json
import re
import sqlite3
import threading
import uuid
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from email.message import Message
from random import Random
from typing import Any

from integration_hub.sandbox.distributor import Books, Row, RuleError
from integration_hub.sandbox.http import HangUp, Request, Response
from integration_hub.sandbox.odata.server import ErpServer, Target, json_response
from integration_hub.sandbox.odata.tables import etag_sql
from integration_hub.sandbox.odata.views import RefusalError, View, bad_request


def json_body(request: Request) -> dict[str, Any]:
    try:
        body = json.loads(request.body or b"{}", parse_float=Decimal)
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise bad_request("The body is not a JSON object.")
    return body


def http_headers(given: Mapping[str, str]) -> Message:
    headers = Message()
    for name, value in given.items():
        headers[name] = value
    return headers


class WritableServer(ErpServer):
    deep_insert = True
    stale_status = 412
    batch_status = 200
    content_id_inside = False  # Among a part's HTTP headers, and not its MIME headers.

    def _write(self, request: Request, company: str | None) -> Response:
        if self.faults.spend("drop_before_commit"):
            if self.faults.commit_after_drop is not None:
                late = threading.Timer(self.faults.commit_after_drop, self._commit, (request, company))
                late.daemon = True
                late.start()
            raise HangUp
        response = self._commit(request, company)
        if self.faults.spend("drop_after_commit"):
            raise HangUp
        return self._gateway_error() if self.faults.spend("fail_after_commit") else response

    def _commit(self, request: Request, company: str | None) -> Response:
        with self._writing, self._database() as db:
            db.execute("begin immediate")
            if request.path == f"{self.root}/$batch":
                response = self._batch(db, request, company)
            else:
                response = self._try(db, request, company)
                if response.status >= 400 and not self.faults.keep_header_of_failed_insert:
                    db.rollback()
            db.commit()
            return response

    def _transaction(
        self, db: sqlite3.Connection, requests: list[Request], company: str | None
    ) -> list[Response]:
        """Stops at the first failure, and undoes all."""
        if self.faults.spend("throttle_in_batch"):
            return [self._throttled()]
        db.execute("savepoint changeset")
        responses = []
        for request in requests:
            responses.append(self._try(db, request, company))
            if responses[-1].status >= 400:
                db.execute("rollback to changeset")
                return responses
        return responses[:-1] if self.faults.spend("short_batch") else responses

    def _batch(self, db: sqlite3.Connection, request: Request, company: str | None) -> Response:
        head = f"Content-Type: {request.headers.get('Content-Type')}\r\n\r\n"
        message = email.message_from_bytes(head.encode() + request.body)
        if not message.is_multipart() or re.search(rb"(?<!\r)\n--", request.body):
            raise bad_request("A batch is multipart, and its lines end in CRLF.")
        outer, text = f"batchresponse_{uuid.uuid4()}", ""
        for changeset in message.get_payload():
            assert isinstance(changeset, Message)
            parts = [part for part in changeset.walk() if not part.is_multipart()]
            if not all(part["Content-ID"] for part in parts):
                raise bad_request("Each request of a changeset needs a Content-ID.")
            responses = self._transaction(db, [self._inner_request(part) for part in parts], company)
            if responses and responses[-1].status >= 400:
                # Only the failure is answered, and later changesets are not even run.
                text += f"--{outer}\r\n{self._inner_response(parts[len(responses) - 1], responses[-1])}"
                break
            inner = f"changesetresponse_{uuid.uuid4()}"
            text += f"--{outer}\r\nContent-Type: multipart/mixed; boundary={inner}\r\n\r\n"
            for part, response in zip(parts, responses, strict=False):
                text += f"--{inner}\r\n{self._inner_response(part, response)}"
            text += f"--{inner}--\r\n"
        headers = {"Content-Type": f"multipart/mixed; boundary={outer}"}
        return Response(self.batch_status, f"{text}--{outer}--\r\n".encode(), headers)

    def _inner_request(self, part: Message) -> Request:
        payload = part.get_payload(decode=True)
        assert isinstance(payload, bytes)
        head, _, body = payload.partition(b"\r\n\r\n")
        first, _, headers = head.partition(b"\r\n")
        method, target, *_ = first.decode().split(" ")
        return Request(method, target.removeprefix(self.origin), email.message_from_bytes(headers), body)

    def _inner_response(self, part: Message, response: Response) -> str:
        number = f"Content-ID: {part['Content-ID']}\r\n"
        outside, inside = ("", number) if self.content_id_inside else (number, "")
        headers = "".join(f"{name}: {value}\r\n" for name, value in response.headers.items())
        return (
            f"Content-Type: application/http\r\nContent-Transfer-Encoding: binary\r\n{outside}\r\n"
            f"HTTP/1.1 {response.status} -\r\n{inside}{headers}\r\n{response.body.decode()}\r\n"
        )

    def _try(self, db: sqlite3.Connection, request: Request, company: str | None) -> Response:
        try:
            return self._apply(db, request, self._target(db, request, company))
        except RuleError as error:
            return self._error(RefusalError(400, "Application_DialogException", str(error)))
        except RefusalError as refusal:
            return self._error(refusal)

    def _apply(self, db: sqlite3.Connection, request: Request, target: Target) -> Response:
        view, body = target.view, json_body(request)
        if not view.writable or (target.key is None and request.method != "POST"):
            raise RefusalError(405, "BadRequest_MethodNotAllowed", f"{view.name} does not allow this.")
        if target.key is None:
            books = self._books(db, self._company_of_new(target, body))
            inserted_lines = [name for name in view.lines if name in body]
            return self._entity(books, view, self._insert(books, view, body, {}), 201, inserted_lines)
        row = dict(self._one(db, target, f"*, {etag_sql(view)} as etag"))
        books = self._books(db, row["company"])
        if target.tail in view.lines:
            lines = view.lines[target.tail]
            if target.line_key is not None:
                return self._apply(db, request, Target(lines, row["company"], target.line_key))
            return self._entity(
                books, lines, self._insert(books, lines, body, {"document_id": row["id"]}), 201
            )
        if target.tail:
            name = target.tail.removeprefix("" if self.csdl.inline_lines else f"{self.csdl.namespace}.")
            if name not in view.actions or (name == target.tail) != self.csdl.inline_lines:
                raise RefusalError(404, "BadRequest_NotFound", f"There is no action {target.tail}.")
            self._act(books, name, row)
            return Response(204)
        self._check_etag(request.headers.get("If-Match"), row["etag"])
        if request.method == "DELETE":
            books.remove(view.table, row["id"])
            return Response(204)
        return self._patch(books, request, view, row, body)

    # What an ERP may do in its own way.

    def _company_of_new(self, target: Target, body: dict[str, Any]) -> str:
        assert target.company
        return target.company

    @abstractmethod
    def _act(self, books: Books, action: str, row: Row) -> None: ...

    def _check_etag(self, given: str | None, current: str) -> None:
        if given not in (None, "*", current):
            raise RefusalError(
                self.stale_status, "Request_EntityChanged", "Another user has changed the record."
            )

    def _patch(self, books: Books, request: Request, view: View, row: Row, body: dict[str, Any]) -> Response:
        books.change(view.table, row["id"], self._values(view, body))
        return Response(204)

    def _insert(self, books: Books, view: View, body: dict[str, Any], tie: Row) -> Row:
        children = {name: body.pop(name) for name in view.lines if name in body and self.deep_insert}
        row = books.add(view.table, self._values(view, body) | tie)
        for name, lines in children.items():
            for line in lines:
                self._insert(books, view.lines[name], line, {"document_id": row["id"]})
        return row

    def _values(self, view: View, body: Mapping[str, Any]) -> Row:
        values = {}
        for name, value in body.items():
            if not (part := view.field(name)).writable:
                raise RefusalError(400, "BadRequest_InvalidOperation", f"'{name}' is read-only.")
            values[part.column.strip('"')] = self.spelling.read(part, value)
        return values

    def _books(self, db: sqlite3.Connection, company: str) -> Books:
        return Books(db, company, datetime.fromtimestamp(self.now(), UTC), Random())

    def _entity(self, books: Books, view: View, row: Row, status: int, lines: Sequence[str] = ()) -> Response:
        """OData expands the response to a deep insert by the children that the request had."""
        options = {"$expand": ",".join(lines)} if lines else {}
        query = f"select {self._json(view, options)} from {view.table} where company = ? and id = ?"
        return json_response(status, books.db.execute(query, [books.company, row["id"]]).fetchone()[0])
