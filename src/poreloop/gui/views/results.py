"""What programs have found: their measurements, and what they noted of each molecule."""

from collections import defaultdict
from functools import partial
from itertools import cycle

import numpy as np
import pyqtgraph as pg
from PyQt5.QtWidgets import QComboBox

from poreloop.analysis.ticks import power_of_ten
from poreloop.gui.data.state import ViewState
from poreloop.gui.theme import translucent
from poreloop.gui.views.panel import Axis, Canvas, Layer, Panel
from poreloop.gui.wording import clock, counted, frequency, quantity, title_of
from poreloop.palette import CLASS_COLOURS
from poreloop.records import Plot, Result

_MOST_MOLECULES = 20_000


def _offer(chooser: QComboBox, names: list[str]) -> None:
    if names != [chooser.itemText(place) for place in range(chooser.count())]:
        chosen = chooser.currentText()
        chooser.clear()
        chooser.addItems(names)
        chooser.setCurrentText(chosen)
    chooser.setVisible(len(names) > 1)


class _CurvesView(Panel):
    def __init__(self, state: ViewState, hint: str) -> None:
        super().__init__(state, caption_lines=2)
        self.chooser = self.add_chooser(hint)
        self.left, self.bottom = Axis("left"), Axis("bottom")
        self.plot = self.add_plot(self.left, self.bottom)
        self.legend: list[tuple[str, str]] = []
        self.rising = False
        self._layer = Layer(self.plot.vb, self._paint_legend)

    def clear_plot(self) -> None:
        self.plot.clear()
        self.legend = []
        self._layer.update()

    def _paint_legend(self, canvas: Canvas) -> None:
        canvas.legend(self.legend if len(self.legend) > 1 else [], on_left=self.rising)


class MeasurementView(_CurvesView):
    title = "Measurement"
    hint = "The latest I-V curve, noise spectrum or membrane test"

    def __init__(self, state: ViewState) -> None:
        super().__init__(state, "Which plot to show")
        self.shown: Plot | None = None
        self._newest: Result | None = None

    def _latest(self) -> list[Result]:
        return list(self.state.experiment.results.values())

    def stamp(self) -> object:
        return [(result.name, result.sample) for result in self._latest()], self.chooser.currentText()

    def draw(self) -> None:
        results = self._latest()
        plots = {
            _title(result, plot, place): (result, plot)
            for result in results
            for place, plot in enumerate(result.plots or [None])
        }
        _offer(self.chooser, list(plots))
        self.clear_plot()
        if not results:
            self.shown = None
            return self.caption.set_lines("Nothing has been measured")
        if (newest := max(results, key=lambda result: result.sample)) is not self._newest:
            self._newest = newest
            if plots[self.chooser.currentText()][0] is not newest:
                self.chooser.setCurrentText(next(name for name, (result, _) in plots.items() if result is newest))
        result, self.shown = plots[self.chooser.currentText()]
        self.caption.set_lines(f"{result.name}, at {clock(result.sample / self.state.experiment.rate_hz)}", result.text)
        if self.shown:
            self._draw_plot(self.shown)

    def _draw_plot(self, plot: Plot) -> None:
        in_hz = "Hz)" in plot.x_label
        self.bottom.retitle(plot.x_label, (frequency if in_hz else power_of_ten) if plot.log_x else None)
        self.left.retitle(plot.y_label, power_of_ten if plot.log_y else None)
        for curve, colour in zip(plot.curves, cycle(CLASS_COLOURS), strict=False):
            x, y = (np.array(values, float)[: min(len(curve.x), len(curve.y))] for values in (curve.x, curve.y))
            with np.errstate(divide="ignore", invalid="ignore"):
                x, y = np.log10(x) if plot.log_x else x, np.log10(y) if plot.log_y else y
            dots = {"symbol": "o", "symbolSize": 5, "symbolPen": None, "symbolBrush": colour}
            self.plot.plot(x, y, **({"pen": None, **dots} if curve.points else {"pen": colour, "connect": "finite"}))
            self.legend += [(curve.label, colour)] if curve.label else []
            self.rising = len(y) > 1 and y[-1] > y[0]
        self.plot.enableAutoRange()


def _title(result: Result, plot: Plot | None, place: int) -> str:
    detail = (plot and plot.title) or (f"plot {place + 1}" if place else "")
    return f"{result.name}: {detail}" if detail else result.name


def _columns(outcomes: np.ndarray) -> dict[str, np.ndarray]:
    """The numbers that were noted, by their title. Those that vary most come first: they are results, not settings."""
    noted: defaultdict[str, np.ndarray] = defaultdict(lambda: np.full(len(outcomes), np.nan))
    for row, outcome in enumerate(outcomes):
        for name, value in ((outcome and outcome.notes) or {}).items():
            if isinstance(value, int | float):
                noted[name][row] = value
    return {title_of(name): noted[name] for name in sorted(noted, key=lambda name: -len(np.unique(noted[name])))}


class ResultsView(_CurvesView):
    """A histogram of one quantity, split by the note that takes a few values, such as the rate of a ramp."""

    title = "Results"
    hint = "What the program finds for each molecule, such as the voltage at which it escaped"
    period_s = 1.0

    def __init__(self, state: ViewState) -> None:
        super().__init__(state, "Which quantity to show")
        self.values = np.empty(0)
        self.left.retitle("Molecules")
        self._chosen = ""
        self.chooser.textActivated.connect(partial(setattr, self, "_chosen"))

    def stamp(self) -> object:
        return self.state.stamp, self.chooser.currentText()

    def draw(self) -> None:
        events, rows = self.state.experiment.events, self.state.experiment.finished()[-_MOST_MOLECULES:]
        self.compute(partial(_columns, events["outcome"][rows]), self._show)

    def _show(self, columns: dict[str, np.ndarray]) -> None:
        _offer(self.chooser, sorted(columns))
        if columns and self._chosen not in columns:
            self.chooser.setCurrentText(next(iter(columns)))
        self.clear_plot()
        values = columns.pop(title := self.chooser.currentText(), np.empty(0))
        known = np.isfinite(values)
        self.values = values[known]
        if not known.any():
            return self.caption.set_lines("Nothing noted yet", "Programs such as ramp and hold put their results here.")
        kinds = ((name, np.unique(column[known & np.isfinite(column)])) for name, column in columns.items())
        by, levels = next(((name, each) for name, each in kinds if 1 < len(each) <= len(CLASS_COLOURS)), ("", []))
        groups = {f"{level:g}": values[known & (columns[by] == level)] for level in levels} or {"": self.values}
        edges = np.histogram_bin_edges(self.values, int(np.clip(np.sqrt(4 * known.sum()), 8, 50)))
        for (name, group), colour in zip(groups.items(), CLASS_COLOURS, strict=False):
            counts = np.histogram(group, edges)[0]
            steps = edges.repeat(2), np.r_[0, counts.repeat(2), 0]
            self.plot.addItem(pg.PlotCurveItem(*steps, pen=colour, brush=translucent(colour, 50), fillLevel=0))
            self.legend.append((name, colour))
        self.bottom.retitle(title)
        median = quantity(float(np.median(self.values)), "", ".4g")
        self.caption.set_lines(f"{counted(len(self.values), 'molecule')}, median {median}", by and f"Colours: {by}")
