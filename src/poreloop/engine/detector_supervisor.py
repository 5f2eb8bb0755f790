"""What the automaton cannot judge in a frame: learning a level, settling after a voltage step, steps and clogs.

Each method runs at a sample that the automaton or a mark names, and reads no later sample, so that its verdict too
is the same for any cutting into blocks.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from poreloop.engine import detector_automaton as fsa
from poreloop.engine.detector_automaton import BLOCKED, FRAME, NEVER, OPEN, REACH, WAITING
from poreloop.engine.detector_levels import Level, Survey, frame_means, survey
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.records import Samples, Scaling, Source, VoltageChange

LONGEST_CAPTURE_S = 120.0  # past this even a blockade that keeps moving is a clog
_TOGGLES_OF_A_MOLECULE = 6
_LOWEST_STEP = 0.65  # of the open current; a lasting level below it is a blockade, and above it a new baseline
_HIGHEST_TAIL = 1.35  # of the open current; events are looked for once a step's tail has fallen to this
_MOST_LEVELS = 1000  # remembered, by voltage
_LARGEST_PA = 1e15  # stands in for unknown rails, and keeps squares finite

_NO_SAMPLES = np.empty(0, np.float32)
_NO_SAMPLES.setflags(write=False)

Idle = Literal["learning", "settling", "absent", "railed"]
Cause = Literal["edge", "pulse", "step", "transient", "break"]  # what came just before a blockade


class Supervisor:
    """Owns the automaton's arrays, runs it, and answers it."""

    def __init__(self, source: Source, settings: DetectorSettings) -> None:
        self._rate_hz = source.rate_hz
        self._clog_after = max(round(settings.clog_after * source.rate_hz), 1)
        self._first_look = self._samples(0.05, 2048)
        self._step_look = self._samples(0.02, 1024)
        length = 1 << min(self._samples(4.0, 1 << 16) - 1, (1 << 24) - 1).bit_length()
        self._history_samples = length - 4 * fsa.CHUNK
        self._ring = np.zeros(length + FRAME, np.float32)
        self._rows = np.zeros(1024, fsa.ROW)
        self._row_bytes = self._rows.view(np.uint8).data
        self._states = np.zeros(1, fsa.STATE)
        self.state = s = self._states[0]
        s["mask"], s["second"], s["min_depth"] = length - 1, source.rate_hz, settings.min_depth
        s["lookback"] = 2 * self._first_look + 2 * REACH
        s["hold"] = min(self._samples(0.001, 2 * FRAME), 16 * FRAME)
        s["memory"] = self._samples(0.02, 16 * FRAME)
        s["direction"] = {"blockade": 1, "enhancement": -1, "both": 0}[settings.direction]
        s["bias_mv"] = math.nan if source.bias_mv is None else source.bias_mv
        s["start"], s["cut_at"] = -1, NEVER
        self._set_scaling(source.scaling)

        self.found = bytearray()  # rows, for the caller to take; numpy is slow to join structured arrays
        self.idle: Idle | None = "learning"  # why no events are looked for
        self.known = False  # whether the state's open level is that of the present voltage
        self._bias_mv = source.bias_mv
        self._pulsing = False
        self._levels: dict[tuple[float | None, float], Level] = {}  # by voltage and polarity
        self._level_from = 0  # `open_samples` when the level was learnt
        self._stepped_at = 0  # the last change of voltage, told or not
        self._cause: Cause = "break"
        self._resumed_at = -1
        self._rewind_floor, self._rewind_stride = 0, FRAME
        self._shallow: tuple[int, int] = (-1, 0)  # a blockade's start, and since when it has looked like a baseline
        self._on_review: Callable[[int], None]
        self._absent_pa: dict[float | None, float] = {}  # by voltage: a current under this is none
        self._hurried = False  # whether `_on_review` would rather run early than not at all
        self._learn_from(0, None)

    def run(self, pa: Samples, stop: int) -> None:
        """Work through read-only samples, the last of which is the one before `stop`."""
        while why := fsa.scan(self._states, self._ring, self._rows, pa, stop):
            s = self.state
            self._collect()
            if why == fsa.EXCURSION:
                self._await_excursion()
            elif why == fsa.RISE:
                self._await_rise()
            elif why == fsa.REVIEW and s["mode"] == WAITING:
                self._on_review(int(s["review_at"]))
            elif why == fsa.REVIEW:
                self._review_blockade(int(s["cursor"]), last=False)

    def change_voltage(self, change: VoltageChange, now: int) -> None:
        if not (change.pulse or self._pulsing) and change.mv is not None and change.mv == self._bias_mv:
            return
        self._conclude(now, fsa.EJECTED, sweep_over=not change.pulse)
        cause: Cause = "pulse" if self._pulsing else "step"
        self._pulsing, self._stepped_at = change.pulse, now
        if change.pulse:
            self.idle = "settling"
            self._wait(NEVER, self._on_review)
            return
        self.known &= change.mv == self._bias_mv
        if change.mv and self._bias_mv and 0.85 < (ratio := change.mv / self._bias_mv) < 1.15:
            for polarity in (1.0, -1.0):  # so small a step leaves the pore near enough ohmic
                if level := self._levels.get((self._bias_mv, polarity)):
                    self._levels.setdefault((change.mv, polarity), level._replace(pa=level.pa * ratio))
        if len(self._levels) + len(self._absent_pa) > _MOST_LEVELS:
            self._levels.clear()
            self._absent_pa.clear()
        self._bias_mv = change.mv
        self.state["bias_mv"] = math.nan if change.mv is None else change.mv
        self._settle_from(now + change.uncertainty, cause)

    def interrupt(self, now: int) -> None:
        """The next sample does not follow the last."""
        tracking = self.idle is None
        self._conclude(now, fsa.TRUNCATED)
        if tracking and self.known:
            self._wait(now + FRAME, lambda _: self._resume(self._level(), now, "break"))
        elif not self._pulsing:
            self._settle_from(now, "transient")

    def change_gain(self, scaling: Scaling, now: int) -> None:
        factor = abs(scaling.coefficients[1] / self._scaling.coefficients[1])
        self.interrupt(now)
        self._set_scaling(scaling)
        if self.known and not self._pulsing:
            self.idle = "settling"
            self._wait(now + 8 * FRAME, partial(self._rescale, factor))

    def _rescale(self, factor: float, now: int) -> None:
        """Correct the levels if they were learnt with the wrong gain. Noise tells, whatever is in the pore."""
        roughness = float(np.median(self._history(now - 8 * FRAME, now).reshape(-1, FRAME).var(axis=1)))
        louder = math.sqrt(roughness / self.state["roughness"])
        if (louder - math.sqrt(factor)) * (factor - 1) > 0:
            self._levels = {key: level.scaled(factor) for key, level in self._levels.items()}
            self.known = False
        self._settle_from(now, "step")

    def filler_pa(self, now: int) -> float | None:
        """What to put for blanked samples: the open level if the pore is open, since one held sample is all noise."""
        s = self.state
        open_pa = float(s["polarity"] * s["open"])
        is_open = s["mode"] == OPEN and abs(self._history(now - 1, now)[0] - open_pa) < fsa.threshold(s, 0)
        return open_pa if is_open else None

    def warm_up(self) -> None:
        """Call each kernel once, which spoils the state."""
        s = self.state
        self.run(_NO_SAMPLES, 0)
        fsa.threshold(s, fsa.scale_within(1))
        fsa.limits(s)
        fsa.set_thresholds(s)
        fsa.open_event(s, 0, 1.0, 1.0)
        fsa.sum_to(s, self._ring, 0)
        self._close(1, fsa.UNLISTED)

    # Plumbing.

    def _set_scaling(self, scaling: Scaling) -> None:
        self._scaling = scaling
        self.state["low_rail"], self.state["high_rail"] = np.clip(scaling.rails_pa, -_LARGEST_PA, _LARGEST_PA)

    def _samples(self, seconds: float, least: int) -> int:
        return max(round(seconds * self._rate_hz), least)

    def _oldest(self) -> int:
        return max(0, int(self.state["horizon"]) - self._history_samples)

    def _history(self, start: int, stop: int) -> Samples:
        length = len(self._ring) - FRAME
        first = start % length
        if (over := first + stop - start - length) <= 0:
            return self._ring[first : first + stop - start]
        return np.concatenate([self._ring[first:length], self._ring[:over]])

    def _overwrite(self, start: int, pa: Samples) -> None:
        length = len(self._ring) - FRAME
        first = start % length
        fits = min(len(pa), length - first)
        self._ring[first : first + fits], self._ring[: len(pa) - fits] = pa[:fits], pa[fits:]
        self._ring[length:] = self._ring[:FRAME]

    def _collect(self) -> None:
        if count := self.state["rows"]:
            self.found += self._row_bytes[: count * fsa.ROW.itemsize]
            self.state["rows"] = 0

    def _wait(self, until: int, then: Callable[[int], None], *, hurried: bool = False) -> None:
        self.state["mode"], self.state["review_at"] = WAITING, until
        self._on_review, self._hurried = then, hurried

    def _close(self, stop: int, end: int) -> None:
        s = self.state
        s["stop"], s["end"] = max(stop, s["sure_until"]), end
        fsa.close_event(s, self._ring, self._rows)
        self._collect()

    def _rewind(self, wanted: int, now: int) -> int:
        """Where a replay may begin. Each begins later than the last, so two verdicts cannot undo each other for ever."""
        self._rewind_stride = 2 * self._rewind_stride if wanted < self._rewind_floor else FRAME
        begin = min(max(wanted, self._rewind_floor, self._oldest()), now)
        self._rewind_floor = min(begin + self._rewind_stride, now + FRAME)
        return begin

    def _survey(self, start: int, stop: int, polarity: float) -> Survey:
        return survey(self._history(start, stop), polarity, int(self.state["direction"]))

    def _level(self) -> Level:
        s = self.state
        return Level(
            float(s["polarity"]),
            float(min(s["settled"], s["open"])),
            s["variance"].copy(),
            s["roughness"],
            s["step_pa"],
        )

    def _is_absent(self, level: Level) -> bool:
        return level.pa < self._least_pore_pa(level)

    def _least_pore_pa(self, level: Level) -> float:
        # A file may say 0 mV of a bias that came from the amplifier's knob, so the current has the last word.
        return (10 if self._bias_mv == 0 else 2) * level.noise_pa

    def _resume(self, level: Level, at: int, cause: Cause, *, tail_pa: float | None = None) -> None:
        """Look for events from `at` on. With `tail_pa` the pore is open there, on a tail of that height."""
        s = self.state
        s["polarity"], s["open"], s["settled"] = level.polarity, tail_pa or level.pa, min(level.pa, tail_pa or math.inf)
        s["variance"], s["noise"], s["roughness"] = level.variances, np.sqrt(level.variances), level.roughness
        s["unsure_since"] = -NEVER if cause in ("edge", "break") else self._stepped_at
        s["mode"], s["cursor"], s["open_from"], s["mid"], s["slow"], s["high_frames"] = OPEN, at, at, 0, 0, 0
        s["step_pa"] = level.step_pa
        fsa.set_thresholds(s)
        self.idle, self.known, self._cause, self._resumed_at = None, True, cause, -1
        if tail_pa is not None:
            return
        depth = level.pa - level.polarity * float(self._history(at, at + 16).mean())
        sign = float(s["direction"]) or math.copysign(1.0, depth)
        if sign * depth > fsa.threshold(s, 2) or cause not in ("edge", "break"):
            # Its start was not seen, so it is no capture.
            fsa.open_event(s, at, abs(depth), sign)
            s["end"] = fsa.TRUNCATED if cause == "break" else fsa.UNLISTED
            if cause == "pulse":
                s["review_after"] = self._samples(0.01, 1024)
            self._resumed_at = at

    def _adopt(self, level: Level, samples: int) -> None:
        """Note that a level is fresh from a survey of so many samples."""
        self.state["lessons"], self.state["blocked_roughness"] = min(samples // 256, 32) + 4, level.roughness
        self._level_from = int(self.state["open_samples"])

    # Learning, at the start and when the current rises.

    def _await_rise(self) -> None:
        s = self.state
        begin = max(int(s["high_from"]), int(s["open_from"]))
        if s["start"] >= 0:
            self._close(s["stop"], s["end"])
        self._learn_from(self._rewind(begin, int(s["cursor"])), self._level())

    def _learn_from(self, begin: int, former: Level | None) -> None:
        self.idle = "learning"
        self._wait(begin + self._first_look, partial(self._learn, begin, former), hurried=True)

    def _learn(self, begin: int, former: Level | None, now: int) -> None:
        s = self.state
        pa = self._history(begin, now)
        if len(pa) < FRAME // 2:
            self._settle_from(now, "transient")
            return
        polarity, usable = _before_reversal(pa, former.polarity if former else None)
        if (clipped := np.flatnonzero((pa[:usable] <= s["low_rail"]) | (pa[:usable] >= s["high_rail"]))).size > 256:
            usable = int(clipped[0])
        found = self._survey(begin, begin + usable, polarity) if usable >= min(len(pa), 8 * FRAME) else None
        if former and not (found and self._has_risen(former, found.level, pa[:usable])):
            self._resume(former, begin, "edge")
        elif not found or self._is_absent(found.level):
            self._settle_from(begin + (usable if usable < len(pa) else 0), "transient")
            return
        elif usable == len(pa) < self._history_samples and now == s["review_at"] and self._may_be_a_molecule(found):
            self._wait(begin + min(2 * len(pa), self._history_samples), self._on_review, hurried=True)
            return
        else:
            self._adopt(found.level, usable)
            self._resume(found.level, begin, "edge" if former else "break")
        s["high_ignored_until"] = max(begin + usable, s["high_ignored_until"])

    def _is_established(self) -> bool:
        return bool(self.state["open_samples"] - self._level_from > self._rate_hz / 2)

    def _may_be_a_molecule(self, found: Survey) -> bool:
        """Whether this could be the top one of a blockade's own levels, so that the open pore is yet to be seen."""
        return not self._is_established() and found.share < 0.8 and 0.55 < found.rest_pa / found.level.pa < 1

    def _has_risen(self, former: Level, level: Level, pa: Samples) -> bool:
        """Tell a new baseline from a burst of current that came and went."""
        if level.pa > (2.2 if self._is_established() else 1.2) * former.pa:
            return level.noise_pa < 0.2 * level.pa or level.noise_pa < 3 * former.noise_pa
        late = former.polarity * pa[len(pa) // 2 :]
        reach = min(2 * former.noise_pa, abs(level.pa - former.pa) / 2) + 1e-4 * former.pa
        return np.count_nonzero(abs(late - level.pa) < reach) > np.count_nonzero(abs(late - former.pa) < reach)

    # Transients.

    def _await_excursion(self) -> None:
        s = self.state
        crossing, foot = int(s["review_at"]), int(s["entered"])
        judge = partial(self._judge_excursion, int(s["mode"]), foot, crossing)
        self._wait(crossing + self._samples(0.0004, 6), judge, hurried=True)

    def _judge_excursion(self, mode: int, foot: int, crossing: int, now: int) -> None:
        """Bridge a glitch, such as a capacitor's reset. Take anything longer for a change of voltage."""
        s = self.state
        if mode != BLOCKED and s["start"] >= 0 and s["stop"] >= foot - 2:  # the edge that seemed to end an event
            mode, s["cursor"], s["depth"] = BLOCKED, s["summed_to"], s["plateau"]
        s["mode"] = OPEN if mode == fsa.ENTERING else mode
        if mode == BLOCKED and foot < s["cursor"]:
            s["cursor"] = foot = max(foot, int(s["summed_from"]))
            fsa.sum_to(s, self._ring, foot)
        s["mid"] = s["slow"] = 0
        over = (crossing + now + 1) // 2
        after = s["polarity"] * self._history(over, now)
        before = s["open"] - (s["sign"] * s["depth"] if mode == BLOCKED else 0)
        low, high = fsa.limits(s)
        young = mode == BLOCKED and foot - s["start"] <= 2  # the excursion's own edge, taken for an event
        if young:
            self._close(foot, fsa.WITHDRAWN if s["live"] else fsa.UNLISTED)
            s["mode"], s["cursor"], s["open_from"], before = OPEN, foot, foot, s["open"]
        leeway = 0.2 * s["open"] if s["mode"] == BLOCKED else fsa.threshold(s, 0)
        if len(after) and low < after.min() and after.max() < high and abs(after.mean() - before) < leeway:
            self._overwrite(foot, np.full(over - foot, s["polarity"] * after.mean(), np.float32))
            return
        if not young and self._was_a_step(foot):
            return
        self._cut(foot, fsa.EJECTED)
        self._stepped_at = crossing
        self._settle_from(crossing, "transient")

    def _conclude(self, now: int, end: int, *, sweep_over: bool = False) -> None:
        """Decide all that is undecided with the samples before `now`."""
        s = self.state
        s["horizon"] = max(now, s["horizon"])
        for may_replay in (True, False):
            while s["mode"] == WAITING and self._hurried:
                self._hurried, s["review_at"] = False, NEVER
                self._on_review(now)
                self.run(_NO_SAMPLES, now)
            if may_replay and self._was_a_step(now):
                self.run(_NO_SAMPLES, now)
        if sweep_over and s["mode"] == BLOCKED:
            lasted = now - s["start"]
            if lasted > max(0.9 * (now - self._stepped_at), min(self._clog_after, s["second"] / 4)):
                self._mark_clog()
        if s["mode"] != WAITING:
            self._cut(now, end)

    def _cut(self, at: int, end: int) -> None:
        """End what is open at a sample, by showing the automaton an open pore from there on."""
        s = self.state
        self._levels[self._bias_mv, float(s["polarity"])] = self._level()
        kept = {name: s[name] for name in ("position", "horizon", "open_samples")}
        hidden = self._history(at, at + 2 * REACH).copy()
        self._overwrite(at, np.full(len(hidden), s["polarity"] * s["open"], np.float32))
        s["cut_at"], s["cut_end"], s["position"], s["horizon"] = at, end, at + len(hidden), NEVER
        s["review_after"] = s["high_ignored_until"] = NEVER
        while fsa.scan(self._states, self._ring, self._rows, _NO_SAMPLES, 0) == fsa.ROWS:
            self._collect()
        if s["start"] >= 0:  # an excursion in the last, short frame
            self._close(at, s["end"])
        self._overwrite(at, hidden)
        s["cut_at"], s["high_ignored_until"] = NEVER, 0
        for name, value in kept.items():
            s[name] = value

    # Settling.

    def _settle_from(self, begin: int, cause: Cause) -> None:
        self.idle, self._cause = "settling", cause
        self._calm_from = self._signed_from = self._unlearnt_from = begin
        self._sign, self._earlier_pa, self._plateau_pa = 0.0, math.inf, 0.0
        self._span = self._samples(0.00025, 16)
        self._wait(begin + 2 * self._span, self._settle)

    def _settle(self, now: int) -> None:
        """Resume once the last two spans of signal fit a known level. Learn the level if none does for long."""
        s, span = self.state, self._span
        pa = self._history(now - 2 * span, now)
        earlier, mean = frame_means(pa, span).tolist()
        least, most = float(pa.min()), float(pa.max())
        sign = math.copysign(1.0, mean)
        earliest, self._earlier_pa = self._earlier_pa, earlier
        if least <= s["low_rail"] or most >= s["high_rail"]:
            self._calm_from = now
            if now - self._signed_from > self._step_look:
                self.idle = "railed"
        elif max(abs(mean), abs(earlier)) < self._absent_pa.get(self._bias_mv, 0.0):
            self.idle, self.known, self._calm_from = "absent", False, now
        elif self.idle in ("absent", "railed"):
            self._stepped_at = now - span
            self._settle_from(now - span, "transient")
            return
        elif self._fits_known_level(now, earliest, earlier, mean):
            return
        elif sign != self._sign and least * most > 0:
            self._sign, self._plateau_pa = sign, 0.0
            self._calm_from = self._signed_from = self._stepped_at = now - span
        elif now - max(self._calm_from, self._unlearnt_from) >= self._step_look * (1.5 if self._is_told() else 3):
            self._learn_after_step(now)
            return
        elif least < most and max(abs(mean - earlier), abs(mean - earliest)) < 0.06 * abs(mean):
            # A tail falls gently from one steady span to the next, and a blockade does not.
            self._plateau_pa = abs(mean) if abs(mean) > 0.8 * self._plateau_pa else self._plateau_pa
        longest = self._samples(0.005 if self.idle in ("absent", "railed") else 0.002, FRAME)
        self._span = max(min((now - self._signed_from) // 4, longest), self._samples(0.00025, 16))
        s["review_at"] = now + self._span

    def _is_told(self) -> bool:
        return self._cause != "transient"

    def _fits_known_level(self, now: int, earliest: float, earlier: float, mean: float) -> bool:
        s = self.state
        sign = math.copysign(1.0, mean)
        for polarity in (sign, -sign):
            if (level := self._levels.get((self._bias_mv, polarity))) is None:
                continue
            noise = math.sqrt(level.variances[fsa.scale_within(self._span)])
            first, last = polarity * earlier, polarity * mean
            lowest_open = level.pa - max(s["min_depth"] * level.pa, 4 * noise)
            steady = max(abs(mean - earlier), abs(mean - earliest)) < max(0.06 * level.pa, 4 * noise)
            if steady and lowest_open <= last <= _HIGHEST_TAIL * level.pa:
                self._resume(level, now, self._cause, tail_pa=last)
                return True
            if (
                min(first, last) > -0.1 * level.pa - 2 * noise
                and max(first, last) < lowest_open
                and s["direction"] >= 0
            ):
                low = min(-0.15 * level.pa, -6 * level.noise_pa)
                if (polarity * self._history(now - 16, now)).min() > low:
                    self._resume(level, now - 16, self._cause)
                    return True
        return False

    def _learn_after_step(self, now: int) -> None:
        begin = now - self._step_look
        level = self._survey(begin, now, _before_reversal(self._history(begin, now), None)[0]).level
        if self._is_absent(level):
            self.idle, self.known, self._calm_from = "absent", False, now
            self._absent_pa[self._bias_mv] = self._least_pore_pa(level)
            self.state["review_at"] = now + self._span
            return
        self._absent_pa.pop(self._bias_mv, None)
        if self._plateau_pa > 1.5 * level.pa and self.state["direction"] >= 0:  # a molecule came in the meantime
            level = level._replace(pa=0.9 * self._plateau_pa)
        self._adopt(level, self._step_look)
        # The tail may not be over, so the level to remember is taken a little low.
        self._levels[self._bias_mv, level.polarity] = level._replace(pa=0.95 * level.pa)
        self._settle_from(max(self._calm_from, self._unlearnt_from), self._cause)
        self._unlearnt_from = now

    # Long blockades.

    def _was_a_step(self, now: int) -> bool:
        """Review a blockade that is about to be cut short; True if it is being replayed as a new baseline."""
        s = self.state
        if s["mode"] != BLOCKED or now - s["start"] < self._first_look or s["toggles"] < _TOGGLES_OF_A_MOLECULE:
            return False
        return self._review_blockade(now, last=True)

    def _review_blockade(self, now: int, *, last: bool) -> bool:
        """Decide whether a blockade is a molecule, a clog or a new baseline; True for the last."""
        s = self.state
        start = int(s["start"])
        begin = max(start, now - self._samples(0.25, 1024))
        if level := self._new_baseline(begin, now):
            self._replay_blockade(level, now - begin)
            return True
        if last:
            return False
        still = s["toggles"] < _TOGGLES_OF_A_MOLECULE or s["end"] == fsa.UNLISTED
        due = start + self._clog_after if still else s["toggled_at"] + 4 * self._clog_after
        if now >= min(due, start + LONGEST_CAPTURE_S * s["second"]):
            self._mark_clog()
        s["reviewed_at"], s["shallowest"] = now, s["depth"]
        period = self._samples(0.25, 1024)
        s["review_after"] = min(period, due - now) if due > now else period
        return False

    def _mark_clog(self) -> None:
        s = self.state
        if s["end"] == fsa.UNLISTED:  # shut since a voltage step, whose tail is no part of any row
            s["start"] = max(s["start"], min(self._stepped_at + self._step_look, s["sure_until"] - 1))
        s["end"] = fsa.CLOG

    def _new_baseline(self, begin: int, now: int) -> Level | None:
        s = self.state
        start, open_pa = int(s["start"]), float(s["open"])
        cause = self._cause if s["summed_from"] == self._resumed_at else "edge"
        # After a transient the voltage may be a lower one, and after minutes a second pore may have left.
        lowest = 0.4 if cause == "transient" or now - start > LONGEST_CAPTURE_S * s["second"] else _LOWEST_STEP
        quieter = s["blocked_roughness"] < 0.5 * s["roughness"]
        if s["sign"] > 0 and s["shallowest"] > (1 - lowest) * open_pa and not quieter:
            self._shallow = (-1, 0)
            return None
        found = self._survey(begin, now, float(s["polarity"]))
        ratio = found.level.pa / open_pa
        # A gain knob scales the noise with the current; a molecule does not.
        rescaled = quieter and 0.8 < math.sqrt(found.level.roughness / s["roughness"]) / max(ratio, 1e-9) < 1.25
        if not (rescaled or ratio > (lowest if found.share > 0.5 else _LOWEST_STEP)) or self._is_absent(found.level):
            self._shallow = (-1, 0)
            return None
        if self._shallow[0] != start:
            self._shallow = (start, begin)
        has_events = s["toggles"] >= _TOGGLES_OF_A_MOLECULE and found.share > 0.6 and now - begin >= s["second"] / 20
        if rescaled:
            patience = 0.0 if cause == "pulse" else s["second"] / 2
        elif has_events or cause != "edge":
            patience = s["second"] / 20
        else:
            patience = s["second"] / 2 if abs(1 - ratio) < 0.1 else self._clog_after
        return found.level if now - self._shallow[1] >= min(patience, self._clog_after) else None

    def _replay_blockade(self, level: Level, samples: int) -> None:
        """Go through a blockade again, from its start or as near to that as is kept, with a new open level."""
        s = self.state
        start, end = int(s["start"]), int(s["end"])
        cause = self._cause if s["summed_from"] == self._resumed_at else "edge"
        again = self._rewind(max(start, self._shallow[1] - 2 * samples), int(s["summed_to"]) - FRAME)
        before = self._states.copy()
        if s["live"]:
            self._close(s["sure_until"], fsa.WITHDRAWN)
        s["start"] = -1
        self._shallow = (-1, 0)
        self._adopt(level, samples)
        fsa.sum_to(before[0], self._ring, again)
        self._resume(level, again, "edge")
        s["high_ignored_until"] = before[0]["cursor"]
        if s["mode"] == BLOCKED and (again > start or cause == "edge"):
            # A true blockade came first, and ended at the new level.
            s["start"], s["end"] = start, end
            for name in ("open_pa", "noise_pa", "total", "summed_from"):
                s[name] = before[0][name]


def _before_reversal(pa: Samples, polarity: float | None) -> tuple[float, int]:
    """The current's sign, and for how many samples it keeps that sign."""
    means = frame_means(pa, FRAME // 2)
    jitter = float(np.median(np.abs(np.diff(means)))) if len(means) > 1 else 0.0
    if polarity is None:
        middle = float(np.median(means))
        polarity = math.copysign(1.0, middle if abs(middle) > jitter else means.mean())
    means *= polarity
    reversals = np.flatnonzero(means < -0.3 * abs(np.median(means)) - 10 * jitter)
    return polarity, max(0, int(reversals[0]) - 1) * FRAME // 2 if len(reversals) else len(pa)
