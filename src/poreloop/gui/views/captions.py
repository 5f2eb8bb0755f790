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
    events, outcome = experiment.events, experiment.outcome(row)
    name = experiment.classes.names[events["name"][row]]
    parts = [f"Named {name}"] if name else []
    if outcome.label:
        used_s = (outcome.called_at - events["sample"][row]) / experiment.rate_hz
        parts.append(f"{outcome.label}, confidence {quantity(outcome.confidence, '', '.2f')}, after {duration(used_s)}")
        if outcome.final_label != outcome.label:
            parts.append(f"later {outcome.final_label}")
    return "; ".join(parts) or "No label"


def outcome_of(experiment: Experiment, row: int) -> str:
    outcome = experiment.outcome(row)
    because = f": {outcome.reason}" if outcome.reason else ""
    if outcome.action in ("manual", "unclog"):
        words = _DONE[outcome.action]
    elif outcome.decision == "eject" and outcome.action != "eject":
        words = f"Rejected{because}" + (f"; not ejected: {outcome.difference}" if outcome.difference else "")
    elif outcome.action in _DONE or outcome.decision:
        words = _DONE.get(outcome.action, "Kept") + because
    else:
        words = because and f"Looked at again{because}"
    return words + (" (control group)" if outcome.control and "control" not in words else "")


def measures_of(experiment: Experiment, row: int) -> str:
    events = experiment.events
    start, stop = experiment.extent(row)
    parts = [f"at {start / experiment.rate_hz:,.3f} s", duration((stop - start) / experiment.rate_hz)]
    if events["stop"][row] == UNDER_WAY:
        parts[-1] += " so far"
    else:
        parts.append(f"residual {quantity(events['residual'][row], '', '.3f')}")
    if abs(events["exit_mv"][row] - events["bias_mv"][row]) > 0.5:
        parts.append(f"left at {quantity(events['exit_mv'][row], 'mV', '.0f')}")
    if experiment.outcome(row).action == "none" and events["end"][row] in _ENDED:
        parts.append(_ENDED[events["end"][row]])
    if row in experiment.with_second_pore():
        parts.append("a second pore was open, so this may be no molecule")
    return " · ".join(parts)
