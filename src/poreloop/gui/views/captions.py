"""One capture, in words: what it was taken for, what became of it, and why."""

from poreloop.gui.data.experiment import UNDER_WAY, Experiment
from poreloop.gui.wording import duration, quantity

_DONE = {
    "eject": "Ejected",
    "release": "Kept, then released",
    "manual": "Ejected by hand",
    "unclog": "Cleared as a clog",
}
_ENDED = {"ejected": "voltage changed", "clog": "a clog", "truncated": "cut short"}


def call_of(experiment: Experiment, row: int) -> str:
    events, fate = experiment.events, experiment.fate(row)
    name = experiment.classes.names[events["name"][row]]
    parts = [f"Named {name}"] if name else []
    if fate.label:
        used_s = (fate.called_at - events["sample"][row]) / experiment.rate_hz
        parts.append(f"{fate.label}, confidence {quantity(fate.confidence, '', '.2f')}, after {duration(used_s)}")
        if fate.final_label != fate.label:
            parts.append(f"later {fate.final_label}")
    return "; ".join(parts) or "No label"


def fate_of(experiment: Experiment, row: int) -> str:
    fate = experiment.fate(row)
    because = f": {fate.reason}" if fate.reason else ""
    if fate.action in ("manual", "unclog"):
        words = _DONE[fate.action]
    elif fate.decision == "eject" and fate.action != "eject":
        words = f"Rejected{because}" + (f"; not ejected: {fate.difference}" if fate.difference else "")
    elif fate.action in _DONE or fate.decision:
        words = _DONE.get(fate.action, "Kept") + because
    else:
        words = because and f"Looked at again{because}"
    return words + (" (control group)" if fate.control and "control" not in words else "")


def measures_of(experiment: Experiment, row: int) -> str:
    events = experiment.events
    start, stop = experiment.extent(row)
    parts = [f"at {start / experiment.rate_hz:,.3f} s", duration((stop - start) / experiment.rate_hz)]
    if events["stop"][row] == UNDER_WAY:
        parts[-1] += " so far"
    else:
        parts.append(f"residual {quantity(events['residual'][row], '', '.3f')}")
    if experiment.fate(row).action == "none" and events["end"][row] in _ENDED:
        parts.append(_ENDED[events["end"][row]])
    return " · ".join(parts)
