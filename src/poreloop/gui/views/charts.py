"""The small plots: histograms, the spectrum, counts and trends."""

from functools import partial

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QRectF
from PyQt5.QtGui import QColor

from poreloop.analysis.ticks import power_of_ten
from poreloop.dsp.histogram import all_points, log_bins
from poreloop.dsp.spectrum import Spectrum, noise_spectrum
from poreloop.gui.data.signal import Signal, sampled
from poreloop.gui.data.state import ViewState
from poreloop.gui.data.trends import History, Trends
from poreloop.gui.theme import ACCENT, GOOD, MUTED, SECOND_PORE, translucent
from poreloop.gui.views.panel import Axis, Canvas, Layer, Panel
from poreloop.gui.wording import counted, duration, frequency, quantity

_FEWEST_FOR_SPECTRUM, _MOST_FOR_SPECTRUM = 256, 1 << 19


def _bars(plot: pg.PlotItem, floor: float, colour: str = ACCENT) -> pg.PlotCurveItem:
    curve = pg.PlotCurveItem(pen=pg.mkPen(colour), brush=translucent(colour, 70), fillLevel=floor)
    plot.addItem(curve)
    return curve


def _show_bars(curve: pg.PlotCurveItem, edges: np.ndarray, heights: np.ndarray) -> None:
    curve.setData(edges.repeat(2)[1:-1], heights.repeat(2))


class _OfSignalInView(Panel):
    period_s = 1.0

    def stamp(self) -> object:
        return self.state.stamp, self.state.signal, self.state.span, self.state.cutoff_hz


class HistogramView(_OfSignalInView):
    title = "All points"
    hint = "The histogram of the current in view, through the display's filter"
    _FLOOR = -0.3  # so that a count of one shows on the logarithmic axis

    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        plot = self.add_plot(Axis("left", "Samples", log=power_of_ten), Axis("bottom", "Current (pA)"))
        self.curve = _bars(plot, self._FLOOR)

    def draw(self) -> None:
        start, stop = self.state.sampled_span
        signal = self.state.displayed
        self.compute(lambda: all_points(sampled(signal, start, stop)), partial(self._show, stop - start))

    def _show(self, samples: int, histogram: tuple[np.ndarray, np.ndarray]) -> None:
        edges, counts = histogram
        _show_bars(self.curve, edges, np.log10(np.maximum(counts, 10**self._FLOOR)))
        some = "" if counts.sum() == samples else f"{counts.sum():,} samples of "
        words = f"From {some}{duration(samples / self.state.signal.rate_hz)} in view"
        self.caption.set_lines(words if len(counts) else "No samples in view")


def _spectrum(signal: Signal, start: int, stop: int) -> tuple[Spectrum, int] | None:
    """Of the last run of samples that are all at hand."""
    pa = signal.read(max(start, stop - _MOST_FOR_SPECTRUM), stop)
    known = np.flatnonzero(np.isfinite(pa))
    pa = pa[known[np.flatnonzero(np.diff(known, prepend=-2) > 1).max(initial=0) :]]
    return (noise_spectrum(pa, signal.rate_hz), len(pa)) if len(pa) >= _FEWEST_FOR_SPECTRUM else None


class SpectrumView(_OfSignalInView):
    title = "Noise"
    hint = "The spectrum of the longest stretch in view that has no event"

    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        plot = self.add_plot(Axis("left", "pA²/Hz", log=power_of_ten), Axis("bottom", "Frequency", log=frequency))
        self.curve = plot.plot(pen=pg.mkPen(ACCENT), connect="finite")
        self.caption.set_lines("Working…")

    def draw(self) -> None:
        stretch = self.state.experiment.open_stretch(*self.state.sampled_span)
        self.compute(partial(_spectrum, self.state.signal, *stretch), self._show)

    def _show(self, result: tuple[Spectrum, int] | None) -> None:
        if result is None:
            self.curve.setData([], [])
            return self.caption.set_lines("No stretch in view is long enough and free of events")
        spectrum, samples = result
        with np.errstate(divide="ignore"):
            self.curve.setData(*np.log10(spectrum.in_bands()))
        length = duration(samples / self.state.signal.rate_hz)
        self.caption.set_lines(f"{spectrum.rms_pa[-1]:.2f} pA rms, over {length} between events")


