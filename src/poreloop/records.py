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

    coefficients: tuple[float, ...] = (0.0, 1.0)  # a polynomial of the stored value, constant term first
    rails: tuple[float, float] | None = None  # stored values at or past which a sample is clipped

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

    mv: float | None  # None where a file does not say
    uncertainty: int = 0
    pulse: bool = False  # True at the start of an ejection pulse; the change that ends it has False
    ramp_samples: int = 0  # over which it goes in a line from its present value to `mv`, unless a change cuts in


class GainChange(Entry, frozen=True, tag="gain"):
    """Stored samples have another scaling from `sample` on."""

    scaling: Scaling


class Gap(Entry, frozen=True, tag="gap"):
    """`sample` does not follow the one before it in time."""

    lost: int  # samples that should have been recorded; 0 for a planned pause, as between sweeps
    cause: str = ""


class Jump(Entry, frozen=True, tag="jump"):
    """From `sample` on, a replay plays its source from `source_sample`."""

    source_sample: int


class Blank(Entry, frozen=True, tag="blank"):
    """These samples fell in an amplifier's capacitor reset, and repeat the last good one."""

    samples: int


class Note(Entry, frozen=True, tag="note"):
    text: str


class Alarm(Entry, frozen=True, tag="alarm"):
    """Something that the user must be told. `code` names the kind of trouble for programs."""

    code: str
    text: str
    disarm: bool = False


Pore = Literal["learning", "open", "blocked", "clogged", "settling", "absent", "railed"]

End = Literal["natural", "ejected", "clog", "truncated", "withdrawn"]
"""`withdrawn` closes a capture that proved to be none (a baseline step, say). Tables leave it out."""


class Capture(Entry, frozen=True, tag="capture"):
    """A blockade began at `sample`. Its `Event`, decisions and actions all refer to it by that index."""

    open_pa: float
    noise_pa: float


class Event(Entry, frozen=True, tag="event"):
    """A finished blockade, over the samples from `sample` up to but not including `stop`."""

    stop: int
    open_pa: float  # signed
    noise_pa: float  # rms of the open pore
    residual: float  # mean current ÷ open current
    bias_mv: float | None
    end: End
    exit_mv: float | None = None  # as the molecule left; `bias_mv` and `residual` are those of its capture


Verdict = Literal["keep", "eject", "look", "release"]


class Decision(Entry, frozen=True, tag="decision"):
    """What the policy wants for a capture, and why, from the samples before `sample`."""

    capture: int
    verdict: Verdict
    reason: str
    label: str | None = None
    confidence: float | None = None
    control: bool = False


class Action(Entry, frozen=True, tag="action"):
    """What the rig did at `sample`. `reason` says why, where that is not what was decided."""

    capture: int | None
    action: Literal["eject", "release", "retry", "unclog", "manual", "none"]
    reason: str = ""
    uncertainty: int = 0
    latency_ms: float | None = None


class ProgramStart(Entry, frozen=True, tag="program"):
    """A program took charge of the pore, or was given other parameters."""

    name: str
    parameters: dict[str, Any]
    text: str = ""  # of its file; the stream leaves it out


class Step(Entry, frozen=True, tag="step"):
    """An output that a program asked for, or its end. Pulses are `Action`s."""

    program: str
    step: Literal["set", "ramp", "end"]
    mv: float | None = None
    duration_s: float | None = None  # of a ramp
    capture: int | None = None  # the molecule in the pore
    not_done: str = ""  # why, if it was not
    latency_ms: float | None = None  # from the sample that ended the wait before it


class Annotation(Entry, frozen=True, tag="annotation"):
    """What a program noted of a capture, at any time after it. The values are columns of its row; later ones win."""

    capture: int
    values: dict[str, bool | int | float | str | None]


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
    text: str
    values: dict[str, Any]
    plots: list[Plot] = []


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
    dtype: str = "float32"
    scaling: Scaling = Scaling()
    bias_mv: float | None = None
    filter_hz: float | None = None
