"""Look and decide: the course of one molecule from its capture to its end."""

import math

from poreloop import plugins
from poreloop.engine.detector import Interference
from poreloop.engine.history import History
from poreloop.engine.policy import Rules
from poreloop.models.adaptation import Adaptation
from poreloop.models.classifier import Call, Weighing, as_fraction, relative_noise
from poreloop.models.store import same_bias
from poreloop.records import UNKNOWN, Alarm, Capture, Decision, Verdict

NEVER = math.inf
_KEEP_ALL = Rules()


class Classification:
    """Makes each decision at a sample that depends on the molecule's own signal, and never on the blocks."""

    def __init__(
        self,
        capture: Capture,
        hum: Interference,
        rate_hz: float,
        bias_mv: float | None,
        adaptation: Adaptation | None,
        rules: Rules | None,
    ) -> None:
        self.capture = capture
        self.weighed_until = capture.sample
        self._hum = hum
        self._rate_hz = rate_hz
        self.adaptation = adaptation
        self._rules = rules
        self._wanted = rules.keep if rules else None  # as the look was told
        self._voltage_changes_at = NEVER
        self._control = rules is not None and rules.is_control(capture.sample)
        self._weighing: Weighing | None = None
        self._look_start = capture.sample
        self._looks = 0
        self._call: Call | None = None
        self._released = False
        self._outputs: list[Decision | Alarm] = []
        trained_mv = adaptation.classifier.conditions_.bias_mv if adaptation else None
        if trained_mv is None or bias_mv is None or same_bias(bias_mv, trained_mv):
            self._begin_look()
        else:
            text = f"The model was trained at {trained_mv:g} mV, so molecules caught at {bias_mv:g} mV are all kept."
            self._outputs.append(Alarm(capture.sample, "model-bias", text))
            self._decide(capture.sample, "keep", "the bias is not the model's", Call(UNKNOWN, 0.0, 0))
        self._plan()

    def _plan(self) -> None:
        due = self._weighing.look.due if self._weighing else None
        # The sample before which the classifier next wants the signal, and the first at which there may be a decision.
        self.look_due = NEVER if due is None else min(self._look_start + due, self._voltage_changes_at)
        self.due = min(self.look_due, self._release_due)

    def voltage_changes(self, sample: int) -> None:
        """A model knows one voltage, so the look ends there."""
        if sample > self.capture.sample:
            self._voltage_changes_at = min(self._voltage_changes_at, max(sample, self.weighed_until))
            self._plan()

    def has_outputs(self, until: int) -> bool:
        return self.due <= until or bool(self._outputs)

    @property
    def held(self) -> bool:
        """Whether the rules have yet to let this molecule go."""
        return self._rules is not None and not self._released

    @property
    def _release_due(self) -> float:
        if self._rules is None or self._released or (self._call is None and self._weighing):
            return NEVER  # however short the hold, a molecule gets its first call
        hold = round(self._rules.hold_s(self._call.label if self._call else None) * self._rate_hz)
        return max(self.capture.sample + hold, self.weighed_until)

    def advance(self, history: History, until: int) -> list[Decision | Alarm]:
        """Decide all that falls due up to a sample before which the molecule was surely in the pore."""
        while (due := self.due) <= until:
            if due == self.look_due:
                self._weigh(history, int(due), False if due == self._voltage_changes_at else None)
            else:
                self._released = True
                self._decide(int(due), "release", "its hold is over")
            self._plan()
        outputs, self._outputs = self._outputs, []
        return outputs

    def end(self, history: History, stop: int, whole: bool) -> list[Decision | Alarm]:
        """Decide on what there is of a molecule that has left."""
        outputs = self.advance(history, stop)
        if self.look_due != NEVER:
            self._weigh(history, stop, whole)
        return outputs + self._outputs

    def change_rules(self, rules: Rules | None, sample: int) -> None:
        """Judge the latest call again."""
        self._rules = rules
        if self._call and not self._released:
            self._judge(sample, self._call)
        self._plan()

    def _begin_look(self) -> None:
        if self.adaptation:
            self._look_start = self.weighed_until
            self._looks += 1
            try:
                noise = relative_noise(self.capture.noise_pa, self.capture.open_pa)
                wanted = self._wanted or ()
                hold_s = max(map((self._rules or _KEEP_ALL).hold_s, wanted), default=NEVER)
                self._weighing = Weighing(self.adaptation.look(noise, self.capture.open_pa, wanted, hold_s))
            except Exception as error:
                self._fail(error)

    def _weigh(self, history: History, until: int, whole: bool | None = None) -> None:
        """Show the classifier the signal up to `until`, which is the molecule's end if `whole` is given."""
        assert self._weighing and self.adaptation
        pa = self._hum.removed(history.read(self.weighed_until, until), self.weighed_until)
        fraction = as_fraction(pa, self.capture.open_pa)
        self.weighed_until = until
        try:
            calls = self._weighing.feed(fraction) + ([] if whole is None else self._weighing.finish(whole))
        except Exception as error:
            return self._fail(error)
        if whole is not None:
            self._weighing = None
        for call in map(self.adaptation.revised, calls):
            if self._judge(self._look_start + call.samples, call) == "look" and whole is None:
                self._begin_look()

    def _judge(self, sample: int, call: Call) -> Verdict:
        self._call = call
        rules = self._rules or _KEEP_ALL
        if rules.keep != self._wanted:
            call.worth_keeping = None
        verdict, reason = rules.judge(call, self._looks)
        self._decide(sample, verdict, reason, call)
        return verdict

    def _fail(self, error: Exception) -> None:
        # A fault in the classifier must cost neither the recording nor a molecule that may be wanted.
        self._weighing = None
        text = f"The classifier failed, so the molecule is kept. {plugins.explain(error)}"
        self._outputs.append(Alarm(self.weighed_until, "classifier", text))
        self._decide(self.weighed_until, "keep", "the classifier failed")

    def _decide(self, sample: int, verdict: Verdict, reason: str, call: Call | None = None) -> None:
        label, confidence = (str(call.label), float(call.confidence)) if call else (None, None)
        self._outputs.append(Decision(sample, self.capture.sample, verdict, reason, label, confidence, self._control))