class DwellView(Panel):
    title = "Dwell"
    hint = "How long the molecules stayed, by class. An ejected one's dwell ends at its pulse"
    period_s = 1.0

    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        self.plot = self.add_plot(Axis("left", "Events"), Axis("bottom", "Dwell", log=duration))
        self.heights: dict[str, np.ndarray] = {}
        self._layer = Layer(self.plot.vb, lambda canvas: canvas.legend(self._legend))
        self._legend: list[tuple[str, str]] = []

    def stamp(self) -> object:
        return self.state.stamp, self.state.selected.tobytes()

    def draw(self) -> None:
        state, experiment = self.state, self.state.experiment
        rows = state.selected if len(state.selected) else experiment.finished()
        rows = rows[~np.isin(rows, experiment.with_second_pore(), kind="table")]
        dwell_s = (experiment.events["stop"][rows] - experiment.events["sample"][rows]) / experiment.rate_hz
        self.compute(partial(_dwells, dwell_s, state.class_codes[rows], experiment.rate_hz), self._show)

    def _show(self, result: tuple[np.ndarray, dict[int, np.ndarray], str]) -> None:
        edges, heights, words = result
        classes = self.state.experiment.classes
        self.plot.clear()
        heights = {code: one for code, one in heights.items() if code < len(classes.names)}  # a new run has others
        self.heights = {classes.names[code]: one for code, one in heights.items()}
        for code, one in heights.items():
            _show_bars(_bars(self.plot, 0, classes.colours[code] if any(heights) else ACCENT), np.log10(edges), one)
        self._legend = [(classes.names[code] or "no label", classes.colours[code]) for code in heights if any(heights)]
        self._layer.update()
        self.caption.set_lines(words + (", of those selected" if len(self.state.selected) else ""))


def _dwells(dwell_s: np.ndarray, codes: np.ndarray, rate_hz: float) -> tuple[np.ndarray, dict[int, np.ndarray], str]:
    if not len(dwell_s):
        return np.ones(1), {}, "No events yet"
    edges, weights = log_bins(dwell_s, rate_hz, int(np.clip(2 * np.sqrt(len(dwell_s)), 10, 60)))
    heights = {code: np.histogram(dwell_s[codes == code], edges)[0] * weights for code in np.unique(codes).tolist()}
    return edges, heights, f"{counted(len(dwell_s), 'event')}, median {duration(float(np.median(dwell_s)))}"


