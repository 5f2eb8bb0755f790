"""A socket that answers the commands of whoever holds the key, on a thread of its own."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import ExitStack
from typing import NamedTuple

import msgspec
import zmq
from zmq.utils import z85

from poreloop.errors import PoreloopError
from poreloop.wire.keys import load_key
from poreloop.wire.messages import MAX_COMMAND_BYTES, AnyCommand, Reply, check_command_size

Handler = Callable[[AnyCommand], Future[list[bytes]]]

_LAST_WORDS_S = 2
_SELF_TEST_S = 30.0


class _Pending(NamedTuple):
    route: list[bytes]
    frames: Future[list[bytes]]


class ControlSocket:
    """It has answered a request of its own by the time that it is made. Commands wait until `serve`."""

    def __init__(self, host: str, port: int = 0, reached_at: str | None = None) -> None:
        self.failure: str | None = None  # why it no longer answers
        self._host = reached_at or host
        self._key = load_key()
        self._handle: Handler | None = None
        self._closing = threading.Event()
        self._context = zmq.Context()
        with ExitStack() as stack:
            stack.callback(self._context.destroy, linger=200)
            # ZeroMQ asks this socket about each client's key (its RFC 27). pyzmq's own authenticator needs an event
            # loop that Windows does not have by default.
            self._key_checks = self._context.socket(zmq.REP)
            self._key_checks.bind("inproc://zeromq.zap.01")
            self._control = self._context.socket(zmq.ROUTER)
            stack.callback(self._control.close, linger=_LAST_WORDS_S * 1000)
            self._control.sndhwm = self._control.rcvhwm = 32
            self._key.lock(self._control)
            self.control_port = bind(self._control, host, port)
            thread = threading.Thread(target=self._run, daemon=True)
            thread.start()
            stack.callback(thread.join)
            stack.callback(self._closing.set)
            self._test_self()
            self._open = stack.pop_all()

    def address(self, port: int) -> str:
        return f"tcp://{self._host}:{port}"

    def serve(self, handle: Handler) -> None:
        """Answer each command with the frames that `handle` promises. No command waits for another."""
        self._handle = handle

    def close(self) -> None:
        self._open.close()

    def _test_self(self) -> None:
        with self._context.socket(zmq.REQ) as client:
            client.linger = 0
            self._key.present(client)
            client.connect(address := self.address(self.control_port))
            client.send(b"")
            for _ in range(round(_SELF_TEST_S * 10)):
                if client.poll(100):
                    return
                if self.failure:
                    raise PoreloopError(self.failure)
        raise PoreloopError(f"The control socket at {address} does not answer, so no voltage is applied.")

    def _run(self) -> None:
        try:
            self._answer_until_closed()
        except Exception as error:
            self.failure = f"The control socket has failed, and no voltage is applied without it: {error!r}"

    def _answer_until_closed(self) -> None:
        commands: deque[tuple[list[bytes], AnyCommand]] = deque()
        pending: list[_Pending] = []
        closing = False
        while not closing:
            closing = self._closing.is_set()
            if closing:  # the run's end wakes the thread that closes this before the last replies are made
                wait([one.frames for one in pending], _LAST_WORDS_S)
            else:
                readable = zmq.select([self._control, self._key_checks], [], [], 0.002 if pending or commands else 0.1)[
                    0
                ]
                if self._key_checks in readable:
                    self._check_key()
                if self._control in readable:
                    *route, request = self._control.recv_multipart()
                    try:
                        commands.append((route[:2], parse_command(request)))
                    except PoreloopError as error:
                        self._refuse(route[:2], error)
            while commands and self._handle:
                route, command = commands.popleft()
                try:
                    pending.append(_Pending(route, self._handle(command)))
                except Exception as error:  # this thread must live, for it is the way to 0 V
                    self._refuse(route, error)
            for one in [one for one in pending if one.frames.done()]:
                pending.remove(one)
                self._control.send_multipart([*one.route, *one.frames.result()])

    def _check_key(self) -> None:
        version, request_id, _domain, _address, _identity, *credentials = self._key_checks.recv_multipart()
        code = b"200" if credentials == [b"CURVE", z85.decode(self._key.public.encode())] else b"400"
        self._key_checks.send_multipart([version, request_id, code, b"", b"", b""])

    def _refuse(self, route: list[bytes], error: Exception) -> None:
        self._control.send_multipart([*route, msgspec.json.encode(Reply(False, str(error)))])


def bind(socket: zmq.Socket, host: str, port: int) -> int:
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
