"""The one protocol behind which a card, a simulated pore and a replay look alike."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ClassVar, NamedTuple, Protocol

from msgspec import Struct

from poreloop.engine.detector_settings import DetectorSettings
from poreloop.errors import PoreloopError
from poreloop.plugins import explain
from poreloop.records import Block, Source


class RigFault(PoreloopError):
    """The rig cannot go on. Faults that it can ride out come as marks in a block instead."""


@contextmanager
def faults_explained() -> Iterator[None]:
    """Around a laboratory's own code: any error is a fault of the rig, told with its file and line."""
    try:
        yield
    except RigFault:
        raise
    except Exception as error:
        raise RigFault(f"The rig failed: {explain(error)}") from None


class Pulse(NamedTuple):
    mv: float
    duration_s: float

    def samples(self, rate_hz: float) -> int:
        return max(1, round(self.duration_s * rate_hz))


class Stamp(NamedTuple):
    """The sample at which an output took effect, or up to `uncertainty` later. On a card it is past `acquired`."""

    sample: int
    uncertainty: int = 0


class Rig(Protocol):
    """A source of samples and a sink of voltage. It holds no limits: only the daemon's gate may drive it.

    Every change of voltage, asked for or played from a file, comes back as a mark in the block that it falls in.
    """

    source: Source
    """The rate, type and scaling of its samples."""
    paced: bool
    """False when samples come as fast as they are asked for."""
    hardware: bool
    """True when the output is a real voltage."""
    adjustable: bool
    """False when the bias is a recording's, and `set_bias` only cuts a pulse short."""
    reach_mv: float
    """The largest voltage that the output can give."""
    objection: str | None
    """Why the loop may not be armed just now."""

    @property
    def ended(self) -> bool:
        """True once a finite source has given its last sample."""

    @property
    def measured_mv(self) -> float | None:
        """The latest reading of a voltage channel, where there is one."""

    def start(self) -> None:
        """Begin to acquire. The output is 0 V until `set_bias`."""

    def read(self, count: int) -> Block:
        """Wait for the next `count` samples, at most 0.1 s longer than they take. Fewer come at a stall, gap or end."""

    @property
    def acquired(self) -> int:
        """The samples read, plus the backlog: those that have reached the computer, or are long overdue."""

    @property
    def delay_s(self) -> float:
        """How much the rig adds to the way from a sample to an output that answers it."""

    def due_s(self, sample: int) -> float:
        """When that sample could first have reached the computer, on the clock of `time.perf_counter`."""

    def set_bias(self, mv: float) -> Stamp:
        """Hold this voltage from now on. A running pulse or ramp is cut short, or ends first. None is lengthened."""

    def ramp(self, to_mv: float, duration_s: float) -> Stamp:
        """Go in a line from the present voltage to this one, and hold it. Return at once."""

    def load_pulse(self, pulse: Pulse) -> None:
        """Get ready to play this pulse and return to the held voltage. It stays loaded after it has been played."""

    def eject(self) -> Stamp:
        """Start the loaded pulse, and return at once."""

    def set_gain(self, mv_per_pa: float) -> None:
        """Take the user's word for the amplifier's gain."""

    def close(self) -> None:
        """Leave the output at 0 V and let go of the device. Safe to call twice, and after a fault."""


class RunOptions(NamedTuple):
    """How a rig is about to be used."""

    paced: bool = True  # False asks for samples as fast as they can be made, and is never asked of hardware
    seed: int | None = None
    block_s: float = 0.001  # how much the caller means to read at a time
    detector: DetectorSettings | None = None  # with which a replay finds open pore


class RigSettings(Struct, frozen=True, forbid_unknown_fields=True, tag_field="kind"):
    """A kind of rig. The fields of a subclass are the keys of its `[rig]` table."""

    hardware: ClassVar[bool] = True
    """Whether the output is a real voltage."""

    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    def open(self, options: RunOptions) -> Rig:
        """Make the rig ready to start, with its output at 0 V and its kernels warm."""
        raise NotImplementedError

    def zeroer(self) -> Callable[[], None] | None:
        """Get ready to put 0 V out from another process, once the loop's is dead, and return what does so.

        Load libraries here, so that the emergency need not. The function raises if it fails. Hardware must have one.
        """
        return None
