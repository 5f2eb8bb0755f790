"""The messages of the wire protocol. docs/specs/protocol.md describes them for other languages.

A published message has the frames [topic, JSON body] or, for samples, [topic, JSON body, little-endian float32].
"""

from typing import Any, Literal

from msgspec import Struct, field

from poreloop.errors import PoreloopError
from poreloop.records import Alarm, JournalEntry, Pore, ProgramEntry

PROTOCOL_VERSION = 1
MAX_COMMAND_BYTES = 64 * 1024
"""A command on the control socket."""
ENVELOPE_BIN_S = 0.001


class Published(Struct):
    """Every body on the stream has these fields."""

    run: str
    """It differs for each start of a daemon, so that a client can tell that the sample count began again."""
    seq: int
    """It counts from 0 within each topic. A skip means that this subscriber missed messages."""


class Raw(Published):
    """The current in pA. The third frame holds at most 65,536 samples."""

    start: int
    """The index of the first sample."""
    rate_hz: float
    """Samples a second."""


class Envelope(Published):
    """An outline of the current. The third frame holds pairs of the least and greatest current in pA."""

    start: int
    """The index of the first sample."""
    rate_hz: float
    """Samples a second."""
    bin: int
    """How many samples each pair covers: 1 ms of them."""


class Entries(Published):
    """Lines of the journal.

    - `events` has captures and events.
    - `decisions` has decisions and actions.
    - `program` has a program's start, steps, annotations and results.
    - `marks` has the rest: changes of voltage and gain, gaps, notes and alarms.
    - `journal` has all of them, in order. There, an empty list ends the run.
    """

    entries: list[JournalEntry]
    """The lines."""


class Latency(Struct, frozen=True):
    p50: float | None = None
    p99: float | None = None
    max: float | None = None


class Summary(Struct):
    """The totals of a run so far. `run --json` prints them, and `Run.wait` returns them."""

    samples: int = 0
    """How many were acquired."""
    samples_lost: int = 0
    """How many were lost in gaps."""
    captures: int = 0
    """The rows of the table of events."""
    ejections: int = 0
    """Molecules that the rules rejected and the rig pulsed."""
    releases: int = 0
    """Kept molecules that were pulsed out after their hold."""
    pulses: int = 0
    """Pulses of any kind."""
    clogged_s: float = 0.0
    """The time for which the pore was clogged."""
    alarm_counts: dict[str, int] = {}
    """How often each alarm was raised."""
    labels: dict[str, int] = {}
    """How often each label was a first call."""
    vote: tuple[str, float] | None = None
    """The leading label of the last 15 first calls, weighted by confidence, and its share."""
    cpu_share: float | None = None
    """The share of one core that all of the daemon's processes took, after warm-up."""
    latency_ms: Latency = Latency()
    """`p50`, `p99` and `max`, from when the last sample that a decision needed could first have reached the computer to
    the return of the eject command. Ejections that had to wait, for the rate limit or for arming, are left out.
    """
    card_delay_ms: float | None = None
    """A card's own delay, which comes on top of each latency."""
    open_s: float = 0.0
    """The time for which the pore was open at the capture voltage."""
    capture_rate_hz: float | None = None
    """The captures at that voltage ÷ `open_s`."""
    enrichment: float | None = None
    """The kept labels' share of the blocked time ÷ their share of the captures, once something was ejected."""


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
    """The state as the loop confirmed it, five times a second."""

    name: str
    """The daemon's name."""
    protocol: int
    """The version of the wire protocol."""
    stream_port: int
    """The port of the stream."""
    stream_keyed: bool
    """Whether the stream needs the key."""
    rig: str
    """`sim`, `replay`, `ni`, or the name of a laboratory's own."""
    rate_hz: float
    """Samples a second."""
    running: bool
    """False in the last status of a run."""
    armed: bool
    """Whether the program's pulses and steps are carried out."""
    dry_run: bool
    """Whether this is a dry run."""
    zeroed: bool
    """Whether 0 V is latched."""
    bias_mv: float | None
    """The bias."""
    measured_mv: float | None
    """What the voltage channel reads, if there is one."""
    cap_mv: float
    """The largest size that a voltage may have."""
    rails_pa: tuple[float, float] | None
    """The lowest and highest current that can be recorded."""
    pore: Pore
    """The detector's state."""
    open_pa: float | None
    """The open current."""
    noise_pa: float | None
    """The rms noise of the open pore."""
    backlog_ms: float
    """How far the loop is behind the signal."""
    recording: str
    """The folder of the recording; empty while nothing is being recorded."""
    disk_left_s: float | None
    """How much more signal the disk has room for."""
    model: str | None
    """The model in use."""
    classes: list[str]
    """Its labels."""
    keep: list[str]
    """The labels that are kept."""
    alarms: list[Alarm]
    """The latest of each kind that still stands."""
    summary: Summary
    """The totals so far."""
    candidates: list[Candidate] = []
    """The leading proteins, each with `name`, `score`, `p_value` and `confident`."""
    molecules: int = 0
    """How many molecules are behind the candidates."""
    folder: str = ""
    """Where a recording with no name of its own is made."""
    recordings: list[str] = field(default_factory=list)
    """Every recording of this run."""
    metadata: dict[str, Any] = field(default_factory=dict)
    """The user's description of the present recording."""
    mean_pa: float | None = None
    """The mean current of the last 0.1 s, whatever is in the pore."""
    rms_pa: float | None = None
    """Its noise."""
    conductance_ns: float | None = None
    """Of the open pore."""
    resume_mv: float | None = None
    """While 0 V is latched, the bias that `resume` returns to."""
    output_mv: float | None = None
    """What a program holds or ramps to, or else the bias."""
    offset_mv: float = 0.0
    """What is added to every voltage."""
    program: ProgramState | None = None
    """The running program's `name` and `parameters`, its `step` in words, and whether it is `running`."""
    programs: list[Offer] = []
    """Those that may be started, each with its `name`, `help` and `parameters`."""
    ejection: dict[str, Any] = {}
    """The values under `[ejection]`, which `set` takes too."""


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


