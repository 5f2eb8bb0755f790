"""Talking to a daemon, and listening to it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Self
from uuid import uuid4

import msgspec
import numpy as np
import zmq

from poreloop.errors import PoreloopError
from poreloop.records import Samples
from poreloop.wire.keys import Key, load_key
from poreloop.wire.messages import TOPICS, Command, GetSnapshot, Published, Reply, Status, check_command_size
from poreloop.wire.registry import find_daemon

_PARTS = [topic for topic in TOPICS if topic != "journal"]


class NoAnswer(PoreloopError):
    """The daemon is gone, busy, or holds another key."""


def _socket(kind: int, key: Key | None) -> zmq.Socket:
    socket: zmq.Socket = zmq.Context.instance().socket(kind)
    socket.linger = 0  # a command that timed out must never arrive later
    if key:
        key.present(socket)
    return socket


def _connect(socket: zmq.Socket, address: str) -> None:
    try:
        socket.connect(address)
    except zmq.ZMQError:
        raise PoreloopError(f"{address!r} is not an address such as tcp://127.0.0.1:5555.") from None


@contextmanager
def _hang_ups(socket: zmq.Socket) -> Iterator[zmq.Socket]:
    """A socket that becomes readable when the other end of this one goes, or is not there."""
    events = zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED
    with socket.get_monitor_socket(events, f"inproc://{uuid4()}") as monitor:
        try:
            yield monitor
        finally:
            socket.disable_monitor()


class Client:
    """Sends commands to the daemon at a control address, to the one of that name, or to the only one.

    Each request has a socket of its own, so that threads may share a client and none waits for another.
    """

    def __init__(self, address: str | None = None, *, name: str | None = None, key: Key | None = None) -> None:
        address = address or find_daemon(name).control
        self.address = address if "://" in address else f"tcp://{address}"
        self.key = key or load_key()

    def ask(self, command: Command, timeout_s: float = 10.0) -> Reply:
        """The daemon's reply, which may be a refusal."""
        return self._request(command, timeout_s)[0]

    def snapshot(self, timeout_s: float = 10.0) -> tuple[Reply, Samples]:
        """A reply with status and snapshot, and the recent envelope as rows of (least, greatest)."""
        reply, frames = self._request(GetSnapshot(), timeout_s)
        return reply, np.frombuffer(frames[0], "<f4").reshape(-1, 2)

    def subscribe(self, status: Status, topics: Iterable[str] = _PARTS) -> "Subscriber":
        """Join the stream of the daemon that gave this status."""
        host = self.address.rpartition(":")[0]
        return Subscriber(f"{host}:{status.stream_port}", self.key if status.stream_keyed else None, topics)

    def _request(self, command: Command, timeout_s: float) -> tuple[Reply, list[bytes]]:
        try:
            request = msgspec.json.encode(command)
        except UnicodeEncodeError as error:
            raise PoreloopError(f"{error.object!r} is not valid text.") from None
        check_command_size(request)
        with _socket(zmq.REQ, self.key) as socket, _hang_ups(socket) as hang_ups:
            socket.sndtimeo = socket.rcvtimeo = 100  # for a last reply, sent just before the daemon ended
            _connect(socket, self.address)
            try:
                socket.send(request)
                zmq.select([socket, hang_ups], [], [], timeout_s)
                body, *frames = socket.recv_multipart()
            except zmq.Again:
                raise NoAnswer(f"No answer from {self.address}: is the daemon running, and is this its key?") from None
        return msgspec.json.decode(body, type=Reply), frames


class Message(NamedTuple):
    topic: str
    body: Published  # of the type that messages.TOPICS gives
    samples: Samples | None  # flat for `raw`; rows of (least, greatest) for `envelope`


class Subscriber:
    """A daemon's stream, for one thread."""

    def __init__(self, address: str, key: Key | None = None, topics: Iterable[str] = _PARTS) -> None:
        self.socket = _socket(zmq.SUB, key)
        _connect(self.socket, address)
        for topic in topics:
            self.socket.subscribe(topic)

    def receive(self, timeout_s: float) -> Message | None:
        if not self.socket.poll(round(timeout_s * 1000)):
            return None
        name, body, *frames = self.socket.recv_multipart()
        topic = name.decode()
        samples = np.frombuffer(frames[0], "<f4") if frames else None
        if samples is not None and topic == "envelope":
            samples = samples.reshape(-1, 2)
        return Message(topic, msgspec.json.decode(body, type=TOPICS[topic]), samples)

    def close(self) -> None:
        self.socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
