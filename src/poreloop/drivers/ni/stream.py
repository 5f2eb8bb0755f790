"""The card's continuous, clocked input."""

import time
from collections import deque
from contextlib import suppress

import nidaqmx
import numpy as np
from nidaqmx.constants import AcquisitionType, TaskMode
from nidaqmx.error_codes import DAQmxErrors
from nidaqmx.errors import DaqError, DaqReadError
from nidaqmx.stream_readers import AnalogUnscaledReader

from poreloop.drivers.ni.card import Card
from poreloop.drivers.ni.faults import OVERFLOWS, explained, fault, strict_about_rate
from poreloop.drivers.pacing import CardClock
from poreloop.drivers.rig import RigFault

STALL_S = 1.0  # of silence, after which the card is given up

_GRACE_S = 0.09  # that a read waits beyond the time that its samples take
_RESTART_SPACING_S = 0.1  # restarts in a tight loop have crashed Windows
_MOST_RESTARTS, _RESTART_WINDOW_S = 20, 10.0


class InputStream:
    """Counts from every streamed input. It rides out overflows, and raises what it cannot ride out."""

    def __init__(self, card: Card, task: nidaqmx.Task, block_s: float) -> None:
        settings = card.settings
        self.names = card.streamed()
        self.position = 0  # samples handed over
        self._device = settings.device
        self._task = task
        with strict_about_rate():
            channels = [card.add_input(task, name) for name in self.names]
            task.timing.cfg_samp_clk_timing(settings.rate_hz, sample_mode=AcquisitionType.CONTINUOUS)
            # A whole number of 4096-sample pages suits every transfer mechanism.
            buffer_samples = max(settings.buffer, 10 * block_s) * settings.rate_hz
            task.in_stream.input_buf_size = 4096 * (int(buffer_samples) // 4096 + 1)
            if settings.usb_transfer_bytes:
                for channel in channels:
                    channel.ai_usb_xfer_req_size = settings.usb_transfer_bytes
            task.control(TaskMode.TASK_COMMIT)
        self.rate_hz: float = task.timing.samp_clk_rate
        self.volts = {
            name: np.polynomial.Polynomial(channel.ai_dev_scaling_coeff)
            for name, channel in zip(self.names, channels, strict=True)
        }
        self.clock = CardClock(self.rate_hz, settings.card_delay)
        reader = AnalogUnscaledReader(task.in_stream)
        reader.verify_array_shape = False  # it would ask the driver for the channel count at every read
        wide = channels[0].ai_raw_samp_size > 16
        self.dtype, self._read_into = ("int32", reader.read_int32) if wide else ("int16", reader.read_int16)
        self._starts_s: deque[float] = deque(maxlen=_MOST_RESTARTS)
        self._silent_s = 0.0
        self._error: DaqReadError | None = None  # held back until the samples that came with it are handed over

    def start(self) -> None:
        with explained(self._device), strict_about_rate():
            called_s = time.perf_counter()
            self._task.start()
            self.clock.restart(self.position, called_s)
        self._starts_s.append(time.perf_counter())

    @property
    def acquired(self) -> int:
        """Samples that a stalled card owes count too, so that nobody takes old signal for the present."""
        return max(self._observe(), self.clock.overdue) if self._starts_s else 0

    def _observe(self) -> int:
        arrived = self.position
        with suppress(DaqError):  # the next read meets the same error
            arrived += self._task.in_stream.avail_samp_per_chan
        self.clock.observe(arrived)
        return arrived

    def recover(self) -> int:
        """Deal with the last read's error, if it had one. Return the number of samples lost to it."""
        if self._error is None:
            return 0
        if self._error.error_code not in OVERFLOWS:
            raise fault(self._error, self._device) from self._error
        now_s = time.perf_counter()
        if len(self._starts_s) == _MOST_RESTARTS and now_s - self._starts_s[0] < _RESTART_WINDOW_S:
            raise RigFault(f"The card {self._device} overflows again and again. Use a longer block or a lower rate.")
        time.sleep(max(0.0, self._starts_s[-1] + _RESTART_SPACING_S - now_s))
        self._error = None
        missed_since_s = self.clock.due_s(self.position)
        with suppress(DaqError):  # it may repeat the overflow's error, and the start meets any other
            self._task.stop()
        self.start()
        return max(1, round((self.clock.due_s(self.position) - missed_since_s) * self.rate_hz))

    def read(self, count: int) -> np.ndarray:
        """A row for each input, of `count` samples or fewer."""
        counts = np.empty((len(self.names), count), self.dtype)
        timeout_s = count / self.rate_hz + _GRACE_S
        try:
            got = self._read_into(counts, count, timeout_s)
        except DaqReadError as error:
            got = error.samps_per_chan_read
            if error.error_code != DAQmxErrors.SAMPLES_NOT_YET_AVAILABLE:
                self._error = error
        if got < count:  # NI-DAQmx packs the rows of a short read at the array's start
            counts = counts.ravel()[: len(self.names) * got].reshape(len(self.names), got)
        if got:
            self.position += got
            self._observe()
            self._silent_s = 0.0
        elif self._error is None:
            self._silent_s += timeout_s
            if self._silent_s >= STALL_S:
                raise RigFault(f"The card {self._device} has stalled: no sample for {STALL_S:g} s. Replug it.")
        return counts
