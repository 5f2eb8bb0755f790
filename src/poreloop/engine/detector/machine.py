"""The automaton's memory, and the few ways in which Python may read and steer it."""

import math
from typing import Literal

import numpy as np

from poreloop.engine.detector import automaton as fsa
from poreloop.engine.detector.automaton import FRAME, NEVER, OPEN, REACH, WIDTHS
from poreloop.engine.detector.levels import Level, Survey, survey
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.records import Samples, Scaling, Source

Cause = Literal["edge", "pulse", "step", "transient", "break"]
"""What came just before: an edge of the current, a told pulse or step, an untold change of voltage, a gap or start."""

NO_SAMPLES = np.empty(0, np.float32)
NO_SAMPLES.setflags(write=False)

_HISTORY_S = 4.0
_LONGEST_RING = 1 << 24
_LARGEST_PA = 1e15  # stands in for unknown rails, and keeps squares finite

ROW = np.dtype(
    [
        ("start", "i8"),
        ("stop", "i8"),
        ("open_pa", "f8"),
        ("noise_pa", "f8"),
        ("residual", "f8"),
        ("bias_mv", "f8"),
        ("end", "i1"),
        ("live", "?"),
    ]
)

STATE = np.dtype(
    [
        # Fixed for a run.
        ("mask", "i8"),  # the ring's length less one; its first frame is repeated after its end
        ("lookback", "i8"),
        ("hold", "i8"),  # samples for which an event that seems over may yet go on
        ("first_review", "i8"),  # the age at which an event is first reviewed
        ("memory", "f8"),  # time constant of the open level, in samples
        ("second", "f8"),  # in samples
        ("min_depth", "f8"),
        ("direction", "i8"),  # 1 for blockades, -1 for enhancements, 0 for both
        # The signal.
        ("low_rail", "f4"),
        ("high_rail", "f4"),
        ("bias_mv", "f8"),
        ("position", "i8"),  # samples in the ring so far
        ("clipped", "i8"),
        # Progress.
        ("mode", "i8"),
        ("cursor", "i8"),  # the next frame's first sample
        ("horizon", "i8"),  # the farthest ever looked; behind it is a replay
        ("review_at", "i8"),  # when Python wants a look, if WAITING
        ("cut_at", "i8"),  # an event that reaches this sample ends there, with `cut_end`
        ("cut_end", "i8"),
        ("rows", "i8"),
        # The open pore. Levels are sizes; `polarity` has the sign.
        ("polarity", "f8"),
        ("open", "f8"),
        ("settled", "f8"),  # at most `open`: where a tail or drift may still take it
        ("unsure_since", "i8"),  # the level is followed faster for a while after this
        ("short_tail", "i8"),  # 1 after a pulse, whose two tails soon cancel
        ("before_pulse", "f8"),  # the open level that the last pulse found
        ("variance", "f8", len(WIDTHS)),
        ("noise", "f8", len(WIDTHS)),
        ("sigmas", "f8", len(WIDTHS)),  # thresholds, in units of `noise`
        ("faint_hz", "f8"),  # the rate of events near the threshold, as of `faint_at`
        ("faint_at", "i8"),
        ("roughness", "f8"),  # variance within a frame
        ("wander", "f8"),  # variance of slow changes beyond what fast noise accounts for, ÷ open²
        ("wander_lessons", "i8"),
        ("step_pa", "f8"),  # of the converter
        ("least_depth", "f8"),
        ("usual_gap", "f8"),  # between events, in samples
        ("lessons", "i8"),  # frames behind the variances
        ("open_samples", "i8"),
        ("open_from", "i8"),  # the end of the last event's edge
        ("mid", "f8"),
        ("slow", "f8"),
        ("high_frames", "i8"),
        ("high_from", "i8"),
        ("high_ignored_until", "i8"),
        ("next_sign", "f8"),  # if ENTERING, the direction of the event that may be starting
        ("entered", "i8"),  # and how far it has been looked at
        # The event, if `start` is not negative. It is over but for `hold` unless the mode is BLOCKED.
        ("start", "i8"),
        ("stop", "i8"),
        ("end", "i8"),
        ("live", "i8"),
        ("sure_until", "i8"),
        ("sign", "f8"),
        ("open_pa", "f8"),
        ("noise_pa", "f8"),
        ("total", "f8"),  # of the current from `summed_from` to `summed_to`
        ("summed_from", "i8"),
        ("summed_to", "i8"),
        ("depth", "f8"),  # lately
        ("first_depth", "f8"),
        ("shallowest", "f8"),  # frame since the last review
        ("deepest", "f8"),  # sample
        ("reviewed_at", "i8"),
        ("review_after", "i8"),
        ("scale", "i8"),
        ("edge_samples", "i8"),
        ("blocked_roughness", "f8"),  # kept from event to event
        ("last_roughness", "f8"),
        ("plateau", "f8"),  # depth at the last change of level
        ("toggles", "i8"),
        ("toggled_at", "i8"),
    ],
    align=True,
)


