"""The daemon's two sockets, and the thread that answers commands."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import NamedTuple

import msgspec
import zmq
from zmq.auth.thread import ThreadAuthenticator

from poreloop.daemon.settings import Network
from poreloop.errors import PoreloopError
from poreloop.wire.keys import load_key
from poreloop.wire.messages import MAX_COMMAND_BYTES, AnyCommand, Reply, check_command_size

_QUEUED_MESSAGES = 500  # for each subscriber: a few seconds of the stream
_LAST_WORDS_S = 2


class Pending(NamedTuple):
    route: list[bytes]
    frames: Future[list[bytes]]


class Server:
    def __init__(self, network: Network) -> None:
        address = network.address()
        key = load_key()
        self.stream_keyed = not address.is_loopback
        self._host = "127.0.0.1" if address.is_unspecified else network.host
        self._context = zmq.Context()
        self._authenticator = ThreadAuthenticator(self._context)
        self._authenticator.start()
        self._authenticator.configure_curve_callback(credentials_provider=key)
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._control = self._context.socket(zmq.ROUTER)
        self.stream = self._context.socket(zmq.PUB)
        self.stream.sndhwm = _QUEUED_MESSAGES
        self._control.sndhwm = self._control.rcvhwm = 32
        key.lock(self._control)
        if self.stream_keyed:
            key.lock(self.stream)
        try:
            self.control_port = _bind(self._control, network.host, network.control_port)
            self.stream_port = _bind(self.stream, network.host, network.stream_port)
        except PoreloopError:
            self.close()
            raise

    def address(self, port: int) -> str:
        return f"tcp://{self._host}:{port}"

    def serve(self, handle: Callable[[AnyCommand], Future[list[bytes]]]) -> None:
        """Answer each command with the frames that `handle` promises. No command waits for another."""
        self._thread = threading.Thread(target=self._serve, args=(handle,), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        if self._thread:
            self._thread.join()
        self._authenticator.stop()
        self._control.close(linger=_LAST_WORDS_S * 1000)
        self._context.destroy(linger=200)

    def _serve(self, handle: Callable[[AnyCommand], Future[list[bytes]]]) -> None:
        pending: list[Pending] = []
        closing = False
        while not closing:
            closing = self._closing.is_set()
            if closing:  # the run's end wakes the thread that closes this before the last replies are made
                wait([one.frames for one in pending], _LAST_WORDS_S)
            elif self._control.poll(2 if pending else 100):
                *route, request = self._control.recv_multipart()
                try:
                    pending.append(Pending(route[:2], handle(parse_command(request))))
                except Exception as error:  # this thread must live, for it is the way to 0 V
                    self._control.send_multipart([*route[:2], msgspec.json.encode(Reply(False, str(error)))])
            for one in [one for one in pending if one.frames.done()]:
                pending.remove(one)
                self._control.send_multipart([*one.route, *one.frames.result()])


def _bind(socket: zmq.Socket, host: str, port: int) -> int:
    # A little too long gets an answer; far too long gets the connection dropped before it is read.
    socket.maxmsgsize = 32 * MAX_COMMAND_BYTES
    try:
        socket.bind(f"tcp://{host}:{port or '*'}")
    except zmq.ZMQError as error:
        raise PoreloopError(f"Cannot listen at {host}, port {port}: {zmq.strerror(error.errno or 0)}.") from None
    return int(socket.getsockopt_string(zmq.LAST_ENDPOINT).rpartition(":")[2])


def parse_command(request: bytes) -> AnyCommand:
    check_command_size(request)
    try:
        command: AnyCommand = msgspec.json.decode(request, type=AnyCommand)
    except (ValueError, RecursionError) as error:
        raise PoreloopError(f"Not a command: {error}") from None
    return command
