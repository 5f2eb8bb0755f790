"""What became of a capture, from the journal entries that refer to it. Tables and the monitor both say this."""

import math
from sys import intern

from msgspec import Struct

from poreloop.records import Action, Annotation, Decision


class Outcome(Struct, gc=False):
    """Entries may come twice and out of order, as they do when a monitor's snapshot overlaps its stream.

    Words are interned: a run has few of them, and may have millions of captures.
    """

    label: str | None = None  # of the first call
    confidence: float | None = None
    called_at: float = math.nan  # a sample
    final_label: str | None = None
    last_called_at: int = -1
    decision: str | None = None  # what the rules last wanted: keep or eject
    reason: str | None = None  # for the decision or, until there is one, for looking again
    judged_at: int = -1
    control: bool = False
    action: str = "none"  # the first thing that the rig did
    action_reason: str | None = None  # the first reason that the rig gave
    latency_ms: float | None = None
    notes: dict[str, bool | int | float | str | None] | None = None  # of a program

    def take(self, entry: Decision | Action | Annotation) -> None:
        if isinstance(entry, Decision):
            self._decide(entry)
        elif isinstance(entry, Annotation):
            self.notes = (self.notes or {}) | entry.values
        elif self.action == "none" and entry.action != "retry":  # a retry only repeats the first pulse
            self.action, self.latency_ms = entry.action, entry.latency_ms
            self.action_reason = self.action_reason or intern(entry.reason) or None

    @property
    def difference(self) -> str | None:
        """Why the action is not what was decided."""
        return None if self.decision == self.action == "eject" else self.action_reason

    def _decide(self, decision: Decision) -> None:
        sample, verdict = decision.sample, decision.verdict
        if decision.label is not None:
            label = intern(decision.label)
            if self.label is None or sample < self.called_at:
                self.label, self.confidence, self.called_at = label, decision.confidence, sample
            if sample >= self.last_called_at:
                self.final_label, self.last_called_at = label, sample
        if verdict == "release":
            self.decision = self.decision or "keep"
        elif verdict == "look":
            self.reason = self.reason or intern(decision.reason)
        elif sample >= self.judged_at:
            self.decision, self.reason, self.judged_at = verdict, intern(decision.reason), sample
        self.control |= decision.control
