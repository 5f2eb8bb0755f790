"""The `[rig]` table of a settings file. Nothing heavy is imported here."""

import math
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct, convert, field
from msgspec.structs import asdict, replace

from poreloop import plugins
from poreloop.drivers.rig import Rig, RigSettings, RunOptions, faults_explained
from poreloop.drivers.sim.protein_settings import SimProteinSettings
from poreloop.errors import PoreloopError
from poreloop.units import Seconds, from_text

# Each has two bounds, which keeps out the inf and nan that TOML allows.
Positive = Annotated[float, Meta(gt=0, le=1e9)]
NotNegative = Annotated[float, Meta(ge=0, le=1e9)]
Fraction = Annotated[float, Meta(ge=0, le=1)]
Signed = Annotated[float, Meta(ge=-1e4, le=1e4)]
Rate = Annotated[float, Meta(ge=1e3, le=2e7)]

FIVE_HAIRPINS = ("8GC", "9GC", "9CG", "9AT", "9TA")

# What `profile = "rough"` gives the keys that are left out. The charge is the Axopatch 200B's; the rest is assumed.
_ROUGH = {
    "hum_pa": 5.0,
    "offset_drift_mv": 2.0,
    "reset_charge_pc": 10.0,
    "second_pore_every": Seconds(10.0),
    "pore_spread": 0.1,
}


def _check_time(name: str, seconds: float | None, least_s: float, most_s: float) -> None:
    if seconds is not None and not least_s <= seconds <= most_s:
        raise PoreloopError(f"{name} must be from {least_s:g}s to {most_s:g}s, not {seconds:g}s")


