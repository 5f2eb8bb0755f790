"""The small plots: histograms, the spectrum, counts and trends."""

from functools import partial

import numpy as np
import pyqtgraph as pg
from PyQt5.QtCore import QRectF
from PyQt5.QtGui import QColor

from poreloop.analysis.ticks import power_of_ten
from poreloop.dsp.spectrum import Spectrum, noise_spectrum
from poreloop.gui import statistics
from poreloop.gui.data.signal import Signal
from poreloop.gui.data.state import ViewState
from poreloop.gui.theme import ACCENT, GOOD, MUTED, translucent
from poreloop.gui.views.panel import Axis, Canvas, Layer, Panel
from poreloop.gui.wording import counted, duration, quantity

_FEWEST_FOR_SPECTRUM = 256


def _frequency(hz: float) -> str:
    return f"{hz / 1e6:g} MHz" if hz > 999_999 else f"{hz / 1e3:g} kHz" if hz > 999 else f"{hz:g} Hz"


def _bars(plot: pg.PlotItem, floor: float) -> pg.PlotCurveItem:
    curve = pg.PlotCurveItem(pen=pg.mkPen(ACCENT), brush=translucent(ACCENT, 70), fillLevel=floor)
    plot.addItem(curve)
    return curve


def _show_bars(curve: pg.PlotCurveItem, edges: np.ndarray, heights: np.ndarray) -> None:
    curve.setData(edges.repeat(2)[1:-1], heights.repeat(2))


class _OfSignalInView(Panel):
    period_s = 1.0

    def stamp(self) -> object:
        return self.state.stamp, self.state.signal, self.state.span


class HistogramView(_OfSignalInView):
    title = "All points"
    _FLOOR = -0.3  # so that a count of one shows on the logarithmic axis

    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        plot = self.add_plot(Axis("left", "Samples", log=power_of_ten), Axis("bottom", "Current (pA)"))
        self.curve = _bars(plot, self._FLOOR)

    def draw(self) -> None:
        start, stop = self.state.sampled_span
        self.compute(partial(statistics.all_points, self.state.signal, start, stop), partial(self._show, stop - start))

    def _show(self, samples: int, histogram: tuple[np.ndarray, np.ndarray]) -> None:
        edges, counts = histogram
        _show_bars(self.curve, edges, np.log10(np.maximum(counts, 10**self._FLOOR)))
        some = "" if counts.sum() == samples else f"{counts.sum():,} samples of "
        words = f"From {some}{duration(samples / self.state.signal.rate_hz)} in view"
        self.caption.set_lines(words if len(counts) else "No samples in view")


def _spectrum(signal: Signal, start: int, stop: int) -> tuple[Spectrum, int] | None:
    pa = statistics.known_tail(signal.read(start, stop))
    return (noise_spectrum(pa, signal.rate_hz), len(pa)) if len(pa) >= _FEWEST_FOR_SPECTRUM else None


class SpectrumView(_OfSignalInView):
    title = "Noise"

    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        plot = self.add_plot(Axis("left", "pA²/Hz", log=power_of_ten), Axis("bottom", "Frequency", log=_frequency))
        self.curve = plot.plot(pen=pg.mkPen(ACCENT), connect="finite")
        self.caption.set_lines("Working…")

    def draw(self) -> None:
        stretch = statistics.quietest_stretch(self.state.experiment, *self.state.sampled_span)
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


class CountsView(Panel):
    title = "Classes"

    def __init__(self, state: ViewState) -> None:
        super().__init__(state)
        self.counts: dict[str, int] = {}
        box = self.ci.addViewBox(row=1, col=0, enableMouse=False, enableMenu=False)
        self._layer = Layer(box, self._paint)

    def stamp(self) -> object:
        status = self.state.status
        return self.state.stamp, status and (
            status.summary.labels,
            status.summary.captures,
            status.keep,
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
        if (rest := total - sum(self.counts.values())) > 0:
            self.counts[""] = rest
        self.caption.set_lines(counted(total, "capture") + (", by first call" if state.colour_by == "label" else ""))
        self._layer.update()

    def _paint(self, canvas: Canvas) -> None:
        classes, kept = self.state.experiment.classes, self.state.status.keep if self.state.status else []
        shown = list(self.counts.items())[: max(int(canvas.height // 15), 1)]
        if not shown:
            return
        total, most = max(sum(self.counts.values()), 1), max(*self.counts.values(), 1)
        pitch = min(canvas.height / len(shown), 36)
        left = min(max(canvas.text_width(name or "no label") for name, _ in shown) + 12, canvas.width / 3)
        room = max(canvas.width - left - canvas.text_width(f"{most:,} (100%), kept") - 8, 10)
        for place, (name, count) in enumerate(shown):
            middle, length = (place + 0.5) * pitch, room * count / most
            bar = QRectF(left, middle - 0.33 * pitch, length, 0.66 * pitch)
            canvas.painter.fillRect(bar, QColor(classes.colours[classes.code(name)]))
            canvas.text(2, middle + 4, canvas.shortened(name or "no label", left - 8))
            words = f"{count:,} ({count / total:.0%}){', kept' if name in kept else ''}"
            canvas.text(left + length + 6, middle + 4, words, MUTED)


class TrendsView(Panel):
    title = "Trends"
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
        trends = statistics.trends(self.state.experiment)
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
    title = "Latency"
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
        self.caption.set_lines(f"Median {median} · 99% within {slow} · worst {worst}")