class GetStatus(Command, tag="status"):
    """Ask for the status."""


class GetSnapshot(Command, tag="snapshot"):
    """Ask for the status, and for what a late joiner has missed."""


class Eject(Command):
    """Play one pulse."""


class Zero(Command):
    """Latch 0 V."""


class Resume(Command):
    """Lift the 0 V latch, disarmed."""

    mv: float | None = None
    """Another bias than the one before."""


class Arm(Command):
    """Let the program change the voltage."""


class Disarm(Command):
    """Return to the bias, and let the program change nothing."""


class Stop(Command):
    """End the run at 0 V."""


class Bias(Command):
    """Set the holding voltage."""

    mv: float
    """The new bias."""


class Keep(Command):
    """Replace the labels to keep."""

    labels: list[str]
    """The new ones."""


class Model(Command):
    """Replace the model, from the next molecule on."""

    path: str
    """A model file on the daemon's computer."""
    keep: list[str] | None = None
    """Labels to keep from the same moment, for a model with other labels."""


class Gain(Command):
    """Say where the amplifier's gain knob now stands."""

    mv_per_pa: float
    """The gain."""


class Record(Command):
    """Begin a recording, or end one."""

    path: str | None = None
    """Its folder."""
    meta: dict[str, Any] = field(default_factory=dict)
    """A description of the sample."""
    off: bool = False
    """End the recording, and go on watching."""


class AddNote(Command, tag="note"):
    """Write in the journal."""

    text: str
    """The note."""


class Program(Command):
    """Start a program."""

    name: str
    """One of the status's `programs`. It is looked up, and never loaded."""
    parameters: dict[str, Any] = {}
    """Each as JSON, or as the text that a user typed."""


class Set(Command):
    """Change settings in mid-run."""

    values: dict[str, Any]
    """Parameters of the program, keys of `[rules]` or `[ejection]`, or `dry_run`."""


class Offset(Command):
    """Null the electrodes' offset."""

    mv: float
    """It is added to every voltage but the latched 0 V, and replaces the offset before."""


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
    """The header of that envelope."""
    entries: list[JournalEntry]
    """The latest 50,000 lines of the journal. They may overlap what the stream brings next."""
    program: list[ProgramEntry] = []
    """The same, of the topic `program`."""


class Reply(Struct):
    """The answer to a command, sent once the loop has carried it out or refused it."""

    ok: bool
    """False for a refusal."""
    message: str = ""
    """The answer in words."""
    status: Status | None = None
    """The status after the command. The supervisor's replies have none."""
    snapshot: Snapshot | None = None
    """Only in the reply to `snapshot`."""
