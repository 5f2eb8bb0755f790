"""Numbers as a person would write them."""

import math
import re

NOTHING = "–"
_CONTROLS = {
    "No daemon is running. Start one with `poreloop run`, `replay` or `demo`.": "No run has been found.",
    " --start 0s uses them.": "",
    "No daemon named": "No run named",
    "is the daemon running": "is the run still going",
    "until `poreloop ctl resume`": "until you press Resume",
    "`poreloop ctl resume`, or the monitor's Resume,": "Resume",
    "`poreloop ctl gain MV_PER_PA`": "you type the new gain under Pore",
    "`poreloop ctl set dry_run=false`": "Arm or Disarm",
    "`poreloop ctl program sort`": "the program sort",
    "Set dry_run = True.": "Dry run: nothing is ejected.",
}
_UNITS = {"_v_per_s": "V/s", "_mv": "mV", "_pa": "pA", "_hz": "Hz", "_ms": "ms", "_s": "s", "_nm": "nm"}


def quantity(value: float | None, unit: str, form: str = ".1f") -> str:
    if value is None or math.isnan(value):
        return NOTHING
    return f"{value:z{form}} {unit}".strip().replace("-", "−")


def duration(seconds: float | None) -> str:
    if seconds is None:
        return NOTHING
    for unit, size, least in (("days", 86400, 2), ("h", 3600, 1), ("min", 60, 2), ("s", 1, 1), ("ms", 1e-3, 1)):
        if seconds >= least * size * 0.9995:
            return _three_digits(seconds / size, unit)
    return _three_digits(seconds * 1e6, "µs")


def _three_digits(value: float, unit: str) -> str:
    return quantity(value, unit, ".3g" if value < 999 else ",.0f")


def clock(seconds: float) -> str:
    minutes, whole_seconds = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{whole_seconds:02}"


def frequency(hz: float) -> str:
    return f"{hz / 1e6:g} MHz" if hz > 999_999 else f"{hz / 1e3:g} kHz" if hz > 999 else f"{hz:g} Hz"


def title_of(name: str) -> str:
    """A parameter's name as a heading: hold_mv is “Hold, mV”."""
    ending = next((ending for ending in _UNITS if name.endswith(ending)), "")
    words = name.removesuffix(ending).replace("_", " ")
    return _UNITS.get(f"_{name}") or words[:1].upper() + words[1:] + (f", {_UNITS[ending]}" if ending else "")


def without_commands(text: str) -> str:
    """A run's words, with the window's controls and terms in place of the command line's."""
    for command, control in _CONTROLS.items():
        text = text.replace(command, control)
    return re.sub(r" \(SHA-256 \w+\)", "", text)


def without_folder(text: str, folder: str) -> str:
    """With the paths in that folder cut down to their names."""
    return text.replace(f"{folder}/", "").replace(f"{folder}\\", "") if len(folder) > 3 else text


def last_part(path: str) -> str:
    """Of a path on the run's machine, which may have another system than this one."""
    return path.replace("\\", "/").rstrip("/").rpartition("/")[2]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
