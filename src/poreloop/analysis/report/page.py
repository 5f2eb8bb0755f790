"""Laying the report out as one HTML file, with no script and nothing to fetch."""

import base64
import io
import math
import operator
import re
import warnings
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.backends.backend_svg import FigureCanvasSVG

from poreloop import __version__
from poreloop.analysis.jobs import Failure, run_jobs
from poreloop.analysis.plots import figure
from poreloop.analysis.report import charts
from poreloop.analysis.report.groups import NO_CALL, class_colours, file_groups, groups_of
from poreloop.analysis.report.statistics import LEAST_TO_FIT
from poreloop.analysis.report.survey import Survey
from poreloop.errors import PoreloopError
from poreloop.files import whole_file
from poreloop.units import Seconds

_MOST_REMARKS = 200
_BLANK = "–"


def write_report(surveys: list[Survey], path: Path, failures: list[str]) -> None:
    """`failures` says why each missing file is missing."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"time": _time, "number": _number, "percent": _percent, "count": "{:,}".format}
    wanted: list[Callable[[], str]] = []

    def picture(*arguments: Any) -> str:
        """Its place in the page. Users' text is escaped, so none of it can look like this."""
        wanted.append(partial(_picture, *arguments))
        return f"<picture {len(wanted) - 1}>"

    page = environment.get_template("page.html").render(
        surveys=surveys,
        failures=failures,
        files=file_groups(surveys),
        groups=groups_of(surveys),
        summaries=list(map(_summary, surveys)),
        charts=charts,
        picture=picture,
        class_rows=_class_rows,
        flattened=_flattened,
        least_to_fit=LEAST_TO_FIT,
        most_remarks=_MOST_REMARKS,
        version=__version__,
        written=datetime.now().astimezone().strftime("%Y-%m-%d %H:%M %Z"),
    )
    # Another process takes longer to start than one recording's figures take to draw.
    pictures = run_jobs(operator.call, wanted, lasting=True) if len(surveys) > 1 else [draw() for draw in wanted]
    if failed := [each.message for each in pictures if isinstance(each, Failure)]:
        raise PoreloopError(f"A figure of the report could not be drawn: {failed[0]}")
    page = re.sub(r"<picture (\d+)>", lambda place: str(pictures[int(place[1])]), page)
    with whole_file(path) as scratch:
        scratch.write_text(page, encoding="utf-8", errors="backslashreplace")


def _picture(draw: Callable[..., None], width_in: float, height_in: float, *subjects: Any) -> str:
    """A figure as an address that holds it. The browser sets its text, in fonts that have every alphabet."""
    svg = io.BytesIO()
    with figure(width_in, height_in) as drawing, rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw(drawing, *subjects)
        drawing.set_dpi(200)
        FigureCanvasSVG(drawing).print_svg(svg)  # `savefig` would draw it all twice
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _summary(survey: Survey) -> dict[str, Any]:
    series, events = survey.series, survey.events[survey.events["at_voltage"]]
    open_pa, noise_pa = pd.Series(series.open_pa).dropna(), pd.Series(series.noise_pa)
    tenth = max(len(open_pa) // 10, 1)
    clogs = survey.events[survey.events["end"] == "clog"]
    first_pa = open_pa.head(tenth).median()
    return {
        "events": len(survey.events),
        "rate": survey.rates[survey.voltage][2],
        "open_pa": open_pa.median(),
        "noise_pa": noise_pa.median(),
        "conductance_ns": open_pa.median() / survey.voltage.mv if survey.voltage.mv else math.nan,
        "drift": open_pa.tail(tenth).median() / first_pa - 1 if first_pa else math.nan,
        "open_share": series.open_samples.sum() / max(series.samples.sum(), 1),
        "dwell_s": events["corrected_dwell_s"].median(),
        "residual": events["corrected_residual"].median(),
        "cut_short": int((events["end"] != "natural").sum()),
        "natural": int((events["end"] == "natural").sum()),
        "clogs": len(clogs),
        "clogged_s": clogs["dwell_s"].sum(),
        "latency_ms": np.percentile(survey.latencies_ms, [50, 99, 100]) if len(survey.latencies_ms) else None,
        "reasons": {} if survey.run is None else survey.run["reason"].value_counts().head(8).to_dict(),
    }


def _class_rows(survey: Survey) -> list[dict[str, Any]]:
    assert survey.run is not None
    run = survey.run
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
        for name, colour in class_colours(survey).items()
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


def _percent(share: float, sign: str = "") -> str:
    return f"{share:{sign}z.1%}".replace("-", "−") if math.isfinite(share) else _BLANK


def _time(seconds: float | None) -> str:
    if seconds is None or not math.isfinite(seconds):
        return _BLANK
    units = ((7200, 3600, "h"), (600, 60, "min"), (0.9995, 1, "s"), (0.9995e-3, 1e-3, "ms"))
    size, unit = next(((size, unit) for least, size, unit in units if seconds >= least), (1e-6, "µs"))
    return f"{_number(seconds / size)}\u00a0{unit}" if seconds else "0\u00a0s"
