"""What a run learns about its sample from the molecules so far, live and offline alike."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from functools import partial
from itertools import compress
from statistics import median
from typing import Any

import numpy as np

from poreloop.models.classifier import Blockade, Call, Classifier, Look, Weighed, relative_noise, weigh
from poreloop.models.early import EarlyClassifier
from poreloop.models.early.depth import DepthScale
from poreloop.models.early.look import EarlyLook
from poreloop.models.shape.model import ShapeLook
from poreloop.models.shares import Shares
from poreloop.records import UNKNOWN, Alarm, End, Event

# An offset drifts slowly, so not every molecule need be measured. Brief ones say little, and may come by the thousand.
_DEPTH_EVERY_S, _BRIEF_S, _BRIEF_DEPTH_EVERY_S = 0.2, 0.03, 0.6
_RECENT, _ALARM_AT, _CLEAR_AT = 20, 11, 4  # calls, and how many of them are `unknown`
_NOISIER = 1.5
_CYCLES = 50  # over which the time between captures is averaged
# An unwanted molecule takes about so many times its time so far to show itself, and at least this long.
_FURTHER_LOOK, _LEAST_LOOK_S = 1.5, 0.02
# On the evidence alone: however idle the pore, a molecule under the first odds goes, and one over the second stays.
_LEAST_ODDS, _MOST_ODDS = 0.03, 2.0


class Adaptation:
    """For each molecule in turn: `look`, then `revised` for each of its calls, then `learn`.

    Offline, the calls need not wait for one another: `look` and `learn_signal`, or else `factors`, for each molecule,
    and then `learn_many` for all. The results are the same.
    """

    def __init__(self, classifier: Classifier, rate_hz: float) -> None:
        self.classifier = classifier
        self.depth = DepthScale()
        self._classes = [str(name) for name in classifier.classes_]
        self._rate_hz = rate_hz
        self._shares = Shares(len(self._classes))
        self._look: Look | None = None
        self._first: Call | None = None
        self._depth_due = 0.0
        self._recent: deque[Event | None] = deque(maxlen=_RECENT)  # the events that were `unknown`
        self._unknown = 0
        self._alarmed = False
        self._dwells_s: deque[float] = deque(maxlen=_RECENT)
        self._strange: deque[bool] = deque(maxlen=2 * _RECENT)  # whether each shape looked so
        self._last_stop: int | None = None
        self._cycles = 0
        self._cycle_s = 0.25  # from the end of one molecule to the first call on the next

    def look(self, noise: float, open_pa: float, wanted: Sequence[str] = (), hold_s: float = math.inf) -> Look:
        """Begin on a molecule. With `wanted` labels and their hold, its calls say whether it is worth keeping."""
        factor = float(self.depth.factor(open_pa))
        self._look = look = self.classifier.look(self._rate_hz, noise * factor)
        if isinstance(look, EarlyLook):
            is_wanted = [name in wanted for name in self._classes]
            worth_keeping = partial(self._worth_keeping, is_wanted, hold_s) if wanted else None
            look.adapt(self.depth, open_pa, factor, worth_keeping)
        elif isinstance(look, ShapeLook):
            look.adapt(self._dwells_s, self._strange)
        return look

    def revised(self, call: Call) -> Call:
        """The call, with its confidence for a sample of these shares."""
        self._first = self._first or call
        if call.label == UNKNOWN or not call.chances:
            return call
        called = self._classes.index(call.label)
        if call is self._first:
            confidence = self._shares.confidence(call.chances, called)
        else:
            confidence = self._shares.chances(call.chances)[called]
        return Call(call.label, confidence, call.samples).with_chances(call.chances, call.worth_keeping)

    def learn(self, event: Event) -> Alarm | None:
        """From a molecule that has left."""
        call, self._first = self._first, None
        if call is None or event.end == "withdrawn":
            return None
        if call.chances:
            self._shares.add(call.chances, getattr(self._look, "chances", ()) or call.chances)
        self.learn_signal(event, call)
        if self._last_stop is not None:
            self._cycles = min(self._cycles + 1, _CYCLES)
            cycle_s = (event.sample + call.samples - self._last_stop) / self._rate_hz
            self._cycle_s += (cycle_s - self._cycle_s) / self._cycles
        self._last_stop = event.stop
        return self._alarm_if_unknown(event if call.label == UNKNOWN else None)

    def learn_signal(self, event: Event, first: Call) -> None:
        """What the latest look shows of the pore's depth or speed, and of strange shapes."""
        look, self._look = self._look, None
        if isinstance(look, EarlyLook) and self._wants_depth(event.sample):
            look.teach_depth()
            brief = event.stop - event.sample < _BRIEF_S * self._rate_hz
            self._depth_due = event.sample + (_BRIEF_DEPTH_EVERY_S if brief else _DEPTH_EVERY_S) * self._rate_hz
        elif isinstance(look, ShapeLook):
            self._strange.append(look.looks_strange)
            if look.dwell_s and first.label != UNKNOWN:
                self._dwells_s.append(look.dwell_s)

    def factors(self, starts: np.ndarray, open_pa: np.ndarray) -> np.ndarray:
        """The depth factors of the next molecules, as far as the first that needs a `look` of its own."""
        needs_look = self._wants_depth(starts) | self.depth.wants_long_look(open_pa)
        return self.depth.factor(open_pa[: np.append(needs_look, True).argmax()])

    def learn_many(self, weighed: Weighed, strangers: Iterable[Event]) -> Alarm | None:
        """Revise these first calls' confidence, and give the first alarm. `strangers` are the `unknown` events."""
        rows = np.flatnonzero(~np.isnan(weighed.first_chances[:, 0]))
        first, last, called = weighed.first_chances[rows], weighed.last_chances[rows], weighed.first[rows]
        confidence = self._shares.add_many(first, np.where(np.isnan(last), first, last), called)
        weighed.confidence[rows] = np.where(called < 0, weighed.confidence[rows], confidence)
        events, labels = iter(strangers), weighed.first[weighed.samples > 0].tolist()
        alarms = [self._alarm_if_unknown(next(events) if label < 0 else None) for label in labels]
        return next(filter(None, alarms), None)

    def _wants_depth(self, sample: Any) -> Any:
        return (sample >= self._depth_due) | self.depth.has_few

    def calls(self, blockade: Blockade) -> list[Call]:
        """Every call on the next molecule of a sample of which only the blockades are at hand. It learns from it."""
        calls = [*map(self.revised, weigh(self.look(blockade.noise, blockade.open_pa), blockade))]
        start, residual = self._last_stop or 0, float(blockade.fraction.mean()) if len(blockade.fraction) else 1.0
        end: End = "natural" if blockade.whole else "truncated"
        self.learn(Event(start, start + len(blockade.fraction), 1.0, blockade.noise, residual, None, end))
        return calls

    def _worth_keeping(self, is_wanted: list[bool], hold_s: float, chances: Sequence[float], seen_s: float) -> bool:
        """Whether a longer look yields more wanted molecules than the same time spent on new captures would.

        Another wanted molecule is a cycle away at the odds of the sample. If this one is not wanted, keeping it wastes
        the time until it shows itself, or until the hold is over.
        """
        if is_wanted[chances.index(max(chances))]:
            return True
        share = sum(compress(self._shares.shares, is_wanted))
        chance = sum(compress(self._shares.chances(chances), is_wanted))
        wasted_s = min(max(_FURTHER_LOOK * seen_s, _LEAST_LOOK_S), hold_s - seen_s)
        cost = min(max(wasted_s * (1 - share) / self._cycle_s, _LEAST_ODDS), _MOST_ODDS)
        return chance * (1 - share) > cost * (1 - chance) * share

    def _alarm_if_unknown(self, event: Event | None) -> Alarm | None:
        """`event` is None for a molecule that was given a class."""
        self._unknown += (event is not None) - (len(self._recent) == _RECENT and self._recent[0] is not None)
        self._recent.append(event)
        unknown = self._unknown
        if self._alarmed or event is None or unknown < _ALARM_AT:
            self._alarmed &= unknown > _CLEAR_AT
            return None
        self._alarmed = True
        text = f"{unknown} of the last {len(self._recent)} molecules were called {UNKNOWN}."
        return Alarm(event.stop, "model-misfit", f"{text} {self._differences([*filter(None, self._recent)])}")

    def _differences(self, events: list[Event]) -> str:
        if not isinstance(self.classifier, EarlyClassifier):
            return "The model is unsure of them: check that the sample, the zero and the noise are as in training."
        low, high, trained_noise = self.classifier.trained_on()
        residual = median(event.residual for event in events)
        noise = median(relative_noise(event.noise_pa, event.open_pa) for event in events)
        found = []
        if not low <= residual <= high:
            found.append(
                f"They are {'shallower' if abs(1 - residual) < abs(1 - low) else 'deeper'} than in training: their "
                f"residual current is {residual:.2f}, not {low:.2f} to {high:.2f}. Check the zero offset, the salt "
                "and the sample."
            )
        if trained_noise and noise > _NOISIER * trained_noise:
            found.append(f"The noise is {noise / trained_noise:.1f} times that of training.")
        usual = (
            "Their mean depth and the noise are as in training, but their levels, switching or shape are not. "
            "Check the zero offset and the sample."
        )
        return " ".join(found) or usual
