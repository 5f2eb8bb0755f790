"""From decisions to pulses, and on until the pore is open again."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from poreloop.daemon.gate import Gate
from poreloop.daemon.settings import Ejection
from poreloop.drivers.rig import Rig
from poreloop.engine.engine import Engine
from poreloop.engine.policy import Rules
from poreloop.records import Action, Alarm, Decision, JournalEntry

_LONGEST_SETTLING_S = 2.0

Deed = Literal["eject", "release", "retry", "unclog", "manual"]


@dataclass
class _Attempt:
    capture: int | None
    retry: int
    open_samples: int | None = None  # the detector's count when the pulse began


class Ejector:
    """The one place where what was decided and what is done can part, and where the reason is written down."""

    def __init__(
        self, rig: Rig, gate: Gate, engine: Engine, settings: Ejection, say: Callable[[JournalEntry], None]
    ) -> None:
        self.wanted: Decision | None = None  # not yet carried out
        self.attempt: _Attempt | None = None  # a pulse whose success is not yet known
        self._rig, self._gate, self._engine, self._settings, self._say = rig, gate, engine, settings, say
        self._excuse: str | None = None
        self._gave_up_at: int | None = None  # the detector's count of open samples
        self._last_accounted = 0

    @property
    def stuck(self) -> bool:
        return self._gave_up_at == self._engine.detector.open_samples

    def reset(self) -> None:
        """Forget past pulses, and get the first one for the present bias ready."""
        self.attempt = self._gave_up_at = None
        self._last_accounted = self._engine.position
        if self._gate.bias_mv != 0 and self._rig.acquired >= self._gate.pulse_stop:
            self._gate.load(self._settings.pulse(self._gate.bias_mv, self._gate.limits))

    def hear(self, decision: Decision, held_back: str | None) -> None:
        """Take a decision in. `held_back` says why the loop may not pulse by itself, if it may not."""
        if self.wanted and self.wanted.capture != decision.capture:
            self._drop()
        if decision.verdict == "release" and self.wanted:
            return
        self.wanted = self._excuse = None
        if decision.verdict == "eject" and decision.control:
            self._say(Action(self._rig.acquired, decision.capture, "none", "control group"))
        elif decision.verdict in ("eject", "release"):
            self.wanted = decision
            if held_back:
                self._put_off(held_back)

    def act(self, held_back: str | None) -> None:
        """Carry out the waiting decision. The engine must have seen all but the last moment of the signal."""
        assert self.wanted
        decision = self.wanted
        if decision.capture != self._engine.in_pore:
            self._drop()
        elif reason := held_back or self._gate.hindrance():
            self._put_off(reason)
        elif self._gate.pulse_start > decision.capture:
            self._put_off("a pulse is under way")
        else:
            self.wanted = None
            if decision.verdict == "release":
                self.pulse("release", decision.capture)
            elif self._excuse:
                self.pulse("eject", decision.capture, f"late: {self._excuse}")
            else:
                self.pulse("eject", decision.capture, due_s=self._rig.due_s(decision.sample - 1))

    def pulse(
        self, deed: Deed, capture: int | None, reason: str = "", retry: int = 0, due_s: float | None = None
    ) -> None:
        stamp = self._gate.eject(self._settings.pulse(self._gate.bias_mv, self._gate.limits, retry))
        latency_ms = None if due_s is None else round((time.perf_counter() - due_s) * 1000, 4)
        self.attempt = _Attempt(capture, retry)
        self._say(Action(stamp.sample, capture, deed, reason, stamp.uncertainty, latency_ms))

    def follow_up(self, held_back: str | None) -> None:
        """See whether the pore has reopened, and try harder if it has not."""
        attempt, detector, position = self.attempt, self._engine.detector, self._engine.position
        assert attempt
        if position <= self._gate.pulse_start or attempt.open_samples is None:
            attempt.open_samples = detector.open_samples
        since_s = (position - self._gate.pulse_stop) / self._rig.source.rate_hz
        if since_s <= 0:
            return
        if detector.open_samples > attempt.open_samples or (self._engine.in_pore or 0) >= self._gate.pulse_stop:
            self.reset()
        elif since_s < self._settings.reopen_within:
            return
        elif detector.pore not in ("blocked", "clogged"):
            if since_s > _LONGEST_SETTLING_S:
                self.reset()
        elif held_back:
            self.reset()
        elif attempt.retry >= self._settings.retries:
            self.reset()
            self._gave_up_at = detector.open_samples
            text = f"The pore did not reopen after {attempt.retry + 1} pulses. No more are tried until it does."
            self._say(Alarm(position, "stuck", text))
        elif not self._gate.hindrance():
            self.pulse("retry", attempt.capture, "the pore did not reopen", attempt.retry + 1)

    def clear_clog(self, held_back: str | None) -> None:
        """Pulse at a clog, and at a molecule whose entry was not seen once it has had a kept one's hold."""
        pore, position = self._engine.detector.pore, self._engine.position
        if pore != "blocked" or self._engine.in_pore is not None:
            self._last_accounted = position
        overdue = position - self._last_accounted > (self._engine.rules or Rules()).hold * self._rig.source.rate_hz
        clogged = pore == "clogged" and not self._engine.holding  # a kept molecule may stand as still as a clog
        if (clogged or overdue) and not (held_back or self.attempt or self.stuck or self._gate.hindrance()):
            self.pulse("unclog", self._engine.in_pore, "the pore is clogged")

    def _drop(self) -> None:
        if not self._excuse:
            self._put_off("the molecule had left")
        self.wanted = None

    def _put_off(self, reason: str) -> None:
        assert self.wanted
        if reason != self._excuse:
            self._excuse = reason
            self._say(Action(self._rig.acquired, self.wanted.capture, "none", reason))
