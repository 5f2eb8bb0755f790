"""Laying the report out as one HTML file, with no script and nothing to fetch."""

import base64
import io
import math
import warnings
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.backends.backend_svg import FigureCanvasSVG

from poreloop import __version__
from poreloop.analysis.batch import Batch, Recordings
from poreloop.analysis.captures import UNKNOWN_MV
from poreloop.analysis.plots import figure
from poreloop.analysis.report import charts, details, experiments
from poreloop.analysis.report.groups import (
    MOST_TOLD_APART,
    NO_CALL,
    best_values,
    by_voltage,
    class_colours,
    file_groups,
    groups_of,
)
from poreloop.analysis.report.statistics import LEAST_TO_FIT, Estimate
from poreloop.analysis.report.summary import Summary, summarise
from poreloop.analysis.report.svg import Panel, figure_of
from poreloop.cores import one_blas_thread
from poreloop.errors import PoreloopError, as_path
from poreloop.files import check_output, whole_file
from poreloop.units import Seconds

MOST_PORES = 2048
"""Recordings or pores in one report."""
MOST_IN_DETAIL = 100
"""Recordings in a report that each get figures of their own. Past that, they are only compared."""
_MOST_REMARKS = 200
_POINTS_AN_INCH = 72
_BLANK = "–"
# A title at a set height spares the search for what it might overlap, which lays out every tick.
_STYLE: dict[Any, Any] = {"svg.fonttype": "none", "axes.titley": 1.0}


def report(recordings: Recordings, out: str | PathLike[str], **options: Any) -> Path:
    """Write one HTML page about a recording or a run, or one that compares several, and return its path.

    `recordings` are paths or open recordings. `channel="all"` compares the pores of a file. The other keywords are
    those of `poreloop.detect`.
    """
    batch, path = Batch.of(recordings, **options), as_path(out, "out")
    check_output(path, batch.files)
    if path.suffix.lower() not in (".html", ".htm"):
        raise PoreloopError(f"A report is a web page: end the name of {path} in .html.")
    if len(batch.pores) > MOST_PORES:
        raise PoreloopError(f"One page compares at most {MOST_PORES:,} recordings or pores, not {len(batch.pores):,}.")
    work = partial(summarise, choice=batch.choice, examples=len(batch.pores) <= MOST_IN_DETAIL, **batch.detection)
    summaries = [summary for _, summary in batch.run(work, "Analysing")]
    with one_blas_thread():
        _write_page(summaries, path, [f"Left out: {message}" for message in batch.failures] + batch.summary())
    return path


