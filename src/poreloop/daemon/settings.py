"""Settings files, which are TOML.

A settings file says which rig to use, and what the loop is to do. `poreloop run` takes its path, or the name of an
example that comes with poreloop, such as `sim-hairpins`. The examples are in the folder `config/`.

```toml
bias_mv = 120

[rig]
kind = "sim"

[program]
name = "threshold"
high = 0.44

[[schedule]]
at = "1h"
bias_mv = 0

[metadata]
buffer = "1 M KCl, pH 8"
```

- A time is text with a unit: `"250us"`, `"5ms"`, `"2s"`, `"10min"`, `"8h"`.
- A path counts from the settings file. Put a Windows path in single quotes, so that its backslashes stay.
- Keys and choices may be in any letter case. Labels may not. A number may stand in quotes.
- Every unknown key and bad value is named, with the nearest right one, before anything starts.
"""

from ipaddress import IPv4Address
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, get_args

from msgspec import Meta, Struct, to_builtins
from msgspec.structs import replace

from poreloop import plugins
from poreloop.analysis.proteins.settings import ProteinSettings
from poreloop.daemon.gate import Limits
from poreloop.daemon.schema import UNFIT, fit, refuse
from poreloop.daemon.toml import read_toml
from poreloop.drivers.rig import Pulse
from poreloop.drivers.rigs import output_zeroer
from poreloop.drivers.settings import AnyRigSettings, BuiltInRigSettings, PluginSettings, ReplaySettings, SimSettings
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.engine.policy import Rules
from poreloop.errors import PoreloopError
from poreloop.shipped import shipped_config
from poreloop.units import Seconds, to_text

if TYPE_CHECKING:
    from poreloop.daemon.catalog import Catalog, Program

_USUAL_BIAS_MV = 120.0

Port = Annotated[int, Meta(ge=0, le=65535)]


class Ejection(Struct, frozen=True, forbid_unknown_fields=True):
    """The pulse that drives a molecule out of the pore."""

    pulse_mv: float | None = None
    """The size of the pulse, which always opposes the bias. By default, the size of the bias."""
    duration: Seconds = Seconds(0.005)
    """How long the pulse lasts."""
    reopen_within: Seconds = Seconds(0.025)
    """The pore must be open this soon after the pulse's end, or once the transient is over."""
    retries: Annotated[int, Meta(ge=0, le=20)] = 3
    """How many more pulses to try if it is not. Each is a quarter higher and twice as long, inside the limits."""

    def pulse(self, bias_mv: float | None, limits: Limits, retry: int = 0) -> Pulse:
        """Each retry is a quarter higher and twice as long, as far as the limits allow."""
        bias_mv = _USUAL_BIAS_MV if bias_mv is None else bias_mv
        size_mv = min(abs(self.pulse_mv or bias_mv) * 1.25**retry, limits.highest_mv)
        return Pulse(-size_mv if bias_mv > 0 else size_mv, float(min(self.duration * 2**retry, limits.max_pulse)))


class BiasStep(Struct, frozen=True, forbid_unknown_fields=True):
    """A change of the bias at a set time. It is skipped while 0 V is latched.

    If a program is holding another voltage just then, the new bias takes effect when it lets go.
    """

    at: Seconds
    """The time, from the run's start."""
    bias_mv: float
    """The new bias."""


class Unattended(Struct, frozen=True, forbid_unknown_fields=True):
    """What a run does when no one is at the bench."""

    rest: Seconds = Seconds(2.0)
    """How long to rest at 0 V after pulses have failed to open the pore. It doubles after each further try."""
    longest_rest: Seconds = Seconds(300.0)
    """The rest grows no longer than this."""
    stop_after_dead: Seconds | None = None
    """End the run once the pore has been clogged, absent or ruptured for so long. By default, never."""
    on_alarm: tuple[str, ...] = ()
    """A command to run at an alarm, with its arguments. It runs with no shell, for at most 30 s, in the folder where
    poreloop was started. It gets the alarm's `code` and `text` and the `daemon`'s name as JSON on its standard
    input. They are also in the environment, as `PORELOOP_ALARM_CODE`, `PORELOOP_ALARM_TEXT` and
    `PORELOOP_ALARM_DAEMON`. One kind of alarm runs it at most once a minute.
    """


