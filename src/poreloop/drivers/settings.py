"""The `[rig]` table of a settings file. Nothing heavy is imported here."""

import math
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct, convert, field
from msgspec.structs import replace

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
    """A hairpin's levels and kinetics. What is left out comes from the built-in species of its name, or `like`."""

    like: str | None = None
    intermediate: Fraction | None = None  # each level is current ÷ open current
    upper: Fraction | None = None
    lower: Fraction | None = None
    spike: Fraction | None = None
    intermediate_dwell: Seconds | None = None
    upper_dwell: Seconds | None = None
    lower_dwell: Seconds | None = None  # spikes do not end it
    spike_dwell: Seconds | None = None
    spikes_per_s: Annotated[float, Meta(ge=0, le=1e4)] | None = None  # of lower level
    stay: Seconds | None = None  # mean time until the molecule leaves by itself
    level_spread: Fraction | None = None  # standard deviation between molecules
    rate_spread: Annotated[float, Meta(ge=1, le=10)] | None = None  # the same, as a factor

    def __post_init__(self) -> None:
        for name in ("intermediate_dwell", "upper_dwell", "lower_dwell", "spike_dwell", "stay"):
            _check_time(name, getattr(self, name), 1e-6, 3600)


class BarcodeSettings(Struct, frozen=True, forbid_unknown_fields=True):
    """DNA carriers with labels on them, in a solid-state pore. Each is named by its bits, such as 010."""

    depth: Fraction = 0.1  # the share of the current that the bare carrier blocks
    dwell: Seconds = Seconds(0.0015)
    unevenness: Fraction = 0.3  # of the speed during one passage, as the standard deviation of its logarithm
    folded_share: Fraction = 0.5  # of molecules, which enter doubled over
    pore_spread: Fraction = 0.3  # of depth and of dwell from run to run, as the standard deviation of the logarithm

    def __post_init__(self) -> None:
        _check_time("dwell", self.dwell, 1e-5, 60)


class Trouble(Struct, frozen=True, forbid_unknown_fields=True):
    """Something that befalls the simulated bench. With an `insertion`, there is no pore until then."""

    at: Seconds
    what: Literal["insertion", "clog", "second-pore", "rupture", "gain", "sample"]
    factor: Positive = 10.0  # gain: how far the knob is turned; clog: how many times as slowly it is ejected
    mixture: dict[str, NotNegative] = {}  # sample: what is in the chamber from then on

    def __post_init__(self) -> None:
        if (self.what == "sample") != bool(math.fsum(self.mixture.values())):
            raise PoreloopError('what = "sample" goes with a mixture, in which a species has a share above 0')