class CountsView(Panel):
    title = "Classes"
    hint = "How many molecules of each class there have been"

    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        self.counts: dict[str, int] = {}
        self.doubtful = 0  # counted apart, as a second pore was open
        box = self.ci.addViewBox(row=1, col=0, enableMouse=False, enableMenu=False)
        self._layer = Layer(box, self._paint)

    def stamp(self) -> object:
        status = self.state.status
        return self.state.stamp, status and (
            status.summary.labels,
            status.summary.captures,
            status.keep,
            status.program and status.program.name,
            status.classes,
        )

    def draw(self) -> None:
        state, experiment = self.state, self.state.experiment
        if state.status:  # the daemon's totals reach back to before this monitor joined
            total = state.status.summary.captures
            self.counts = dict.fromkeys(state.status.classes, 0) | state.status.summary.labels
        else:
            counts = np.bincount(state.class_codes[experiment.finished()]).tolist()
            total = sum(counts)
            self.counts = {name: n for name, n in zip(experiment.classes.names, counts, strict=False) if name and n}
        doubtful = state.class_codes[experiment.with_second_pore()]
        self.doubtful, total = len(doubtful), max(total - len(doubtful), 0)
        for name, count in zip(experiment.classes.names, np.bincount(doubtful).tolist(), strict=False):
            if name in self.counts:
                self.counts[name] = max(self.counts[name] - count, 0)
        by_model = state.colour_by == "label" and bool(self.counts)
        if (rest := total - sum(self.counts.values())) > 0:
            self.counts[""] = rest
        self.caption.set_lines(counted(total, "capture") + (", as the model first labelled them" if by_model else ""))
        self._layer.update()

    def _paint(self, canvas: Canvas) -> None:
        classes, status = self.state.experiment.classes, self.state.status
        kept = status.keep if status and status.program and status.program.name == "sort" else []
        labelled = max(sum(self.counts.values()) - self.counts.get("", 0), 1)
        shown = [
            (name or "no label", count, classes.colour(name), f" ({count / labelled:.0%})" if name else "")
            for name, count in self.counts.items()
        ]
        shown += [("second pore", self.doubtful, SECOND_PORE, ", left out")] if self.doubtful else []
        if not (shown := shown[: max(int(canvas.height // 15), 1)]):
            return
        most = max(*self.counts.values(), self.doubtful, 1)
        pitch = min(canvas.height / len(shown), 36)
        left = min(max(canvas.text_width(name) for name, *_ in shown) + 12, canvas.width / 3)
        room = max(canvas.width - left - canvas.text_width(f"{most:,} (100%), kept") - 8, 10)
        for place, (name, count, colour, share) in enumerate(shown):
            middle, length = (place + 0.5) * pitch, room * count / most
            bar = QRectF(left, middle - 0.33 * pitch, length, 0.66 * pitch)
            canvas.painter.fillRect(bar, QColor(colour))
            canvas.text(2, middle + 4, canvas.shortened(name, left - 8))
            words = f"{count:,}{share}{', kept' if name in kept else ''}"
            canvas.text(left + length + 6, middle + 4, words, MUTED)


class TrendsView(Panel):
    title = "Trends"
    hint = "Capture rate against time. Enrichment is how much more of the pore's time the kept molecules get"
    period_s = 1.0

    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        upper = self.add_plot(Axis("left", "Captures/s"), Axis("bottom", unit="s"))
        lower = self.add_plot(Axis("left", "Enrichment"), Axis("bottom", unit="s"))
        self._plots = upper, lower
        self._split(with_enrichment=False)
        self.rate = upper.plot(pen=pg.mkPen(ACCENT, width=2), connect="finite", antialias=True)
        self.enrichment = lower.plot(pen=pg.mkPen(GOOD, width=2), connect="finite", antialias=True)

    def stamp(self) -> object:
        return self.state.stamp, self.state.experiment.signal.end

    def draw(self) -> None:
        experiment = self.state.experiment
        self.period_s = max(1.0, (len(experiment.events) + len(experiment.voltages)) / 20_000)
        self.compute(History(experiment).trends, self._show)

    def _show(self, trends: Trends | None) -> None:
        if trends is None:
            self.rate.setData([], [])
            self.enrichment.setData([], [])
            return self.caption.set_lines("Too few captures yet")
        self._split(bool(np.isfinite(trends.enrichment).any()))
        series = trends.capture_rate_hz, trends.enrichment
        for plot, curve, values in zip(self._plots, (self.rate, self.enrichment), series, strict=True):
            curve.setData(*((trends.time_s, values) if np.isfinite(values).any() else ([], [])))
            top = 1.15 * float(np.nan_to_num(values).max()) or 1.0
            plot.setRange(xRange=trends.time_s[[0, -1]].tolist(), yRange=(0, top), padding=0.02)
        words = f"Per second of open pore, over {duration(trends.window_s)}"
        if self.state.status:
            summary = self.state.status.summary
            rate, enrichment = quantity(summary.capture_rate_hz, "", ".3g"), quantity(summary.enrichment, "", ".2f")
            words = f"Whole run: {rate}/s of open pore; enrichment {enrichment}"
        self.caption.set_lines(words)

    def _split(self, with_enrichment: bool) -> None:
        """Where nothing is kept, the rate has the whole panel."""
        upper, lower = self._plots
        if lower.isVisible() != with_enrichment:
            lower.setVisible(with_enrichment)
            lower.setMaximumHeight(10_000 if with_enrichment else 0)
            upper.showAxis("bottom", not with_enrichment)


class LatencyView(Panel):
    title = "Delay"
    hint = "How long it takes from the sample that decides an ejection to its pulse"
    period_s = 1.0

    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        bottom = Axis("bottom", "From the deciding sample to the pulse", log=duration)
        self.curve = _bars(self.add_plot(Axis("left", "Ejections"), bottom), 0)

    def draw(self) -> None:
        latency_ms = self.state.experiment.events["latency_ms"]
        latency_ms = np.maximum(latency_ms[np.isfinite(latency_ms)], 1e-3)
        if not len(latency_ms):
            self.curve.setData([], [])
            return self.caption.set_lines("No ejection has been timed")
        logs = np.log10(latency_ms / 1000)
        counts, edges = np.histogram(logs, 60, (np.floor(logs.min()), np.floor(logs.max()) + 1))
        _show_bars(self.curve, edges, counts)
        median, slow, worst = (duration(ms / 1000) for ms in np.percentile(latency_ms, [50, 99, 100]))
        card_ms = self.state.status and self.state.status.summary.card_delay_ms
        card = f". The card adds {duration(card_ms / 1000)}" if card_ms else ""
        self.caption.set_lines(f"Median {median} · 99% within {slow} · worst {worst}{card}")
