"""One client's AMQP connection. The SDK opens one, with one session, for each sender or receiver."""

import asyncio
import struct
import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any, cast
from urllib.parse import unquote, urlsplit
from uuid import UUID, uuid4

from integration_hub.sandbox.service_bus import requests
from integration_hub.sandbox.service_bus.codec import (
    Described,
    Raw,
    Symbol,
    array,
    decode,
    encode,
    ubyte,
    uint,
    ulong,
)
from integration_hub.sandbox.service_bus.entities import Broker, BrokerError, Entry, Queue
from integration_hub.sandbox.service_bus.message import Message

_OPEN, _BEGIN, _ATTACH, _FLOW, _TRANSFER, _DISPOSITION, _DETACH, _END, _CLOSE = range(0x10, 0x19)
_ACCEPTED, _REJECTED, _RELEASED, _MODIFIED, _SOURCE, _TARGET = range(0x24, 0x2A)
_ERROR, _SASL_MECHANISMS, _SASL_INIT, _SASL_OUTCOME = 0x1D, 0x40, 0x41, 0x44
_BATCH_FORMAT = 0x80013700
_MAX_BATCH = 4500
_MAX_FRAME = 65536
_WINDOW = 5000
_CBS, _MANAGEMENT = "$cbs", "/$management"


@dataclass(eq=False)
class _Link:
    peer: Peer
    handle: int
    address: str
    outgoing: bool  # From the broker to the client.
    settled: bool  # Receive and delete.
    queue: Queue | None = None
    credit: int = 0
    count: int = 0
    first: list[Any] = field(default_factory=list)  # The first frame of a transfer under way.
    parts: list[bytes] = field(default_factory=list)

    def deliver(self, token: UUID, entry: Entry) -> None:
        self.peer.deliver(self, token, entry)


