"""Steering a daemon, and listening to it: the one client of scripts, `ctl` and the monitor."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from os import PathLike
from typing import Any, Self

import msgspec
import numpy as np
import zmq

from poreloop.errors import PoreloopError, as_path
from poreloop.records import ENCODER, Samples
from poreloop.wire import messages
from poreloop.wire.feeds import EventFeed, EventRow, SampleBlock, sample_blocks
from poreloop.wire.keys import Key, load_key
from poreloop.wire.messages import Command, Reply, Status, check_command_size
from poreloop.wire.registry import find_daemon, living_daemons
from poreloop.wire.stream import PARTS, Connection, NoAnswer, Subscriber

_SLOW_COMMANDS = (messages.Model, messages.Record, messages.Stop)  # kernels compile, or a stalled disk catches up
_PATIENCE_S, _SLOW_PATIENCE_S = 10.0, 120.0
_ZERO_PATIENCE_S = 0.25
_QUEUED_BATCHES = 10_000  # of the journal: five minutes of the busiest run


def connect(name: str | None = None, *, address: str | None = None, key: str | PathLike[str] | None = None) -> "Client":
    """Join a running daemon: the only one, or the one of that name.

    For a daemon on another machine, give its control `address` and a copy of its `key` file.
    """
    client = Client(address, name=name, key=load_key(None if key is None else as_path(key, "key")))
    status = client.status()
    client._follow(client._stream_address(status), status.stream_keyed)
    return client


class Client:
    """A running daemon, as `poreloop.connect` gives it.

    Each command returns the daemon's words once it has been carried out. A refusal raises `PoreloopError`.
    Threads may share a client for commands, and none waits for another. Closing it never ends the run.
    """

    def __init__(self, address: str | None = None, *, name: str | None = None, key: Key | None = None) -> None:
        address = address or find_daemon(name).control
        self.address = address if "://" in address else f"tcp://{address}"
        self.key = key or load_key()
        self.last_status: Status | None = None  # as the latest command left it
        self._feed: EventFeed | None = None

    def status(self) -> Status:
        """The state of the run, its alarms and its totals so far."""
        self._tell(messages.GetStatus())
        assert self.last_status
        return self.last_status

    def zero(self) -> str:
        """Put 0 V out, and keep it so until `resume`."""
        return self._tell(messages.Zero())

    def resume(self, mv: float | None = None) -> str:
        """Lift the 0 V latch, and return to the bias, or go to this one. The loop is then disarmed."""
        return self._tell(messages.Resume(mv))

    def bias(self, mv: float) -> str:
        """Set the holding voltage."""
        return self._tell(messages.Bias(mv))

    def offset(self, mv: float) -> str:
        """Add this to every voltage from now on, to null the electrodes' offset."""
        return self._tell(messages.Offset(mv))

    def eject(self) -> str:
        """Play one ejection pulse."""
        return self._tell(messages.Eject())

    def arm(self) -> str:
        """Let the program change the voltage. It also clears the loop's alarms, and tries a stuck pore again."""
        return self._tell(messages.Arm())

    def disarm(self) -> str:
        """Return to the bias, and let the program change nothing."""
        return self._tell(messages.Disarm())

    def program(self, name: str, /, **parameters: Any) -> str:
        """Start a shipped program, or one that the run was started with. `none` ends the running one."""
        return self._tell(messages.Program(name, parameters))

    def set(self, /, **values: Any) -> str:
        """Change parameters of the program, the rules, the pulse or `dry_run`."""
        return self._tell(messages.Set(values))

    def keep(self, *labels: str | Iterable[str]) -> str:
        """Replace the labels to keep."""
        return self._tell(messages.Keep([label for one in labels for label in listed(one)]))

    def model(self, path: str | PathLike[str], keep: str | Iterable[str] | None = None) -> str:
        """Replace the model from the next molecule on. `keep` is for a model with other labels."""
        return self._tell(messages.Model(str(as_path(path, "path").absolute()), None if keep is None else listed(keep)))

    def gain(self, mv_per_pa: float) -> str:
        """Say where the amplifier's gain knob now stands."""
        return self._tell(messages.Gain(mv_per_pa))

    def record(
        self, folder: str | PathLike[str] | None = None, *, meta: Mapping[str, Any] | None = None, off: bool = False
    ) -> str:
        """Begin a new recording, of a sample that `meta` describes. With `off`, end the present one.

        No sample is left out between two recordings. When nothing was being recorded, the new one begins up to a minute
        in the past, but never inside an earlier one. A note in its journal, and `asked_s` in its metadata, mark the
        moment at which you asked. A description is never carried over. With no folder given, it is named after the date
        and the `sample`.
        """
        path = None if folder is None else str(as_path(folder, "folder").absolute())
        return self._tell(messages.Record(path, meta or {}, off))  # type: ignore[arg-type]

    def note(self, text: str) -> str:
        """Write in the journal."""
        return self._tell(messages.AddNote(text))

    def stop(self) -> str:
        """End the run at 0 V, and wait until its recording is complete."""
        return self._tell(messages.Stop())

    def events(self, timeout_s: float | None = None) -> Iterator[EventRow]:
        """Each event since this client joined, once, until the run ends or `timeout_s` seconds have passed.

        Times count from the run's start. A client that falls minutes behind gets a `MissedWarning`.

        Each has an attribute for each column of `events.csv`. A note that a program makes long after a molecule has
        left is only in that file.
        """
        _check_timeout(timeout_s)
        if self._feed is None:
            status = self.status()
            self._follow(self._stream_address(status), status.stream_keyed)
        assert self._feed
        return self._feed.rows(timeout_s)

    def samples(self, timeout_s: float | None = None) -> Iterator[SampleBlock]:
        """The current from now on, in blocks, until the run ends or `timeout_s` seconds have passed.

        A client that falls half a minute behind gets a `MissedWarning`, and the next block counts what it missed.

        Each block has `.start`, `.rate_hz`, `.pa` and `.missed`.
        """
        _check_timeout(timeout_s)
        return sample_blocks(self.subscribe(self.status(), ["raw", "status"]), timeout_s)

    def close(self) -> None:
        """Stop listening. The run goes on."""
        if self._feed:
            self._feed.stream.close()
            self._feed = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def ask(self, command: Command, timeout_s: float | None = None) -> Reply:
        """The daemon's reply to a message of the wire protocol. It may be a refusal."""
        if isinstance(command, messages.Zero) and (reply := self._zero_by_any_way(timeout_s)):
            return reply
        return self._request(command, timeout_s)[0]

    def snapshot(self, timeout_s: float | None = None) -> tuple[Reply, Samples]:
        """A reply with status and snapshot, and the recent envelope as rows of (least, greatest)."""
        reply, frames = self._request(messages.GetSnapshot(), timeout_s)
        return reply, np.frombuffer(frames[0], "<f4").reshape(-1, 2)

    def subscribe(self, status: Status, topics: Iterable[str] = PARTS) -> Subscriber:
        """Join the stream of the daemon that gave this status."""
        return Subscriber(self._stream_address(status), self.key if status.stream_keyed else None, topics)

    def _zero_by_any_way(self, timeout_s: float | None) -> Reply | None:
        """On this machine, the supervisor takes `zero` too, as when Ctrl-Z has suspended the main process."""
        with suppress(NoAnswer):
            if (reply := self._request(messages.Zero(), _ZERO_PATIENCE_S)[0]).ok:
                return reply
        with suppress(NoAnswer, OSError):
            for listing in living_daemons():
                if listing.control == self.address and listing.supervisor:
                    return Client(listing.supervisor, key=self.key)._request(messages.Zero(), timeout_s)[0]
        return None

    def _stream_address(self, status: Status) -> str:
        return f"{self.address.rpartition(':')[0]}:{status.stream_port}"

    def _follow(self, address: str, keyed: bool) -> None:
        """Subscribe to the journal, and wait for a status: subscriptions take effect in their order."""
        stream = Subscriber(address, self.key if keyed else None, ["journal", "status"], _QUEUED_BATCHES)
        try:
            heard = (message.body for message in stream.follow(_PATIENCE_S) if message)
            status = next((body for body in heard if isinstance(body, Status)), None)
            if status is None:
                raise NoAnswer(f"Nothing comes from the daemon's stream at {address}.")
        except BaseException:
            stream.close()
            raise
        stream.socket.unsubscribe("status")
        self._feed = EventFeed(stream, status)

    def _tell(self, command: Command) -> str:
        reply = self.ask(command)
        if not reply.ok:
            raise PoreloopError(reply.message)
        self.last_status = reply.status
        return reply.message

    def _request(self, command: Command, timeout_s: float | None) -> tuple[Reply, list[bytes]]:
        if timeout_s is None:
            timeout_s = _SLOW_PATIENCE_S if isinstance(command, _SLOW_COMMANDS) else _PATIENCE_S
        try:
            request = ENCODER.encode(command)
        except UnicodeEncodeError as error:
            raise PoreloopError(f"{error.object!r} is not valid text.") from None
        except TypeError as error:
            raise PoreloopError(f"That cannot be sent: {error}.") from None
        check_command_size(request)
        with Connection(zmq.REQ, self.address, self.key) as connection:
            socket = connection.socket
            socket.sndtimeo = socket.rcvtimeo = 100  # for a last reply, sent just before the daemon ended
            try:
                socket.send(request)
                zmq.select([socket, connection.hang_ups], [], [], timeout_s)
                body, *frames = socket.recv_multipart()
            except zmq.Again:
                raise NoAnswer(f"No answer from {self.address}: is the daemon running, and is this its key?") from None
        return msgspec.json.decode(body, type=Reply), frames


def listed(labels: str | Iterable[str]) -> list[str]:
    """One label, or several."""
    return list(map(str, labels)) if isinstance(labels, Iterable) and not isinstance(labels, str) else [str(labels)]


def _check_timeout(timeout_s: object) -> None:
    if not (timeout_s is None or (isinstance(timeout_s, int | float) and timeout_s >= 0)):
        raise PoreloopError(f"timeout_s must be a number of seconds, or None, and not {timeout_s!r}.")
