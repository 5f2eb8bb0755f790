"""Listening to a daemon's stream."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from typing import NamedTuple, Self
from uuid import uuid4

import msgspec
import numpy as np
import zmq

from poreloop.errors import PoreloopError
from poreloop.records import Samples
from poreloop.wire.keys import Key
from poreloop.wire.messages import TOPICS, Published

PARTS = tuple(topic for topic in TOPICS if topic != "journal")  # which together hold all, and nothing twice
_POLL_S = 0.1  # on Windows, Ctrl-C does not interrupt a wait


class NoAnswer(PoreloopError):
    """The daemon is gone, busy, or holds another key."""


class Message(NamedTuple):
    topic: str
    body: Published  # of the type that messages.TOPICS gives
    samples: Samples | None  # flat for `raw`; rows of (least, greatest) for `envelope`


class Connection:
    """A `socket`, and `hang_ups`, which becomes readable when the other end goes, or is not there."""

    def __init__(self, kind: int, address: str, key: Key | None, queued: int = 1000) -> None:
        with ExitStack() as stack:
            self.socket: zmq.Socket = stack.enter_context(zmq.Context.instance().socket(kind))
            self.socket.linger = 0  # a command that timed out must never arrive later
            self.socket.rcvhwm = queued
            if key:
                key.present(self.socket)
            events = zmq.EVENT_DISCONNECTED | zmq.EVENT_CONNECT_RETRIED
            self.hang_ups = stack.enter_context(self.socket.get_monitor_socket(events, f"inproc://{uuid4()}"))
            stack.callback(self.socket.disable_monitor)
            try:
                self.socket.connect(address)
            except zmq.ZMQError:
                raise PoreloopError(f"{address!r} is not an address such as tcp://127.0.0.1:5555.") from None
            self._open = stack.pop_all()

    def close(self) -> None:
        self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Subscriber(Connection):
    """A daemon's stream, for one thread. Up to `queued` messages wait here to be received."""

    def __init__(self, address: str, key: Key | None = None, topics: Iterable[str] = PARTS, queued: int = 1000) -> None:
        super().__init__(zmq.SUB, address, key, queued)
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

    def follow(self, timeout_s: float | None) -> Iterator[Message | None]:
        """Each message for so long, and None now and then while there is none. Raises `NoAnswer` if the daemon goes."""
        deadline = time.monotonic() + (math.inf if timeout_s is None else timeout_s)
        while (left_s := deadline - time.monotonic()) > 0:
            gone = self.hang_ups.poll(0)
            message = self.receive(_POLL_S if gone else min(left_s, _POLL_S))
            if gone and not message:
                raise NoAnswer("The daemon has gone, and its last messages did not arrive.")
            yield message