class SimSettings(RigSettings, frozen=True, tag="sim"):
    """A simulated pore with its amplifier and card. The defaults are DNA hairpins in α-hemolysin."""

    hardware: ClassVar[bool] = False

    rate_hz: Rate = 250_000.0
    filter_hz: Annotated[float, Meta(ge=100, le=1e7)] = 10_000.0  # four-pole Bessel
    gain_mv_per_pa: Positive = 10.0  # the card clips at ±10 V
    buffer: Seconds = Seconds(4.0)

    conductance_ns: Positive = 1.0
    rectification: Positive = 0.8  # conductance against the capture voltage ÷ conductance with it
    offset_mv: Signed = 0.0  # of the electrodes; it adds to the bias
    noise_pa: NotNegative = 2.7  # white noise, rms after the filter
    flicker: Fraction = 0.003  # 1/f noise, rms ÷ current
    drift: Fraction = 0.01  # wander over minutes, rms ÷ current
    capacitance_pf: NotNegative = 40.0
    charging_time: Seconds = Seconds(100e-6)
    tail_pa_per_mv: NotNegative = 0.1  # the slow current that follows a voltage step
    tail_time: Seconds = Seconds(0.003)

    mixture: dict[str, NotNegative] = field(default_factory=lambda: dict.fromkeys(FIVE_HAIRPINS, 1.0))
    capture_mv: Signed = 120.0  # molecules enter at this polarity, and are ejected by the other
    capture_rate_hz: Annotated[float, Meta(ge=0, le=1e5)] = 4.0  # per second of open pore, at capture_mv
    eject_time: Seconds = Seconds(0.0008)  # mean time to leave at minus capture_mv
    stubborn_share: Fraction = 0.02  # of molecules, which take `stubborn_factor` times as long
    stubborn_factor: Positive = 10.0
    unzip_time: Seconds | None = None  # a molecule passes through at the rate exp(V ÷ unzip_mv) ÷ unzip_time
    unzip_mv: Positive | None = None
    recapture_time: Seconds | None = None  # reversing brings a molecule back with the chance exp(-delay ÷ this)

    profile: Literal["clean", "rough"] = "clean"  # decides the five keys below that are None; 0 turns one off
    hum_pa: NotNegative | None = None  # amplitude at the mains frequency
    mains_hz: Annotated[float, Meta(ge=10, le=400)] = 50.0
    mains_wander_hz: Annotated[float, Meta(ge=0, le=5)] = 0.1  # rms
    offset_drift_mv: Annotated[float, Meta(ge=0, le=1e3)] | None = None  # of the electrodes, rms
    reset_charge_pc: NotNegative | None = None  # the headstage resets each time that this charge has flowed
    second_pore_every: Seconds | None = None  # mean time until a second pore comes
    second_pore_stay: Seconds = Seconds(0.3)
    pore_spread: Fraction | None = None  # between the pores of different runs, as a relative standard deviation

    hairpins: dict[str, HairpinSettings] = field(default_factory=dict)
    proteins: SimProteinSettings | None = None  # with this table, the mixture is of proteins
    barcodes: BarcodeSettings | None = None  # and with this one, of barcodes
    troubles: tuple[Trouble, ...] = ()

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
    """An amplifier on an NI-DAQmx card."""

    device: str = "Dev1"
    rate_hz: Rate = 250_000.0
    buffer: Seconds = Seconds(10.0)
    terminals: Literal["default", "differential", "rse", "nrse"] = "default"
    usb_transfer_bytes: Annotated[int, Meta(ge=1, le=1 << 24)] | None = None
    card_delay: Seconds | None = (
        None  # from an output's call until the computer can read its edge; by default estimated
    )
    output_delay: Seconds = Seconds(0.001)  # how much later than that an output may show

    current_channel: str = "ai0"
    command_channel: str = "ao0"
    command_mv_per_v: Signed | None = None  # has no default, since a wrong guess is a fivefold error
    voltage_channel: str | None = None
    voltage_mv_per_v: Signed = 100.0  # the Axopatch's 10 Vm output

    amplifier: Literal["axopatch-200b", "plain"] = "axopatch-200b"
    gain_mv_per_pa: Positive | None = None  # Axopatch: α times β
    pa_per_v: Annotated[float, Meta(ge=-1e12, le=1e12)] | None = None  # plain amplifier
    filter_hz: Positive | None = None
    gain_telegraph: str | None = None
    filter_telegraph: str | None = None
    mode_telegraph: str | None = None
    reset_channel: str | None = None  # the Axopatch's DATA NOT VALID output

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
    """A recording, played as if it were live."""

    hardware: ClassVar[bool] = False

    path: str
    rate_hz: Positive | None = None  # these four are for files that do not describe themselves
    dtype: str | None = None
    scale: float | None = None
    channel: int | str | None = None

    def open(self, options: RunOptions) -> Rig:
        from poreloop.drivers.replay.rig import ReplayRig
        from poreloop.recordings.formats import open_recording

        recording = open_recording(
            self.path, rate_hz=self.rate_hz, dtype=self.dtype, scale=self.scale, channel=self.channel
        )
        return ReplayRig(recording, paced=options.paced, detector=options.detector)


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