class Machine:
    def __init__(self, source: Source, settings: DetectorSettings) -> None:
        self.rate_hz = source.rate_hz
        self.first_look = self.samples(0.05, 2048)  # to learn a level from
        self.step_look = self.samples(0.02, 1024)  # the same, where a voltage step vouches for its start
        length = min(1 << (self.samples(_HISTORY_S, 1 << 16) - 1).bit_length(), _LONGEST_RING)
        self.history_samples = length - 4 * REACH
        self.ring = np.zeros(length + FRAME, np.float32)
        self.states = np.zeros(1, STATE)
        self._rows = np.zeros(1024, ROW)
        self._row_bytes = self._rows.view(np.uint8).data
        self.found = bytearray()  # rows, for the caller to take; numpy is slow to join structured arrays

        self.state = s = self.states[0]
        s["mask"], s["second"], s["min_depth"] = length - 1, source.rate_hz, settings.min_depth
        s["lookback"] = 2 * self.first_look + 2 * REACH
        s["hold"] = min(self.samples(0.001, 2 * FRAME), 16 * FRAME)
        s["memory"] = self.samples(0.02, 16 * FRAME)
        s["direction"] = self.direction = {"blockade": 1, "enhancement": -1, "both": 0}[settings.direction]
        s["bias_mv"] = math.nan if source.bias_mv is None else source.bias_mv
        s["start"], s["cut_at"] = -1, NEVER
        self.set_scaling(source.scaling)

        self._resumed: tuple[int, Cause] = (-1, "edge")
        self._rewind_floor, self._rewind_stride = 0, FRAME

    def samples(self, seconds: float, least: int) -> int:
        return max(round(seconds * self.rate_hz), least)

    def set_scaling(self, scaling: Scaling) -> None:
        self.scaling = scaling
        self.rails_pa = np.clip(scaling.rails_pa, -_LARGEST_PA, _LARGEST_PA).astype(np.float32).tolist()
        self.state["low_rail"], self.state["high_rail"] = self.rails_pa

    def scan(self, pa: Samples, stop: int) -> int:
        """Work through read-only samples that end before `stop`, until they run out or the automaton asks for help."""
        why = fsa.scan(self.states, self.ring, self._rows, pa, stop)
        while why == fsa.FULL:
            self._collect()
            why = fsa.scan(self.states, self.ring, self._rows, pa, stop)
        if why:
            self._collect()
        return fsa.DONE if why == fsa.ROWS else why

    def _collect(self) -> None:
        self.found += self._row_bytes[: self.state["rows"] * ROW.itemsize]
        self.state["rows"] = 0

    def history(self, start: int, stop: int) -> Samples:
        length = len(self.ring) - FRAME
        first = start % length
        if (over := first + stop - start - length) <= 0:
            return self.ring[first : first + stop - start]
        return np.concatenate([self.ring[first:length], self.ring[:over]])

    def overwrite(self, start: int, pa: Samples) -> None:
        length = len(self.ring) - FRAME
        first = start % length
        fits = min(len(pa), length - first)
        self.ring[first : first + fits], self.ring[: len(pa) - fits] = pa[:fits], pa[fits:]
        self.ring[length:] = self.ring[:FRAME]

    def survey(self, start: int, stop: int, polarity: float) -> Survey:
        return survey(self.history(start, stop), polarity, self.direction)

    def rewind(self, wanted: int, now: int) -> int:
        """Where a replay may begin. Each begins later than the last, so verdicts cannot undo each other for ever."""
        self._rewind_stride = 2 * self._rewind_stride if wanted < self._rewind_floor else FRAME
        oldest = int(self.state["horizon"]) - self.history_samples
        begin = min(max(wanted, self._rewind_floor, oldest), now)
        self._rewind_floor = min(begin + self._rewind_stride, now + FRAME)
        return begin

    @property
    def level(self) -> Level:
        s = self.state
        pa = float(min(s["settled"], s["open"]))
        return Level(float(s["polarity"]), pa, s["variance"].copy(), s["roughness"], s["step_pa"], s["lessons"])

    @property
    def cause(self) -> Cause:
        """What came just before the present blockade."""
        at, cause = self._resumed
        return cause if at == self.state["summed_from"] else "edge"

    def resume_open(self, level: Level, at: int, open_pa: float, cause: Cause, stepped_at: int = -NEVER) -> None:
        """Look for events from `at` on, where the pore is open, perhaps on the tail of a voltage step."""
        s = self.state
        s["polarity"], s["open"], s["settled"] = level.polarity, open_pa, min(level.pa, open_pa)
        s["variance"], s["noise"] = level.variances, np.sqrt(level.variances)
        s["step_pa"], s["lessons"], s["roughness"] = level.step_pa, level.lessons, level.roughness
        s["unsure_since"], s["short_tail"], s["blocked_roughness"] = stepped_at, cause == "pulse", level.roughness
        s["mode"], s["cursor"], s["open_from"], s["mid"], s["slow"], s["high_frames"] = OPEN, at, at, 0, 0, 0
        fsa.set_thresholds(self.states)
        self._resumed = (-1, cause)

    def resume(self, level: Level, at: int, cause: Cause, stepped_at: int = -NEVER) -> None:
        """The same where the pore may be blocked. Such a blockade is no capture, since its start was not seen."""
        self.resume_open(level, at, level.pa, cause, stepped_at)
        depth = level.pa - level.polarity * float(self.history(at, at + FRAME // 2).mean())
        sign = float(self.direction) or math.copysign(1.0, depth)
        if cause not in ("edge", "break") or sign * depth > max(self.state["least_depth"], 4 * level.noise_pa):
            fsa.begin_unseen(self.states, at, abs(depth), sign)
            self.state["end"] = fsa.TRUNCATED if cause == "break" else fsa.UNLISTED
            self._resumed = (at, cause)

    def close(self, stop: int, end: int) -> None:
        s = self.state
        s["stop"], s["end"] = max(stop, s["sure_until"]), end
        fsa.close(self.states, self.ring, self._rows)
        self._collect()

    def retract(self, sure_until: int) -> None:
        """Take back how long the event was said to last. If it was a capture, that ends, and it goes on unseen."""
        before = self.states.copy()
        if self.state["live"]:
            self.close(sure_until, fsa.WITHDRAWN)
        self.states[:] = before
        self.state["live"], self.state["sure_until"] = 0, sure_until

    def cut(self, at: int, end: int) -> None:
        """End what is open at a sample, by showing the automaton an open pore from there on."""
        s = self.state
        kept = {name: s[name] for name in ("position", "horizon", "open_samples", "wander", "wander_lessons")}
        hidden = self.history(at, at + 2 * REACH).copy()
        self.overwrite(at, np.full(len(hidden), s["polarity"] * s["open"], np.float32))
        s["cut_at"], s["cut_end"], s["position"], s["horizon"] = at, end, at + len(hidden), NEVER
        s["review_after"] = s["high_ignored_until"] = NEVER
        self.scan(NO_SAMPLES, 0)
        if s["start"] >= 0:  # a transient in the last samples stopped the automaton
            self.close(at if s["mode"] == fsa.BLOCKED else s["stop"], s["end"])
        self.overwrite(at, hidden)
        s["cut_at"], s["high_ignored_until"] = NEVER, 0
        for name, value in kept.items():
            s[name] = value
