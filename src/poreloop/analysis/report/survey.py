"""All that a report says of one recording, from one pass. It is small, and can come from another machine."""

from collections import Counter
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd

from poreloop.analysis.choice import EVERY_EVENT, EventChoice
from poreloop.analysis.events import prepared, scan
from poreloop.analysis.levels.fit import fit_events
from poreloop.analysis.levels.kernels import Response
from poreloop.analysis.levels.response import response_of
from poreloop.analysis.report.health import Health, Series, Voltage
from poreloop.analysis.report.statistics import Estimate, capture_rate
from poreloop.analysis.tables.events import Found, batches, measure
from poreloop.analysis.tables.runs import run_table
from poreloop.analysis.tables.writing import joined
from poreloop.dsp.spectrum import Spectrum, noise_spectrum
from poreloop.engine.detector import ROW, Detector
from poreloop.recordings.recording import BLOCK_SAMPLES, Recording
from poreloop.records import Action, Alarm, Gap, Note, VoltageChange

EXAMPLES = 8
_EXAMPLE_SAMPLES = 25_000
_QUIET_STRETCHES = 32
_LEAST_QUIET_SAMPLES = 128


class Example(NamedTuple):
    """One event's signal, or its beginning."""

    row: int
    times_s: np.ndarray  # from the event's start, as are the levels' edges
    pa: np.ndarray
    level_edges_s: np.ndarray
    level_pa: np.ndarray


@dataclass
class Survey:
    path: Path
    rate_hz: float
    duration_s: float
    events: pd.DataFrame  # as from `detect`, with each event's `voltage` and, for a run, its `label`
    run: pd.DataFrame | None
    voltage: Voltage  # the capture voltage: the one with the most events
    rates: dict[Voltage, tuple[int, float, Estimate]]  # captures, seconds of open pore, and their ratio
    edges_s: np.ndarray  # of the columns of the envelope and the series
    envelope_pa: tuple[np.ndarray, np.ndarray]
    open_range_pa: tuple[float, float] | None  # over all voltages
    series: Series
    all_points: np.ndarray | None
    spectrum: Spectrum | None
    rise_s: float | None
    examples: list[Example]
    lost_samples: int
    latencies_ms: np.ndarray
    remarks: list[tuple[float, str, str]]  # the time, kind and text of each note, alarm and gap
    notes: list[str]
    settings: dict[str, Any]


def survey(
    original: Recording, *, choice: EventChoice = EVERY_EVENT, lowpass_hz: float | None = None, **changes: Any
) -> Survey:
    recording, settings = prepared(original, lowpass_hz=lowpass_hz, **changes)
    detector, health = Detector(recording.source, settings), Health(recording)
    found = list(scan(health.watch(recording, detector), detector))
    health.conclude(detector)
    events = pd.DataFrame(joined(piece.events for piece in measure(recording, map(Found, batches(found)))))
    all_rows = np.concatenate(found, dtype=ROW)
    kept = choice.select(recording, all_rows)
    rows, events = all_rows[kept], events[kept].reset_index(drop=True)
    voltages = list(map(Voltage.of, rows["bias_mv"].tolist(), rows["open_pa"].tolist()))
    captures, opened = Counter(compress(voltages, events["end"] != "clog")), health.open_samples()
    voltage = next(iter(dict((captures or Counter(voltages) or opened).most_common(1))), Voltage(None))
    events["at_voltage"] = np.array([each == voltage for each in voltages], bool)
    run = run_table(original) if original.journal else None
    events["label"] = _labels(events, run)
    series = health.series(voltage)
    response = response_of(recording, rows) if len(rows) else None
    currents = [stretch.open_pa for stretch in health.stretches if stretch.open_samples > 0]
    open_s = {each: opened[each] / recording.rate_hz for each, _ in captures.most_common() or [(voltage, 0)]}
    remarks, latencies_ms = _journalled(original)
    return Survey(
        path=original.path or Path("array"),
        rate_hz=recording.rate_hz,
        duration_s=original.duration_s,
        events=events.drop(columns="file"),
        run=run,
        voltage=voltage,
        rates={each: (captures[each], time, capture_rate(captures[each], time)) for each, time in open_s.items()},
        edges_s=health.edges / recording.rate_hz,
        envelope_pa=(health.lowest_pa, health.highest_pa),
        open_range_pa=tuple(np.nanpercentile(currents, [1, 99])) if np.isfinite(currents).any() else None,
        series=series,
        all_points=health.all_points.get(voltage),
        spectrum=_open_spectrum(recording, all_rows, health.edges, series),
        rise_s=response.rise / recording.rate_hz if response else None,
        examples=_examples(recording, rows, events["at_voltage"].to_numpy(), response) if response else [],
        lost_samples=sum(mark.lost for mark in original.marks if isinstance(mark, Gap)),
        latencies_ms=latencies_ms,
        remarks=remarks,
        notes=original.notes,
        settings={
            "file": _description(original),
            "detection": {**msgspec.structs.asdict(settings), "lowpass_hz": lowpass_hz},
            "recorded with": original.metadata,
        },
    )


