"""The monitor's line to a daemon. No method here waits: whatever could is done by a worker."""

import time
from collections import deque
from collections.abc import Callable
from functools import partial

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.gui.data.experiment import Experiment
from poreloop.gui.data.rings import Rings
from poreloop.gui.data.state import LIVE_SPAN_S, ViewState
from poreloop.gui.live.finder import Finder, Joined
from poreloop.gui.wording import without_commands
from poreloop.gui.worker import Worker
from poreloop.records import JournalEntry, VoltageChange
from poreloop.wire import messages
from poreloop.wire.client import Client
from poreloop.wire.launch import Run
from poreloop.wire.messages import Command, Reply, Status
from poreloop.wire.stream import Message, Subscriber

STALE_S = 1.5
MOST_EVENTS = 200_000
_JOIN_EVERY_S = 0.5
_CATCH_UP_EVERY_S = 3.0  # a monitor that is too slow must not keep the daemon busy with snapshots
_MOVE_OUTPUT = (messages.Bias, messages.Arm, messages.Eject, messages.Resume, messages.Program, messages.Offset)
_POLL_BUDGET_S = 0.015


class Connection:
    """Keeps a state up to date with a daemon, and carries commands to it."""

    def __init__(self, state: ViewState, finder: Finder) -> None:
        self.state = state
        self.error_text = ""  # why the daemon cannot be reached
        self._finder = finder
        self._client: Client | None = None
        self._subscriber: Subscriber | None = None
        self._rings = Rings(1.0, 1)
        self._entries: deque[JournalEntry] = deque()
        self._next_seq: dict[str, int] = {}
        self._missed = False
        self._advanced = False
        self._fresh_s = self._join_at_s = -np.inf
        self._joiner, self._commands = Worker(), Worker()
        self._zeroes: list[Worker] = []
        self._zeroings = 0

    @property
    def silent_s(self) -> float:
        """For how long what is on show has been out of date."""
        return time.monotonic() - self._fresh_s

    @property
    def live(self) -> bool:
        return self.state.status is not None and self.state.status.running and self.silent_s < STALE_S

    @property
    def sending(self) -> bool:
        return self._commands.busy

    def turn_to(self, run: Run) -> None:
        """0 V reaches a run that was started here at once, even before its stream has been joined."""
        self._client = run
        self._finder.watch(run.name)

    def poll(self) -> None:
        for worker in (self._joiner, self._commands, *self._zeroes):
            worker.deliver()
        if self._drain() and self._advanced:
            self._fresh_s, self._advanced = time.monotonic(), False
        idle = not (self._joiner.busy or self._entries)  # a snapshot is taken in before another is asked for
        if (self._missed or not self.live) and idle and time.monotonic() > self._join_at_s:
            self._joiner.submit(self._finder.join, self._joined, self._not_joined)

    def send(self, command: Command, answered: Callable[[Reply], None]) -> None:
        """Commands go one by one, in order. 0 V goes at once, and none from before it may undo it."""
        if self._client is None:
            return answered(Reply(False, "No run has been found yet."))

        def done(reply: Reply) -> None:
            if reply.status:
                self._take_status(reply.status)
            answered(reply)

        if isinstance(command, messages.Zero):
            self._zeroings += 1
            worker, job = self._idle_zero_worker(), partial(self._client.ask, command)
        else:
            worker, job = self._commands, partial(self._ask, self._client, command, self._run, self._zeroings)
        worker.submit(job, done, lambda why: answered(Reply(False, why)))

    def close(self) -> None:
        for worker in (self._joiner, self._commands, *self._zeroes):
            worker.close()
        if self._subscriber:
            self._subscriber.close()
            self._subscriber = None

    def _ask(self, client: Client, command: Command, run: str, zeroings: int) -> Reply:
        """On the worker's thread, when the command's turn has come."""
        if run != self._run:
            raise PoreloopError("Not sent: it was meant for an earlier run.")
        moves_output = isinstance(command, _MOVE_OUTPUT)
        if moves_output and zeroings != self._zeroings:
            raise PoreloopError("Not sent: 0 V was pressed after it.")
        try:
            return client.ask(command)
        finally:
            if moves_output and zeroings != self._zeroings:  # 0 V may have overtaken it on the way
                client.ask(messages.Zero())

    @property
    def _run(self) -> str:
        return self.state.status.run if self.state.status else ""

    def _idle_zero_worker(self) -> Worker:
        """An idle worker: an earlier press may still be waiting for a daemon that has since been restarted."""
        if all(worker.busy for worker in self._zeroes):
            self._zeroes.append(Worker())
        return next(worker for worker in self._zeroes if not worker.busy)

    def _not_joined(self, error_text: str) -> None:
        self.error_text, self._join_at_s = without_commands(error_text), time.monotonic() + _JOIN_EVERY_S

    def _joined(self, joined: Joined) -> None:
        state, status, envelope = self.state, joined.status, joined.snapshot.envelope
        if self._subscriber:
            self._subscriber.close()
        self._client, self._subscriber = joined.client, joined.subscriber
        self.error_text, self._missed, self._next_seq = "", False, {}
        self._join_at_s = time.monotonic() + _CATCH_UP_EVERY_S
        if status.run != self._run:
            self._entries.clear()
            self._rings = Rings(status.rate_hz, envelope.bin)
            state.experiment, state.status = Experiment(self._rings, MOST_EVENTS), status
            state.follow(state.span_s if state.following else LIVE_SPAN_S)
            self._fresh_s = time.monotonic()
        self._take_status(status)
        self._rings.add_envelope(envelope.start, joined.envelope.ravel())
        self._entries.extend([*joined.snapshot.entries, *joined.snapshot.program])

    def _drain(self) -> bool:
        """Take in what has come, for part of a frame at most. True if that was all."""
        until_s = time.perf_counter() + _POLL_BUDGET_S
        while time.perf_counter() < until_s:
            if self._entries:
                self.state.experiment.add(self._entries.popleft())
            elif self._subscriber and (message := self._subscriber.receive(0)):
                self._take(message)
            else:
                self._fill_in()
                return True
        return False

    def _take(self, message: Message) -> None:
        topic, body, samples = message
        if body.run != self._run:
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
        shown = self.state.status
        if (
            shown
            and status.run == shown.run
            and (status.seq, status.summary.samples) >= (shown.seq, shown.summary.samples)
        ):
            self._advanced |= status.summary.samples > shown.summary.samples
            self.state.status = status
            self.state.experiment.classes.codes(status.classes)

    def _fill_in(self) -> None:
        """What the journal said before this monitor joined, and has not said since, is in the status."""
        experiment, status = self.state.experiment, self.state.status
        if status and status.bias_mv is not None and not len(experiment.voltages):
            experiment.add(VoltageChange(self._rings.first, status.bias_mv))
        if status and status.rails_pa and not len(experiment.rails):
            experiment.set_rails(0, status.rails_pa)
