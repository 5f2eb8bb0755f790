"""The stand-in's tasks, which refuse what a card's refuse."""

import itertools
import math
import time

import numpy as np
from filelock import FileLock, Timeout
from nidaqmx.constants import AcquisitionType
from nidaqmx.error_codes import DAQmxErrors as Code
from nidaqmx.error_codes import DAQmxWarnings

SCALING = (0.0021, 3.21e-4, 1.1e-14, -2.0e-19)  # as a calibrated card's: an offset, 5% of overrange, a slight curve
_TIMEBASE_HZ = 100e6
_POLL_S = 0.005


def scaling(product):
    return [coefficient / 2 ** ((product.bits - 16) * power) for power, coefficient in enumerate(SCALING)]


def spend(seconds):
    if seconds:
        time.sleep(seconds)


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
        self.commits = 0
        self._programmed = False  # whether the card has this task's timing
        self._unplayed = False  # a waveform was written, and not yet started
        self._changes = []  # of the waveform: the sample, the volts, and the samples that it takes to get there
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
        self.committed = self._programmed = False

    def verify(self):
        product = self.card.product
        if self.rate_hz is None:
            return
        if self.rate_hz > (product.output_hz if self.kind == "ao" else product.single_hz):
            raise Status(Code.INVALID_ATTRIBUTE_VALUE, f"Requested value is not supported: rate {self.rate_hz}")
        if self._shared_rate_hz() > 1.1 * product.multi_hz:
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
            if self._shared_rate_hz() > self.card.product.multi_hz:
                raise Status(DAQmxWarnings.RATE_VIOLATES_SETTLING_TIME)

    def commit(self):
        self.reserve()
        if not self._programmed:
            spend(self.card.spec.commit_s)
            self._programmed, self.commits = True, self.commits + 1

    def unreserve(self):
        if self._lock:
            self._lock.release()
        self._lock = self.waveform = None
        self.committed = self._programmed = self._unplayed = False

    def start(self):
        if self.started_s is not None:
            raise Status(Code.CAN_NOT_PERFORM_OP_WHILE_TASK_RUNNING)
        self.commit()
        if self.kind == "ao" and self.rate_hz and self.waveform is None:
            raise Status(Code.OUTPUT_BUFFER_EMPTY)
        spend(self.card.spec.start_s)
        self.started_s, self._read, self._failure, self._unplayed = time.perf_counter(), 0, None, False
        if self.rate_hz and self.kind == "ai":
            self.bench.begin(self.started_s)
        elif self.rate_hz:
            self._play()
        spend(self.card.spec.start_return_s)

    def stop(self):
        cut_short = self.waveform is not None and self.started_s is not None and not self._played()
        there = not self.card.panel.unplugged and self._resets == self.card.panel.device_resets
        if cut_short and there and (index := self._index()) < self._changes[-1][0] + self._changes[-1][2]:
            self._put_out((self.started_s + (index + 0.5) / self.rate_hz, self.waveform[index], 0))
        if self.started_s is not None:
            spend(self.card.spec.stop_s)
        self.started_s = None
        if not self.committed:
            self.unreserve()
        if self._failure:
            failure, self._failure = self._failure, None
            raise Status(failure)
        if cut_short:
            raise Status(DAQmxWarnings.STOPPED_BEFORE_DONE)

    def is_done(self):
        self.check_card()
        if self._failure:
            raise Status(self._failure)
        return self.started_s is None or self._played()

    def generated(self):
        self.check_card()
        return 0 if self.started_s is None else 1 if self._failure else min(self._index() + 1, self.finite_samples)

    def write(self, volts, auto_start):
        self.check_card()
        spend(self.card.spec.write_s)
        if not np.all(np.abs(volts) <= self.range_v):
            raise Status(Code.INVALID_AO_DATA_WRITE)
        if self.rate_hz is None:
            if not (auto_start or self.started_s):
                raise Status(Code.CANNOT_WRITE_NOT_STARTED_AUTO_START_FALSE_NOT_ON_DEMAND_BUF_SIZE_ZERO)
            self.commit()
            self._put_out((time.perf_counter(), volts[-1], 0))
            if not (self.committed or self.started_s):
                self.unreserve()
            return
        if self.started_s is not None:
            raise Status(Code.SAMPLES_WILL_NEVER_BE_GENERATED)
        if self._unplayed or len(volts) > (self.buffer_samples or len(volts)):
            raise Status(Code.WRITE_FAILS_BUFFER_SIZE_AUTO_CONFIGURED)
        if len(volts) < 2:
            raise Status(Code.OUTPUT_BUF_SIZE_TOO_SMALL_TO_START_GEN)
        self.reserve()
        # A waveform that is shorter than the task's count of samples is played over and over.
        self.waveform, self._unplayed = np.resize(volts, self.finite_samples), True
        self._changes = _changes(self.waveform)
        if auto_start:
            self.start()

    def read_on_demand(self, volts, count):
        self.commit()
        volts.reshape(len(self.channels), count)[:] = [[self.bench.telegraph_v(one)] for one in self.channels]
        if not (self.committed or self.started_s):
            self.unreserve()

    def available(self):
        self.check_card()
        if self._failure:
            raise Status(self._failure)
        if self.started_s is None or self.card.panel.stalled:
            return 0
        return min(self._delivered() - self._read, self._buffer_samples())

    def read_counts(self, counts, wanted, timeout_s):
        """Fill the start of `counts` with one row after another, and return their length."""
        panel = self.card.panel
        if self.started_s is None:
            self.start()
        if counts.itemsize * 8 < self.card.product.bits:
            raise Status(Code.READ_DATA_TYPE_TOO_SMALL)
        deadline_s = time.perf_counter() + timeout_s
        while True:
            self.check_card()
            now_s = time.perf_counter()
            waiting = self._delivered() - self._read
            if panel.overflow:
                panel.overflow, self._failure = (
                    0,
                    Code(panel.overflow) if panel.overflow < 0 else Code.INPUT_FIFO_OVERFLOW_2,
                )
            elif waiting > self._buffer_samples() and not panel.stalled:
                self._failure = Code.SAMPLES_NO_LONGER_AVAILABLE
            if self._failure:
                raise Status(self._failure)
            got = 0 if panel.stalled else min(waiting, wanted)
            if got == wanted or now_s >= deadline_s:
                break
            burst = self._burst()
            due_s = (
                self.started_s
                + self.card.spec.delivery_delay_s
                - (self._read + wanted) // -burst * burst / self.rate_hz
            )
            time.sleep(_POLL_S if panel.stalled else min(_POLL_S, max(due_s - now_s, 0)))
        offset_v, volts_per_count, *_ = scaling(self.card.product)
        rail = 1 << (self.card.product.bits - 1)
        rows = counts.reshape(-1)[: len(self.channels) * got].reshape(len(self.channels), got)
        for row, volts in zip(rows, self.bench.convert(self.channels, got), strict=True):
            row[:] = np.rint(np.minimum(np.maximum((volts - offset_v) / volts_per_count, -rail), rail - 1))
        self._read += got
        return got

    def _shared_rate_hz(self):
        return 0 if len(self.channels) == 1 or self.card.product.simultaneous else self.rate_hz * len(self.channels)

    def _buffer_samples(self):
        return self.buffer_samples or (100_000 if self.rate_hz <= 1e6 else 1_000_000)

    def _burst(self):
        return max(1, round(self.card.spec.burst_s * self.rate_hz))

    def _delivered(self):
        converted = int((time.perf_counter() - self.card.spec.delivery_delay_s - self.started_s) * self.rate_hz)
        return max(0, converted - converted % self._burst())

    def _index(self):
        return int((time.perf_counter() - self.started_s) * self.rate_hz)

    def _played(self):
        return self._failure is not None or (self.finite_samples is not None and self._index() >= self.finite_samples)

    def _play(self):
        changes = self._changes
        if self.card.panel.underflow and len(changes) > 1:
            self.card.panel.underflow, self._failure, changes = False, Code.OUTPUT_FIFO_UNDERFLOW_2, changes[:1]
        self._put_out(
            *((self.started_s + at / self.rate_hz, volts, ramp / self.rate_hz) for at, volts, ramp in changes)
        )

    def _put_out(self, *steps):
        self.card.put_out(*((at_s + self.card.spec.output_delay_s, *rest) for at_s, *rest in steps))


def _changes(volts):
    """A waveform as steps and straight ramps, which the simulated pore can follow in real time."""
    slopes = np.diff(volts)
    corners = [0, *(np.flatnonzero(np.abs(np.diff(slopes)) > 1e-12) + 1).tolist(), len(slopes)]
    changes = [(0, volts[0], 0)]
    for start, stop in itertools.pairwise(corners):
        if volts[stop] != volts[start]:
            changes.append((stop, volts[stop], 0) if stop - start == 1 else (start, volts[stop], stop - start))
    return changes
