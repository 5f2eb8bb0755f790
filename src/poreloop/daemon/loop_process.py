"""The process that the loop has to itself. Its two other threads only wait on pipes."""

import gc
import hashlib
import os
import queue
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO

import psutil

from poreloop.daemon import logoff
from poreloop.daemon.children import pack, pipes_to_parent, receive, send
from poreloop.daemon.link import BATCH_S, BUFFER_S, SWITCH_S, Answer, Batch, End, Ended, Order, Plan, Ready, Start
from poreloop.daemon.loop import LoadedModel, Loop
from poreloop.daemon.rehearsal import run_once
from poreloop.daemon.supervisor import Supervisor
from poreloop.drivers.rig import Rig, RigFault
from poreloop.drivers.rigs import open_rig
from poreloop.engine.detector import warm_up
from poreloop.errors import PoreloopError, describe
from poreloop.models.classifier import Classifier, Conditions
from poreloop.models.own import OwnModel
from poreloop.models.store import check_fit, load_model, open_model
from poreloop.records import VoltageChange
from poreloop.wire import messages

_FROM_SUPERVISOR = -1  # in place of an order's number


def _load_model(classifier: Classifier, name: str, rig: Rig, biases_mv: Sequence[float | None]) -> LoadedModel:
    """Take a model that fits the signal at one of its biases, and run it once, so that no real decision is slow."""
    rate_hz, trained_mv = rig.source.rate_hz, classifier.conditions_.bias_mv or 0.0
    nearest_mv = min(biases_mv, key=lambda mv: 0.0 if mv is None else abs(mv - trained_mv), default=None)
    check_fit(classifier, Conditions(rate_hz, rig.source.filter_hz, nearest_mv))
    run_once(classifier, rate_hz)
    file = Path(name.rpartition(":")[0] if isinstance(classifier, OwnModel) else name)
    return LoadedModel(classifier, name, hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else "")