class Network(Struct, frozen=True, forbid_unknown_fields=True):
    """Where the daemon listens."""

    host: str = "127.0.0.1"
    """An IPv4 address of this computer. With any but loopback, the stream needs the key too."""
    control_port: Port = 0
    """The port for commands. 0 takes a free one."""
    stream_port: Port = 0
    """The port for samples, events and status. 0 takes a free one."""

    def address(self) -> IPv4Address:
        try:
            return IPv4Address(self.host)
        except ValueError:
            raise PoreloopError(f"network.host must be an IPv4 address of this machine, not {self.host!r}.") from None


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    """These keys stand at the top of the file, before any table."""

    rig: AnyRigSettings = SimSettings()
    """The source of the signal. Its `kind` is `"sim"`, `"ni"`, `"replay"`, or your own as `"file.py:Name"`."""
    name: str | None = None
    """The name by which `ctl` and `monitor` find this run. By default, the rig's kind."""
    bias_mv: float | None = None
    """The holding voltage. A real bench must give it. The simulator's default is its `capture_mv`."""
    block: Seconds = Seconds(0.001)
    """How much signal is read at a time while the loop may have to act, from 0.1 to 100 ms. Otherwise it reads up to 5
    ms. A block ends early where a decision or a timeout falls due.
    """
    armed: bool | None = None
    """Whether a program's pulses and steps are carried out. By default they are, except on real hardware."""
    model: str | None = None
    """A file from `poreloop train`, or your own classifier as `"mine.py:model"`."""
    rules: Rules | None = None
    """Which molecules to keep."""
    program: dict[str, Any] | None = None
    """A table with the `name` of a program. Its other keys are that program's parameters."""
    programs: tuple[str, ...] = ()
    """More programs of your own that `ctl program` may start, such as `["mine.py:probe"]`."""
    detector: DetectorSettings = DetectorSettings()
    """How events are found."""
    limits: Limits = Limits()
    """The limits on every voltage."""
    ejection: Ejection = Ejection()
    """The pulse."""
    schedule: tuple[BiasStep, ...] = ()
    """Changes of the bias at set times."""
    unattended: Unattended = Unattended()
    """Rests, and notice of alarms."""
    network: Network = Network()
    """Where the daemon listens."""
    proteins: ProteinSettings | None = None
    """Identification of proteins during the run."""
    metadata: dict[str, Any] = {}
    """A table of anything that describes the sample. It is stored with the run's first recording."""

    @property
    def first_bias_mv(self) -> float | None:
        if isinstance(self.rig, SimSettings) and self.bias_mv is None:
            return self.rig.capture_mv
        return self.bias_mv

    @property
    def hang_s(self) -> float:
        """With no real voltage to make safe, a slow machine is given the benefit of the doubt."""
        return self.block + (self.limits.hang_after or (0.3 if self.rig.hardware else 5.0))

    def catalog(self) -> "Catalog":
        from poreloop.daemon.catalog import Catalog

        name = (self.program or {}).get("name")
        if self.program is not None and not isinstance(name, str):
            raise PoreloopError('[program] needs a name, such as name = "threshold" or name = "mine.py:probe".')
        return Catalog(filter(None, [name, *self.programs]))

    def first_program(self, catalog: "Catalog") -> "tuple[Program, Any] | None":
        """The program that the run starts with, and its parameters."""
        if self.program is None and self.rules is None:
            return None
        values = dict(self.program or {})
        program = catalog.find(values.pop("name", "sort"))
        return program, program.fit(values, self.limits, self.rules if program.name == "sort" else None)

    def conflicts(self) -> list[str]:
        """What is wrong between settings that are each valid."""
        problems = []
        if not 1e-4 <= self.block <= 0.1:
            problems.append("block must be from 0.1ms to 100ms.")
        if self.rig.hardware and self.bias_mv is None:
            problems.append("bias_mv is missing: a real bench has no default voltage.")
        if self.limits.hang_after is not None and self.limits.hang_after < 0.2:
            problems.append("limits.hang_after must be at least 200ms.")
        pulse = Pulse(self.ejection.pulse_mv or 0.0, self.ejection.duration)
        checks: list[tuple[str, Any, Any]] = [("ejection", self.limits.check_pulse, pulse)]
        if not isinstance(self.rig, ReplaySettings):
            checks.append(("bias_mv", self.limits.check_voltage, self.first_bias_mv or 0.0))
            checks += [("schedule", self.limits.check_voltage, step.bias_mv) for step in self.schedule]
        if self.program is not None or self.programs:
            checks.append(("program", lambda _: self.first_program(self.catalog()), None))
        if not 0 < self.unattended.rest <= self.unattended.longest_rest:
            problems.append("unattended.rest must be above 0, and at most longest_rest.")
        for where, check, value in checks:
            try:
                check(value)
            except PoreloopError as error:
                problems.append(f"{where}: {error}")
        return problems