class Peer(asyncio.Protocol):
    def __init__(self, broker: Broker, peers: set[Peer]) -> None:
        self._broker, self._peers = broker, peers
        self._buffer = bytearray()
        self._delayed: deque[tuple[float, bytes]] = deque()
        self._rights: frozenset[str] = frozenset()
        self._links: dict[int, _Link] = {}
        self._unsettled: dict[int, tuple[Queue, UUID]] = {}
        self._frames_in = self._frames_out = self._deliveries = self._channel = 0
        self._max_frame = _MAX_FRAME
        self._closed_cleanly = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._peers.add(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._peers.discard(self)
        self._forget_links()
        if not self._closed_cleanly:
            for queue, token in self._unsettled.values():
                queue.expire([token])

    def drop(self) -> None:
        self._forget_links()
        self._transport.abort()

    def data_received(self, data: bytes) -> None:
        if self._broker.faults.silent:
            return
        buffer = self._buffer
        buffer += data
        while len(buffer) >= 8 and not self._transport.is_closing():
            size = 8 if buffer.startswith(b"AMQP") else int.from_bytes(buffer[:4])
            if not 8 <= size <= _MAX_FRAME:
                self.drop()
            elif len(buffer) < size:
                return
            else:
                frame = bytes(buffer[:size])
                del buffer[:size]
                self._on_frame(frame)

    def deliver(self, link: _Link, token: UUID, entry: Entry) -> None:
        queue = cast(Queue, link.queue)
        if link.settled:
            queue.complete(token)
        else:
            self._unsettled[self._deliveries] = queue, token
        until = time.time() + queue.lock_seconds + self._broker.faults.clock_offset
        self._transfer(link, token, entry.encoded(until), link.settled)

    def _on_frame(self, frame: bytes) -> None:
        if frame.startswith(b"AMQP"):
            self._write(frame)
            if frame[4] == 3:
                self._send(_SASL_MECHANISMS, [array(0xA3, [b"\x09ANONYMOUS"])])
            return
        if len(frame) == frame[4] * 4:  # A heartbeat.
            return
        performative, end = decode(frame, frame[4] * 4)
        code, fields = performative.code, performative.value + [None] * 14
        if code == _SASL_INIT:
            self._send(_SASL_OUTCOME, [ubyte(0), None])
        elif code == _OPEN:
            self._max_frame = min(_MAX_FRAME, fields[2] or _MAX_FRAME)
            self._send(_OPEN, ["sandbox", None, uint(_MAX_FRAME)])
        elif code == _BEGIN:
            self._channel, self._frames_in = int.from_bytes(frame[6:8]), fields[1]
            self._send(_BEGIN, [Raw(b"\x60" + frame[6:8]), uint(0), uint(_WINDOW), uint(_WINDOW)])
        elif code == _ATTACH:
            self._on_attach(fields)
        elif code == _FLOW:
            self._on_flow(fields)
        elif code == _TRANSFER:
            self._on_transfer(fields, frame[end:])
        elif code == _DISPOSITION and fields[0]:
            self._on_disposition(fields)
        elif code == _DETACH and fields[0] in self._links:
            self._forget(fields[0])
            self._send(_DETACH, [uint(fields[0]), True, None])
        elif code in (_END, _CLOSE):
            self._closed_cleanly = True
            self._forget_links()
            self._send(code, [None])

    def _on_attach(self, fields: list[Any]) -> None:
        name, handle, outgoing, send_mode, receive_mode, source, target = fields[:7]
        ends = source.value[0], target.value[0]
        address = ends[0] if outgoing else ends[1]
        path = unquote(urlsplit(address).path).lstrip("/") if "://" in address else address
        link = _Link(self, handle, path, outgoing, send_mode == 1, count=0 if outgoing else fields[9] or 0)
        head = [name, uint(handle), not outgoing, ubyte(send_mode or 0), ubyte(receive_mode or 0)]
        try:
            self._admit(link)
        except BrokerError as error:
            # With its ends echoed, the SDK would report a broken connection and not the reason.
            self._send(_ATTACH, [*head, None, None, None, None, uint(0)])
            self._send(_DETACH, [uint(handle), True, _error(error)])
            return
        self._links[handle] = link
        echoed = [Described(_SOURCE, [ends[0]]), Described(_TARGET, [ends[1]])]
        self._send(_ATTACH, [*head, *echoed, None, None, uint(0), ulong(self._broker.max_message_size)])
        if not outgoing:
            self._grant(link)

    def _admit(self, link: _Link) -> None:
        if link.address == _CBS:
            return
        managing = link.address.endswith(_MANAGEMENT)
        right = "listen" if link.outgoing or managing else "send"
        if right not in self._rights:
            raise BrokerError("amqp:unauthorized-access", f"The '{right}' right is required.", 401)
        if right == "send":
            self._broker.target(link.address)
            return
        link.queue = self._broker.queue(link.address.removesuffix(_MANAGEMENT))
        if not managing:
            link.queue.consumers.append(link)

    def _on_flow(self, fields: list[Any]) -> None:
        link = self._links.get(fields[4])
        if link is None or not link.outgoing:
            return
        link.credit = max(0, (fields[5] or 0) + fields[6] - link.count)
        if link.queue:
            link.queue.dispatch()
        if fields[8]:  # Drain: the credit that is left is used up.
            link.count, link.credit = link.count + link.credit, 0
            self._flow(link, drain=True)

    def _on_transfer(self, fields: list[Any], payload: bytes) -> None:
        self._frames_in += 1
        if (link := self._links.get(fields[0])) is None:
            return
        link.first = link.first or fields
        link.parts.append(payload)
        if fields[5]:  # More frames follow.
            if self._frames_in % (_WINDOW // 2) == 0:
                self._flow(link)
            return
        first, data = link.first, b"".join(link.parts)
        link.first, link.parts = [], []
        link.count += 1
        outcome, reply = Described(_ACCEPTED, []), None
        try:
            reply = self._on_message(link, data, batch=first[3] == _BATCH_FORMAT)
        except BrokerError as error:
            outcome = Described(_REJECTED, [_error(error)])
        self._grant(link)
        if not first[4]:
            self._send(_DISPOSITION, [True, uint(first[1]), uint(first[1]), True, outcome])
        if reply:
            back = next(
                each for each in self._links.values() if each.outgoing and each.address == link.address
            )
            self._transfer(back, uuid4(), reply.encoded(), settled=True)

    def _on_message(self, link: _Link, data: bytes, batch: bool) -> Message | None:
        """Returns the reply, if the message is a request."""
        message, broker = Message.parse(data), self._broker
        if link.address == _CBS:
            token = message.body
            self._rights = requests.rights_of(broker, token.decode() if isinstance(token, bytes) else token)
            return requests.token_reply(broker, message, bool(self._rights))
        if link.queue:
            return requests.management_reply(link.queue, message)
        messages = [Message.parse(each) for each in message.data] if batch else [message]
        if len(data) > broker.max_message_size or len(messages) > _MAX_BATCH:
            raise BrokerError("amqp:link:message-size-exceeded", "The message or batch is too large.")
        if broker.faults.spend("throttle_sends"):
            raise BrokerError("com.microsoft:server-busy", "The namespace is being throttled.")
        target = broker.target(link.address)
        target.check_batch(messages)
        for each in messages:
            target.accept(each)
        if broker.faults.spend("drop_after_send"):
            self.drop()
        return None

    def _on_disposition(self, fields: list[Any]) -> None:
        _, first, last, settled, state = fields[:5]
        for delivery in range(first, (last or first) + 1):
            if delivery not in self._unsettled:
                continue
            if state.code == _ACCEPTED and self._broker.faults.spend("drop_on_complete"):
                self.drop()
                return
            # The SDK wants the same outcome back, and for a dead letter with no error in it.
            outcome = Described(state.code, [None] if state.code == _REJECTED else [])
            try:
                self._settle(*self._unsettled.pop(delivery), state)
            except BrokerError as error:
                outcome = Described(_REJECTED, [_error(error)])
            if not settled:
                self._send(_DISPOSITION, [False, uint(delivery), uint(delivery), True, outcome])

    def _settle(self, queue: Queue, token: UUID, state: Described) -> None:
        details = [*state.value, None, None]
        if state.code == _ACCEPTED:
            if self._broker.faults.spend("lose_locks"):
                queue.expire([token])
            queue.complete(token)
        elif state.code == _RELEASED:
            queue.release(token)
        elif state.code == _MODIFIED:
            (queue.defer if details[1] else queue.abandon)(token)
        else:
            info = (details[0] and [*details[0].value, None, None][2]) or {}
            queue.dead_letter(token, info.get("DeadLetterReason"), info.get("DeadLetterErrorDescription"))

    def _grant(self, link: _Link) -> None:
        """Without fresh credit and a fresh window, a sender stalls once it has used up the first."""
        link.credit = _WINDOW
        self._flow(link)

    def _flow(self, link: _Link, drain: bool = False) -> None:
        numbers = self._frames_in, _WINDOW, self._frames_out, _WINDOW, link.handle, link.count, link.credit
        self._send(_FLOW, [*map(uint, numbers), None, drain])

    def _transfer(self, link: _Link, tag: UUID, data: bytes, settled: bool) -> None:
        room = self._max_frame - 128
        for at in range(0, len(data), room):
            ids: list[Any] = [uint(link.handle), uint(self._deliveries), tag.bytes_le, uint(0)]
            if at:
                ids[1:] = [None] * 3
            self._send(_TRANSFER, [*ids, settled, at + room < len(data)], data[at : at + room])
            self._frames_out += 1
        self._deliveries += 1
        link.count += 1
        link.credit -= 1

    def _forget(self, handle: int) -> None:
        link = self._links.pop(handle)
        if link.queue and link in link.queue.consumers:
            link.queue.consumers.remove(link)

    def _forget_links(self) -> None:
        for handle in list(self._links):
            self._forget(handle)

    def _send(self, code: int, fields: list[Any], payload: bytes = b"") -> None:
        body = encode(Described(code, fields)) + payload
        channel = 0 if code in (_OPEN, _CLOSE) else self._channel
        self._write(struct.pack(">IBBH", len(body) + 8, 2, code >= _SASL_MECHANISMS, channel) + body)

    def _write(self, data: bytes) -> None:
        self._delayed.append((time.monotonic() + self._broker.faults.delay, data))
        if len(self._delayed) == 1:
            self._flush()

    def _flush(self) -> None:
        while self._delayed and not self._transport.is_closing():
            if (wait := self._delayed[0][0] - time.monotonic()) > 0:
                asyncio.get_running_loop().call_later(wait, self._flush)
                return
            self._transport.write(self._delayed.popleft()[1])


def _error(error: BrokerError) -> Described:
    # With fewer than three fields, the SDK hangs.
    return Described(_ERROR, [Symbol(error.condition), str(error), None])
