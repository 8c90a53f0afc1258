"""Requests to one server: kept alive, capped, signed in, and repeated only where that is harmless."""

import contextlib
import io
import logging
import random
import re
import ssl
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from http.cookiejar import CookieJar, DefaultCookiePolicy
from pathlib import Path

import httpx
import tenacity

from integration_hub.config.connections.http import WebSettings
from integration_hub.connectors.fencing import LockLostError, before_write
from integration_hub.connectors.http.answer import Answer, TooSlowError
from integration_hub.connectors.http.links import links_in
from integration_hub.connectors.http.sign_in import Credentials, SignIn
from integration_hub.connectors.secrets import Secrets
from integration_hub.errors import (
    ConflictError,
    DataError,
    HubError,
    SetupError,
    TransientError,
    UnknownOutcomeError,
)

_NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.ProxyError)
_HEADER_VALUE = re.compile(r"[\t -~]*")


class FinalError(TransientError):
    """Worth another try by the caller, but not by repeating the same request."""


class _PrivateUrl(httpx.URL):
    """httpx logs each URL, and a query can hold a key."""


def _without_private_queries(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(
            part.copy_with(query=None) if isinstance(part, _PrivateUrl) else part for part in record.args
        )
    return True


logging.getLogger("httpx").addFilter(_without_private_queries)


@cache
def _public_trust() -> ssl.SSLContext:
    """Loading the certificates takes longer than a request."""
    return httpx.create_ssl_context()


def _body_text(answer: Answer) -> str:
    if "html" in answer.headers.get("Content-Type", ""):
        return ""
    return answer.content[:100_000].decode(errors="replace")


def _unpacked(response: httpx.Response) -> Iterator[bytes]:
    """httpx unpacks each chunk whole, and as often as the server says, which lets 1 KB fill the memory."""
    if response.headers.get("Content-Encoding", "").lower() not in ("gzip", "deflate"):
        yield from response.iter_raw()
        return
    unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)  # With either header.
    try:
        for chunk in response.iter_raw():
            yield unpacker.decompress(chunk, 1 << 20)
            while unpacker.unconsumed_tail and not unpacker.eof:
                yield unpacker.decompress(unpacker.unconsumed_tail, 1 << 20)
        yield unpacker.flush()
    except zlib.error as error:
        raise httpx.DecodingError(str(error)) from None
    if response.num_bytes_downloaded and not unpacker.eof:
        raise httpx.DecodingError("the compressed answer is incomplete")


