"""Telling whether a long blockade is a molecule, a clog or a new baseline."""

import math

import numpy as np

from poreloop.engine.detector.automaton import Automaton
from poreloop.engine.detector.event import CLOG, UNLISTED
from poreloop.engine.detector.frames import FRAME, Record
from poreloop.engine.detector.levels import Level, LevelFit, is_doubled
from poreloop.engine.detector.model import Why
from poreloop.engine.detector.second_pore import left_at
from poreloop.engine.detector.states import BLOCKED
from poreloop.engine.detector.tuning import T


class Reviewer:
    def __init__(self, automaton: Automaton, clog_after_s: float | None) -> None:
        self._automaton, self._model, self._event = automaton, automaton.model, automaton.event
        samples = automaton.trace.samples
        self._told_of_clogs = clog_after_s is not None
        self.clog_after = samples(T.clog_s, 10_000) if clog_after_s is None else samples(clog_after_s, 1)
        self._period = samples(T.review_s, 1024)
        self._early = samples(T.early_review_s, 1024)
        self._longest = samples(T.longest_capture_s, 2 * self.clog_after)
        # The longest wait that loses none of the events on a new baseline.
        self._patience = min(automaton.trace.kept, samples(T.history_s, 2 * self.clog_after)) - 2 * self._period
        self._risen = (-1, 0)  # a blockade's `since`, and since when it has been high enough to be a baseline
        self._fitted_at = self._futile_pulses = self._open_at_pulse = 0
        self.plan()

    def plan(self) -> None:
        """Set the age of the first review."""
        first = min(self._period, self.clog_after)
        self._automaton.state.first_review = min(self._early, first) if self._model.state.former else first

    def review_soon(self) -> None:
        a = self._automaton.state
        if a.mode == BLOCKED:
            a.review_at = min(a.review_at, a.cursor + self._early)

    def review(self, now: int) -> Why | None:
        """If the blockade proves to be a new open level, go over it again, and say why the level changed."""
        self._model.age(now)
        if why := self.find_baseline(now, last=False):
            return why
        a, e = self._automaton.state, self._event
        still = e.toggles < T.molecule_toggles or e.end == UNLISTED
        due = e.start + self.clog_after if still else e.toggled_at + round(T.moving_clog_times * self.clog_after)
        deep = self._told_of_clogs or e.depth > (1 - T.shallow_ratio) * self._model.open_at(now)
        overdue = now >= e.start + self._longest
        if overdue or (now >= due and deep):
            e.clogged = 1
            # A molecule that was seen to enter, and that leaves, was an event however still it stood.
            if overdue or self._told_of_clogs or e.end == UNLISTED:
                self._mark_clog()
        wait = self._early if self._model.state.former else min(self._period, max(now - e.since, self._early))
        e.shallowest, a.review_at = e.depth, now + (min(wait, due - now) if due > now else wait)
        return None

    def end_sweep(self, stepped_at: int, now: int) -> None:
        """A pore that was shut from a change of voltage until the next was clogged, however it flickered."""
        e = self._event
        unlisted = e.end == UNLISTED and now - e.start > max(T.shut_sweep_share * (now - stepped_at), self._period)
        long = self._automaton.entry == "step" and now - e.start > self.clog_after
        if self._automaton.state.mode == BLOCKED and (unlisted or long):
            self._mark_clog()

    def note_pulse(self, now: int) -> None:
        """A pore that no pulse opens, and that still passes much of its current, has a lower level than was thought."""
        a, e, p = self._automaton.state, self._event, self._model.state
        self._futile_pulses = self._futile_pulses + 1 if a.open_samples == self._open_at_pulse else 0
        self._open_at_pulse = a.open_samples
        if self._futile_pulses < T.futile_pulses or a.mode != BLOCKED or now - e.since < 8 * FRAME:
            return
        fit = self._model.fit(max(e.since, now - self._period), now, p.polarity)
        size_pa = fit.level.pa * (1 if fit.share > T.resting_share else 1 - T.known_doubt)  # seen on the tail
        if T.unseen_ratio * p.open < size_pa < p.open:
            self._replay(self._model.level._replace(pa=size_pa), e.since)

    def _mark_clog(self) -> None:
        e = self._event
        if e.end == UNLISTED:  # shut since a voltage step, whose tail is no part of any row
            e.start = min(e.start + self._model.step_look, e.sure_until - 1)
        e.end = CLOG

    def find_return(self, now: int, last: bool) -> bool:
        """Go back to one pore's level, if the blockade shows that a second pore has left."""
        automaton, model, e, p = self._automaton, self._model, self._event, self._model.state
        if not p.former or p.open - e.depth > T.beside_ratio * p.former:  # for speed
            return False
        level = model.level._replace(pa=p.former)
        found = left_at(automaton, max(e.since, now - self._period), now, last)
        if not found or self._is_quieter:
            return False
        at, stayed = found
        if stayed:
            model.change_to(level, at)
            automaton.carry(level, at)
            self.plan()
        else:
            self._replay(level, at)
        return True

    def find_baseline(self, now: int, last: bool) -> Why | None:
        """`last` says that the blockade is about to be cut short, so no more evidence will come."""
        if self.find_return(now, last):
            return "return"
        e, p = self._event, self._model.state
        begin = max(e.since, now - self._period)
        top = 1 - e.sign * e.shallowest / p.open if p.open else 0.0
        quieter = self._is_quieter
        if p.fixed or p.ramp_mv:
            return None
        if top < T.lowest_ratio and not quieter:  # for speed
            self._risen = (-1, 0)
            return None
        if self._risen[0] != e.since:
            self._risen = (e.since, begin)
        at_former = abs(top * p.open - p.former) < (T.beside_ratio - 1) * p.former
        if p.former and not at_former and now - self._fitted_at < min(self._period, now - e.since) // 2:  # for speed
            return None
        if not (quieter or at_former or self._is_worth_fitting(top, now)):  # for speed
            return None
        self._fitted_at = now
        fit = self._model.fit(min(begin, now - FRAME), now, p.polarity)
        if not self._is_baseline(fit, now, last):
            return None
        return self._replay(fit.level, max(e.since, self._risen[1] - self._period))

    @property
    def _is_quieter(self) -> bool:
        """Whether the blockade has less noise than the open pore, as after a turn of the gain knob."""
        return self._event.roughness < self._model.state.roughness / (T.gain_step * T.gain_noise) ** 2

    def _is_unusual(self, samples: int) -> bool:
        """Whether a blockade has far outlasted the usual event."""
        return samples > T.unusual_dwells * math.exp(self._automaton.state.found.log_samples)

    def _may_be_one_pore(self, size_pa: float) -> bool:
        """Whether the open level may have been learnt with two pores, of which this is one."""
        model, usual = self._model, self._automaton.state.found
        if model.past.has("unproven", size_pa):
            return True
        if abs(size_pa / model.state.open - 0.5) > T.half_ratio:
            return False
        return usual.count < 2 or usual.residual > T.two_pore_residual or model.voltages.is_as_usual(size_pa)

    def _is_worth_fitting(self, top: float, now: int) -> bool:
        age = now - self._event.start
        if top > T.shallow_ratio or age > self._longest or self._may_be_one_pore(top * self._model.state.open):
            return True
        return self._is_unusual(age) if self._automaton.state.found.count > 1 else top > T.halved_ratio

    def _is_baseline(self, fit: LevelFit, now: int, last: bool) -> bool:
        model, e, p, entry = self._model, self._event, self._model.state, self._automaton.entry
        level, share, rate_hz = fit.level, fit.share, self._automaton.trace.rate_hz
        age, ratio = now - self._risen[1], level.pa / p.open
        if entry != "break" and model.past.has("pores", level.pa):
            unlike_molecule = last or entry == "pulse" or self._is_unusual(age)
            return age >= self._period or (share > T.baseline_time_share and unlike_molecule)
        if self._is_quieter and model.is_gain_change(level):
            return entry == "pulse" or age >= T.gain_wait_s * rate_hz
        if abs(level.pa - p.open) < p.noise[len(p.noise) - 1]:  # a burst, with the open pore between its events
            return False
        noisy = level.noise_pa > T.louder_level * p.noise[0] * max(ratio, 1.0)
        if not (noisy or fit.may_be_a_molecule) and self._may_be_mispredicted(ratio, share):
            return model.pulses.survived(level.pa, e.since) > 1 or age >= T.unseen_wait_s * rate_hz
        if self._were_two(level, share):
            return True
        if now - e.start > self._longest:
            return ratio > T.unseen_ratio
        if self._is_drift(level):
            return age >= self._period
        if noisy:
            return ratio > T.shallow_ratio and age >= T.shallow_clog_times * self.clog_after
        return self._has_events_of_its_own(level, share, now, last)

    def _may_be_mispredicted(self, ratio: float, share: float) -> bool:
        """Whether the voltage has changed, and the level is near enough to what was predicted to be the open one."""
        e, p = self._event, self._model.state
        same_molecule = e.carried and ratio < self._automaton.residual + T.sub_level_share
        in_one_of_two = is_doubled(p.open, p.former) and ratio < 1 / T.beside_ratio
        if same_molecule or in_one_of_two or not (e.end == UNLISTED or p.doubt):
            return False
        if share <= T.unseen_time_share:
            return ratio > T.shallow_ratio
        untold = self._automaton.entry == "transient"
        return ratio > (T.unseen_ratio if untold else T.sub_level_ratio if p.doubt else T.shallow_ratio)

    def _is_drift(self, level: Level) -> bool:
        """Whether the level crept in, or hardly stands out of the noise."""
        p = self._model.state
        step_pa = min(abs(level.pa - p.open), self._event.first_depth)
        return level.pa > T.shallow_ratio * p.open and step_pa < min(T.stray_sd * p.noise[0], T.known_doubt * p.open)

    def _has_events_of_its_own(self, level: Level, share: float, now: int, last: bool) -> bool:
        """A baseline has, unless the sample is empty. Then a shallow one need only last."""
        model, rate_hz = self._model, self._automaton.trace.rate_hz
        age, ratio = now - self._risen[1], level.pa / model.state.open
        events = self._automaton.events_under(level, max(self._risen[1], now - self._patience), now)
        resting = share > T.baseline_time_share
        lasting = math.exp(events.log_samples) > T.spike_s * rate_hz
        deep = resting and lasting and events.residual < T.halved_ratio
        usual = self._automaton.state.found
        # A molecule's own dips are not deep, and do not go on while the current is doubled.
        as_beside = abs((1 - events.residual) * ratio - (1 - usual.residual)) < T.guess_doubt * (1 - usual.residual)
        enough = events.count >= T.events_to_trust
        if enough and (deep or as_beside) and self._may_be_one_pore(level.pa):
            return True
        if model.past.has("molecule", level.pa) and not deep:
            return False
        if self._are_like_the_usual(events) and (resting or ratio > T.shallow_ratio):
            return ratio > T.shallow_ratio or self._is_unlike_a_molecule(ratio, age, events)
        if ratio > T.shallow_ratio:
            flat_for = self.clog_after * (1 if last else T.shallow_clog_times)
            if events.count > last:  # beside a second pore, every molecule is shallow
                return resting and not model.state.former and (last or age >= self._patience)
            return age >= flat_for
        return ratio > T.halved_ratio and enough and deep and (last or age >= self._patience)

    def _were_two(self, level: Level, share: float) -> bool:
        """Whether a level at half of the open one is one pore's, the open one having been learnt with two."""
        if share <= T.resting_share or not self._may_be_one_pore(level.pa):
            return False
        if self._automaton.entry == "pulse":
            return self._model.pulses.survived(level.pa, self._event.since) >= T.pulses_to_trust
        return self._model.voltages.is_as_usual(level.pa)

    def _is_unlike_a_molecule(self, ratio: float, age: int, events: Record) -> bool:
        """A stuck molecule has dips too. Among events of every depth, those look usual by chance."""
        usual = self._automaton.state.found
        if T.return_sd * math.sqrt(max(usual.residual_variance, events.residual_variance)) < T.known_doubt:
            return self._is_unusual(age)
        return ratio > T.stuck_ratio and events.count >= T.molecule_toggles

    def _are_like_the_usual(self, events: Record) -> bool:
        usual = self._automaton.state.found
        if min(events.count, usual.count) < 2:
            return False
        variance = (events.residual_variance + usual.residual_variance) / 2
        chance = T.return_sd * math.sqrt(variance * (1 / events.count + 1 / usual.count))
        as_long = abs(events.log_samples - usual.log_samples) < math.log(T.like_dwell)
        return as_long and abs(events.residual - usual.residual) < T.like_residual + chance

    def _replay(self, level: Level, since: int) -> Why:
        """Go through the blockade again with a new open level, from where it rose to that if this is still kept."""
        automaton, model, a, e = self._automaton, self._model, self._automaton.state, self._event
        seen_to, roughness = a.cursor, model.state.roughness
        again = automaton.rewind(since, seen_to - FRAME)
        why = model.change_to(level, again, pulsed=automaton.entry == "pulse")
        if model.past.has("unproven", level.pa):
            automaton.forget_events()
        frames = automaton.trace.read(again, again + (seen_to - again - FRAME) // FRAME * FRAME).reshape(-1, FRAME)
        # What came before the second pore left, or before the knob was turned, is not on this level.
        if why == "return":
            highest_pa = (1 + T.sub_level_share) * level.pa + T.stray_sd * level.noise_pa
            again += FRAME * int(np.flatnonzero(np.append(True, level.polarity * frames.mean(axis=1) > highest_pa))[-1])
        elif why == "gain":
            louder = np.sign(frames.var(axis=1) - math.sqrt(roughness * level.roughness))
            again += FRAME * int(np.append(0, louder.cumsum()).argmax())
        automaton.withdraw(e.start + 1)
        automaton.sum_to(again)
        model.use(level, again)
        depth = e.sign * (level.pa - level.polarity * automaton.trace.span(again, again + FRAME // 2)[0])
        if depth > max(model.state.least_depth, T.stray_sd * level.noise_pa):  # a true blockade came first
            automaton.resume_blocked(again, "seen")
        else:
            if e.carried:  # it left while the voltage changed
                automaton.close(again, e.end)
            e.start = -1
            automaton.resume_open(again)
        a.high_ignored_until, self._risen = seen_to, (-1, 0)
        self.plan()
        return why
