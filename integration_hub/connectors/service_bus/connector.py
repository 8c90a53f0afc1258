"""The connector for one Service Bus namespace."""

import math
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from azure.servicebus import (
    ServiceBusMessage,
    ServiceBusMessageBatch,
    ServiceBusMessageState,
    ServiceBusReceiver,
    ServiceBusSender,
)
from azure.servicebus.exceptions import MessageSizeExceededError

from integration_hub.config.connections.service_bus import ServiceBusSettings
from integration_hub.connectors.base import Connector
from integration_hub.connectors.service_bus.drain import Drain
from integration_hub.connectors.service_bus.links import Link, Namespace, NoEntityError
from integration_hub.connectors.service_bus.messages import Outgoing, Received, Source, to_sdk
from integration_hub.errors import DataError, SetupError

# Azure drops idle connections after some minutes, and a send on a dead one has an unknown outcome.
_MAX_IDLE = 60
# The SDK's count of a batch's size leaves out the envelope, which repeats the first message's id.
_ENVELOPE = 1024
_MAX_COUNT = 1000  # The Standard tier refuses a batch of more than 4,500, which the SDK does not know.
_PREMIUM_BATCH = 1024 * 1024
# A partitioned entity that detects duplicates says this of any batch.
_NO_BATCHES = "partitioning and duplicate detection"
_ENTITY_PATH = re.compile(r"(?:^|;)\s*EntityPath=([^;\s]+)", re.IGNORECASE)
_NO_ENTITY = "ihub-connection-test"


class ServiceBus(Connector):
    """Several threads may use it at once."""

    def __init__(self, name: str, settings: ServiceBusSettings, root: Path) -> None:
        super().__init__(name)
        self._settings = settings
        self._namespace = Namespace(name, settings, root)
        self._lock = threading.Lock()
        # Opening a link takes about half a second. Senders go by name, receivers by Source.
        self._idle: dict[str | Source, Link[Any]] = {}
        self._unbatched: set[str] = set()

    def test(self, places: Collection[str]) -> list[str]:
        """A place is a queue, a topic, or a `Source` as text."""
        secret = self._settings.connection_string
        if places := places or _ENTITY_PATH.findall(secret.get_secret_value() if secret else ""):
            return [f"{place}: {self._test(place)}" for place in sorted(places)]
        # Service Bus checks a sign-in only for an entity, so one is made up.
        with suppress(NoEntityError):
            self._test(_NO_ENTITY)
        return ["signed in; no route names a queue or topic"]

    def has_messages(self, source: Source) -> bool:
        """Looks without locking anything. A message that another receiver holds counts too."""
        with self._link(source, partial(self._namespace.receiver, source)) as link:
            first = 1
            # Scheduled and deferred messages show up too, and no drain would get them.
            for count in (1, 250, 250, 250, 250):
                peek = partial(link.handler.peek_messages, count, sequence_number=first)
                if not (messages := link.call("look into", peek)):
                    return False
                if any(message.state == ServiceBusMessageState.ACTIVE for message in messages):
                    break
                first = (messages[-1].sequence_number or first) + 1
        return True

    def drain(
        self,
        source: Source,
        store: Callable[[list[Received]], None],
        *,
        limit: int | None = None,
        wait: float = 0.5,
    ) -> int:
        """Hands messages to `store`, and completes them once it returns. Returns how many it was given.

        `store` is called on this thread, in the queue's order, and must commit before it returns. If it
        raises, so does this, and the messages come again when their locks run out. After any error or
        crash, a stored message may come again. It stops after `limit` messages, or when none has come for
        `wait` seconds.
        """
        most = math.inf if limit is None else limit
        return Drain(self._namespace, source, self._settings.receivers, most, wait).run(store) if most else 0

    def send(self, entity: str, messages: Sequence[Outgoing]) -> None:
        """Sends to a queue or topic, in order and in as few batches as fit.

        After an error some may have been sent, so repeat the call with the same ids.
        """
        if not messages:
            return
        sent = 0
        try:
            with self._link(entity, partial(self._namespace.sender, entity)) as link:
                # All are packed first, so that one too large stops the rest from being sent.
                batches = list(self._pack(link.handler, entity, messages))
                for batch in map(to_sdk, messages) if entity in self._unbatched else batches:
                    link.call("send to", partial(link.handler.send_messages, batch), writes=True)
                    sent += len(batch) if isinstance(batch, ServiceBusMessageBatch) else 1
        except SetupError as error:
            if entity in self._unbatched or _NO_BATCHES not in str(error):
                raise
            self._unbatched.add(entity)
            self.send(entity, messages[sent:])

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._namespace.discard(self._idle.popitem()[1])
        self._namespace.close()

    def _test(self, place: str) -> str:
        source = Source.parse(place)
        try:
            return f"can receive; {'messages are waiting' if self.has_messages(source) else 'empty'}"
        except SetupError:
            if source != Source(place):
                raise
        # A topic, or a key that may only send.
        with self._link(place, partial(self._namespace.sender, place, "reach")):
            return "can send, but not receive"

    def _pack(
        self, sender: ServiceBusSender, entity: str, messages: Sequence[Outgoing]
    ) -> Iterator[ServiceBusMessageBatch | ServiceBusMessage]:
        limit = sender.create_message_batch().max_size_in_bytes
        new_batch = partial(sender.create_message_batch, limit - _ENVELOPE)
        batch = new_batch()
        for outgoing in messages:
            message = to_sdk(outgoing)
            if len(batch) < _MAX_COUNT and _add(batch, message):
                continue
            if len(batch):
                yield batch
            if _add(batch := new_batch(), message):
                continue
            # The Premium tier can take single messages that are larger than its batches.
            if limit < _PREMIUM_BATCH and not _add(sender.create_message_batch(), message):
                raise DataError(
                    f"Connection {self.name}: message {outgoing.id} has a body of {len(outgoing.body):,} "
                    f"bytes, and {entity} takes {limit:,} with the properties."
                )
            yield message
        if len(batch):
            yield batch

    @contextmanager
    def _link[Handler: (ServiceBusSender, ServiceBusReceiver)](
        self, key: str | Source, create: Callable[[], Link[Handler]]
    ) -> Iterator[Link[Handler]]:
        with self._lock:
            link = self._idle.pop(key, None)
        if link and time.monotonic() - link.used > _MAX_IDLE:
            self._namespace.discard(link)
            link = None
        link = link or create()
        try:
            yield link
        except BaseException:
            self._namespace.discard(link)
            raise
        with self._lock:
            if self._idle.setdefault(key, link) is not link:
                self._namespace.discard(link)


def _add(batch: ServiceBusMessageBatch, message: ServiceBusMessage) -> bool:
    try:
        batch.add_message(message)
    except MessageSizeExceededError:
        return False
    return True