class _Runner:
    def __init__(self, plan: Plan, orders: Iterator[Order], outgoing: IO[bytes]) -> None:
        self._plan = plan
        self._inbox: deque[tuple[int, messages.Command | LoadedModel | Exception]] = deque()
        self._outbox: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._answers: list[Answer] = []
        self._told_to_start = threading.Event()
        self._stop_reason: str | None = None
        self._cpu_at_start_s = 0.0
        self._writer = threading.Thread(target=self._write, args=(outgoing,))
        self._writer.start()
        threading.Thread(target=self._listen, args=(orders,), daemon=True).start()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: self._stop("Stopped by a signal."))

    def run(self) -> None:
        ended = Ended(None)
        settings = self._plan.settings
        try:
            with Supervisor(
                settings.rig,
                settings.hang_s,
                on_zero=lambda: self._inbox.appendleft((_FROM_SUPERVISOR, messages.Zero())),
                on_logoff=lambda: self._stop(logoff.REASON),
            ) as self._supervisor:
                self._rig = open_rig(
                    settings.rig,
                    paced=not self._plan.fast,
                    seed=self._plan.seed,
                    block_s=settings.block,
                    detector=settings.detector,
                )
                self._prepare()
                with self._supervisor.guarding(self._rig):
                    self._drive()
                ended.truth = [(visit.start, visit.species) for visit in getattr(self._rig, "truth", ())]
        except (PoreloopError, OSError) as error:
            ended.error = describe(error)
        except Exception as error:
            traceback.print_exc()
            ended.error = f"The loop failed, which is a fault in poreloop: {error!r}"
        self._outbox.put(pack(ended))
        self._outbox.put(None)
        self._writer.join()

    def _prepare(self) -> None:
        plan, rig = self._plan, self._rig
        warm_up()
        path = plan.settings.model
        model = _load_model(open_model(path), path, rig, self._biases_mv(plan.settings.first_bias_mv)) if path else None
        self._loop = Loop(rig, plan.settings, model, dry_run=plan.dry_run, duration_s=plan.duration_s)
        offers = self._loop.selection.catalog.offers()
        sys.setswitchinterval(SWITCH_S)
        gc.collect()
        gc.freeze()  # a full collection over the libraries' objects would take tens of milliseconds
        if rig.paced:
            with suppress(psutil.AccessDenied):
                psutil.Process().nice(getattr(psutil, "HIGH_PRIORITY_CLASS", -10))
        address = self._supervisor.wait_until_ready()
        self._outbox.put(pack(Ready(rig.source, self._loop.state(0), self._supervisor.pid, address, offers)))
        self._told_to_start.wait()

    def _drive(self) -> None:
        loop, inbox, clock = self._loop, self._inbox, time.perf_counter
        self._cpu_at_start_s = time.process_time()
        reason = "Stopped by a fault."
        try:
            loop.start()
            next_batch = 0.0
            while not (loop.done or self._stop_reason):
                loop.step()
                if inbox:
                    self._obey(*inbox.popleft())
                if self._answers or clock() >= next_batch:
                    self._supervisor.beat()
                    self._report(self._rig.acquired - loop.engine.position)
                    self._mind_the_buffer()
                    next_batch = clock() + BATCH_S
            reason = self._stop_reason or loop.ending
        finally:
            with suppress(RigFault):  # before anything that could fail or take time
                loop.gate.zero()
            loop.finish(reason)
            self._report(0)

    def _obey(self, number: int, command: messages.Command | LoadedModel | Exception) -> None:
        if isinstance(command, messages.Zero) and number == _FROM_SUPERVISOR:
            self._supervisor.confirm_zero(self._loop.obey(command))
            return
        if isinstance(command, Exception):
            self._answers.append(Answer(number, False, describe(command)))
            return
        try:
            self._answers.append(Answer(number, True, self._loop.obey(command)))
        except RigFault:
            raise
        except PoreloopError as error:
            self._answers.append(Answer(number, False, str(error)))

    def _report(self, backlog: int) -> None:
        cpu_s = time.process_time() - self._cpu_at_start_s
        batch = Batch(*self._loop.harvest(), self._loop.state(backlog), self._answers, cpu_s, self._rig.delay_s)
        self._outbox.put(pack(batch))
        self._answers = []

    def _mind_the_buffer(self) -> None:
        while self._outbox.qsize() > self._plan.buffered_batches and not self._stop_reason:
            if self._rig.paced:
                raise PoreloopError(f"Nothing could be recorded for over {BUFFER_S:g} s, so the run has stopped.")
            time.sleep(0.002)
            self._supervisor.beat()

    def _stop(self, reason: str) -> None:
        if not self._told_to_start.is_set():
            os._exit(0)  # nothing is driven or recorded yet, and a compiler may be at work for a while
        self._stop_reason = self._stop_reason or reason

    def _listen(self, orders: Iterator[Order]) -> None:
        for order in orders:
            match order.command:
                case Start():
                    self._told_to_start.set()
                case End(reason=reason):
                    self._stop(reason)
                case messages.Model() as command:
                    threading.Thread(target=self._load, args=(order.number, command), daemon=True).start()
                case command:
                    self._inbox.append((order.number, command))
        self._stop("Stopped: the daemon's main process has ended.")

    def _load(self, number: int, command: messages.Model) -> None:
        try:
            classifier = load_model(command.path)  # only ever a file: nothing from the wire may name code
            model = _load_model(classifier, command.path, self._rig, self._biases_mv(self._loop.gate.bias_mv))
            self._inbox.append((number, model._replace(keep=command.keep)))
        except Exception as error:
            self._inbox.append((number, error))

    def _biases_mv(self, present_mv: float | None) -> list[float | None]:
        """Those at which molecules may be caught in this run."""
        if recording := getattr(self._rig, "recording", None):
            biases = [
                recording.first_bias_mv,
                *(mark.mv for mark in recording.marks if isinstance(mark, VoltageChange)),
            ]
        else:
            biases = [present_mv, *(step.bias_mv for step in self._plan.settings.schedule)]
        return [mv for mv in biases if mv != 0]

    def _write(self, outgoing: IO[bytes]) -> None:
        for packed in iter(self._outbox.get, None):
            with suppress(OSError):  # the main process is dead, as `_listen` finds too
                send(outgoing, packed)


def _main() -> None:
    incoming, outgoing = pipes_to_parent()
    sys.stdout = sys.stderr  # so that a program's `print` is seen
    if plan := next(receive(incoming, Plan), None):
        _Runner(plan, receive(incoming, Order), outgoing).run()
    os._exit(0)  # all is closed, and the listener may be blocked in a read


if __name__ == "__main__":
    _main()
