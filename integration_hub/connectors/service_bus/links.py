"""The SDK's senders and receivers, with a deadline on every call and its errors translated."""

import re
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from pathlib import Path
from typing import Any

from azure.servicebus import (
    ServiceBusClient,
    ServiceBusReceiver,
    ServiceBusSender,
    ServiceBusSubQueue,
    TransportType,
    exceptions,
)

from integration_hub.config.connections.service_bus import ServiceBusSettings
from integration_hub.connectors.azure import Credential, trusted, untrusted
from integration_hub.connectors.secrets import Secrets
from integration_hub.connectors.service_bus.messages import Source
from integration_hub.errors import DataError, HubError, SetupError, TransientError, UnknownOutcomeError

_PORT = re.compile(r"(?:^|endpoint=)(?:sb://)?([\w.-]+:\d+)", re.IGNORECASE)
_NEEDS_A_PERSON: dict[type[Exception], str] = {
    exceptions.ServiceBusAuthenticationError: "the namespace refused the key or the sign-in",
    exceptions.ServiceBusAuthorizationError: "the key or identity lacks the right to do that",
    exceptions.MessagingEntityDisabledError: "it is disabled",
}
_REFUSED_FOR_NOW: dict[type[Exception], str] = {
    exceptions.ServiceBusServerBusyError: "the namespace is throttling requests",
    exceptions.ServiceBusQuotaExceededError: "it is full, or another quota is used up",
}
_NOT_ALLOWED = (b"amqp:not-allowed", b"amqp:not-implemented", b"com.microsoft:argument-error")


class NoEntityError(SetupError):
    """Azure says so only to a caller whose key or identity it has accepted."""


def in_background[T](work: Callable[[], T]) -> Future[T]:
    """On a daemon thread, which unlike a pool's cannot keep the process alive when the SDK hangs."""
    future: Future[T] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


class Link[Handler: (ServiceBusSender, ServiceBusReceiver)]:
    """One sender or receiver, for one thread at a time. After an error it must be closed."""

    def __init__(self, name: str, place: str, handler: Handler, timeout: float, secrets: Secrets) -> None:
        self.handler: Handler = handler
        self.used = time.monotonic()
        self._name, self._place, self._timeout, self._secrets = name, place, timeout, secrets

    def call[T](self, action: str, work: Callable[[], T], *, waits: float = 0, writes: bool = False) -> T:
        """The SDK's own timeouts leave out the handshake, where it would wait for ever."""
        try:
            return in_background(work).result(self._timeout + waits)
        except HubError:
            raise
        except Exception as error:
            raise self._explain(action, error, writes) from None
        finally:
            self.used = time.monotonic()

    def close(self) -> None:
        # The SDK would wait up to a second for this thread, which sleeps, and then ends by itself.
        if client := getattr(self.handler, "_handler", None):
            client._keep_alive_thread = None
        with suppress(HubError):
            self.call("close", self.handler.close)

    def _explain(self, action: str, error: Exception, writes: bool) -> HubError:
        failed = f"Connection {self._name}: could not {action} {self._place}:"
        inner = getattr(error, "inner_exception", None)
        if isinstance(inner, HubError):  # From the credential.
            return inner
        if isinstance(error, exceptions.MessageSizeExceededError):
            return DataError(f"{failed} a message is larger than the namespace allows.")
        kind = type(error)
        if type(inner).__name__ == "TokenAuthFailure":
            # Azure reports a missing entity or an outage at sign-in, and the SDK blames the key for all.
            status = getattr(inner, "status_code", None) or 401
            if status in (408, 429) or status >= 500:
                return TransientError(f"{failed} the namespace answered {status} to the sign-in.")
            missing = exceptions.MessagingEntityNotFoundError
            kind = missing if status == 404 else exceptions.ServiceBusAuthenticationError
        if kind is exceptions.MessagingEntityNotFoundError:
            return NoEntityError(f"{failed} the namespace has no such queue, topic or subscription.")
        if kind in _NEEDS_A_PERSON:
            return SetupError(f"{failed} {_NEEDS_A_PERSON[kind]}.")
        if kind in _REFUSED_FOR_NOW:
            return TransientError(f"{failed} {_REFUSED_FOR_NOW[kind]}.", retry_after=10)
        said = self._secrets.hidden(error).rstrip(".")
        reason = "no answer came in time" if isinstance(error, TimeoutError) else said
        if getattr(inner, "condition", None) in _NOT_ALLOWED:
            return SetupError(f"{failed} {reason}.")
        return untrusted(self._name, error) or (UnknownOutcomeError if writes else TransientError)(
            f"{failed} {reason}."
        )