def _write_page(summaries: list[Summary], path: Path, notices: list[str]) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"time": _time, "number": _number, "percent": _percent, "count": "{:,}".format}
    environment.filters |= {"voltage": _voltage, "interval": _interval}
    escapes = pd.concat(each.escapes for each in summaries)
    page = environment.get_template("page.html").render(
        summaries=summaries,
        notices=notices,
        by_voltage=by_voltage(summaries),
        escapes=escapes,
        escape_voltages=experiments.escape_voltages(escapes) if escapes["escaped"].any() else [],
        escape_fit=experiments.fit_escapes(escapes),
        recaptures=experiments.recapture_chances([each.run for each in summaries if each.run is not None]),
        most_in_detail=MOST_IN_DETAIL,
        most_told_apart=MOST_TOLD_APART,
        files=file_groups(summaries),
        groups=groups_of(summaries),
        headlines=list(map(_headline, summaries)),
        charts=charts,
        picture=_picture,
        details=details,
        panels=_panels,
        class_rows=_class_rows,
        flattened=_flattened,
        least_to_fit=LEAST_TO_FIT,
        most_remarks=_MOST_REMARKS,
        version=__version__,
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
    )
    with whole_file(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")


def _picture(draw: Callable[..., None], width_in: float, height_in: float, *subjects: Any) -> str:
    svg = io.BytesIO()
    with figure(width_in, height_in) as drawing, rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(drawing, *subjects)
        drawing.set_dpi(200)
        FigureCanvasSVG(drawing).print_svg(svg)  # `savefig` would draw it all twice
    return _address(svg.getvalue())


def _panels(draw: Callable[..., Iterator[Panel]], width_in: float, height_in: float, *subjects: Any) -> str:
    size = _POINTS_AN_INCH * width_in, _POINTS_AN_INCH * height_in
    return _address(figure_of(list(draw(*size, *subjects)), *size).encode())


def _address(svg: bytes) -> str:
    """One that holds the figure. The browser sets its text, in fonts that have every alphabet."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"


def _headline(summary: Summary) -> dict[str, Any]:
    series, events = summary.series, summary.events[summary.events["at_voltage"]]
    open_pa, noise_pa = pd.Series(series.open_pa).dropna(), pd.Series(series.noise_pa)
    tenth = max(len(open_pa) // 10, 1)
    clogs = summary.events[summary.events["end"] == "clog"]
    first_pa = open_pa.head(tenth).median()
    held_s = (series.open_s + series.blocked_s + series.clogged_s).sum()
    dwell_s, residual = best_values(events)
    return {
        "voltage_known": math.isfinite(summary.voltage),
        "enrichment": None if summary.run is None else experiments.enrichment(summary.run),
        "events": len(summary.events),
        "rate": summary.rates[summary.voltage].per_s,
        "open_pa": open_pa.median(),
        "noise_pa": noise_pa.median(),
        "conductance_ns": open_pa.median() / summary.voltage if 0 < abs(summary.voltage) < UNKNOWN_MV else math.nan,
        "drift": open_pa.tail(tenth).median() / first_pa - 1 if first_pa else math.nan,
        "open_share": series.open_s.sum() / held_s if held_s else math.nan,
        "dwell_s": dwell_s.median(),
        "residual": residual.median(),
        "cut_short": int((events["end"] != "natural").sum()),
        "natural": int((events["end"] == "natural").sum()),
        "clogs": len(clogs),
        "clogged_s": clogs["dwell_s"].sum(),
        "latency_ms": np.percentile(summary.latencies_ms, [50, 99, 100]) if len(summary.latencies_ms) else None,
        "reasons": {} if summary.run is None else summary.run["reason"].value_counts().head(8).to_dict(),
    }


def _class_rows(summary: Summary) -> list[dict[str, Any]]:
    assert summary.run is not None
    run = summary.run
    labels = run["label"].fillna(NO_CALL)
    return [
        {
            "name": name,
            "colour": colour,
            "captures": len(events),
            "share": len(events) / len(run),
            "time_share": events["dwell_s"].sum() / run["dwell_s"].sum(),
            "kept": int((events["decision"] == "keep").sum()),
            "rejected": int((events["decision"] == "eject").sum()),
            "ejected": int((events["action"] == "eject").sum()),
            "control": int(events["control"].sum()),
            "decided_s": events["decided_s"].median(),
            "confidence": events["confidence"].median(),
        }
        for name, colour in class_colours(summary).items()
        if len(events := run[labels == name])
    ]


def _flattened(settings: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in settings.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}.")
        elif isinstance(value, Seconds):
            yield f"{prefix}{name}", _time(value)
        elif isinstance(value, list):
            yield f"{prefix}{name}", ", ".join(map(str, value)) or _BLANK
        else:
            yield (
                f"{prefix}{name}",
                _BLANK if value is None else f"{value:.10g}" if type(value) is float else str(value),
            )


def _number(value: float | None) -> str:
    """Three figures, or all that stand before the point."""
    if value is None or not math.isfinite(value):
        return _BLANK
    return (f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:#.3g}" if value else "0").replace("-", "−")


def _interval(estimate: Estimate, form: str = "number") -> str:
    write: Callable[[float], str] = {"number": _number, "time": _time, "percent": _percent}[form]  # type: ignore[assignment]
    return f"{write(estimate.low)} to {write(estimate.high)}" if math.isfinite(estimate.low) else _BLANK


def _voltage(mv: float) -> str:
    if math.isfinite(mv):
        return f"{mv:+.0f} mV".replace("-", "−")
    return f"unknown ({'positive' if mv > 0 else 'negative'} current)"


def _percent(share: float, sign: str = "") -> str:
    return f"{share:{sign}z.1%}".replace("-", "−") if math.isfinite(share) else _BLANK


def _time(seconds: float | None) -> str:
    if seconds is None or not math.isfinite(seconds):
        return _BLANK
    units = ((7200, 3600, "h"), (600, 60, "min"), (0.9995, 1, "s"), (0.9995e-3, 1e-3, "ms"))
    size, unit = next(((size, unit) for least, size, unit in units if seconds >= least), (1e-6, "µs"))
    return f"{_number(seconds / size)}\u00a0{unit}" if seconds else "0\u00a0s"
