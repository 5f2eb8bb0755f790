"""One capture, in words: what it was taken for, what became of it, and why."""

from poreloop.gui.experiment import UNDER_WAY, Experiment
from poreloop.gui.wording import duration, quantity

_DONE = {
    "eject": "Ejected",
    "release": "Kept, then released",
    "manual": "Ejected by hand",
    "unclog": "Cleared as a clog",
}
_ENDED = {"ejected": "voltage changed", "clog": "a clog", "truncated": "cut short"}


def call_of(experiment: Experiment, row: int) -> str:
    events, names = experiment.events, experiment.classes.names
    label, final, name = (names[events[column][row]] for column in ("label", "final_label", "name"))
    parts = [f"Named {name}"] if name else []
    if label:
        used_s = (events["called_at"][row] - events["sample"][row]) / experiment.rate_hz
        confidence = quantity(events["confidence"][row], "", ".2f")
        parts.append(f"{label}, confidence {confidence}, after {duration(used_s)}")
        if final not in ("", label):
            parts.append(f"later {final}")
    return "; ".join(parts) or "No label"


def fate_of(experiment: Experiment, row: int) -> str:
    decision, reason, action, why, control = (
        experiment.events[column][row] for column in ("decision", "reason", "action", "why", "control")
    )
    because = f": {reason}" if reason else ""
    if action in ("manual", "unclog"):
        fate = _DONE[action]
    elif decision == "eject" and action != "eject":
        fate = f"Rejected{because}" + (f"; not ejected: {why}" if why else "")
    else:
        fate = _DONE.get(action) or {"keep": "Kept", "look": "Looked at again"}.get(decision, "")
        fate += because
    return fate + (" (control group)" if control and "control" not in fate else "")


def measures_of(experiment: Experiment, row: int) -> str:
    events = experiment.events
    start, stop = experiment.extent(row)
    parts = [f"at {start / experiment.rate_hz:,.3f} s", duration((stop - start) / experiment.rate_hz)]
    if events["stop"][row] == UNDER_WAY:
        parts[-1] += " so far"
    else:
        parts.append(f"residual {quantity(events['residual'][row], '', '.3f')}")
    if events["action"][row] in (None, "none") and events["end"][row] in _ENDED:
        parts.append(_ENDED[events["end"][row]])
    return " · ".join(parts)
