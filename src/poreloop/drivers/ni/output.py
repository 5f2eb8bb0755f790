"""The card's analog output. Steps, pulses and ramps are all waveforms of one clocked task, which is built once."""

import math
import time
import warnings
from contextlib import suppress
from typing import Literal, NamedTuple

import nidaqmx
import numpy as np
from nidaqmx.constants import AcquisitionType, TaskMode
from nidaqmx.errors import DaqError, DaqWarning
from nidaqmx.stream_writers import AnalogSingleChannelWriter

from poreloop.drivers.ni.card import WRITE_TIMEOUT_S, Card
from poreloop.drivers.ni.faults import UNDERFLOWS
from poreloop.drivers.rig import Pulse
from poreloop.errors import PoreloopError

_RATE_HZ = 100_000.0  # so far above the amplifier's filter that a ramp's stairs do not show in the current
_FIRST_LENGTH = 4096  # samples; every output writes the task's whole length, so it grows only when it must
_MOST_RAMP_SAMPLES = 1 << 18  # a longer ramp is slow enough for a lower rate
_END_SAMPLES = 2  # at the voltage that is held afterwards
_OVERDUE_S = 0.1  # after which a waveform that has not ended is ended by hand
_LEAST_CUT_S = 0.01
_LONGEST_WAIT_S = 0.1
_POLL_S = 0.0002


class Call(NamedTuple):
    """The moments between which the card was told to change its output, on the clock of `time.perf_counter`."""

    began_s: float
    returned_s: float


class _Playing(NamedTuple):
    kind: Literal["step", "pulse", "ramp"]
    volts: np.ndarray  # up to the voltage that is held afterwards
    started_s: float
    ends_s: float


