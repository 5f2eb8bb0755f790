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
    """Which molecules to keep, and for how long. These are the parameters of the program `sort`.

    `sort` runs if there is this table or `--keep`, and no other program. A label that the model lacks is refused. A
    molecule is kept, with an alarm, if the classifier fails on it or was not trained at its bias.
    """

    keep: tuple[str, ...] | None = None
    """The labels to keep. All others are ejected. Left out, every molecule is kept, and no model is needed."""
    hold: Seconds = Seconds(5.0)
    """A kept molecule is released by a pulse this long after its capture."""
    hold_by_label: dict[str, Seconds] = {}
    """Another hold for some labels, such as `{9GC = "20s"}`."""
    min_confidence: Share = 0.0
    """A call below this is doubtful, as `unknown` always is. A clear call of a rare class is not."""
    doubtful: Literal["eject", "keep", "look"] = "eject"
    """What becomes of a doubtful molecule. `look` classifies the signal that follows afresh."""
    max_looks: Annotated[int, Meta(ge=1, le=1000)] = 3
    """A molecule that is still doubtful after this many looks is ejected."""
    control_fraction: Share = 0.0
    """The share of captures that is classified but never ejected early. This control group shows what the run would
    have yielded with no selection. It is drawn by a hash of each capture's first sample index.
    """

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
