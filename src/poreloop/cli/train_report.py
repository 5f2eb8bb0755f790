"""A training report as text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from poreloop.models.scores import Report

_TIMES_SHOWN = 7
_NEAR_CHANCE = 0.2  # of the way from guessing to perfect


def describe(report: "Report") -> str:
    classes, conditions = report.classes, report.conditions
    known = {"Hz": conditions.rate_hz, "Hz filter": conditions.filter_hz, "mV": conditions.bias_mv}
    lines = [
        f"Method {report.method}, at {', '.join(f'{v:,.8g} {unit}' for unit, v in known.items() if v is not None)}.",
        f"Balanced accuracy {report.balanced_accuracy:.3f} after a mean of {report.mean_decided_s * 1e3:.3g} ms, "
        f"in {report.folds}-fold cross-validation.",
    ]
    if round(report.final_balanced_accuracy, 3) != round(report.balanced_accuracy, 3):
        lines.append(f"The last call on each molecule has {report.final_balanced_accuracy:.3f}.")
    if report.chosen:
        lines.insert(1, f"Chosen: {', '.join(f'{name} {_plain(value)}' for name, value in report.chosen.items())}.")
    if len(report.split_by_recording) == len(classes):
        lines.append("Each fold holds out whole pores or recordings.")
    else:
        alone = ", ".join(name for name in classes if name not in report.split_by_recording)
        lines.append(f"No recording of {alone} could be held out, so expect less on another pore or day.")
    if report.balanced_accuracy - 1 / len(classes) < _NEAR_CHANCE * (1 - 1 / len(classes)):
        lines.append(f"That is about what guessing gives ({1 / len(classes):.2f}): it cannot sort these classes.")
    lines += _table(
        ["is \\ called", *classes, "unknown", "recall", "precision"],
        *(
            [name, *counts, f"{report.recall[name]:.3f}", "-" if (p := report.precision[name]) is None else f"{p:.3f}"]
            for name, counts in zip(classes, report.confusion, strict=True)
        ),
    )
    times = report.accuracy_by_time[-_TIMES_SHOWN:]
    lines += _table(
        ["If called by", *(f"{point.time_s * 1e3:g} ms" for point in times)],
        ["balanced accuracy", *(f"{point.balanced_accuracy:.3f}" for point in times)],
        ["decided by then", *(f"{point.decided:.0%}" for point in times)],
    )
    if votes := report.accuracy_by_vote:
        lines += _table(["Molecules voting", *votes], ["balanced accuracy", *(f"{v:.3f}" for v in votes.values())])
    return "\n".join(lines)


def _plain(value: Any) -> str:
    if isinstance(value, tuple | list):
        return " to ".join(map(_plain, value))
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def _table(*rows: Sequence[Any]) -> list[str]:
    cells = [[str(cell) for cell in row] for row in rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    return ["", *("  ".join([name.ljust(first), *map(str.rjust, rest, widths)]) for name, *rest in cells)]
