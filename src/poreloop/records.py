"""The plain types that every layer shares. Time is the index of a recorded sample."""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
from msgspec import Struct, json
from numpy.typing import NDArray

Samples = NDArray[np.float32]

UNKNOWN = "unknown"  # the label of a molecule that is like none of a model's classes


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return float(value) if isinstance(value, float) else str(value)


ENCODER = json.Encoder(enc_hook=_plain)  # takes NumPy's numbers and arrays, and paths, too


class Scaling(Struct, frozen=True):
    """How stored samples become picoamps."""

    coefficients: tuple[float, ...] = (0.0, 1.0)
    """`[c0, c1, …]`: a stored value `x` is `c0 + c1·x + c2·x² + …` pA."""
    rails: tuple[float, float] | None = None
    """The two stored values at or past which a sample is clipped."""

    def to_pa(self, raw: np.ndarray) -> Samples:
        """Convert sample by sample, so that a run and its recording give the engine the very same numbers."""
        *lower, highest = self.coefficients
        # Wide types keep their precision until the end: amperes as float64 would lose digits to an offset.
        pa = raw.astype(np.result_type(raw.dtype, np.float32))
        pa *= highest
        for coefficient in lower[:0:-1]:
            pa += coefficient
            pa *= raw
        if lower[0]:
            pa += lower[0]
        return pa.astype(np.float32, copy=False)

    @property
    def rails_pa(self) -> tuple[float, float]:
        """The lowest and highest current that can be recorded; infinite where unknown."""
        if self.rails is None:
            return (-np.inf, np.inf)
        low, high = sorted(self.to_pa(np.array(self.rails, np.float32)).tolist())
        return (low, high)


class Entry(Struct, frozen=True, tag_field="kind"):
    """One line of a journal."""

    sample: int


class VoltageChange(Entry, frozen=True, tag="voltage"):
    """The applied voltage is `mv` from `sample` on, or from up to `uncertainty` samples later."""

    mv: float | None
    """The voltage; null where a file does not say."""
    uncertainty: int = 0
    """The change may lie this many samples later."""
    pulse: bool = False
    """True at the start of an ejection pulse. The change that ends it has false."""
    ramp_samples: int = 0
    """Over so many samples the voltage goes in a line to `mv`, unless another change cuts in."""


class GainChange(Entry, frozen=True, tag="gain"):
    """Stored samples have another scaling from `sample` on."""

    scaling: Scaling
    """It takes the place of the manifest's `scaling`, and has the same keys."""


class Gap(Entry, frozen=True, tag="gap"):
    """`sample` does not follow the one before it in time."""

    lost: int
    """How many samples are missing before this one; 0 for a pause that is not counted, as between sweeps."""
    cause: str = ""
    """Why, in words."""


class Jump(Entry, frozen=True, tag="jump"):
    """From `sample` on, a replay plays its source from `source_sample`."""

    source_sample: int
    """An index into the file that is replayed."""


class Blank(Entry, frozen=True, tag="blank"):
    """These samples fell in an amplifier's capacitor reset, and repeat the last good one."""

    samples: int
    """How many, from `sample` on."""


class Note(Entry, frozen=True, tag="note"):
    """A remark, by the user or by the run."""

    text: str
    """The remark."""


class Alarm(Entry, frozen=True, tag="alarm"):
    """Something that the user was told."""

    code: str
    """The kind of trouble, for programs to read."""
    text: str
    """What happened, in words."""
    disarm: bool = False
    """Whether the loop was disarmed for it."""


Pore = Literal["learning", "open", "blocked", "clogged", "settling", "absent", "railed"]

End = Literal["natural", "ejected", "clog", "truncated", "withdrawn"]
"""`withdrawn` closes a capture that proved to be none (a baseline step, say). Tables leave it out."""


class Capture(Entry, frozen=True, tag="capture"):
    """A blockade began at `sample`. Its event, decisions and actions all refer to it by that index."""

    open_pa: float
    """The open current, with its sign."""
    noise_pa: float
    """The rms noise of the open pore."""


class Event(Entry, frozen=True, tag="event"):
    """A finished blockade, over the samples from `sample` up to but not including `stop`."""

    stop: int
    """The first sample after it."""
    open_pa: float
    """The open current, with its sign."""
    noise_pa: float
    """The rms noise of the open pore."""
    residual: float
    """Mean current ÷ open current, at the voltage of capture."""
    bias_mv: float | None
    """The voltage of capture."""
    end: End
    """As in the table of events; or `withdrawn` for a capture that proved to be none, which tables leave out."""
    exit_mv: float | None = None
    """The voltage as the molecule left."""


