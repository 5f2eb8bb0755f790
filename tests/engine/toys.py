"""A classifier whose every call can be worked out by hand: a blockade is deep or shallow by its mean."""

import numpy as np

from poreloop.models.classifier import Call, Conditions


class DepthClassifier:
    """It calls after each of `looks_s`, on the samples since the last, whenever the label is new."""

    classes_ = np.array(["deep", "shallow"])
    conditions_ = Conditions(250_000.0)

    def __init__(self, looks_s=(0.01,), boundary=0.4, on_weigh=None):
        self.looks_s, self.boundary, self.on_weigh = looks_s, boundary, on_weigh

    def look(self, rate_hz, noise):
        return _Look(self, [round(seconds * rate_hz) for seconds in self.looks_s])


class _Look:
    def __init__(self, model, dues):
        self.model, self.dues, self.seen, self.label = model, dues, 0, None
        self.due = dues.pop(0)

    def weigh(self, fraction):
        assert self.seen + len(fraction) == self.due
        self.due = self.dues.pop(0) if self.dues else None
        if self.model.on_weigh:
            self.model.on_weigh()
        return self._call(fraction)

    def finish(self, fraction, whole):
        return None if self.label or not len(fraction) else self._call(fraction)

    def _call(self, fraction):
        self.seen += len(fraction)
        distance = float(fraction.mean()) - self.model.boundary
        before, self.label = self.label, "deep" if distance < 0 else "shallow"
        return None if before == self.label else Call(self.label, min(1.0, 0.5 + 5 * abs(distance)), self.seen)
