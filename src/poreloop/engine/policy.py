"""The rules that turn a classifier's call into a decision."""

from collections.abc import Iterable
from typing import Annotated, Literal
from zlib import crc32

from msgspec import Meta, Struct

from poreloop.errors import PoreloopError, suggest
from poreloop.models.classifier import Call
from poreloop.records import UNKNOWN, Verdict
from poreloop.units import Seconds

Share = Annotated[float, Meta(ge=0, le=1)]


class Rules(Struct, frozen=True, forbid_unknown_fields=True):
    keep: tuple[str, ...] | None = None  # None keeps every molecule for its hold
    hold: Seconds = Seconds(5.0)
    hold_by_label: dict[str, Seconds] = {}
    min_confidence: Share = 0.0  # a call below it is doubtful, as `unknown` always is
    doubtful: Literal["eject", "keep", "look"] = "eject"
    max_looks: Annotated[int, Meta(ge=1, le=1000)] = 3  # a molecule still doubtful after these is ejected
    control_fraction: Share = 0.0

    def check_labels(self, classes: Iterable[str] | None) -> None:
        """Refuse rules that name a label which no call can have. `classes` is None where there is no model."""
        known = list(classes if classes is not None else ())
        for label in (*(self.keep or ()), *self.hold_by_label):
            if classes is None:
                raise PoreloopError(f"The rules name {label!r}, but there is no model to label molecules: give one.")
            if label not in known:
                raise PoreloopError(f"The rules name {label!r}, a label that the model lacks. {suggest(label, known)}")
        if self.keep is not None and classes is None:
            raise PoreloopError("The rules say what to keep, but there is no model to label molecules: give one.")

    def judge(self, call: Call, looks: int) -> tuple[Verdict, str]:
        """The verdict on a call that came from a molecule's `looks`-th look, and its reason."""
        if self.keep is None:
            return "keep", "every class is kept"
        # A clear signal is not doubtful for being of a rare class, or enrichment would lose all that it is after.
        if call.label != UNKNOWN and max((call.confidence, *call.chances)) >= self.min_confidence:
            if call.label in self.keep:
                return ("eject", "no longer likely to be wanted") if call.worth_keeping is False else ("keep", "wanted")
            return ("keep", "may yet prove wanted") if call.worth_keeping else ("eject", "not wanted")
        doubt = "like no known class" if call.label == UNKNOWN else f"confidence under {self.min_confidence:g}"
        if self.doubtful == "look" and looks >= self.max_looks:
            return "eject", f"{doubt} after {looks} looks"
        return self.doubtful, doubt

    def hold_s(self, label: str | None) -> float:
        return self.hold_by_label.get(label or "", self.hold)

    def is_control(self, start: int) -> bool:
        """Draw a capture into the control group by its start alone, so that the draw knows nothing of the molecule."""
        return crc32(str(start).encode()) < self.control_fraction * 2**32