class HairpinSettings(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A simulated hairpin. A key that is left out comes from the built-in species of that name, or from `like`."""

    like: str | None = None
    """For a new name, the built-in species to start from."""
    intermediate: Fraction | None = None
    """The residual of the level at which it enters."""
    upper: Fraction | None = None
    """The residual of the upper level, which it leaves either way alike."""
    lower: Fraction | None = None
    """The residual of the lower level."""
    spike: Fraction | None = None
    """The residual that spikes reach. The built-in species have 0.14."""
    intermediate_dwell: Seconds | None = None
    """The mean time at that level. The built-in species have 3 ms."""
    upper_dwell: Seconds | None = None
    """The mean time at that level. The built-in species have 3 ms, except 8GC with 30 ms."""
    lower_dwell: Seconds | None = None
    """The mean time at that level. Spikes do not end it."""
    spike_dwell: Seconds | None = None
    """The mean length of a spike. The built-in species have 0.1 ms."""
    spikes_per_s: Annotated[float, Meta(ge=0, le=1e4)] | None = None
    """Spikes in each second at the lower level."""
    stay: Seconds | None = None
    """The mean time until it leaves by itself. The built-in species have 8 s, except 8GC with 3 s."""
    level_spread: Fraction | None = None
    """The standard deviation of the levels between molecules. The built-in species have 0.003."""
    rate_spread: Annotated[float, Meta(ge=1, le=10)] | None = None
    """The same for the rates, as a factor. The built-in species have 1.5."""

    def __post_init__(self) -> None:
        for name in ("intermediate_dwell", "upper_dwell", "lower_dwell", "spike_dwell", "stay"):
            _check_time(name, getattr(self, name), 1e-6, 3600)


class BarcodeSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """With this table, the mixture is of DNA barcodes in a solid-state pore. All values are assumed.

    A barcode is a long carrier strand with bulky labels on it. Its name is its bits, such as `010`. Two labels mark the
    ends of the code, and each 1 is a label between them. Either end enters first.
    """

    depth: Fraction = 0.1
    """The share of the current that the bare carrier blocks."""
    dwell: Seconds = Seconds(0.0015)
    """The usual time to pass."""
    unevenness: Fraction = 0.3
    """How the speed varies during one passage, as the standard deviation of its logarithm."""
    folded_share: Fraction = 0.5
    """The share of molecules that enter doubled over."""
    pore_spread: Fraction = 0.3
    """How depth and dwell differ from run to run, as the standard deviation of their logarithms."""

    def __post_init__(self) -> None:
        _check_time("dwell", self.dwell, 1e-5, 60)


class Trouble(Struct, frozen=True, forbid_unknown_fields=True):
    """Something that befalls the simulated bench at a set time.

    - `insertion`: a pore inserts. There is none until then.
    - `clog`: 8% of the current flows, until a pulse clears it.
    - `second-pore`: the open current doubles.
    - `rupture`: any bias drives the current to the rail.
    - `gain`: the amplifier's gain changes, unannounced.
    - `sample`: molecules come from another mixture. With `mixture = {}` under `[rig]`, there are none until then.
    """

    at: Seconds
    """The time, from the run's start."""
    what: Literal["insertion", "clog", "second-pore", "rupture", "gain", "sample"]
    """Which of those happens."""
    factor: Positive = 10.0
    """For `gain`, how far the knob is turned. For `clog`, how many times as slowly as a molecule it leaves."""
    mixture: dict[str, NotNegative] = {}
    """For `sample`, what is in the chamber from then on."""

    def __post_init__(self) -> None:
        if (self.what == "sample") != bool(math.fsum(self.mixture.values())):
            raise PoreloopError('what = "sample" goes with a mixture, in which a species has a share above 0')


class SimSettings(RigSettings, frozen=True, tag="sim"):
    """A simulated pore with its amplifier and card. The defaults are DNA hairpins in α-hemolysin.

    Rate, filter, conductance and white noise are the usual ones for that experiment. The charge of a reset is that of
    an Axopatch 200B in its patch mode. All other values are assumed.
    """

    hardware: ClassVar[bool] = False

    rate_hz: Rate = 250_000.0
    """Samples a second."""
    filter_hz: Annotated[float, Meta(ge=100, le=1e7)] = 10_000.0
    """The cutoff of a four-pole Bessel filter."""
    gain_mv_per_pa: Positive = 10.0
    """The amplifier's gain. Samples are int16, and clip at ±10 V."""
    buffer: Seconds = Seconds(4.0)
    """How far the loop may fall behind before samples are lost."""

    conductance_ns: Positive = 1.0
    """Of the open pore, at the polarity of capture."""
    rectification: Positive = 0.8
    """The conductance at the other polarity, as a share of that."""
    offset_mv: Signed = 0.0
    """The electrodes' offset, which adds to the bias."""
    noise_pa: NotNegative = 2.7
    """White noise, as rms after the filter."""
    flicker: Fraction = 0.003
    """1/f noise from 0.1 Hz to 1 kHz, as rms ÷ current."""
    drift: Fraction = 0.01
    """Wander with a time constant of 60 s, as rms ÷ current."""
    capacitance_pf: NotNegative = 40.0
    """Of the membrane. It gives the transient at a step, and a current in a ramp."""
    charging_time: Seconds = Seconds(100e-6)
    """The time constant of that transient."""
    tail_pa_per_mv: NotNegative = 0.1
    """The size of the slow current that follows a step."""
    tail_time: Seconds = Seconds(0.003)
    """The time constant of that slow current."""

    mixture: dict[str, NotNegative] = field(default_factory=lambda: dict.fromkeys(FIVE_HAIRPINS, 1.0))
    """The species in the chamber, and their shares."""
    capture_mv: Signed = 120.0
    """Molecules enter at this polarity, and are ejected by the other."""
    capture_rate_hz: Annotated[float, Meta(ge=0, le=1e5)] = 4.0
    """Captures in each second of open pore, at `capture_mv`. It is proportional to the bias, and 0 below a quarter of
    `capture_mv`.
    """
    eject_time: Seconds = Seconds(0.0008)
    """The mean time to leave at minus `capture_mv`. Each further third of that voltage divides it by e."""
    stubborn_share: Fraction = 0.02
    """The share of molecules that are hard to eject."""
    stubborn_factor: Positive = 10.0
    """How many times as long those take."""
    unzip_time: Seconds | None = None
    """With `unzip_mv`, a molecule passes through at the rate exp(V ÷ `unzip_mv`) ÷ `unzip_time`. It is then threaded,
    and backs out only at 0 mV or under a reversed voltage. Its `stay` still ends the blockade.
    """
    unzip_mv: Positive | None = None
    """For DNA in α-hemolysin, assume about 22."""
    recapture_time: Seconds | None = None
    """If the voltage is reversed after a molecule has passed, it comes back with the chance exp(−delay ÷
    `recapture_time`). It takes about as long as it had been away, and can be recaptured again.
    """

    profile: Literal["clean", "rough"] = "clean"
    """`"rough"` turns on the five faults below that name it. A value of 0, or `"0s"`, turns one off again."""
    hum_pa: NotNegative | None = None
    """The amplitude of mains hum; 5 if rough. Harmonics 2, 3, 5 and 7 have 15, 40, 20 and 10% of it."""
    mains_hz: Annotated[float, Meta(ge=10, le=400)] = 50.0
    """The hum's frequency."""
    mains_wander_hz: Annotated[float, Meta(ge=0, le=5)] = 0.1
    """How far that wanders in about 10 s, as rms."""
    offset_drift_mv: Annotated[float, Meta(ge=0, le=1e3)] | None = None
    """How far the electrodes' offset wanders in about 30 s, as rms; 2 if rough."""
    reset_charge_pc: NotNegative | None = None
    """Each time that this charge has flowed, the headstage reports no current for 50 µs; 10 if rough."""
    second_pore_every: Seconds | None = None
    """The mean time until a second pore comes; 10 s if rough."""
    second_pore_stay: Seconds = Seconds(0.3)
    """The mean time until it goes."""
    pore_spread: Fraction | None = None
    """Each seed has another pore; 0.1 if rough. Conductance, noise, capacitance, capture rate and dwells differ by this
    share, and depths by a quarter of it.
    """

    hairpins: dict[str, HairpinSettings] = field(default_factory=dict)
    """Hairpins of your own, or changes to the built-in ones."""
    proteins: SimProteinSettings | None = None
    """Simulate proteins in place of hairpins."""
    barcodes: BarcodeSettings | None = None
    """Simulate DNA barcodes in place of hairpins."""
    troubles: tuple[Trouble, ...] = ()
    """Things that happen at set times."""

    def __post_init__(self) -> None:
        _check_time("buffer", self.buffer, 0.01, 600)
        for name in ("charging_time", "tail_time", "eject_time"):
            _check_time(name, getattr(self, name), 1e-7, 60)
        for name in ("unzip_time", "recapture_time", "second_pore_stay"):
            _check_time(name, getattr(self, name), 1e-6, 1e7)
        _check_time("second_pore_every", self.second_pore_every or None, 1e-3, 1e7)
        if (self.unzip_time is None) != (self.unzip_mv is None):
            raise PoreloopError("unzip_time and unzip_mv go together; for DNA in α-hemolysin, unzip_mv is about 22")
        if self.proteins and self.barcodes:
            raise PoreloopError("the mixture is of proteins or of barcodes: give one of the two tables")
        if not self.capture_mv:
            raise PoreloopError("capture_mv cannot be 0: its sign says which way molecules enter")
        if self.capture_rate_hz and not (any(self.mixture.values()) or any(one.mixture for one in self.troubles)):
            raise PoreloopError("mixture needs a species with a share above 0; for none, set capture_rate_hz = 0")

    def with_profile(self) -> "SimSettings":
        """These settings, with the profile's values for the keys that were left out."""
        values = _ROUGH if self.profile == "rough" else {}
        return replace(self, **{name: value for name, value in values.items() if getattr(self, name) is None})

    def open(self, options: RunOptions) -> Rig:
        from poreloop.drivers.sim.rig import SimRig

        return SimRig(self, paced=options.paced, seed=options.seed)


class NiSettings(RigSettings, frozen=True, tag="ni"):
    """An amplifier on an NI-DAQmx card. No physical card has been tried."""

    device: str = "Dev1"
    """The card's name in NI MAX."""
    rate_hz: Rate = 250_000.0
    """Samples a second. The card takes the nearest rate that it can make, and that one is recorded."""
    buffer: Seconds = Seconds(10.0)
    """How far the loop may fall behind before samples are lost."""
    terminals: Literal["default", "differential", "rse", "nrse"] = "default"
    """How all inputs are wired."""
    usb_transfer_bytes: Annotated[int, Meta(ge=1, le=1 << 24)] | None = None
    """Smaller transfers than the driver's own may cut a USB card's delay."""
    card_delay: Seconds | None = None
    """From an output's call until the computer can read its edge, as `check --loopback` finds it. Left out, it is
    estimated at each start.
    """
    output_delay: Seconds = Seconds(0.001)
    """How much later than that an output may show in the input."""

    current_channel: str = "ai0"
    """The input for the current: the Axopatch's SCALED OUTPUT."""
    command_channel: str = "ao0"
    """The output for the voltage: to the Axopatch's EXT. COMMAND."""
    command_mv_per_v: Signed | None = None
    """The mV across the membrane for one volt from the card. It must be given: 20 for the Axopatch's front-switched
    input, or 100 for its rear-switched one. A wrong guess would be a fivefold error.
    """
    voltage_channel: str | None = None
    """An input for the membrane's real voltage: the Axopatch's 10 Vm."""
    voltage_mv_per_v: Signed = 100.0
    """The mV across the membrane for one volt on that input."""

    amplifier: Literal["axopatch-200b", "plain"] = "axopatch-200b"
    """A plain amplifier has no telegraphs."""
    gain_mv_per_pa: Positive | None = None
    """The Axopatch's α times β, if its gain telegraph is not wired."""
    pa_per_v: Annotated[float, Meta(ge=-1e12, le=1e12)] | None = None
    """The gain of a plain amplifier; negative if it inverts."""
    filter_hz: Positive | None = None
    """The amplifier's low-pass filter, if its telegraph is not wired."""
    gain_telegraph: str | None = None
    """An input for the gain telegraph."""
    filter_telegraph: str | None = None
    """An input for the filter telegraph."""
    mode_telegraph: str | None = None
    """An input for the mode telegraph. Arming is then refused outside V-CLAMP."""
    reset_channel: str | None = None
    """An input for the Axopatch's DATA NOT VALID. Each reset, and one filter period after it, then repeats the last
    good sample, and is journalled as `blank`.
    """

    def __post_init__(self) -> None:
        _check_time("buffer", self.buffer, 0.1, 120)
        _check_time("card_delay", self.card_delay, 0, 1)
        _check_time("output_delay", self.output_delay, 0, 1)

    def open(self, options: RunOptions) -> Rig:
        from poreloop.drivers.ni.rig import NiRig

        return NiRig(self, options.block_s)

    def zeroer(self) -> Callable[[], None]:
        from poreloop.drivers.ni.zeroer import prepare_zeroer

        return prepare_zeroer(self)


class ReplaySettings(RigSettings, frozen=True, tag="replay"):
    """A recording, played as if it were live. Its bias and gain cannot be changed."""

    hardware: ClassVar[bool] = False

    path: str
    """The recording."""
    rate_hz: Positive | None = None
    """Samples a second, for a file that does not say."""
    dtype: str | None = None
    """The sample type of a raw binary file."""
    scale: float | None = None
    """pA per stored unit."""
    channel: int | str | None = None
    """The current channel, by name or by number from 0."""
    offset_pa: float | None = None
    """The current that was subtracted from the file. It is added back."""
    header_bytes: int | None = None
    """How many bytes to skip at the start of a raw binary file."""
    interleaved: int | None = None
    """The number of channels whose samples take turns in a raw binary file."""
    join: bool = False
    """Play the numbered parts of an acquisition as one recording."""

    def open(self, options: RunOptions) -> Rig:
        from poreloop.drivers.replay.rig import ReplayRig
        from poreloop.recordings.formats import open_recording

        return ReplayRig(open_recording(**asdict(self)), paced=options.paced, detector=options.detector)


class PluginSettings(RigSettings, frozen=True, tag="plugin"):
    """A laboratory's own rig, as plain data that can go to the daemon's other processes and into a recording."""

    name: str  # for `plugins.load`
    table: dict[str, Any]

    @staticmethod
    @cache  # an edit of its file in mid-run must not reach the way to 0 V
    def load_class(name: str) -> type[RigSettings]:
        found = plugins.load(name, "rigs")
        if not (isinstance(found, type) and issubclass(found, RigSettings)):
            raise PoreloopError(f"{name} is not a kind of rig: it must be a subclass of poreloop.RigSettings.")
        return found

    @property
    def _own(self) -> RigSettings:
        return convert(self.table, self.load_class(self.name), dec_hook=from_text)

    @property
    def kind(self) -> str:
        return self.name.rpartition(":")[2]

    @property
    def hardware(self) -> bool:  # type: ignore[override]
        return self.load_class(self.name).hardware

    def open(self, options: RunOptions) -> Rig:
        with faults_explained():
            return self._own.open(options)

    def zeroer(self) -> Callable[[], None] | None:
        with faults_explained():
            return self._own.zeroer()


BuiltInRigSettings = SimSettings | NiSettings | ReplaySettings
AnyRigSettings = BuiltInRigSettings | PluginSettings
