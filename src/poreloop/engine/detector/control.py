"""What ties the parts together: it runs the automaton, and acts on marks and on what the automaton hands back."""

import math

import numpy as np

from poreloop.engine.detector.automaton import NO_SAMPLES, Automaton
from poreloop.engine.detector.event import CLOG, EJECTED, ROW, TRUNCATED
from poreloop.engine.detector.excursion import Excursion
from poreloop.engine.detector.frames import CHUNK, FRAME, NEVER
from poreloop.engine.detector.hum import Mains
from poreloop.engine.detector.model import PoreModel
from poreloop.engine.detector.parts import Change, Parts, Phase
from poreloop.engine.detector.phases import Learning, Resuming, Settling
from poreloop.engine.detector.review import Reviewer
from poreloop.engine.detector.screening import Screen
from poreloop.engine.detector.second_pore import came_beside, came_in_pulse
from poreloop.engine.detector.states import BLOCKED, CARRIED, EXCURSION, OPEN, OVERSHOOT, RISE, WAITING
from poreloop.engine.detector.trace import Trace
from poreloop.engine.detector.tuning import T
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.records import Samples, Scaling, Source, VoltageChange


class Control:
    def __init__(self, source: Source, settings: DetectorSettings) -> None:
        self.trace = trace = Trace(source)
        self.model = model = PoreModel(trace, source.bias_mv, settings)
        self.automaton = automaton = Automaton(trace, model, settings.merge_gap)
        self.screen = Screen(source.rate_hz)
        self.mains = Mains(trace, settings.hum, model.first_look)
        self._reviewer = Reviewer(automaton, settings.clog_after)
        self._parts = Parts(trace, model, automaton, self._reviewer, self.screen)
        self.phase: Phase | None = Learning(self._parts, 0)  # None while events are looked for

        self._voltage = VoltageChange(0, source.bias_mv)  # the last change
        self._mv_per_sample = 0.0  # if that is a ramp
        self._turn_at = NEVER  # when the ramp ends, or passes zero
        self._emptied = source.bias_mv == 0  # whether the pore was open when last seen
        self._before_pulse_pa = 0.0
        self._before_change = trace.samples(2 * T.shortest_span_s, FRAME // 2)
        self._screen_every = trace.samples(T.review_s, 1024)
        self._screen_at = self._screen_every
        self._choose_captures()
        self._plan()

    def run(self, pa: Samples, stop: int) -> None:
        """Work through contiguous samples, the last of which is the one before `stop`."""
        automaton, position = self.automaton, self.trace.state
        while True:
            phase = self.phase
            limit = min(stop, self._tick_at, phase.due) if phase else min(stop, self._tick_at)
            why = automaton.scan(pa, stop, limit)
            if automaton.found or self.screen.is_waiting:  # for speed
                self._screen_rows()
            if why:
                self._answer(why)
            elif limit == stop < self._tick_at and not phase:  # for speed
                return
            elif phase and phase.due < self._tick_at and phase.due <= position.position:
                self._look(phase, phase.due)
            elif self._tick_at <= position.position:
                self._tick(self._tick_at)
            elif position.position >= stop:
                return

    def _screen_rows(self) -> None:
        if self.automaton.found:
            rows, self.automaton.found = np.frombuffer(self.automaton.found, ROW), bytearray()
            self.mains.note_on(rows)
            self.screen.add(rows, self.automaton.state.found.dips > 0)
            self.automaton.state.found.dips = 0
        if (e := self.automaton.event).live:
            self.screen.give_way(e.start, e.open_pa)

    def _look(self, phase: Phase, now: int) -> None:
        a = self.automaton.state
        a.horizon = max(a.horizon, now)
        self._go_on(phase.look(now))

    def _go_on(self, phase: Phase | None) -> None:
        self.phase = phase
        if not phase:
            self._choose_captures()

    def _answer(self, why: int) -> None:
        automaton, a, e = self.automaton, self.automaton.state, self.automaton.event
        if why == EXCURSION:
            self.phase = Excursion(self._parts)
        elif why == OVERSHOOT:
            if level := came_beside(automaton):
                self.model.use(level._replace(pa=e.left_open), e.stop)  # as it was before it followed the edge
                self.model.change_to(level, e.stop)
                self._reviewer.plan()
                automaton.carry(level, e.stop)
        elif why == RISE:
            if e.start >= 0:
                automaton.close(e.stop, e.end)
                self._screen_rows()
            self.phase = Learning(self._parts, automaton.rewind(a.high_from, a.cursor - FRAME), self.model.level)
            self.mains.suspect(a.horizon + max(self.model.first_look - FRAME, CHUNK + 2 * FRAME))
            self._plan()
        elif self._reviewer.review(a.cursor) == "return":
            self._screen_rows()
            self.screen.discard_start()

    # What is done by the clock.

    def _plan(self) -> None:
        self._tick_at = min(self._turn_at, self.mains.due, self._screen_at)

    def _tick(self, now: int) -> None:
        if now >= self._turn_at:
            self._turn(now)
        if now >= self.mains.due:
            self._follow_hum(now)
        if now >= self._screen_at:
            if not isinstance(self.phase, Learning):  # which may yet explain the rows that are held
                self.screen.review(now)
            self._choose_captures()
            self._screen_at = now + self._screen_every * (1 if self.screen.is_deciding or self.phase else 8)
        self._plan()

    def _choose_captures(self) -> None:
        """What the screen may hold back or throw out must not have been a capture."""
        a, screen = self.automaton.state, self.screen
        a.least_live = NEVER if screen.toggling else math.ceil(screen.spike) * screen.expects_dips
        a.least_live_share = T.sub_level_share if screen.holding else 0.0

    def _follow_hum(self, now: int) -> None:
        model, a, e = self.model, self.automaton.state, self.automaton.event
        if a.mode == OPEN and model.is_calm and self.mains.put_off(now):  # for speed
            return
        oldest = now - self.trace.kept
        self.mains.forget_before(min(oldest, e.start) if e.start >= 0 else oldest)
        self.mains.look(now, max(oldest, a.found.last_stop, self._voltage.sample) if e.start < 0 else now)

    # Marks.

    def mv_at(self, sample: int) -> float | None:
        last = self._voltage
        if last.mv is None:
            return None
        return last.mv - self._mv_per_sample * max(last.sample + last.ramp_samples - sample, 0)

    def _turn(self, now: int) -> None:
        last = self._voltage
        left, self._turn_at = last.sample + last.ramp_samples - now, NEVER
        self._plan()
        self._change(VoltageChange(now, last.mv, last.uncertainty, ramp_samples=left), 0.0 if left else last.mv, now)

    def change_voltage(self, change: VoltageChange, now: int) -> None:
        last = self._voltage
        if change.mv is None or (change.mv, change.pulse, 0) != (last.mv, last.pulse, last.ramp_samples):
            self._change(change, self.mv_at(now), now)
            self._plan()

    def _change(self, change: VoltageChange, from_mv: float | None, now: int) -> None:
        model, automaton, last = self.model, self.automaton, self._voltage
        a, e = automaton.state, automaton.event
        ramp = bool(change.ramp_samples and None not in (from_mv, change.mv) and from_mv != change.mv)
        first_mv = (from_mv or 0.0) if ramp else change.mv or 0.0
        stays = not (change.pulse or last.pulse) and (from_mv or 0.0) * first_mv > 0
        pulse = self._pulse_end(last, now) if last.pulse else None

        self.mains.skip(last.sample if last.pulse else now, now + change.uncertainty)
        if change.pulse:
            self._reviewer.note_pulse(a.cursor)
            self.run(NO_SAMPLES, now)
        at = self._conclude(now)
        last_pa = None
        if a.mode != WAITING and not model.state.ramp_mv:
            last_pa = self.trace.span(at - min(self._before_change, max(at - last.sample, 4) // 4), at)[0]
        if not change.pulse:
            self._reviewer.end_sweep(last.sample, at)
        if a.mode != WAITING:
            self._before_pulse_pa, self._emptied = abs(e.open_pa) if e.live else model.level.pa, a.mode != BLOCKED
            model.remember()
            automaton.cut(at, CARRIED if stays else EJECTED)
        elif e.start >= 0 and not stays:
            automaton.close(at, e.end or EJECTED)
        self._screen_rows()
        self.screen.note_step(now)
        model.end_ramp()
        self._emptied |= pulse is not None and model.pulses.was_emptied(*pulse)
        if pulse and (level := came_in_pulse(automaton, pulse, last.sample, now)):
            model.change_to(level, last.sample, pulsed=True)
            self._before_pulse_pa = 0.0

        begin = now + change.uncertainty
        self._voltage = VoltageChange(now, change.mv, change.uncertainty, change.pulse, change.ramp_samples * ramp)
        self._turn_at = NEVER
        if change.pulse:
            self.phase = Phase(self._parts)
            return
        back = change.mv == model.voltages.mv
        model.known &= back
        if not ramp:
            model.set_bias(change.mv, now)
            self._reviewer.plan()
            told = Change(
                begin, "pulse" if back else "step", self._emptied, self._before_pulse_pa * back, pulse, last_pa=last_pa
            )
            self.phase = Settling(self._parts, told)
            return
        assert from_mv is not None and change.mv is not None
        samples, to_mv = change.ramp_samples, change.mv
        self._mv_per_sample = (to_mv - from_mv) / samples
        if from_mv * to_mv < 0:
            samples, to_mv = max(1, round(samples * from_mv / (from_mv - to_mv))), 0.0
        self._turn_at = now + samples
        model.set_bias(None, now)
        if expected := model.start_ramp(now + change.uncertainty // 2, samples, from_mv, to_mv):
            self.phase = Settling(self._parts, Change(begin, "step", self._emptied, ramp=expected, last_pa=last_pa))
        else:  # no level can be learnt on a ramp
            self.phase = Phase(self._parts)

    def _pulse_end(self, pulse: VoltageChange, now: int) -> tuple[float | None, float] | None:
        """Its voltage and its last current, unless that is at a rail."""
        mean, least, most = self.trace.span(now - max(min((now - pulse.sample) // 8, self.model.step_look), 1), now)
        return None if least == most else (pulse.mv, mean)

    def interrupt(self, now: int, gain_factor: float = 1.0) -> None:
        """The next sample does not follow the last."""
        a, e = self.automaton.state, self.automaton.event
        at = self._conclude(now)
        if a.mode != WAITING:
            self.model.remember()
            self.automaton.cut(at, CLOG if e.clogged else TRUNCATED)
            # The course of a ramp is lost with the samples.
            self.phase = Phase(self._parts) if self.model.state.ramp_mv else Resuming(self._parts, now, gain_factor)
        elif e.start >= 0:
            self.automaton.close(at, e.end or TRUNCATED)
        self._screen_rows()
        self._emptied = False

    def change_gain(self, scaling: Scaling, now: int) -> None:
        self.interrupt(now, abs(scaling.coefficients[1] / self.trace.scaling.coefficients[1]))
        self.trace.set_scaling(scaling)

    def filler_pa(self, now: int) -> float | None:
        """What to put for blanked samples: the open level if the pore is open, since one held sample is all noise."""
        p = self.model.state
        open_pa = p.polarity * p.open
        near = abs(self.trace.read(now - 1, now)[0] - open_pa) < T.resolved_gap_sd * p.noise[0]
        plain = not (p.ramp_mv or self.mains.following)
        return open_pa if near and plain else None

    def _conclude(self, now: int) -> int:
        """Decide all that is undecided with the samples before `now`, and say where the change truly began."""
        a, e = self.automaton.state, self.automaton.event
        a.horizon = max(now, a.horizon)
        at = self._end_phases(now)
        if a.mode != BLOCKED:
            return at
        find = self._reviewer.find_baseline if now - e.since >= self.model.first_look else self._reviewer.find_return
        find(a.cursor, last=True)
        self.run(NO_SAMPLES, now)
        return self._end_phases(now)

    def _end_phases(self, now: int) -> int:
        while phase := self.phase:
            if isinstance(phase, Excursion):  # the mark is a little late
                phase.step_back()
                return phase.foot
            due = phase.due
            self._go_on(phase.conclude(now))
            if self.phase is phase and phase.due == due:
                break
            self.run(NO_SAMPLES, now)
        return now
