"""The messages of the wire protocol. docs/specs/protocol.md describes them for other languages.

A published message has the frames [topic, JSON body] or, for samples, [topic, JSON body, little-endian float32].
"""

from typing import Any, Literal

from msgspec import Struct, field

from poreloop.errors import PoreloopError
from poreloop.records import Alarm, JournalEntry, Pore, ProgramEntry

PROTOCOL_VERSION = 1
MAX_COMMAND_BYTES = 64 * 1024
ENVELOPE_BIN_S = 0.001


class Published(Struct):
    run: str  # differs for each start of a daemon, so that a client can tell that the sample count began again
    seq: int  # counts from 0 within each topic; a skip means that this subscriber missed messages


class Raw(Published):
    """Topic `raw`: the current in pA, sample by sample, from `start` on."""

    start: int
    rate_hz: float


class Envelope(Published):
    """Topic `envelope`: pairs of least and greatest current in pA, each over `bin` samples, from `start` on."""

    start: int
    rate_hz: float
    bin: int


class Entries(Published):
    """Topic `journal` has every entry, in order. `events`, `decisions`, `program` and `marks` each have a part."""

    entries: list[JournalEntry]


class Latency(Struct, frozen=True):
    p50: float | None = None
    p99: float | None = None
    max: float | None = None


class Summary(Struct):
    """The totals of a run so far."""

    samples: int = 0
    samples_lost: int = 0
    captures: int = 0
    ejections: int = 0  # captures that the rules rejected and the rig pulsed
    releases: int = 0  # kept molecules pulsed out after their hold
    pulses: int = 0
    clogged_s: float = 0.0
    alarm_counts: dict[str, int] = {}  # how often each kind was raised
    labels: dict[str, int] = {}  # by first call
    vote: tuple[str, float] | None = None  # the leading label of the last 15 first calls, and its share
    cpu_share: float | None = None
    latency_ms: Latency = Latency()
    card_delay_ms: float | None = None  # comes on top of each latency
    open_s: float = 0.0  # time for which the pore was open at the capture voltage
    capture_rate_hz: float | None = None  # captures at that voltage ÷ open_s
    enrichment: float | None = None  # kept classes' share of the blocked time ÷ their share of the captures


class Candidate(Struct):
    """A protein that the evidence so far points to."""

    name: str
    score: float
    p_value: float
    confident: bool


class Parameter(Struct, frozen=True):
    """One field of a form. A `time` travels as text with its unit, such as "5ms"."""

    name: str
    type: Literal["number", "integer", "boolean", "text", "time", "choice", "numbers", "times", "texts", "other"]
    default: Any = None
    help: str = ""
    required: bool = False
    optional: bool = False  # it may be null
    choices: list[str] = []


class Offer(Struct, frozen=True):
    """A program that `program` may start: a shipped one, or one that the run was started with."""

    name: str
    help: str
    parameters: list[Parameter]
    measurement: bool = False  # it needs no arming, gives a `result`, and hands back to the program before it


class ProgramState(Struct, frozen=True):
    name: str
    parameters: dict[str, Any]
    step: str  # what it is doing, in words
    running: bool = True  # False once it has ended or failed, and while 0 V is latched


class Status(Published):
    """Topic `status`, five times a second: the state as the loop confirmed it."""

    name: str
    protocol: int
    stream_port: int
    stream_keyed: bool
    rig: str  # "sim", "replay", "ni", or the name of a laboratory's own
    rate_hz: float
    running: bool  # False in the last status of a run
    armed: bool
    dry_run: bool
    zeroed: bool  # 0 V is latched
    bias_mv: float | None
    measured_mv: float | None
    cap_mv: float
    rails_pa: tuple[float, float] | None
    pore: Pore
    open_pa: float | None
    noise_pa: float | None
    backlog_ms: float
    recording: str  # the folder; empty while nothing is being recorded
    disk_left_s: float | None
    model: str | None
    classes: list[str]
    keep: list[str]
    alarms: list[Alarm]  # the latest of each kind that still stands
    summary: Summary
    candidates: list[Candidate] = []
    molecules: int = 0  # behind the candidates
    folder: str = ""  # in which a recording with no name of its own is made
    recordings: list[str] = field(default_factory=list)  # every folder of this run
    metadata: dict[str, Any] = field(default_factory=dict)  # the user's, of the present recording
    mean_pa: float | None = None  # these two are of the last 0.1 s, whatever is in the pore
    rms_pa: float | None = None
    conductance_ns: float | None = None  # of the open pore
    resume_mv: float | None = None  # while 0 V is latched: the bias that `resume` returns to
    output_mv: float | None = None  # what a program holds or ramps to, or else the bias
    offset_mv: float = 0.0
    program: ProgramState | None = None
    programs: list[Offer] = []
    ejection: dict[str, Any] = {}  # the values under [ejection], which `set` takes too


TOPICS: dict[str, type[Published]] = {
    "envelope": Envelope,
    "raw": Raw,
    "events": Entries,
    "decisions": Entries,
    "marks": Entries,
    "program": Entries,  # a topic of their own, since a client of the first release refuses kinds that it does not know
    "journal": Entries,
    "status": Status,
}


class Command(Struct, tag_field="command", tag=str.lower, forbid_unknown_fields=True):
    """A request on the control socket."""


class GetStatus(Command, tag="status"): ...


class GetSnapshot(Command, tag="snapshot"): ...


class Eject(Command): ...


class Zero(Command): ...


class Resume(Command):
    """Lift the 0 V latch, disarmed."""

    mv: float | None = None  # another bias than the one before


class Arm(Command): ...


class Disarm(Command): ...


class Stop(Command): ...


class Bias(Command):
    mv: float


class Keep(Command):
    labels: list[str]


class Model(Command):
    path: str
    keep: list[str] | None = None  # taken in the same moment, for a model with other labels


class Gain(Command):
    mv_per_pa: float


class Record(Command):
    path: str | None = None
    meta: dict[str, Any] = field(default_factory=dict)  # describes the sample
    off: bool = False


class AddNote(Command, tag="note"):
    text: str


class Program(Command):
    name: str  # one of the status's `programs`; it is looked up, and never loaded
    parameters: dict[str, Any] = {}  # each as JSON, or as the text that a user typed


class Set(Command):
    values: dict[str, Any]  # parameters of the program, keys of [rules] or [ejection], or `dry_run`


class Offset(Command):
    mv: float  # added to every voltage but the latched 0 V; it replaces the offset before


AnyCommand = (
    GetStatus
    | GetSnapshot
    | Eject
    | Zero
    | Resume
    | Arm
    | Disarm
    | Stop
    | Bias
    | Offset
    | Keep
    | Model
    | Gain
    | Record
    | AddNote
    | Program
    | Set
)


def check_command_size(request: bytes) -> None:
    if len(request) > MAX_COMMAND_BYTES:
        raise PoreloopError(f"The command takes {len(request):,} bytes, and the limit is {MAX_COMMAND_BYTES:,}.")


class Snapshot(Struct):
    """What a late joiner has missed. A second frame holds the last 10 s of envelope."""

    envelope: Envelope
    entries: list[JournalEntry]  # the latest, up to a bound; they may overlap what the stream brings next
    program: list[ProgramEntry] = []  # the same, of the topic `program`


class Reply(Struct):
    """The answer to a command, sent once the loop has carried it out or refused it."""

    ok: bool
    message: str = ""
    status: Status | None = None
    snapshot: Snapshot | None = None
