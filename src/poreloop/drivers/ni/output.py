"""The card's analog output: a held bias, and a pulse that the card ends by itself."""

import time
import warnings
from contextlib import suppress

import nidaqmx
import numpy as np
from nidaqmx.constants import AcquisitionType, TaskMode
from nidaqmx.errors import DaqError, DaqWarning
from nidaqmx.stream_writers import AnalogSingleChannelWriter

from poreloop.drivers.ni.card import Card
from poreloop.drivers.ni.claim import CardTaken, Claim
from poreloop.drivers.ni.faults import UNFINISHED_PULSES, explained
from poreloop.drivers.rig import Pulse, RigFault
from poreloop.drivers.settings import NiSettings
from poreloop.errors import PoreloopError

_PULSE_SAMPLES = 100  # few enough to sit whole in any card's own memory, where no busy computer can starve it
_OVERDUE_S = 0.1  # after which a pulse that has not ended is ended by hand
_WRITE_TIMEOUT_S = 0.1
_DYING_S = 1.0  # that a killed loop may take to let go of its claim


class Output:
    def __init__(self, card: Card) -> None:
        self.bias_mv = 0.0
        self._path = card.path("command_channel")
        self._mv_per_v = card.settings.command_mv_per_v or 0.0
        self._range_v: float = max(card.device.ao_voltage_rngs, default=0.0)
        self._device = card.device
        self.reach_mv = self._range_v * abs(self._mv_per_v)
        self._pulse: Pulse | None = None
        self._loaded: Pulse | None = None  # what `_task` holds
        self._task: nidaqmx.Task | None = None
        self._ends_s: float | None = None  # when the running pulse should end

    def check_free(self) -> None:
        """Raise if another program holds the output, without changing its voltage."""
        with nidaqmx.Task() as task:
            self._add_channel(task)
            task.control(TaskMode.TASK_RESERVE)

    def hold(self, mv: float) -> None:
        """Put this voltage out now. The pulse ended at the old one, so `reload` must follow."""
        volts = self._volts(mv)
        self._unload()
        with nidaqmx.Task() as task:
            self._add_channel(task)
            AnalogSingleChannelWriter(task.out_stream).write_one_sample(volts, _WRITE_TIMEOUT_S)
        self.bias_mv = mv

    def load(self, pulse: Pulse) -> None:
        self._volts(pulse.mv)
        self._pulse = pulse
        if self._ends_s is None:  # a task that is cleared in mid-pulse would leave the pulse's voltage out
            self.reload()

    def reload(self) -> None:
        pulse = self._pulse
        if pulse is None or pulse == self._loaded:
            return
        most_rate_hz = self._device.ao_max_rate
        samples = max(1, min(_PULSE_SAMPLES, int(pulse.duration_s * most_rate_hz)))
        waveform = np.full(samples + 2 - samples % 2, self._volts(self.bias_mv))  # some cards take only even lengths
        waveform[:samples] = self._volts(pulse.mv)
        self._unload()
        self._task = task = nidaqmx.Task()
        self._add_channel(task)
        rate_hz = min(samples / pulse.duration_s, most_rate_hz)
        task.timing.cfg_samp_clk_timing(rate_hz, sample_mode=AcquisitionType.FINITE, samps_per_chan=len(waveform))
        AnalogSingleChannelWriter(task.out_stream).write_many_sample(waveform, _WRITE_TIMEOUT_S)
        task.control(TaskMode.TASK_COMMIT)  # so that a stop keeps the waveform, and a start has little left to do
        self._loaded = pulse

    def play(self) -> Pulse:
        if self._ends_s is not None:
            self._stop()
        self.reload()
        if self._task is None or self._loaded is None:
            raise RigFault("No pulse is loaded.")
        self._task.start()
        self._ends_s = time.perf_counter() + self._loaded.duration_s
        return self._loaded

    @property
    def pulse_due(self) -> bool:
        return self._ends_s is not None and time.perf_counter() > self._ends_s

    def finish_pulse(self) -> bool:
        """Get ready for the next pulse once the card has ended this one. Return False if the card failed to."""
        assert self._task is not None and self._ends_s is not None
        overdue = time.perf_counter() > self._ends_s + _OVERDUE_S
        try:
            if not self._task.is_task_done():
                return not overdue
        except DaqError as error:
            if error.error_code not in UNFINISHED_PULSES:
                raise
            return False
        self._stop()
        self.reload()
        return True

    def _stop(self) -> None:
        # Cutting a pulse short draws a warning, and stopping a failed one repeats its error.
        with warnings.catch_warnings(action="ignore", category=DaqWarning), suppress(DaqError):
            if self._task is not None:
                self._task.stop()
        self._ends_s = None

    def _unload(self) -> None:
        self._stop()
        task, self._task, self._loaded = self._task, None, None
        if task is not None:
            with suppress(DaqError):  # if the card has gone, the write that follows says so
                task.close()

    def _add_channel(self, task: nidaqmx.Task) -> None:
        task.ao_channels.add_ao_voltage_chan(self._path, min_val=-self._range_v, max_val=self._range_v)

    def _volts(self, mv: float) -> float:
        if not abs(mv) <= self.reach_mv:
            raise PoreloopError(
                f"{mv:g} mV is out of reach: at {self._mv_per_v:g} mV per volt the card gives ±{self.reach_mv:g} mV."
            )
        return mv / self._mv_per_v if mv else 0.0


def zero_abandoned_output(settings: NiSettings) -> None:
    """Put 0 V out, if a poreloop that is now dead may have left anything else there."""
    claim = Claim(settings.device)
    try:
        if not claim.driven:
            return
        claim.take(_DYING_S)
    except CardTaken:
        return
    try:
        if claim.driven:
            with explained(settings.device):
                card = Card(settings)
                try:
                    Output(card).hold(0.0)
                except DaqError:  # the driver may still keep the dead process's reservation
                    card.device.reset_device()
                    Output(card).hold(0.0)
            claim.driven = False
    finally:
        claim.release()
