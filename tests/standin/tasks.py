"""The stand-in's tasks, which refuse what a card's refuse."""

import math
import time

import numpy as np
from filelock import FileLock, Timeout
from nidaqmx.constants import AcquisitionType
from nidaqmx.error_codes import DAQmxErrors as Code
from nidaqmx.error_codes import DAQmxWarnings
from standin.card import PRODUCTS

SCALING = (0.0021, 3.21e-4, 1.1e-14, -2.0e-19)  # as a calibrated card's: an offset, 5% of overrange, a slight curve
MOST_OUTPUT_RATE_HZ = 900e3
_TIMEBASE_HZ = 100e6
_POLL_S = 0.005


class Status(Exception):
    """An error, or with a positive code a warning, for the C function to return."""

    def __init__(self, code, text=""):
        self.code, self.text = int(code), text or f"{code.name} (from the stand-in card)"


class Task:
    def __init__(self, card, bench):
        self.card, self.bench = card, bench
        self.kind, self.channels, self.range_v = None, [], 0.0
        self.rate_hz = self.finite_samples = self.buffer_samples = self.waveform = None
        self.committed = False  # by request; a start that had to commit is undone by the stop
        self.started_s = None
        self._lock = None
        self._resets = card.panel.device_resets
        self._read = 0
        self._failure = None

    def check_card(self):
        if self.card.panel.unplugged:
            raise Status(Code.RUNTIME_ABORTED_ROUTING if self._lock else Code.DEV_CANNOT_BE_ACCESSED)
        if self._lock and self._resets != self.card.panel.device_resets:
            raise Status(Code.RUNTIME_ABORTED_ROUTING)

    def check_stopped(self):
        if self.started_s is not None:
            raise Status(Code.CANNOT_SET_PROPERTY_WHEN_TASK_RUNNING)

    def set_clock(self, rate_hz, mode, samples):
        self.check_stopped()
        self.rate_hz = _TIMEBASE_HZ / max(1, math.floor(_TIMEBASE_HZ / rate_hz))  # the next rate up that it can make
        self.finite_samples = samples if mode == AcquisitionType.FINITE.value else None

    def verify(self):
        single_hz, all_hz = PRODUCTS[self.card.spec.product]
        if self.rate_hz is None:
            return
        if self.rate_hz > (MOST_OUTPUT_RATE_HZ if self.kind == "ao" else single_hz):
            raise Status(Code.INVALID_ATTRIBUTE_VALUE, f"Requested value is not supported: rate {self.rate_hz}")
        if len(self.channels) > 1 and self.rate_hz * len(self.channels) > 1.1 * all_hz:
            raise Status(Code.SAMPLE_RATE_NUM_CHANS_CONVERT_PERIOD_COMBO)

    def reserve(self):
        self.check_card()
        self.verify()
        if self._lock:
            return
        panel = self.card.panel
        self._resets = panel.device_resets
        lock = FileLock(self.card.folder / f"{self.kind}{self._resets}.lock", thread_local=False)
        if panel.input_reserved if self.kind == "ai" else panel.output_reserved:
            raise Status(Code.PAL_RESOURCE_RESERVED)
        try:
            lock.acquire(timeout=0)
        except Timeout:
            raise Status(Code.PAL_RESOURCE_RESERVED) from None
        self._lock = lock
        if self.kind == "ai" and self.rate_hz:
            self.bench.prepare(self.rate_hz)
            if len(self.channels) > 1 and self.rate_hz * len(self.channels) > PRODUCTS[self.card.spec.product][1]:
                raise Status(DAQmxWarnings.RATE_VIOLATES_SETTLING_TIME)

    def unreserve(self):
        if self._lock:
            self._lock.release()
        self._lock, self.waveform, self.committed = None, None, False

    def start(self):
        if self.started_s is not None:
            raise Status(Code.CAN_NOT_PERFORM_OP_WHILE_TASK_RUNNING)
        self.reserve()
        if self.kind == "ao" and self.rate_hz and self.waveform is None:
            raise Status(Code.OUTPUT_BUFFER_EMPTY)
        self.started_s, self._read, self._failure = time.perf_counter(), 0, None
        if self.rate_hz and self.kind == "ai":
            self.bench.begin(self.started_s)
        elif self.rate_hz:
            self._play()

    def stop(self):
        cut_short = self.waveform is not None and self.started_s is not None and not self._played()
        if cut_short and not self.card.panel.unplugged and self._resets == self.card.panel.device_resets:
            self._put_out((time.perf_counter(), self.waveform[self._index() % len(self.waveform)]))
        self.started_s = None
        if not self.committed:
            self.unreserve()
        if self._failure and self.kind == "ao":
            failure, self._failure = self._failure, None
            raise Status(failure)
        if cut_short:
            raise Status(DAQmxWarnings.STOPPED_BEFORE_DONE)

    def is_done(self):
        self.check_card()
        if self._failure:
            raise Status(self._failure)
        return self.started_s is None or self._played()

    def write(self, volts, auto_start):
        self.check_card()
        if not np.all(np.abs(volts) <= self.range_v):
            raise Status(Code.INVALID_AO_DATA_WRITE)
        if self.rate_hz is None:
            if not (auto_start or self.started_s):
                raise Status(Code.CANNOT_WRITE_NOT_STARTED_AUTO_START_FALSE_NOT_ON_DEMAND_BUF_SIZE_ZERO)
            self.reserve()
            self._put_out((time.perf_counter(), volts[-1]))
            if not (self.committed or self.started_s):
                self.unreserve()
            return
        if self.started_s is not None:
            raise Status(Code.SAMPLES_WILL_NEVER_BE_GENERATED)
        if self.waveform is not None:
            raise Status(Code.WRITE_FAILS_BUFFER_SIZE_AUTO_CONFIGURED)
        if len(volts) < 2:
            raise Status(Code.OUTPUT_BUF_SIZE_TOO_SMALL_TO_START_GEN)
        self.reserve()
        self.waveform = np.array(volts)
        if auto_start:
            self.start()

    def read_on_demand(self, volts, count):
        self.reserve()
        volts.reshape(len(self.channels), count)[:] = [[self.bench.telegraph_v(one)] for one in self.channels]
        if not (self.committed or self.started_s):
            self.unreserve()

    def read_counts(self, counts, wanted, timeout_s):
        """Fill the start of `counts` with one row after another, and return their length."""
        panel = self.card.panel
        if self.started_s is None:
            self.start()
        buffer_samples = self.buffer_samples or (100_000 if self.rate_hz <= 1e6 else 1_000_000)
        deadline_s = time.perf_counter() + timeout_s
        while True:
            self.check_card()
            now_s = time.perf_counter()
            waiting = int((now_s - self.started_s) * self.rate_hz) - self._read
            if panel.overflow:
                panel.overflow, self._failure = False, Code.INPUT_FIFO_OVERFLOW_2
            elif waiting > buffer_samples and not panel.stalled:
                self._failure = Code.SAMPLES_NO_LONGER_AVAILABLE
            if self._failure:
                raise Status(self._failure)
            got = 0 if panel.stalled else min(waiting, wanted)
            if got == wanted or now_s >= deadline_s:
                break
            time.sleep(_POLL_S if panel.stalled else min(_POLL_S, (wanted - got) / self.rate_hz))
        rows = counts.reshape(-1)[: len(self.channels) * got].reshape(len(self.channels), got)
        for row, volts in zip(rows, self.bench.convert(self.channels, got), strict=True):
            row[:] = np.rint(np.minimum(np.maximum((volts - SCALING[0]) / SCALING[1], -32768), 32767))
        self._read += got
        return got

    def _index(self):
        return int((time.perf_counter() - self.started_s) * self.rate_hz)

    def _played(self):
        return self._failure is not None or (self.finite_samples is not None and self._index() >= self.finite_samples)

    def _play(self):
        # A waveform that is shorter than the task's count of samples is played over and over.
        volts = np.resize(self.waveform, self.finite_samples)
        changes = [0, *(np.flatnonzero(np.diff(volts)) + 1).tolist()]
        if self.card.panel.underflow:
            self.card.panel.underflow, self._failure, changes = False, Code.OUTPUT_FIFO_UNDERFLOW_2, [0]
        self._put_out(*((self.started_s + index / self.rate_hz, volts[index]) for index in changes))

    def _put_out(self, *steps):
        self.card.put_out(*((at_s + self.card.spec.output_delay_s, volts) for at_s, volts in steps))