class Output:
    """Each waveform is padded with the voltage to hold, so the card gets there by itself if the computer stalls."""

    def __init__(self, card: Card, task: nidaqmx.Task) -> None:
        self.held_mv = 0.0  # once the present waveform has ended
        self.playing: _Playing | None = None
        self._card, self._task = card, task
        self._reach_mv = card.reach_mv
        self._fastest_hz = min(_RATE_HZ, card.device.ao_max_rate)
        self._step_cost_s = 0.0
        self._frozen_s: float | None = None  # when a ramp was stopped half-way, for the next waveform to follow
        card.add_output(task)
        self._writer = AnalogSingleChannelWriter(task.out_stream)
        self._writer.verify_array_shape = False  # it would ask the driver for the channel count at every write
        self._set_timing(self._fastest_hz, _FIRST_LENGTH)
        self._card_memory: int = task.out_stream.output_onbrd_buf_size

    def volts(self, mv: float) -> float:
        mv_per_v = self._card.settings.command_mv_per_v or 0.0
        if not abs(mv) <= self._reach_mv:
            raise PoreloopError(
                f"{mv:g} mV is out of reach: at {mv_per_v:g} mV per volt the card gives ±{self._reach_mv:g} mV."
            )
        return mv / mv_per_v if mv else 0.0

    def step(self, mv: float) -> Call:
        held_v = self.volts(mv)
        self._let_pulse_end()
        began_s = time.perf_counter()
        call = self._play("step", np.empty(0), held_v)
        self.held_mv, self._step_cost_s = mv, call.returned_s - began_s
        return call

    def pulse(self, pulse: Pulse) -> Call:
        """Not during another. It sits whole in the card's own memory, where no busy computer can starve it."""
        pulse_v = self.volts(pulse.mv)
        samples = self._fit_timing(pulse.duration_s, self._card_memory)
        return self._play("pulse", np.full(samples, pulse_v), self.volts(self.held_mv))

    def ramp(self, to_mv: float, duration_s: float) -> Call:
        """From the present voltage. Not during a pulse."""
        to_v, from_v = self.volts(to_mv), self.volts(self.held_mv)
        if (cut := self.playing) and cut.kind == "ramp":
            self._stop()
            index = int((time.perf_counter() - cut.started_s) * self._rate_hz)
            from_v = cut.volts[index] if index < len(cut.volts) else from_v
        samples = self._fit_timing(duration_s, _MOST_RAMP_SAMPLES)
        call = self._play("ramp", np.linspace(from_v, to_v, samples, endpoint=False), to_v)
        self.held_mv = to_mv
        return call

    def check(self) -> bool:
        """Get ready for the next waveform once the card has played this one. Return False if the card failed to."""
        if self.playing is None or (late_s := time.perf_counter() - self.playing.ends_s) < 0:
            return True
        try:
            if self._task.out_stream.total_samp_per_chan_generated <= len(self.playing.volts):
                self._task.is_task_done()  # raises the error that has stopped it, if one has
                return late_s < _OVERDUE_S
        except DaqError as error:
            if error.error_code not in UNDERFLOWS:
                raise
            return False
        self._stop()
        return True

    def _let_pulse_end(self) -> None:
        """A stopped task keeps its voltage until the next start, so cutting a pulse near its end would lengthen it."""
        if self.playing is None or self.playing.kind != "pulse":
            return
        if self.playing.ends_s - time.perf_counter() < min(_LEAST_CUT_S + 3 * self._step_cost_s, _LONGEST_WAIT_S):
            self.wait()

    def wait(self) -> None:
        """Until the present waveform has ended or failed."""
        while self.check() and self.playing:
            time.sleep(max(self.playing.ends_s - time.perf_counter(), _POLL_S))

    def _play(self, kind: Literal["step", "pulse", "ramp"], volts: np.ndarray, held_v: float) -> Call:
        waveform = np.full(self._length, held_v)
        waveform[: len(volts)] = volts
        self._stop()
        self._writer.write_many_sample(waveform, WRITE_TIMEOUT_S)
        began_s = time.perf_counter()
        self._task.start()
        returned_s = time.perf_counter()
        self.playing = _Playing(kind, volts, returned_s, returned_s + (len(volts) + 1) / self._rate_hz)
        frozen_s, self._frozen_s = self._frozen_s, None
        return Call(frozen_s or began_s, returned_s)

    def _fit_timing(self, duration_s: float, most_samples: int) -> int:
        """The samples that last so long. A change of timing needs a slow commit, so one that will do is kept."""
        best_hz = min(self._fastest_hz, (most_samples - 2 * _END_SAMPLES) / duration_s)
        samples = max(1, math.floor(duration_s * self._rate_hz + 1e-6))
        if self._rate_hz >= best_hz / 2 and samples + _END_SAMPLES <= min(self._length, most_samples):
            return samples
        self._stop()
        self._task.control(TaskMode.TASK_UNRESERVE)
        rate_hz = best_hz if best_hz == self._fastest_hz else 0.75 * best_hz  # the card may round it up
        needed = math.ceil(1.01 * duration_s * rate_hz) + _END_SAMPLES
        self._set_timing(rate_hz, max(self._length, min(1 << needed.bit_length(), _MOST_RAMP_SAMPLES)))
        return max(1, math.floor(duration_s * self._rate_hz + 1e-6))

    def _set_timing(self, rate_hz: float, length: int) -> None:
        task = self._task
        task.timing.cfg_samp_clk_timing(rate_hz, sample_mode=AcquisitionType.FINITE, samps_per_chan=length)
        task.out_stream.output_buf_size = length
        task.control(TaskMode.TASK_COMMIT)  # so that a start and a stop have little left to do
        self._rate_hz: float = task.timing.samp_clk_rate
        self._length = length

    def _stop(self) -> None:
        if self.playing:
            if self.playing.kind == "ramp" and (now_s := time.perf_counter()) < self.playing.ends_s:
                self._frozen_s = now_s
            self.playing = None
            # Stopping within the padding draws a warning, and stopping a failed waveform repeats its error.
            with warnings.catch_warnings(action="ignore", category=DaqWarning), suppress(DaqError):
                self._task.stop()
