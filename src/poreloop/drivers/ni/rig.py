"""An amplifier on an NI-DAQmx card, as a rig."""

import math
from contextlib import ExitStack, suppress

import nidaqmx
import numpy as np
from nidaqmx.errors import DaqError

from poreloop.drivers.marks import PendingMarks
from poreloop.drivers.ni import amplifier
from poreloop.drivers.ni.card import CLIPPED_V, Card
from poreloop.drivers.ni.claim import Claim
from poreloop.drivers.ni.faults import explained
from poreloop.drivers.ni.output import Call, Output
from poreloop.drivers.ni.resets import ResetBlanker
from poreloop.drivers.ni.stream import InputStream
from poreloop.drivers.rig import Pulse, RigFault, Stamp
from poreloop.drivers.settings import NiSettings
from poreloop.records import Alarm, Blank, Block, GainChange, Scaling, Source, scale_block

_USUAL_FILTER_HZ = 10_000.0  # to judge a reset's settling by, where the filter is unknown


class NiRig:
    paced = True
    hardware = True
    adjustable = True
    ended = False

    def __init__(self, settings: NiSettings, block_s: float) -> None:
        self.objection: str | None = None
        self._settings = settings
        self._marks = PendingMarks()
        self._pulse: Pulse | None = None
        self._voltage_counts: np.ndarray | None = None
        self._claim = Claim(settings.device)
        self._claim.take()
        with ExitStack() as held, explained(settings.device):
            held.callback(self._claim.release)
            self._claim.driven = False  # an earlier run's flag must not let this run's supervisor loose on the card
            _refuse(*amplifier.settings_problems(settings))
            self._card = card = Card(settings)
            _refuse(*card.problems())
            readings_v = card.read_telegraphs()
            _refuse(*amplifier.telegraph_problems(settings, readings_v))
            task = nidaqmx.Task()
            held.callback(_let_go, task)
            self._input = InputStream(card, task, block_s)
            self._output_held = held.enter_context(ExitStack())
            task = nidaqmx.Task()
            self._output_held.callback(_let_go, task)
            self._output = Output(card, task)
            self._describe(readings_v)
            self._claim.driven = True
            self._output.step(0.0)
            self._held: ExitStack | None = held.pop_all()
        self.reach_mv = card.reach_mv

    def _describe(self, readings_v: dict[str, float]) -> None:
        pa_per_v, filter_hz = amplifier.amplifier_of(self._settings, readings_v)
        rate_hz, volts = self._input.rate_hz, self._input.volts
        self._polarity = math.copysign(1.0, pa_per_v)
        self._scaling = self._scaling_at(1000 / abs(pa_per_v))
        self.source = Source(rate_hz, self._input.dtype, self._scaling, 0.0, filter_hz)
        self._telegraphs = [
            amplifier.Telegraph(name, amplifier.decode(name, reading_v), volts[name])
            for name, reading_v in readings_v.items()
            if name in volts
        ]
        self._blanker = None
        if "reset_channel" in volts:
            self._blanker = ResetBlanker(volts["reset_channel"], math.ceil(rate_hz / (filter_hz or _USUAL_FILTER_HZ)))

    def start(self) -> None:
        self._input.start()

    def read(self, count: int) -> Block:
        if self._output.playing:
            self._check_output()
        start = self._input.position
        if lost := self._input.recover():
            self._marks.lose(start, lost, "overflow")
        counts = self._input.read(count)
        raw = counts[0]
        if len(counts) > 1 and len(raw):
            self._read_side_channels(start, dict(zip(self._input.names, counts, strict=True)))
        marks = self._marks.take(start + len(raw))
        pa = scale_block(start, raw, self._scaling, marks)
        for mark in marks:
            if isinstance(mark, GainChange):
                self._scaling = mark.scaling
        return Block(start, raw, pa, marks)

    @property
    def acquired(self) -> int:
        return self._input.acquired

    @property
    def measured_mv(self) -> float | None:
        if self._voltage_counts is None:
            return None
        volts = self._input.volts["voltage_channel"](np.median(self._voltage_counts))
        return float(volts) * self._settings.voltage_mv_per_v

    @property
    def delay_s(self) -> float:
        return self._input.clock.delay_s

    def due_s(self, sample: int) -> float:
        return self._input.clock.due_s(sample)

    def set_bias(self, mv: float) -> Stamp:
        with explained(self._settings.device):
            stamp = self._stamp(self._output.step(mv))
        self._marks.bias(stamp, mv)
        return stamp

    def ramp(self, to_mv: float, duration_s: float) -> Stamp:
        self._output.volts(to_mv)
        with explained(self._settings.device):
            self._end_pulse()
            stamp = self._stamp(self._output.ramp(to_mv, duration_s))
        self._marks.bias(stamp, to_mv, max(1, round(duration_s * self.source.rate_hz)))
        return stamp

    def load_pulse(self, pulse: Pulse) -> None:
        self._output.volts(pulse.mv)
        self._pulse = pulse

    def eject(self) -> Stamp:
        if self._pulse is None:
            raise RigFault("No pulse is loaded.")
        with explained(self._settings.device):
            self._end_pulse()
            stamp = self._stamp(self._output.pulse(self._pulse))
        self._marks.pulse(stamp, self._pulse, self._output.held_mv, self.source.rate_hz)
        return stamp

    def set_gain(self, mv_per_pa: float) -> None:
        self._marks.add(GainChange(self._input.position, self._scaling_at(mv_per_pa)))

    def close(self) -> None:
        held, self._held = self._held, None
        if held is None:
            return
        with held:
            with suppress(nidaqmx.errors.Error):
                self._output.step(0.0)
                self._output.wait()
            self._output_held.close()
            # If this fails the flag stays up, and the supervisor tries again from a process of its own.
            with suppress(nidaqmx.errors.Error):
                self._card.write_zero()
                self._claim.driven = False

    def _stamp(self, call: Call) -> Stamp:
        sample, uncertainty = self._input.clock.stamp(call.began_s, call.returned_s + self._settings.output_delay)
        return Stamp(max(sample, self._input.position), uncertainty)

    def _end_pulse(self) -> None:
        """Before a waveform that may need a change of timing, during which the output stands still."""
        self._check_output()
        if self._output.playing and self._output.playing.kind == "pulse":
            self.set_bias(self._output.held_mv)

    def _scaling_at(self, mv_per_pa: float) -> Scaling:
        volts: np.ndarray = self._input.volts["current_channel"].coef
        rails, counts = (np.array([-CLIPPED_V, CLIPPED_V]) - volts[0]) / volts[1], np.iinfo(self._input.dtype)
        low, high = rails.clip(counts.min, counts.max).round().tolist()
        return Scaling(tuple((volts * self._polarity * 1000 / mv_per_pa).tolist()), (low, high))

    def _check_output(self) -> None:
        playing = self._output.playing
        with explained(self._settings.device):
            played = self._output.check()
        if playing and not played:
            if playing.kind == "step":
                raise RigFault(f"The card {self._settings.device} failed to change its output. Replug it.")
            stamp = self.set_bias(self._output.held_mv)
            text = f"The card failed to end a {playing.kind}, which lasted longer than it should. It was ended by hand."
            self._marks.add(Alarm(stamp.sample, "pulse", text, disarm=True))

    def _read_side_channels(self, start: int, rows: dict[str, np.ndarray]) -> None:
        self._voltage_counts = rows.get("voltage_channel")
        if self._blanker:
            for index, samples in self._blanker.blank(rows["current_channel"], rows["reset_channel"]):
                self._marks.add(Blank(start + index, samples))
        for telegraph in self._telegraphs:
            if (turned := telegraph.follow(rows[telegraph.name])) is not None:
                self._knob_turned(telegraph, start + turned)

    def _knob_turned(self, telegraph: amplifier.Telegraph, sample: int) -> None:
        position = telegraph.position
        assert position is not None
        if telegraph.name == "gain_telegraph":
            self._marks.add(GainChange(sample, self._scaling_at(float(position))))
        elif telegraph.name == "filter_telegraph":
            text = f"The amplifier's filter was turned to {amplifier.spell(telegraph.name, position)}."
            self._marks.add(Alarm(sample, "filter", text, disarm=position != self.source.filter_hz))
        elif position == amplifier.VOLTAGE_CLAMP:
            self.objection = None
        else:
            self.objection = amplifier.mode_objection(position)
            self._marks.add(Alarm(sample, "mode", self.objection, disarm=True))


def _refuse(*problems: str) -> None:
    if problems:
        raise RigFault("\n".join(problems))


def _let_go(task: nidaqmx.Task) -> None:
    with suppress(DaqError):  # a card that has gone has nothing to let go of
        task.close()
