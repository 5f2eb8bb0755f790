"""Settings files: typed TOML. docs/settings.md lists every key."""

import tomllib
from ipaddress import IPv4Address
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct
from msgspec.structs import replace

from poreloop.analysis.proteins.settings import ProteinSettings
from poreloop.daemon.gate import Limits
from poreloop.daemon.schema import fit, refuse
from poreloop.drivers.rig import Pulse
from poreloop.drivers.settings import AnyRigSettings, ReplaySettings, SimSettings
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.engine.policy import Rules
from poreloop.errors import PoreloopError
from poreloop.recordings.text.decoding import read_text
from poreloop.shipped import shipped_config
from poreloop.units import Seconds

MAX_SETTINGS_BYTES = 1 << 18
_USUAL_BIAS_MV = 120.0

Port = Annotated[int, Meta(ge=0, le=65535)]


class Ejection(Struct, frozen=True, forbid_unknown_fields=True):
    pulse_mv: float | None = None  # its size; it always opposes the bias. By default, the size of the bias
    duration: Seconds = Seconds(0.005)
    reopen_within: Seconds = Seconds(0.025)  # of the pulse's end
    retries: Annotated[int, Meta(ge=0, le=20)] = 3

    def pulse(self, bias_mv: float | None, limits: Limits, retry: int = 0) -> Pulse:
        """Each retry is a quarter higher and twice as long, as far as the limits allow."""
        bias_mv = _USUAL_BIAS_MV if bias_mv is None else bias_mv
        size_mv = min(abs(self.pulse_mv or bias_mv) * 1.25**retry, limits.highest_mv)
        return Pulse(-size_mv if bias_mv > 0 else size_mv, float(min(self.duration * 2**retry, limits.max_pulse)))


class BiasStep(Struct, frozen=True, forbid_unknown_fields=True):
    at: Seconds
    bias_mv: float


class Network(Struct, frozen=True, forbid_unknown_fields=True):
    host: str = "127.0.0.1"
    control_port: Port = 0  # 0 takes a free one
    stream_port: Port = 0

    def address(self) -> IPv4Address:
        try:
            return IPv4Address(self.host)
        except ValueError:
            raise PoreloopError(f"network.host must be an IPv4 address of this machine, not {self.host!r}.") from None


class Settings(Struct, frozen=True, forbid_unknown_fields=True):
    rig: AnyRigSettings = SimSettings()
    name: str | None = None
    bias_mv: float | None = None  # a real bench must give it; the simulator's default is its capture voltage
    block: Seconds = Seconds(0.001)
    armed: bool | None = None  # by default, when there are rules and no real hardware
    model: str | None = None
    rules: Rules | None = None
    detector: DetectorSettings = DetectorSettings()
    limits: Limits = Limits()
    ejection: Ejection = Ejection()
    schedule: tuple[BiasStep, ...] = ()
    network: Network = Network()
    proteins: ProteinSettings | None = None
    metadata: dict[str, Any] = {}

    @property
    def first_bias_mv(self) -> float | None:
        if isinstance(self.rig, SimSettings) and self.bias_mv is None:
            return self.rig.capture_mv
        return self.bias_mv

    @property
    def hang_s(self) -> float:
        """With no real voltage to make safe, a slow machine is given the benefit of the doubt."""
        return self.block + (self.limits.hang_after or (0.3 if self.rig.hardware else 5.0))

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
    table = _read_toml(path)
    has_rig = any(key.casefold() == "rig" for key in table)
    problems = [] if rig or has_rig else ['the [rig] table is missing; its kind is "sim", "ni" or "replay".']
    settings = fit(
        {key: one for key, one in table.items() if not (rig and key.casefold() == "rig")}, Settings, problems
    )
    settings = _beside(settings, path.absolute().parent)
    if rig:
        settings = replace(settings, rig=rig)
    return settings, problems + settings.conflicts()


def load_settings(path: Path, rig: AnyRigSettings | None = None) -> Settings:
    settings, problems = read_settings(path, rig)
    refuse(problems, path)
    return settings


def _read_toml(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_SETTINGS_BYTES:
        raise PoreloopError(f"{path} is too large for a settings file (the limit is {MAX_SETTINGS_BYTES:,} bytes).")
    try:
        return tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        escape = "\\" in str(error) or "hex value" in str(error)
        hint = " Put a Windows path in single quotes." if escape else ""
        raise PoreloopError(f"{path} is not valid TOML: {error}.{hint}") from None


def _beside(settings: Settings, folder: Path) -> Settings:
    """Paths in a settings file are relative to that file."""

    def placed(table: Any, *names: str) -> Any:
        given = {name: getattr(table, name, None) for name in names}
        return replace(table, **{name: str(folder / Path(path).expanduser()) for name, path in given.items() if path})

    proteins = settings.proteins and placed(settings.proteins, "database", "model")
    return replace(placed(settings, "model"), rig=placed(settings.rig, "path"), proteins=proteins)