class Namespace:
    """Opens and closes links. Each has a network connection of its own."""

    def __init__(self, name: str, settings: ServiceBusSettings, root: Path) -> None:
        self._name, self._settings, self._root = name, settings, root
        self._secrets = Secrets(settings)
        self._lock = threading.Lock()
        self._client: ServiceBusClient | None = None
        self._credential: Credential | None = None
        self._closing: list[Future[None]] = []

    def sender(self, entity: str, action: str = "send to") -> Link[ServiceBusSender]:
        # A topic is addressed like a queue. The default gives a slow line 0.2 s for each write.
        return self._open(
            action, entity, lambda client: client.get_queue_sender(entity, socket_timeout=5, keep_alive=0)
        )

    def receiver(self, source: Source) -> Link[ServiceBusReceiver]:
        def create(client: ServiceBusClient) -> ServiceBusReceiver:
            sub_queue = ServiceBusSubQueue.DEAD_LETTER if source.dead_letter else None
            if source.subscription:
                return client.get_subscription_receiver(
                    source.entity, source.subscription, sub_queue=sub_queue
                )
            return client.get_queue_receiver(source.entity, sub_queue=sub_queue)

        return self._open("receive from", str(source), create)

    def discard(self, link: Link[Any]) -> None:
        """Closes a link without waiting, since a receiver first listens for messages on their way."""
        with self._lock:
            self._closing = [*(each for each in self._closing if not each.done()), in_background(link.close)]

    def close(self) -> None:
        with self._lock:
            wait(self._closing)
            if self._credential:
                self._credential.close()
            self._client = self._credential = None

    def _open[Handler: (ServiceBusSender, ServiceBusReceiver)](
        self, action: str, place: str, create: Callable[[ServiceBusClient], Handler]
    ) -> Link[Handler]:
        with self._lock:
            try:
                self._client = self._client or self._connect()
                link = Link(self._name, place, create(self._client), self._settings.timeout, self._secrets)
            except ValueError as error:
                raise SetupError(f"Connection {self._name}: {self._secrets.hidden(error)}") from None
        try:
            link.call(action, link.handler.__enter__)
        except BaseException:
            self.discard(link)
            raise
        return link

    def _connect(self) -> ServiceBusClient:
        settings = self._settings
        ca_file = trusted(self._name, settings.ca_file, self._root)
        # The SDK's retries would send a batch again, unasked, when only its acknowledgement was lost.
        options: dict[str, Any] = {"retry_total": 0, "try_timeout": settings.timeout}
        options["connection_verify"] = ca_file
        secret = settings.connection_string
        address = secret.get_secret_value() if secret else str(settings.namespace)
        # With TLS the SDK would drop the port.
        if (port := _PORT.search(address)) and "UseDevelopmentEmulator=true" not in address:
            options |= {"custom_endpoint_address": f"sb://{port[1]}", "transport_type": TransportType.Amqp}
        if settings.auth is None:
            return ServiceBusClient.from_connection_string(address, **options)
        self._credential = Credential(self._name, settings.auth, ca_file, settings.timeout, self._secrets)
        return ServiceBusClient(address, self._credential, **options)
