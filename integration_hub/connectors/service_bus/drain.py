"""Emptying a queue: store first, complete second.

Completing takes a round trip for each message, so several receivers do that side by side. They take turns
to receive, though, which costs one round trip a batch and keeps the batches in the queue's order.
"""

import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial

from azure.servicebus import ServiceBusReceivedMessage, ServiceBusReceiver
from azure.servicebus.exceptions import MessageLockLostError

from integration_hub.connectors.service_bus.links import Link, Namespace, in_background
from integration_hub.connectors.service_bus.messages import Received, Source, from_sdk
from integration_hub.errors import TransientError

# Small enough to complete well within a lock, which is surer than renewing it.
_BATCH = 32

_Batch = tuple[list[Received], Future[bool]]  # With whether it was stored.


class Drain:
    """Used once."""

    def __init__(
        self, namespace: Namespace, source: Source, receivers: int, limit: float, wait: float
    ) -> None:
        self._namespace, self._source, self._wait = namespace, source, wait
        self._left = limit
        self._size = _BATCH
        self._spare = receivers - 1
        self._turn = threading.Lock()
        self._done = threading.Event()
        self._batches: queue.SimpleQueue[_Batch | None] = queue.SimpleQueue()  # None: a receiver has ended.
        self._receivers: list[Future[None]] = []
        # Stored and not completed. If one of these returns, it needs only completing.
        self._open: set[tuple[int | None, str]] = set()

    def run(self, store: Callable[[list[Received]], None]) -> int:
        self._start_receiver()
        count = ended = 0
        waiting: list[_Batch] = []
        try:
            while ended < len(self._receivers):
                events = [self._batches.get()]
                events += [self._batches.get() for _ in range(self._batches.qsize())]
                ended += events.count(None)
                waiting = [event for event in events if event]
                if messages := [each for batch, _ in waiting for each in batch if self._is_new(each)]:
                    store(messages)
                count += len(messages)
                while waiting:
                    waiting.pop()[1].set_result(True)
        except BaseException:
            # Their locks are left to run out. Abandoning would use up their deliveries within seconds.
            self._done.set()
            for _, stored in waiting:
                stored.set_result(False)
            while ended < len(self._receivers):
                if event := self._batches.get():
                    event[1].set_result(False)
                else:
                    ended += 1
            raise
        for receiver in self._receivers:
            receiver.result()
        return count

    def _is_new(self, message: Received) -> bool:
        known = _key(message) in self._open
        self._open.add(_key(message))
        return not known

    def _start_receiver(self) -> None:
        self._receivers.append(in_background(self._work))

    def _work(self) -> None:
        try:
            link = self._namespace.receiver(self._source)
            try:
                while not self._done.is_set():
                    if batch := self._take_turn(link):
                        self._complete(link, *batch)
            finally:
                self._namespace.discard(link)
        finally:
            self._done.set()
            self._batches.put(None)

    def _take_turn(
        self, link: Link[ServiceBusReceiver]
    ) -> tuple[list[ServiceBusReceivedMessage], _Batch] | None:
        with self._turn:
            try:
                wait = self._wait
                while not self._done.is_set():
                    asked = int(min(self._size, self._left))
                    if not (messages := self._receive(link, asked, wait)):
                        break
                    received_at = time.monotonic()
                    batch: _Batch = [from_sdk(message) for message in messages], Future()
                    self._batches.put(batch)
                    self._left -= len(messages)
                    if self._left <= 0:
                        self._done.set()
                    if len(messages) >= asked:
                        while self._spare and not self._done.is_set():
                            self._spare -= 1
                            self._start_receiver()
                        return messages, batch
                    # The broker owes this receiver more, and would send it those ahead of any other's.
                    self._complete(link, messages, batch)
                    # So it has been listening all the while.
                    wait = max(self._wait - (time.monotonic() - received_at), self._wait / 5)
            except BaseException:
                self._done.set()
                raise
            self._done.set()
            return None

    def _receive(
        self, link: Link[ServiceBusReceiver], count: int, wait: float
    ) -> list[ServiceBusReceivedMessage]:
        started = time.monotonic()
        receive = partial(link.handler.receive_messages, count, wait)
        messages = link.call("receive from", receive, waits=wait)
        # The SDK answers at once, with nothing, after a frame that it could not read.
        if not messages and time.monotonic() - started < wait / 2:
            raise TransientError(f"The receiver on {self._source} stopped before the queue was empty.")
        return sorted(messages, key=lambda message: message.sequence_number or 0)

    def _complete(
        self, link: Link[ServiceBusReceiver], messages: list[ServiceBusReceivedMessage], batch: _Batch
    ) -> None:
        received, stored = batch
        if not stored.result():
            return
        completed = 0
        for message, each in zip(messages, received, strict=True):
            if link.call("complete a message on", partial(_complete, link.handler, message)):
                self._open.discard(_key(each))
                completed += 1
        if completed < len(messages):
            self._size = max(1, min(self._size, completed // 2))


def _key(message: Received) -> tuple[int | None, str]:
    return message.sequence_number, message.id


def _complete(receiver: ServiceBusReceiver, message: ServiceBusReceivedMessage) -> bool:
    """False if the lock was lost, in which case the message comes again."""
    # Leaves it to the broker. By a clock that runs ahead, the SDK would find every lock expired.
    (message.raw_amqp_message.annotations or {}).pop(b"x-opt-locked-until", None)
    with suppress(MessageLockLostError):
        receiver.complete_message(message)
        return True
    return False
