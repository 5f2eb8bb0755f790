"""A base for a laboratory's own amplifier: five plain methods make a whole rig."""

import math
import threading
import time
from abc import ABC, abstractmethod

import numpy as np

from poreloop.drivers.marks import PendingMarks
from poreloop.drivers.rig import Pulse, RigFault, Stamp, faults_explained
from poreloop.errors import PoreloopError
from poreloop.records import Block, Source, VoltageChange

_STEP_S = 0.001  # between the steps of a ramp
_PATIENCE_S = 0.1  # for a block that is late
_STALL_S = 2.0  # with no sample, after which the run stops


class Amplifier(ABC):
    """A rig whose pulses and ramps are timed by the computer. Its methods are never called two at a time.

    `source` describes the samples. `reach_mv` is the largest voltage that the output can give. `lag_s` is the longest
    time from writing a voltage until samples that show it are waiting.
    """

    hardware = paced = adjustable = True
    ended = False
    delay_s = 0.0
    measured_mv: float | None = None
    objection: str | None = None

    def __init__(self, source: Source, reach_mv: float, lag_s: float = 0.002) -> None:
        self.source = source
        self.reach_mv = reach_mv
        self._lag = math.ceil(lag_s * source.rate_hz)
        self._device = threading.RLock()
        self._pending = PendingMarks()
        self._position = self._last_stamped = 0
        self._running = self._closed = False
        self._last_sample_s = 0.0
        self._held_mv = self._written_mv = 0.0
        self._pulse: Pulse | None = None
        self._outputs = 0  # counts them, so that a pulse or ramp knows that another has replaced it
        self._fault: RigFault | None = None  # of the thread that times them

    @abstractmethod
    def start_input(self) -> None:
        """Begin to acquire."""

    @abstractmethod
    def samples_waiting(self) -> int:
        """How many samples can be read now. Raise if some were lost."""

    @abstractmethod
    def read_input(self, count: int) -> np.ndarray:
        """The next `count` samples, which are waiting, as `source` describes them."""

    @abstractmethod
    def write_mv(self, mv: float) -> None:
        """Apply this voltage now, and hold it."""

    @abstractmethod
    def close_device(self) -> None:
        """Let go of the device. The output is at 0 V already."""

    def start(self) -> None:
        with self._device, faults_explained():
            self.write_mv(0.0)
            self.start_input()
        self._running, self._last_sample_s = True, time.perf_counter()

    @property
    def acquired(self) -> int:
        with self._device, faults_explained():
            return self._position + (int(self.samples_waiting()) if self._running else 0)

    def due_s(self, sample: int) -> float:
        ahead = sample + 1 - self.acquired
        return time.perf_counter() + ahead / self.source.rate_hz

    def read(self, count: int) -> Block:
        start, rate_hz = self._position, self.source.rate_hz
        deadline_s = time.perf_counter() + count / rate_hz + _PATIENCE_S
        while (missing := start + count - self.acquired) > 0 and time.perf_counter() < deadline_s:
            time.sleep(min(missing / rate_hz, _PATIENCE_S))
        count -= max(missing, 0)
        if count:
            self._last_sample_s = time.perf_counter()
        elif time.perf_counter() > self._last_sample_s + _STALL_S:
            raise RigFault(f"No sample has come from the amplifier for {_STALL_S:g} s.")
        if self._fault:
            raise self._fault
        with self._device, faults_explained():
            raw = np.array(self.read_input(count)) if count else np.empty(0, self.source.dtype)  # it may reuse its own
            if raw.shape != (count,) or raw.dtype != self.source.dtype:
                raise RigFault(f"read_input gave {raw.dtype} of shape {raw.shape}, not {count} of {self.source.dtype}.")
            self._position += count
            return Block(start, raw, self.source.scaling.to_pa(raw), self._pending.take(self._position))

    def set_bias(self, mv: float) -> Stamp:
        with self._device:
            self._held_mv = mv
            stamp = self._replace_output(mv)
            self._pending.bias(stamp, mv)
            return stamp

    def ramp(self, to_mv: float, duration_s: float) -> Stamp:
        with self._device:
            self._held_mv = to_mv
            stamp = self._replace_output(self._written_mv)
            self._pending.bias(stamp, to_mv, max(1, round(duration_s * self.source.rate_hz)))
            self._play(self._written_mv, to_mv, duration_s, pulse=False)
            return stamp

    def load_pulse(self, pulse: Pulse) -> None:
        self._pulse = pulse

    def eject(self) -> Stamp:
        if (pulse := self._pulse) is None:
            raise RigFault("No pulse is loaded.")
        with self._device:
            stamp = self._replace_output(pulse.mv)
            self._pending.add(VoltageChange(stamp.sample, pulse.mv, stamp.uncertainty, pulse=True))
            self._play(pulse.mv, pulse.mv, pulse.duration_s, pulse=True)
            return stamp

    def set_gain(self, mv_per_pa: float) -> None:
        raise PoreloopError("This rig takes its gain from its settings.")

    def close(self) -> None:
        with self._device, faults_explained():
            if not self._closed:
                driven, self._running, self._closed = self._running, False, True
                self._outputs += 1
                try:
                    if driven:  # else the output may be another daemon's
                        self.write_mv(0.0)
                finally:
                    self.close_device()

    def _replace_output(self, mv: float) -> Stamp:
        """The voltage is written first, so that a failing input cannot keep the output from 0 V."""
        self._outputs += 1
        began_s = time.perf_counter()
        self._write(mv)
        after = self.acquired
        before = max(self._position, after - math.ceil((time.perf_counter() - began_s) * self.source.rate_hz))
        self._last_stamped = before = max(before, self._last_stamped)
        return Stamp(before, after - before + self._lag)

    def _write(self, mv: float) -> None:
        with faults_explained():
            self.write_mv(mv)
        self._written_mv = mv

    def _play(self, from_mv: float, to_mv: float, duration_s: float, pulse: bool) -> None:
        """In a thread, follow a line to its end, unless another output comes first. A pulse then returns."""
        mine, began_s = self._outputs, time.perf_counter()

        def follow() -> None:
            left_s = duration_s
            while left_s > 0:
                time.sleep(min(left_s, _STEP_S))
                with self._device:
                    if self._outputs != mine:
                        return
                    left_s = max(0.0, began_s + duration_s - time.perf_counter())
                    try:
                        if not pulse:
                            self._write(to_mv + (from_mv - to_mv) * left_s / duration_s)
                        elif not left_s:
                            self.set_bias(self._held_mv)
                    except RigFault as fault:
                        self._fault = fault
                        return

        threading.Thread(target=follow, daemon=True).start()
