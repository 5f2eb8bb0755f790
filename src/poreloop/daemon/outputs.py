"""Pulses: their shape, when one must wait, and what the journal says of it."""

import time
from collections.abc import Callable
from typing import Literal

from poreloop.daemon.gate import Gate
from poreloop.daemon.settings import Ejection
from poreloop.drivers.rig import Pulse, Rig
from poreloop.engine.engine import Engine
from poreloop.programs.pore import BEHIND
from poreloop.records import Action, Alarm, JournalEntry

_SMALL_BACKLOG_S = 0.001  # of unread signal that may stand when the loop pulses, or one block if that is longer
_NEGLIGIBLE_BACKLOG_S = 0.0005  # more is read before a pulse; for less, a USB card would only keep the pulse waiting


class Outputs:
    """What all programs of a run share on their way to the gate."""

    def __init__(
        self,
        rig: Rig,
        gate: Gate,
        engine: Engine,
        ejection: Ejection,
        block: int,
        journal: Callable[[JournalEntry], None],
    ) -> None:
        self.rig, self.gate, self.ejection = rig, gate, ejection
        self.small_backlog = max(block, round(_SMALL_BACKLOG_S * rig.source.rate_hz))
        self.catching_up = False  # a pulse waits only for the backlog to be read
        self.behind_since: int | None = None  # the sample from which pulses have been withheld for that
        self.stuck = False  # the last pulses did not open the pore
        self.ending: str | None = None  # why the run is to end
        self._engine, self._journal = engine, journal
        self._negligible_backlog = _NEGLIGIBLE_BACKLOG_S * rig.source.rate_hz

    def hindrance(self, caught_up_once: bool) -> str | None:
        """Why a pulse must wait. While the classifier worked, its molecule may have left and another come in."""
        position = self._engine.position
        if reason := self.gate.hindrance() or (position < self.gate.pulse_stop and "a pulse is under way"):
            return reason
        if self.rig.acquired - position <= (self.small_backlog if caught_up_once else self._negligible_backlog):
            self.behind_since = None
            return None
        self.catching_up = True
        if self.behind_since is None:
            self.behind_since = position
        return BEHIND

    def load_pulse(self) -> None:
        """Get the first pulse for the present voltage ready ahead of its need."""
        if self.gate.output_mv != 0 and self.rig.acquired >= self.gate.pulse_stop:
            self.gate.load(self._shape(0))

    def pulse(
        self,
        kind: Literal["eject", "release", "retry", "unclog", "manual"],
        capture: int | None,
        reason: str = "",
        retry: int = 0,
        due: int | None = None,
    ) -> None:
        stamp = self.gate.eject(self._shape(retry))
        latency_ms = self.latency_ms(due) if due is not None and kind == "eject" else None
        self._journal(Action(stamp.sample, capture, kind, reason, stamp.uncertainty, latency_ms))

    def give_up(self, pulses: int) -> None:
        self.stuck = True
        text = f"The pore did not reopen after {pulses} pulses. More follow, with ever longer rests at 0 V."
        self._journal(Alarm(self._engine.position, "stuck", text))

    def latency_ms(self, due: int) -> float:
        """From when the last sample before `due` could first be read, until now."""
        due_s = self.rig.due_s(due - 1)
        return round((time.perf_counter() - due_s) * 1000, 4)

    def _shape(self, retry: int) -> Pulse:
        gate = self.gate
        mv = gate.output_mv or gate.bias_mv
        if mv and gate.bias_mv and abs(mv) < abs(gate.bias_mv):  # a holding voltage would give too weak a pulse
            mv = abs(gate.bias_mv) * mv / abs(mv)
        pulse = self.ejection.pulse(mv, gate.limits, retry)
        return pulse._replace(mv=max(-gate.headroom_mv, min(pulse.mv, gate.headroom_mv)))
