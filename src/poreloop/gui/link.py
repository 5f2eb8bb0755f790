"""The monitor's line to a daemon. No method here waits: whatever could is done by a worker."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np

from poreloop.errors import PoreloopError
from poreloop.gui.board import Board
from poreloop.gui.experiment import Experiment
from poreloop.gui.rings import Rings
from poreloop.gui.worker import Worker
from poreloop.records import JournalEntry, Samples
from poreloop.wire import messages
from poreloop.wire.client import Client, Message, Subscriber
from poreloop.wire.keys import Key
from poreloop.wire.messages import Command, Reply, Snapshot, Status
from poreloop.wire.registry import find_daemon, living_daemons

STALE_S = 1.5
MOST_EVENTS = 200_000
_SEEK_EVERY_S = 0.5
_CATCH_UP_EVERY_S = 3.0  # a monitor that is too slow must not keep the daemon busy with snapshots
_PATIENCE_S = 3.0
_COMMAND_PATIENCE_S = 10.0
_MODEL_PATIENCE_S = 120.0
_POLL_BUDGET_S = 0.015


class _Joined(NamedTuple):
    client: Client
    subscriber: Subscriber
    status: Status
    snapshot: Snapshot
    envelope: Samples


class Finder:
    """Finds the daemon to watch, and the same one again after a restart."""

    def __init__(self, address: str | None, name: str | None, key: Key) -> None:
        self._address, self._name, self._key = address, name, key
        self._watched: str | None = None
        self._bystanders: set[int] | None = None

    def join(self) -> _Joined:
        client = Client(self._address, name=None if self._address else self._choose(), key=self._key)
        try:
            status = _status_in(client.ask(messages.GetStatus(), _PATIENCE_S))
        except msgspec.DecodeError as error:
            raise PoreloopError(f"The daemon runs another version of poreloop: {error}") from None
        if status.protocol != messages.PROTOCOL_VERSION:
            raise PoreloopError(
                f"The daemon speaks protocol {status.protocol}; install the same poreloop on both sides."
            )
        subscriber = client.subscribe(status)
        try:
            # Once one message has come, all later ones will, so that nothing falls between snapshot and stream.
            if subscriber.receive(_PATIENCE_S) is None:
                raise PoreloopError(f"The daemon answers, but nothing comes from its port {status.stream_port}.")
            reply, envelope = client.snapshot(_COMMAND_PATIENCE_S)
            status = _status_in(reply)
        except BaseException:
            subscriber.close()
            raise
        assert reply.snapshot
        self._watched, self._bystanders = status.name, None
        return _Joined(client, subscriber, status, reply.snapshot, envelope)

    def _choose(self) -> str:
        if self._name or self._watched is None:
            return find_daemon(self._name).name
        living = living_daemons()
        # One that was running beside ours is another experiment. Turning to it would hide that ours has gone.
        if self._bystanders is None:
            self._bystanders = {listing.pid for listing in living}
        if any(listing.name == self._watched for listing in living):
            return self._watched
        newcomers = [listing.name for listing in living if listing.pid not in self._bystanders]
        if len(newcomers) != 1:
            raise PoreloopError(f"The daemon {self._watched} is not running.")
        return newcomers[0]


def _status_in(reply: Reply) -> Status:
    if reply.status is None:
        raise PoreloopError(reply.message)
    return reply.status


class Link:
    """Keeps a board up to date with a daemon, and carries commands to it."""

    def __init__(self, board: Board, finder: Finder) -> None:
        self.board = board
        self.trouble = ""  # why the daemon cannot be reached
        self._finder = finder
        self._client: Client | None = None
        self._subscriber: Subscriber | None = None
        self._rings = Rings(1.0, 1)
        self._entries: deque[JournalEntry] = deque()
        self._next_seq: dict[str, int] = {}
        self._missed = False
        self._advanced = False
        self._fresh_s = self._seek_at_s = -np.inf
        self._seeker, self._commands = Worker(), Worker()
        self._zeroes: list[Worker] = []

    @property
    def silent_s(self) -> float:
        """For how long what is on show has not been the present."""
        return time.monotonic() - self._fresh_s

    @property
    def live(self) -> bool:
        return self.board.status is not None and self.board.status.running and self.silent_s < STALE_S

    def poll(self) -> None:
        for worker in (self._seeker, self._commands, *self._zeroes):
            worker.deliver()
        if self._drain() and self._advanced:
            self._fresh_s, self._advanced = time.monotonic(), False
        if (self._missed or not self.live) and not self._seeker.busy and time.monotonic() > self._seek_at_s:
            self._seeker.submit(self._finder.join, self._joined, self._not_joined)

    def send(self, command: Command, answered: Callable[[Reply], None]) -> None:
        """Commands go one by one, in order. 0 V goes at once, and none that was waiting may then undo it."""
        if self._client is None:
            return answered(Reply(False, "No daemon has been found yet."))
        worker = self._zero_lane() if isinstance(command, messages.Zero) else self._commands
        patience_s = _MODEL_PATIENCE_S if isinstance(command, messages.Model) else _COMMAND_PATIENCE_S

        def done(reply: Reply) -> None:
            if reply.status:
                self._take_status(reply.status)
            answered(reply)

        worker.submit(partial(self._client.ask, command, patience_s), done, lambda why: answered(Reply(False, why)))

    def close(self) -> None:
        for worker in (self._seeker, self._commands, *self._zeroes):
            worker.close()
        if self._subscriber:
            self._subscriber.close()
            self._subscriber = None

    def _zero_lane(self) -> Worker:
        """An idle worker: an earlier press may still be waiting for a daemon that has since been restarted."""
        self._commands.cancel_waiting("It was not sent, because 0 V was pressed after it.")
        if all(worker.busy for worker in self._zeroes):
            self._zeroes.append(Worker())
        return next(worker for worker in self._zeroes if not worker.busy)

    def _not_joined(self, trouble: str) -> None:
        self.trouble, self._seek_at_s = trouble, time.monotonic() + _SEEK_EVERY_S

    def _joined(self, joined: _Joined) -> None:
        board, status, envelope = self.board, joined.status, joined.snapshot.envelope
        if self._subscriber:
            self._subscriber.close()
        self._client, self._subscriber = joined.client, joined.subscriber
        self.trouble, self._missed, self._next_seq = "", False, {}
        self._seek_at_s = time.monotonic() + _CATCH_UP_EVERY_S
        if board.status is None or board.status.run != status.run:
            self._commands.cancel_waiting("It was not sent, because it was meant for an earlier run.")
            self._entries.clear()
            self._rings = Rings(status.rate_hz, envelope.bin)
            board.experiment, board.status = Experiment(self._rings, MOST_EVENTS, 2 * MOST_EVENTS), status
            board.follow(board.span_s if board.following else 10.0)
            self._advanced = True
        self._take_status(status)
        self._rings.add_envelope(envelope.start, joined.envelope.ravel())
        self._entries.extend(joined.snapshot.entries)

    def _drain(self) -> bool:
        """Take in what has come, for part of a frame at most. True if that was all."""
        until_s = time.perf_counter() + _POLL_BUDGET_S
        while time.perf_counter() < until_s:
            if self._entries:
                self.board.experiment.add(self._entries.popleft())
            elif self._subscriber and (message := self._subscriber.receive(0)):
                self._take(message)
            else:
                self._fill_in()
                return True
        return False

    def _take(self, message: Message) -> None:
        topic, body, samples = message
        if self.board.status is None or body.run != self.board.status.run:
            return  # a new daemon on the same port: the old one's silence leads to it
        if topic not in ("raw", "status"):  # a snapshot brings back all but these
            self._missed |= body.seq != self._next_seq.get(topic, body.seq)
            self._next_seq[topic] = body.seq + 1
        match body:
            case messages.Raw() if samples is not None:
                self._rings.add_raw(body.start, samples)
            case messages.Envelope() if samples is not None:
                self._rings.add_envelope(body.start, samples.ravel())
            case messages.Entries():
                self._entries.extend(body.entries)
            case Status():
                self._take_status(body)

    def _take_status(self, status: Status) -> None:
        shown = self.board.status
        if (
            shown
            and status.run == shown.run
            and (status.seq, status.summary.samples) >= (shown.seq, shown.summary.samples)
        ):
            self._advanced |= status.summary.samples > shown.summary.samples
            self.board.status = status
            self.board.experiment.classes.codes(status.classes)

    def _fill_in(self) -> None:
        """What the journal said before this monitor joined, and has not said since, is in the status."""
        experiment, status = self.board.experiment, self.board.status
        if status and status.bias_mv is not None and not len(experiment.voltages):
            experiment.voltages.put(self._rings.first, mv=status.bias_mv)
        if status and status.rails_pa and not len(experiment.rails):
            experiment.set_rails(0, status.rails_pa)
