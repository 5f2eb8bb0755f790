"""What the loop's process and the daemon's main process say to each other, over private pipes."""

from typing import Any

from msgspec import Struct

from poreloop.daemon.settings import Settings
from poreloop.engine.policy import Rules
from poreloop.records import Alarm, JournalEntry, Pore, Source
from poreloop.wire.messages import AnyCommand, Command, Offer, ProgramState

BATCH_S = 0.03  # of the clock, between batches: one of the monitor's frames
BUFFER_S = 60.0  # that each of the two processes holds while the next stage stalls
# How long a busy thread (loading a model, building a table) may keep the interpreter lock. A block or a batch needs
# the lock back many times, so at Python's own 5 ms each takes longer to handle than it lasts.
SWITCH_S = 0.0001


class Plan(Struct, frozen=True):
    """A run: its settings, and what the command line adds."""

    settings: Settings
    duration_s: float | None = None
    dry_run: bool = False
    fast: bool = False
    seed: int | None = None
    record: bool = True  # from the start, and not only on demand

    @property
    def buffered_batches(self) -> int:
        """Unpaced, the loop can wait for the disk, so little is held."""
        return 4 if self.fast else round(BUFFER_S / BATCH_S)


class Start(Command):
    """Apply the bias and begin to read."""


class End(Command):
    reason: str  # the last note of the journal


class Order(Struct):
    number: int
    command: AnyCommand | Start | End


class Answer(Struct):
    number: int
    ok: bool
    message: str


class LoopState(Struct):
    armed: bool
    zeroed: bool
    bias_mv: float | None
    cap_mv: float
    measured_mv: float | None
    pore: Pore
    open_pa: float
    noise_pa: float
    reading: tuple[float, float, float]  # mean and rms in pA, and conductance in nS
    backlog: int
    model: str | None
    model_hash: str | None
    classes: list[str]
    rules: Rules | None
    alarms: list[Alarm]
    dry_run: bool = False
    resume_mv: float | None = None
    output_mv: float | None = None
    offset_mv: float = 0.0
    program: ProgramState | None = None
    ejection: dict[str, Any] = {}


class Ready(Struct, tag=True):
    """The rig is open and the kernels are warm. The loop waits for `Start`."""

    source: Source
    state: LoopState
    supervisor_pid: int
    supervisor_address: str
    programs: list[Offer] = []


class Batch(Struct, tag=True):
    raw: bytes
    entries: list[JournalEntry]
    state: LoopState
    answers: list[Answer]
    cpu_s: float  # used by the loop's process since it started to read
    card_delay_s: float = 0.0


class Ended(Struct, tag=True):
    error: str | None
    truth: list[tuple[int, str]] = []  # of a simulated pore: the start and species of its latest molecules


Report = Ready | Batch | Ended