class Session:
    """Safe to share between threads. `reason` finds the server's own words in a failed answer."""

    def __init__(
        self, name: str, settings: WebSettings, root: Path, reason: Callable[[Answer], str] = _body_text
    ) -> None:
        self.name = name
        self.base = httpx.URL(settings.url.rstrip("/") + "/")
        self._settings = settings
        self._root = root
        self._reason = reason
        self._slots = threading.BoundedSemaphore(settings.max_requests)
        self._lock = threading.Lock()
        self._client: httpx.Client | None = None
        self._secrets = Secrets(settings)
        self._paused_until = 0.0

    def close(self) -> None:
        with self._lock:
            client, self._client = self._client, None
        if client:
            client.close()

    def hide(self, secret: str) -> str:
        """For a secret that the settings do not hold, such as a token."""
        return self._secrets.add(secret)

    def own(self, link: str, relative_to: httpx.URL | None = None) -> httpx.URL:
        """The link as a full address, if it stays on this server. Credentials go nowhere else."""
        try:
            url = (relative_to or self.base).join(link)
        except (httpx.InvalidURL, ValueError) as error:
            raise SetupError(
                f"Connection {self.name}: an address cannot be used: {self._secrets.hidden(error)}"
            ) from None
        if (url.scheme, url.netloc) != (self.base.scheme, self.base.netloc) or url.userinfo:
            raise SetupError(
                f"Connection {self.name}: refused a link to {url.scheme}://{url.netloc.decode()}, "
                "which is not the server in url. Behind a proxy, make the server announce its public address."
            )
        return url

    def refuse_endless(self, pages: int, what: str) -> None:
        """For a list that goes on after so many `pages`."""
        if pages >= self._settings.max_pages:
            raise SetupError(
                f"Connection {self.name}: {what} has more than {self._settings.max_pages:,} pages. "
                "Ask for larger pages, or raise max_pages."
            )

    def retrying[T](self, attempt: Callable[[], T]) -> T:
        """Repeats `attempt` after transient failures, but never after an unknown outcome."""
        settings = self._settings

        def is_worth_repeating(error: BaseException) -> bool:
            return (
                isinstance(error, TransientError)
                and not isinstance(error, UnknownOutcomeError | ConflictError | FinalError | LockLostError)
                and (error.retry_after or 0) <= settings.max_wait
            )

        def wait(state: tenacity.RetryCallState) -> float:
            told = getattr(state.outcome and state.outcome.exception(), "retry_after", None)
            backoff = settings.backoff * 2.0 ** min(state.attempt_number - 1, 20) * random.uniform(1, 1.25)
            return max(told or 0, min(backoff, settings.max_wait))

        return tenacity.Retrying(
            retry=tenacity.retry_if_exception(is_worth_repeating),
            stop=tenacity.stop_after_attempt(settings.attempts),
            wait=wait,
            reraise=True,
        )(attempt)

    def send(
        self,
        method: str,
        url: httpx.URL,
        sign_in: SignIn,
        *,
        headers: Mapping[str, str],
        content: bytes | None = None,
        repeatable: bool,
    ) -> Answer:
        """One attempt, whatever its status. A refused sign-in is renewed once: nothing ran under it."""
        credentials = None
        for _ in range(2 if sign_in.renewable else 1):
            self._wait_out_throttling()
            with self._slots:
                # Inside the slot, so that credentials do not age in the queue.
                credentials = sign_in.credentials(refused=credentials)
                if method != "GET":  # The run may have lost its lock while it waited.
                    before_write()
                answer = self._exchange(method, url, credentials, headers, content, repeatable)
            if answer.status != 401:
                break
        self.heed(answer)
        return answer

    def heed(self, answer: Answer) -> None:
        if answer.status in (429, 503) and (seconds := answer.retry_after):
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    def sign_out(self, url: httpx.URL, credentials: Credentials) -> None:
        """A courtesy, since the session would expire anyway."""
        with contextlib.suppress(httpx.HTTPError):
            self._open().post(url, headers=credentials.headers, timeout=min(self._settings.timeout, 5))

    def ask_to_sign_in(self, url: httpx.URL, headers: Mapping[str, str], content: bytes) -> Answer:
        answer = self._exchange("POST", url, Credentials(), headers, content, repeatable=True)
        if not 200 <= answer.status < 300:
            raise answer.error(self.describe(answer, "signing in"), write=False, repeatable=True)
        return answer

    def describe(self, answer: Answer, doing: str) -> str:
        reason = " ".join(self._secrets.hidden(self._reason(answer)).split())[:600].rstrip(".")
        status = f"{answer.status} {httpx.codes.get_reason_phrase(answer.status)}".strip()
        doing = self._secrets.hidden(doing)
        return f"Connection {self.name}: {doing} failed with {status}{reason and ': '}{reason}."

    def _wait_out_throttling(self) -> None:
        """Retry-After speaks to the whole client, not only to the thread that met it."""
        while (seconds := self._paused_until - time.monotonic()) > 0:
            if seconds > self._settings.max_wait:
                message = f"Connection {self.name}: the server asked for a pause, with {seconds:.0f} s to go."
                raise TransientError(message, retry_after=seconds)
            time.sleep(seconds)

    def _exchange(
        self,
        method: str,
        url: httpx.URL,
        credentials: Credentials,
        headers: Mapping[str, str],
        content: bytes | None,
        repeatable: bool,
    ) -> Answer:
        for given, kind in ((credentials.headers, SetupError), (headers, DataError)):
            for name, value in given.items():
                if not _HEADER_VALUE.fullmatch(value) or value != value.strip():
                    raise kind(f"Connection {self.name}: the header {name} must be one line of plain ASCII.")
        client = self._open()
        request = client.build_request(method, url, headers=headers, content=content)
        request.headers.update(credentials.headers)
        if credentials.parameters:
            request.url = _PrivateUrl(url.copy_merge_params(credentials.parameters))
        started = time.monotonic()
        try:
            response = client.send(request, stream=True)
            try:
                body = self._read(response, started, repeatable)
            finally:
                response.close()
        except httpx.RequestError as error:
            raise self._translate(error, url, repeatable) from None
        links = links_in(response.headers.get("Link", ""), url)
        return Answer(response.status_code, response.headers, body, links, time.monotonic() - started)

    def _read(self, response: httpx.Response, started: float, repeatable: bool) -> bytes:
        body = io.BytesIO()
        for chunk in _unpacked(response):
            body.write(chunk)
            if max(body.tell(), response.num_bytes_downloaded) > self._settings.max_answer_mb << 20:
                raise (SetupError if repeatable else UnknownOutcomeError)(
                    f"Connection {self.name}: an answer is larger than {self._settings.max_answer_mb} MB. "
                    "Ask for smaller pages, or raise max_answer_mb."
                )
            # httpx times each wait apart, which a trickle never exceeds.
            if time.monotonic() - started > self._settings.timeout:
                raise httpx.ReadTimeout("timed out")
        return body.getvalue()

    def _translate(self, error: httpx.RequestError, url: httpx.URL, repeatable: bool) -> HubError:
        start, cause = (
            f"Connection {self.name}: {url.netloc.decode()}",
            self._secrets.hidden(error).rstrip("."),
        )
        if isinstance(error, _NOT_SENT):
            if "CERTIFICATE_VERIFY_FAILED" in cause:
                return SetupError(f"{start} has a certificate that is not trusted ({cause}). See ca_file.")
            if "WRONG_VERSION_NUMBER" in cause:
                return SetupError(f"{start} does not speak TLS. Check the port in url.")
            return TransientError(f"{start} cannot be reached: {cause}.")
        slow = isinstance(error, httpx.TimeoutException)
        message = (
            f"{start} did not answer in {self._settings.timeout:g} s."
            if slow
            else f"{start} broke off: {cause}."
        )
        if not repeatable:
            return UnknownOutcomeError(f"{message} The write may have landed.")
        return TooSlowError(message) if slow else TransientError(message)

    def _open(self) -> httpx.Client:
        with self._lock:
            if self._client is None:
                settings = self._settings
                try:
                    ca_file = settings.ca_file and self._root / settings.ca_file
                    verify = ssl.create_default_context(cafile=ca_file) if ca_file else _public_trust()
                except OSError as error:
                    raise SetupError(
                        f"Connection {self.name}: ca_file cannot be read as PEM: {error}."
                    ) from None
                self._client = httpx.Client(
                    verify=verify,
                    timeout=httpx.Timeout(settings.timeout, connect=min(settings.timeout, 20)),
                    limits=httpx.Limits(max_connections=None, max_keepalive_connections=None),
                    # A shared jar would send one company's session with another's request.
                    cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
                    headers={"User-Agent": "integration-hub", "Accept-Encoding": "gzip"},
                    # A proxy from the environment cannot reach this machine's loopback.
                    mounts={"all://127.0.0.1": None, "all://localhost": None},
                )
            return self._client
