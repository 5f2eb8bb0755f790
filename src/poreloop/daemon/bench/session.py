"""Taking the measurements that were asked for, and saving them."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from poreloop.analysis.plots import figure, save_figure
from poreloop.daemon.bench.capacitance import Capacitance
from poreloop.daemon.bench.iv import IvSweep
from poreloop.daemon.bench.loopback import Loopback
from poreloop.daemon.bench.measurement import Measurement
from poreloop.daemon.bench.noise import Noise
from poreloop.daemon.bench.probe import Probe, open_probe
from poreloop.daemon.bench.zero import ZeroOffset
from poreloop.daemon.settings import Settings
from poreloop.drivers.rig import RigFault
from poreloop.drivers.settings import ReplaySettings, SimSettings
from poreloop.errors import PoreloopError
from poreloop.files import whole_file

_USUAL_SWEEP_MV = 100.0


class Sweep(NamedTuple):
    up_to_mv: float | None
    conductivity_s_per_m: float
    length_nm: float


def measure(
    settings: Settings, names: Sequence[str], sweep: Sweep, seed: int | None, progress: Callable[[float], None]
) -> tuple[dict[str, Measurement], list[str]]:
    """The measurements by name, and why any are missing. One that fails does not cost the others."""
    if isinstance(settings.rig, ReplaySettings):
        raise PoreloopError("A recording takes no voltage, so it cannot be measured. Try `poreloop report`.")
    if isinstance(settings.rig, SimSettings):  # as on a bench, this comes before the molecules are added
        settings = replace(settings, rig=replace(settings.rig, capture_rate_hz=0.0))
    up_to_mv = min(_USUAL_SWEEP_MV, settings.limits.highest_mv) if sweep.up_to_mv is None else sweep.up_to_mv
    if not all(0 < value < 1e6 for value in (up_to_mv, *sweep[1:])):
        raise PoreloopError("--up-to, --conductivity and --length must be positive numbers.")
    settings.limits.check_voltage(up_to_mv)
    methods: dict[str, Callable[[Probe], Measurement]] = {
        "zero": ZeroOffset,
        "capacitance": Capacitance,
        "iv": lambda probe: IvSweep(probe, up_to_mv, sweep.conductivity_s_per_m, sweep.length_nm),
        "noise": Noise,
        "loopback": Loopback,
    }
    taken, problems = {}, []
    try:
        with open_probe(settings, paced=settings.rig.hardware or "loopback" in names, seed=seed) as probe:
            for index, name in enumerate(names):
                progress(index / len(names))
                try:
                    taken[name] = methods[name](probe)
                except RigFault:
                    raise
                except PoreloopError as error:
                    problems.append(f"{name}: {error}")
    except RigFault as fault:
        problems.append(str(fault))
    return taken, problems


def save(taken: dict[str, Measurement], folder: Path, simulated: bool) -> Iterator[Path]:
    """Write a picture and the figures of each measurement, and yield the pictures' paths."""
    for name, measurement in taken.items():
        with whole_file(folder / f"{name}.json") as scratch:
            scratch.write_bytes(
                msgspec.json.format(msgspec.json.encode(measurement.figures() | {"simulated": simulated}))
            )
        with figure(8, 3.8) as drawing:
            measurement.draw(drawing)
            title = measurement.sentence() + (" (Simulated.)" if simulated else "")
            drawing.suptitle(textwrap.fill(title, 105), x=0.01, ha="left", fontsize=10)
            save_figure(drawing, folder / f"{name}.png")
        yield folder / f"{name}.png"