def _description(recording: Recording) -> dict[str, Any]:
    source = recording.source
    return {
        "path": str(recording.path),
        "rate_hz": source.rate_hz,
        "samples": recording.samples,
        "sweeps": recording.sweeps,
        "dtype": source.dtype,
        "pa_per_unit": source.scaling.coefficients[1],
        "filter_hz": source.filter_hz,
    }


def _labels(events: pd.DataFrame, run: pd.DataFrame | None) -> np.ndarray:
    """The first call on the run's event that holds each event's middle: other settings give other edges."""
    labels = np.full(len(events), None)
    if run is not None and len(run):
        middles = (events["start_s"] + events["dwell_s"] / 2).to_numpy()
        near = run.iloc[np.maximum(np.searchsorted(run["start_s"], middles) - 1, 0)]
        holds = (near["start_s"] <= middles) & (middles <= near["start_s"] + near["dwell_s"])
        labels[holds] = near["label"][holds].to_numpy(object)
    return labels


def _journalled(recording: Recording) -> tuple[list[tuple[float, str, str]], np.ndarray]:
    remarks, latencies_ms = [], []
    for entry in recording.journal() if recording.journal else recording.marks:
        time_s = entry.sample / recording.rate_hz
        if isinstance(entry, Note | Alarm):
            remarks.append((time_s, "note" if isinstance(entry, Note) else "alarm", entry.text))
        elif isinstance(entry, Gap) and entry.lost:
            remarks.append((time_s, "gap", f"{entry.lost:,} samples lost. {entry.cause}"))
        elif isinstance(entry, Action) and entry.latency_ms is not None:
            latencies_ms.append(entry.latency_ms)
    return sorted(remarks), np.array(latencies_ms)


def _open_spectrum(recording: Recording, rows: np.ndarray, edges: np.ndarray, series: Series) -> Spectrum | None:
    """From the longest stretches of open pore at the capture voltage."""
    seams = np.array([mark.sample for mark in recording.marks if isinstance(mark, VoltageChange | Gap)], np.int64)
    starts = np.sort(np.concatenate([[0], rows["stop"], seams]))
    stops = np.sort(np.concatenate([rows["start"], seams, [recording.samples]]))
    margins = np.minimum((stops - starts) // 10, 4096)  # an edge's tail
    pieces = [
        (first, min(first + BLOCK_SAMPLES, stop))
        for start, stop in np.stack([starts + margins, stops - margins], 1)[np.argsort(starts - stops)[:1024]].tolist()
        for first in range(start, stop, BLOCK_SAMPLES)
    ]
    np.random.default_rng(0).shuffle(pieces)  # equally long ones then come from all over the recording
    quiet: list[np.ndarray] = []
    for start, stop in sorted(pieces, key=lambda piece: piece[0] - piece[1]):
        if stop - start < _LEAST_QUIET_SAMPLES or len(quiet) == _QUIET_STRETCHES:
            break
        column = np.searchsorted(edges, stop - 1, side="right") - 1
        open_pa, noise_pa = series.open_pa[column], series.noise_pa[column]
        if np.isfinite(open_pa):
            pa = recording.read(start, stop)
            if np.ptp(pa) and np.abs(pa - open_pa).max() < 8 * noise_pa:
                quiet.append(pa)
    if not quiet:
        return None
    segment = 1 << (len(quiet[len(quiet) // 2]).bit_length() - (1 if len(quiet) >= 8 else 4))
    quiet = [pa for pa in quiet if len(pa) >= segment]
    spectra = [noise_spectrum(pa, recording.rate_hz, segment) for pa in quiet]
    density = np.average([spectrum.density for spectrum in spectra], axis=0, weights=list(map(len, quiet)))
    return Spectrum(spectra[0].frequency_hz, density)


def _examples(recording: Recording, rows: np.ndarray, eligible: np.ndarray, response: Response) -> list[Example]:
    """Events spread evenly over the ranks of dwell, so that none is picked for its looks."""
    by_dwell = np.flatnonzero(eligible)[np.argsort((rows["stop"] - rows["start"])[eligible], kind="stable")]
    examples = []
    for rank in np.unique((np.arange(EXAMPLES) + 0.5) * len(by_dwell) // EXAMPLES).astype(int):
        row = rows[by_dwell[rank] :][:1].copy()
        start, stop = int(row["start"][0]), int(row["stop"][0])
        row["stop"] = shown = min(stop, start + _EXAMPLE_SAMPLES)
        margin = max((shown - start) // 6, round(4 * response.rise), 8)
        first = max(start - margin, 0)
        pa = recording.read(first, shown + margin * (shown == stop))
        levels = fit_events(recording, row, response).levels
        times_s = (np.arange(len(pa)) + first + 0.5 - start) / recording.rate_hz
        edges_s = (np.append(levels["start"], levels["stop"][-1]) - start) / recording.rate_hz
        examples.append(Example(int(by_dwell[rank]), times_s, pa, edges_s, levels["residual"] * row["open_pa"]))
    return examples
