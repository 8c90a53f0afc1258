"""A partner's web API."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from urllib.parse import quote, unquote, urlencode

import httpx

from integration_hub.config.connections.http import HttpSettings
from integration_hub.connectors.base import Connector
from integration_hub.connectors.files.paths import climbs
from integration_hub.connectors.http.answer import Answer
from integration_hub.connectors.http.session import Session
from integration_hub.connectors.http.sign_in import sign_in_with
from integration_hub.errors import DataError, HubError, SetupError, TransientError

MAX_ADDRESS = 8000  # Characters that every server should take.


class Http(Connector):
    """Safe to share between threads."""

    def __init__(self, name: str, settings: HttpSettings, root: Path) -> None:
        super().__init__(name)
        self.settings = settings
        self._session = Session(name, settings, root)
        self._sign_in = sign_in_with(settings.auth, self._session)

    def request(
        self,
        method: str,
        path: str = "",
        *,
        params: Mapping[str, str | int] | None = None,
        headers: Mapping[str, str] | None = None,
        content: bytes | None = None,
        idempotency_key: str | None = None,
        accept: Collection[int] = (),
        classify: Callable[[Answer], type[HubError] | None] | None = None,
    ) -> Answer:
        """Calls a path under the connection's `url`, or a full address on the same server.

        A status other than 2xx and those in `accept` raises. A write that may have landed raises
        `UnknownOutcomeError` and is not repeated, as the server may ignore `idempotency_key`.
        `classify` sees each response first, and may return the error class to raise for it.
        """
        method = method.upper()
        write = method not in ("GET", "HEAD", "OPTIONS")
        if write and len(path) > MAX_ADDRESS:  # A value from a document must not stop the other documents.
            raise DataError(f"Connection {self.name}: an address has more than {MAX_ADDRESS:,} characters.")
        url = self._address(path, params)
        sent = httpx.Headers(self.settings.headers, encoding="utf-8")
        sent.update(httpx.Headers(headers, encoding="utf-8"))
        if idempotency_key is not None:
            sent["Idempotency-Key"] = idempotency_key

        def attempt() -> Answer:
            answer = self._session.send(
                method, url, self._sign_in, headers=sent, content=content, repeatable=not write
            )
            if error_class := classify and classify(answer):
                error = error_class(self._session.describe(answer, f"{method} {url.path}"))
                if isinstance(error, TransientError):
                    error.retry_after = answer.retry_after
                raise error
            # 303 says that a write is done and its result is elsewhere.
            if 200 <= answer.status < 300 or answer.status in accept or (write and answer.status == 303):
                return answer
            message = self._session.describe(answer, f"{method} {url.path}")
            raise answer.error(message, write=write, repeatable=not write)

        return self._session.retrying(attempt)

    def refuse_endless(self, pages: int, what: str) -> None:
        self._session.refuse_endless(pages, what)

    def test(self, places: Collection[str]) -> list[str]:
        """`places` are paths that routes read."""
        if not self.settings.url:
            return ["it has no url, and only calls the hub"]
        paths = sorted({*places, *filter(None, [self.settings.test_path])})
        if paths:
            return [
                f"GET {path.partition('?')[0]} answered {self.request('GET', path).status}" for path in paths
            ]
        # Many APIs serve nothing at their root.
        status = self.request("GET", accept=(400, 404, 405)).status
        doubt = "" if status < 300 else ", which does not prove the credentials: set test_path"
        return [f"{self._session.base.host} answered {status}{doubt}"]

    def close(self) -> None:
        self._session.close()

    def _address(self, path: str, params: Mapping[str, str | int] | None) -> httpx.URL:
        if not self.settings.url:
            raise SetupError(f"Connection {self.name} has no address to call. Add url to it.")
        if climbs(unquote(path.partition("?")[0])):  # It may hold a value from a document.
            raise DataError(f"Connection {self.name}: a path cannot climb with '..'.")
        if not path or path.startswith("?"):
            path = self.settings.url + path
        elif not path.lower().startswith(("http://", "https://")):
            path = "./" + path.lstrip("/")
        if params:
            path += ("&" if "?" in path else "?") + urlencode(params, quote_via=quote)
        return self._session.own(path)
