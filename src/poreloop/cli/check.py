"""`poreloop check`"""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

from poreloop.cli.options import JsonFlag
from poreloop.cli.output import print_json, progress
from poreloop.errors import PoreloopError

_MEASUREMENTS = Group("Measurements (these put out a voltage)", sort_key=1)
Measure = Annotated[bool, Parameter(negative="", show_default=False, group=_MEASUREMENTS)]
_SWEEP = Parameter(group=Group("For --iv", sort_key=2))


def check(
    config: Path,
    /,
    *,
    zero: Measure = False,
    capacitance: Measure = False,
    iv: Measure = False,
    noise: Measure = False,
    all_four: Annotated[Measure, Parameter(name="--all")] = False,
    loopback: Measure = False,
    up_to: Annotated[float | None, _SWEEP] = None,
    conductivity: Annotated[float, _SWEEP] = 10.5,
    length: Annotated[float, _SWEEP] = 10.0,
    out: Path | None = None,
    seed: int | None = None,
    as_json: JsonFlag = False,
) -> None:
    """List every problem with settings, driver, card and amplifier. Unless asked to measure, it puts out no voltage.

    Parameters
    ----------
    config
        A settings file.
    zero
        The current at 0 mV, and the electrodes' offset.
    capacitance
        The membrane's capacitance.
    iv
        An I-V sweep: conductance, rectification and pore diameter.
    noise
        Its rms and spectrum, at 0 mV and at the bias.
    all_four
        The four above.
    loopback
        The delay from input to output. Unplug the amplifier, and wire the card's output to its input.
    up_to
        The largest voltage, in mV. By default 100.
    conductivity
        Of the buffer, in S/m. The default is that of 1 M KCl.
    length
        Of the pore, in nm. The default is that of α-hemolysin.
    out
        The folder for plots and figures. By default a new, dated one.
    seed
        For the simulator.
    """
    from poreloop.daemon.bench.findings import examine
    from poreloop.daemon.bench.loopback import without_amplifier
    from poreloop.daemon.settings import read_settings

    asked = {"zero": zero, "capacitance": capacitance, "iv": iv, "noise": noise}
    names = [name for name, wanted in asked.items() if wanted or all_four]
    if names and loopback:
        raise PoreloopError("--loopback needs other wiring than the other measurements: run it by itself.")
    settings, problems = read_settings(config)
    if loopback:
        settings, names = without_amplifier(settings), ["loopback"]
    findings = examine(settings)
    problems += findings.problems
    lines, figures, plots = list(findings.facts), {}, []

    if names and problems:
        lines.append("Nothing was measured.")
    elif names:
        from poreloop.daemon.bench.session import Sweep, measure, save

        folder = _folder(out, names)
        with progress("Measuring") as advance:
            taken, problems = measure(settings, names, Sweep(up_to, conductivity, length), seed, advance)
        if taken:
            folder.mkdir(exist_ok=True)
            plots = list(save(taken, folder, simulated=not settings.rig.hardware))
            figures = {name: measurement.figures for name, measurement in taken.items()}
            lines += ["", *(measurement.sentence for measurement in taken.values()), f"The plots are in {folder}."]

    if as_json:
        print_json({"ok": not problems, "problems": problems, "facts": findings.facts, **figures, "plots": plots})
    else:
        verdict = {0: "No problem found.", 1: "1 problem:"}.get(len(problems), f"{len(problems)} problems:")
        print("\n".join([*lines, "", verdict, *(f"  - {problem}" for problem in problems)]).strip("\n"))
    if problems:
        sys.exit(1)


def _folder(out: Path | None, names: list[str]) -> Path:
    """Where the results will go. Yesterday's membrane cannot be measured again, so nothing is replaced."""
    from poreloop.daemon.recorder import dated_folder

    folder = out or dated_folder(Path(), "check")
    if not folder.parent.is_dir() or folder.is_file():
        raise PoreloopError(f"Cannot make the folder {folder}.")
    for path in (folder / f"{name}{suffix}" for name in names for suffix in (".png", ".json")):
        if path.exists():
            raise PoreloopError(f"{path} exists already; choose another folder with --out.")
    return folder
