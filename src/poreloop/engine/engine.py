"""The engine: blocks of samples and their marks go in; captures, events and decisions come out."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from poreloop.engine.classification import NEVER, Classification
from poreloop.engine.detector import Detector, Interference, OpenCapture, as_events
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.engine.history import History
from poreloop.engine.policy import Rules
from poreloop.models.adaptation import Adaptation
from poreloop.models.classifier import Classifier
from poreloop.records import Alarm, Capture, Decision, Event, Mark, Samples, Source, VoltageChange

Output = Capture | Event | Decision | Alarm


class Engine:
    """What it gives, and in which order, does not depend on how the signal is cut into blocks."""

    def __init__(
        self,
        source: Source,
        settings: DetectorSettings | None = None,
        classifier: Classifier | None = None,
        rules: Rules | None = None,
    ) -> None:
        self.detector = Detector(source, settings or DetectorSettings())
        self._rate_hz = source.rate_hz
        self._history = History()
        self._lookback = self.detector.lookback
        self._current: Classification | None = None
        self._voltages = deque([VoltageChange(0, source.bias_mv)])  # back to the one that a new capture can be under
        self._adaptation: Adaptation | None = None
        self.configure(classifier, rules)

    def configure(self, classifier: Classifier | None, rules: Rules | None) -> None:
        """Take a new model or new rules. The molecule in the pore stays with the model that began on it."""
        if rules:
            rules.check_labels(None if classifier is None else map(str, classifier.classes_))
        first_due = classifier.look(self._rate_hz, 0.02).due if classifier else None
        if classifier is not (self._adaptation and self._adaptation.classifier):
            self._adaptation = Adaptation(classifier, self._rate_hz) if classifier else None
        if self._current and self._adaptation is self._current.adaptation:
            self._current.change_rules(rules, self.position)
        self.classifier: Classifier | None = classifier
        self.rules = rules
        self._soonest = first_due or (rules.hold * self._rate_hz if rules else NEVER)

    @property
    def position(self) -> int:
        """Samples fed so far."""
        return self.detector.position

    @property
    def in_pore(self) -> int | None:
        """The start of the capture that is under way."""
        return self._current.capture.sample if self._current else None

    @property
    def holding(self) -> bool:
        """Whether the molecule in the pore is still within its hold."""
        return self._current is not None and self._current.held

    @property
    def horizon(self) -> float:
        """About the first sample at which a decision can come, so that an unpaced loop may read up to it at once."""
        return min(self.position + self._soonest, self._current.due if self._current else NEVER)

    def samples_to_decision(self, most: int) -> int:
        """How many more samples the next decision waits for, or `most` if it is not that near."""
        if self._current is None or self._current.due >= self.position + most:
            return most
        wanted = self.detector.position_when_sure(int(self._current.due)) - self.position
        return wanted if 0 < wanted < most else most

    def feed(self, pa: Samples, marks: Sequence[Mark] = ()) -> list[Output]:
        """Take the next samples. The array is held for a while, and must not be written to."""
        self._history.append(pa)
        if marks:
            self._voltages += (mark for mark in marks if isinstance(mark, VoltageChange))
            self._tell_of_voltages()
        ended = self.detector.feed(pa, marks)
        outputs = self._close(ended) if len(ended) else []
        needed = self.position - self._lookback
        if capture := self.detector.capture:
            current = self._current or self._begin(
                capture.start, capture, self.detector.interference(capture.start), outputs
            )
            if current.has_outputs(capture.sure_until):
                outputs += current.advance(self._history, capture.sure_until)
            if current.look_due != NEVER:
                needed = min(needed, current.weighed_until)
        self._history.forget_before(needed)
        if len(self._voltages) > 1:
            self._bias_at(needed)
        return outputs

    def finish(self) -> list[Output]:
        return self._close(self.detector.finish())

    def _begin(
        self, start: int, found: OpenCapture | Event, hum: Interference, outputs: list[Output]
    ) -> Classification:
        outputs.append(capture := Capture(start, found.open_pa, found.noise_pa))
        self._current = Classification(capture, hum, self._rate_hz, self._bias_at(start), self._adaptation, self.rules)
        self._tell_of_voltages()
        return self._current

    def _tell_of_voltages(self) -> None:
        if self._current:
            for change in self._voltages:
                self._current.voltage_changes(change.sample)

    def _bias_at(self, sample: int) -> float | None:
        """The voltage there. Earlier ones are forgotten."""
        while len(self._voltages) > 1 and self._voltages[1].sample <= sample:
            self._voltages.popleft()
        return self._voltages[0].mv

    def _close(self, ended: np.ndarray) -> list[Output]:
        outputs: list[Output] = []
        for at, (event, live) in enumerate(zip(as_events(ended), ended["live"].tolist(), strict=True)):
            if live:
                current = self._current or self._begin(event.sample, event, Interference.of(ended[at]), outputs)
                outputs += current.end(self._history, event.stop, whole=event.end == "natural")
                if current.adaptation and (alarm := current.adaptation.learn(event)):
                    outputs.append(alarm)
                self._current = None
            outputs.append(event)
        return outputs