Verdict = Literal["keep", "eject", "look", "release"]


class Decision(Entry, frozen=True, tag="decision"):
    """What the rules or the program want for a capture, from the samples before `sample`."""

    capture: int
    """The `sample` of the capture."""
    verdict: Verdict
    """What is wanted."""
    reason: str
    """Why, in words."""
    label: str | None = None
    """The model's call."""
    confidence: float | None = None
    """The chance that this call is right."""
    control: bool = False
    """Whether the molecule is in the control group."""


class Action(Entry, frozen=True, tag="action"):
    """What the rig did at `sample`."""

    capture: int | None
    """The `sample` of the capture that it was meant for."""
    action: Literal["eject", "release", "retry", "unclog", "manual", "none"]
    """The kind of pulse, or `none`."""
    reason: str = ""
    """Why, where that is not what was decided."""
    uncertainty: int = 0
    """The pulse may have begun this many samples later."""
    latency_ms: float | None = None
    """From the last sample that the decision needed to the return of the command."""


class ProgramStart(Entry, frozen=True, tag="program"):
    """A program took charge of the pore, or was given other parameters."""

    name: str
    """The program."""
    parameters: dict[str, Any]
    """The value of each parameter."""
    text: str = ""
    """The text of its file. The stream leaves it out."""


class Step(Entry, frozen=True, tag="step"):
    """An output that a program asked for, or its end. A pulse is an action instead."""

    program: str
    """Its name."""
    step: Literal["set", "ramp", "end"]
    """The kind of step."""
    mv: float | None = None
    """The voltage to hold, or to ramp to."""
    duration_s: float | None = None
    """Of a ramp."""
    capture: int | None = None
    """The `sample` of the capture in the pore."""
    not_done: str = ""
    """Why the step was not carried out, if it was not."""
    latency_ms: float | None = None
    """From the sample that ended the wait before it."""


class Annotation(Entry, frozen=True, tag="annotation"):
    """What a program noted of a capture, at any time after it. The values are columns of its row; later ones win."""

    capture: int
    """The `sample` of the capture."""
    values: dict[str, bool | int | float | str | None]
    """The notes, by name."""


class Curve(Struct, frozen=True):
    x: list[float]
    y: list[float]
    label: str = ""
    points: bool = False  # drawn as points, not as a line


class Plot(Struct, frozen=True):
    x_label: str
    y_label: str
    curves: list[Curve]
    title: str = ""
    log_x: bool = False
    log_y: bool = False


class Result(Entry, frozen=True, tag="result"):
    """What a program measured: in a sentence, and as figures by name, and as plots."""

    name: str
    """The program."""
    text: str
    """The result as a sentence."""
    values: dict[str, Any]
    """Its figures, by name."""
    plots: list[Plot] = []
    """Each has `x_label`, `y_label`, `title`, `log_x`, `log_y` and `curves`, with `x`, `y`, `label` and `points`."""


ProgramEntry = ProgramStart | Step | Annotation | Result

Mark = VoltageChange | GainChange | Gap | Jump | Blank | Alarm
"""What a source of signal has to say about its own samples."""

JournalEntry = Mark | Note | Capture | Event | Decision | Action | ProgramEntry


class Block(NamedTuple):
    """Consecutive samples, with the marks that fall on them, in order. Rigs and recordings both give these."""

    start: int
    raw: np.ndarray  # as stored
    pa: Samples
    marks: Sequence[Mark] = ()


def scale_block(start: int, raw: np.ndarray, scaling: Scaling, marks: Sequence[Entry]) -> Samples:
    """Stored samples from `start` on in pA, given the scaling before them and the marks that fall on them."""
    pa = scaling.to_pa(raw)
    for mark in marks:
        if isinstance(mark, GainChange):
            pa[mark.sample - start :] = mark.scaling.to_pa(raw[mark.sample - start :])
    return pa


class Source(Struct, frozen=True):
    """What is known of a signal at its first sample."""

    rate_hz: float
    """Samples a second."""
    dtype: str = "float32"
    """NumPy's name for the type of the stored samples."""
    scaling: Scaling = Scaling()
    """From stored samples to pA."""
    bias_mv: float | None = None
    """The voltage, if it is known."""
    filter_hz: float | None = None
    """The low-pass cutoff, if it is known."""