def read_settings(path: Path, rig: AnyRigSettings | None = None) -> tuple[Settings, list[str]]:
    """The settings in a file, with defaults in place of bad values, and all problems. `rig` replaces the file's."""
    if not path.exists() and (shipped := shipped_config(f"{path.name.removesuffix('.toml')}.toml")).is_file():
        path = shipped if path.parent in (Path(), Path("config")) else path
    problems: list[str] = []
    table, folder = read_toml(path, problems), path.absolute().parent
    rigs = [table.pop(key) for key in list(table) if key.casefold() == "rig"]
    settings = fit(table, Settings, problems)
    if len(rigs) == 1 and not rig:
        settings = replace(settings, rig=_fit_rig(rigs[0], folder, problems))
    elif not rig:
        missing = 'the [rig] table is missing; its kind is "sim", "ni" or "replay".'
        problems.append("rig is given twice." if rigs else missing)
    settings = _beside(settings, folder)
    if rig:
        settings = replace(settings, rig=rig)
    return settings, problems + settings.conflicts()


def load_settings(path: Path, rig: AnyRigSettings | None = None) -> Settings:
    settings, problems = read_settings(path, rig)
    refuse(problems, path)
    return settings


def _fit_rig(table: Any, folder: Path, problems: list[str]) -> AnyRigSettings:
    """A rig of poreloop's, or of the user's: named as code, or by an installed package."""
    kinds = [(key, one) for key, one in table.items() if key.casefold() == "kind"] if isinstance(table, dict) else []
    key, kind = kinds[0] if kinds else ("kind", None)
    built_in = {str(one.__struct_config__.tag) for one in get_args(BuiltInRigSettings)}
    if (
        not isinstance(kind, str)
        or kind in built_in
        or not (plugins.names_code(kind) or kind in plugins.installed("rigs"))
    ):
        rig = fit(table, BuiltInRigSettings, problems, "rig")
        return SimSettings() if rig is UNFIT else rig
    name = plugins.beside(kind, folder)
    try:
        own_class = PluginSettings.load_class(name)
        own = fit(table | {key: own_class.__struct_config__.tag}, own_class, problems, "rig")
        if own is not UNFIT:
            output_zeroer(own)
    except Exception as error:
        problems.append(f"rig: {plugins.explain(error)}")
        return SimSettings()
    return SimSettings() if own is UNFIT else PluginSettings(name, to_builtins(own, enc_hook=to_text))


def _beside(settings: Settings, folder: Path) -> Settings:
    """Paths in a settings file are relative to that file."""

    def placed(table: Any, *names: str) -> Any:
        given = {name: getattr(table, name, None) for name in names}
        return replace(table, **{name: str(folder / Path(path).expanduser()) for name, path in given.items() if path})

    program = settings.program and {
        key.lower() if key.lower() == "name" else key: one for key, one in settings.program.items()
    }
    if program and isinstance(program.get("name"), str):
        program["name"] = plugins.beside(program["name"], folder)
    settings = replace(
        settings, program=program, programs=tuple(plugins.beside(one, folder) for one in settings.programs)
    )
    proteins = settings.proteins and placed(settings.proteins, "database", "model")
    model = settings.model and plugins.model_beside(settings.model, folder)
    return replace(settings, model=model, rig=placed(settings.rig, "path"), proteins=proteins)
