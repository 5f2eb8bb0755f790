"""Taking the measurements that were asked for, and saving them."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
from msgspec.structs import replace

from poreloop.analysis.plots import figure, save_figure
from poreloop.daemon.bench.loopback import Loopback
from poreloop.daemon.bench.probe import Probe
from poreloop.daemon.loop import Loop
from poreloop.daemon.settings import Settings, Unattended
from poreloop.daemon.supervisor import Supervisor
from poreloop.drivers.rig import Rig, RigFault
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import ReplaySettings, SimSettings
from poreloop.engine.detector import warm_up
from poreloop.errors import PoreloopError
from poreloop.files import whole_file
from poreloop.programs import Pore
from poreloop.records import Alarm, Plot, Result
from poreloop.wire import messages

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TEST_MV = 10.0
_NO_PORE = "There is no pore, or the amplifier's external command is off."


class Sweep(NamedTuple):
    up_to_mv: float | None
    conductivity: float
    length_nm: float


class Measurement(NamedTuple):
    sentence: str
    figures: dict[str, Any]
    draw: Callable[["Figure"], None]


def measure(
    settings: Settings, names: Sequence[str], sweep: Sweep, seed: int | None, progress: Callable[[float], None]
) -> tuple[dict[str, Measurement], list[str]]:
    """The measurements by name, and the problems that they met or showed. One that fails does not cost the others."""
    if isinstance(settings.rig, ReplaySettings):
        raise PoreloopError("A recording takes no voltage, so it cannot be measured. Try `poreloop report`.")
    if isinstance(settings.rig, SimSettings):  # as on a bench, this comes before the molecules are added
        settings = replace(settings, rig=replace(settings.rig, capture_rate_hz=0.0))
    if not all(value is None or 0 < value < 1e6 for value in sweep):
        raise PoreloopError("--up-to, --conductivity and --length must be positive numbers.")
    settings.limits.check_voltage(sweep.up_to_mv or 0.0)
    commands = {
        "zero": messages.Program("offset"),
        "capacitance": messages.Program("capacitance"),
        "iv": messages.Program("iv", sweep._asdict()),
        "noise": messages.Program("noise", {"mv": settings.first_bias_mv or 0.0}),
    }
    paced = settings.rig.hardware or "loopback" in names
    taken: dict[str, Measurement] = {}
    problems: list[str] = []
    warm_up()
    try:
        with (
            Supervisor(settings.rig, settings.hang_s) as supervisor,
            closing(open_rig(settings.rig, paced=paced, seed=seed, block_s=settings.block)) as rig,
        ):
            loop = Loop(rig, _at_rest(settings))
            with supervisor.guarding(rig):
                if "loopback" not in names:
                    loop.start()
                    loop.runner.interrupt("check", partial(_verify_command, rig=rig), lambda: None)
                    _run_to_its_end(loop, supervisor.beat)
                for index, name in enumerate(names):
                    progress(index / len(names))
                    try:
                        if name == "loopback":
                            test = Loopback(Probe(rig, settings, supervisor.beat))
                            taken[name] = Measurement(test.sentence(), test.figures(), test.draw)
                        else:
                            loop.obey(commands[name])
                            (result,) = _run_to_its_end(loop, supervisor.beat)
                            taken[name] = Measurement(result.text, result.values, partial(_draw, result.plots))
                    except RigFault:
                        raise
                    except PoreloopError as error:
                        problems.append(f"{name}: {error}")
    except RigFault as fault:
        problems.append(str(fault))
    if any(one.figures.get(key, 0) is None for one in taken.values() for key in ("offset_mv", "diameter_nm")):
        problems.append(_NO_PORE)
    return taken, problems


def _at_rest(settings: Settings) -> Settings:
    """With nothing to put out but what is measured."""
    nothing: dict[str, Any] = dict.fromkeys(("model", "rules", "program")) | dict.fromkeys(("programs", "schedule"), ())
    return replace(settings, bias_mv=0.0, armed=False, unattended=Unattended(), **nothing)


async def _verify_command(pore: Pore, rig: Rig) -> None:
    """Where the membrane's voltage can be read, try a small one first: a wrong scale makes others harmful."""
    await pore.sleep(0.02)
    if rig.measured_mv is not None:
        await pore.set(_TEST_MV)
        await pore.sleep(0.15)
        if abs(rig.measured_mv - _TEST_MV) > _TEST_MV / 4:
            raise RigFault(
                f"{_TEST_MV:g} mV was asked for, and voltage_channel shows {rig.measured_mv:.0f} mV. "
                "Is command_mv_per_v right, and the external command switched on?"
            )


def _run_to_its_end(loop: Loop, beat: Callable[[], None]) -> list[Result]:
    results = []
    while loop.runner.interruption:
        beat()
        loop.step()
        for entry in loop.harvest()[1]:
            if isinstance(entry, Result):
                results.append(entry)
            elif isinstance(entry, Alarm) and entry.code == "program":
                raise PoreloopError(loop.runner.failure)
            elif isinstance(entry, Alarm) and (loop.gate.zeroed or entry.code in ("filter", "pulse")):
                raise RigFault(entry.text)
    return results


def _draw(plots: Sequence[Plot], drawing: "Figure") -> None:
    for axes, plot in zip(drawing.subplots(1, len(plots), squeeze=False)[0], plots, strict=True):
        for curve in plot.curves:
            axes.plot(curve.x, curve.y, "o" if curve.points else "-", label=curve.label, linewidth=1)
        axes.set(title=plot.title, xlabel=plot.x_label, ylabel=plot.y_label)
        axes.set(xscale="log" if plot.log_x else "linear", yscale="log" if plot.log_y else "linear")
        if any(curve.label for curve in plot.curves):
            axes.legend()


def save(taken: dict[str, Measurement], folder: Path, simulated: bool) -> Iterator[Path]:
    """Write a picture and the figures of each measurement, and yield the pictures' paths."""
    for name, measurement in taken.items():
        with whole_file(folder / f"{name}.json") as scratch:
            scratch.write_bytes(
                msgspec.json.format(msgspec.json.encode(measurement.figures | {"simulated": simulated}))
            )
        with figure(8, 3.8) as drawing:
            measurement.draw(drawing)
            title = measurement.sentence + (" (Simulated.)" if simulated else "")
            drawing.suptitle(textwrap.fill(title, 105), x=0.01, ha="left", fontsize=10)
            save_figure(drawing, folder / f"{name}.png")
        yield folder / f"{name}.png"
