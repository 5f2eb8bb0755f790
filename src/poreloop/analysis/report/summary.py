"""All that a report says of one recording, from one pass. It is small, and can come from another machine."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pandas as pd

from poreloop.analysis.captures import (
    UNKNOWN_MV,
    capture_voltage,
    covered,
    open_samples,
    open_stretches,
    presence_s,
    voltage_key,
)
from poreloop.analysis.choice import EVERY_EVENT, EventChoice
from poreloop.analysis.events import prepared, scan
from poreloop.analysis.levels.fit import fit_events
from poreloop.analysis.levels.kernels import Response
from poreloop.analysis.levels.response import response_of
from poreloop.analysis.report.experiments import ramp_escapes
from poreloop.analysis.report.health import Health
from poreloop.analysis.report.noise import LEAST_SAMPLES, OpenNoise, open_noise
from poreloop.analysis.report.statistics import Estimate, capture_rate
from poreloop.analysis.tables.events import Found, batches, measure
from poreloop.analysis.tables.runs import run_table
from poreloop.analysis.tables.writing import joined
from poreloop.analysis.voltage_parts import voltage_course
from poreloop.engine.detector import ENDS, ROW, Detector
from poreloop.recordings.recording import Recording
from poreloop.records import Action, Alarm, Gap, Note, ProgramStart, Result, VoltageChange

EXAMPLES = 8
_EXAMPLE_SAMPLES = 25_000


class Example(NamedTuple):
    """One event's signal, or its beginning."""

    row: int
    times_s: np.ndarray  # from the event's start, as are the levels' edges
    pa: np.ndarray
    level_edges_s: np.ndarray
    level_pa: np.ndarray


class Series(NamedTuple):
    """For each column of the charts against time, at the capture voltage."""

    open_pa: np.ndarray  # NaN where the pore was never open, as is the noise
    noise_pa: np.ndarray
    open_s: np.ndarray
    blocked_s: np.ndarray
    clogged_s: np.ndarray


class Rate(NamedTuple):
    captures: int
    open_s: float

    @property
    def per_s(self) -> Estimate:
        return capture_rate(self.captures, self.open_s)


@dataclass
class Summary:
    """Voltages are those of `captures.voltage_key`. Where the file gives none, they have the open current's sign."""

    path: Path
    channel: str | None
    rate_hz: float
    duration_s: float
    events: pd.DataFrame  # as from `detect`, with each event's `voltage` and, for a run, its `label`
    run: pd.DataFrame | None
    voltage: float  # the capture voltage
    rates: dict[float, Rate]  # by voltage, the capture voltage first
    escapes: pd.DataFrame  # on ramps
    edges_s: np.ndarray  # of the columns of the envelope and the series
    envelope_pa: tuple[np.ndarray, np.ndarray]
    open_range_pa: tuple[float, float] | None  # over all voltages
    series: Series
    all_points: np.ndarray | None
    noise: OpenNoise | str  # or why there is no spectrum
    rise_s: float | None
    examples: list[Example]
    lost_samples: int
    latencies_ms: np.ndarray
    remarks: list[tuple[float, str, str]]  # the time, kind and text of each note, alarm, gap, program and result
    results: list[Result]  # the latest of each measurement
    notes: list[str]
    settings: dict[str, Any]


def summarise(
    original: Recording, *, choice: EventChoice = EVERY_EVENT, examples: bool = True, **detection: Any
) -> Summary:
    recording, settings = prepared(original, **detection)
    rate_hz, detector, health = recording.rate_hz, Detector(recording.source, settings), Health(recording)
    found = list(scan(health.watch(detector), detector))
    health.conclude(detector)
    every = np.concatenate(found, dtype=ROW)
    kept = choice.select(recording, every)
    events = pd.DataFrame(joined(piece.events for piece in measure(recording, map(Found, batches(found)))))
    rows, events = every[kept], events[kept].reset_index(drop=True)
    events["voltage"] = np.where(np.isnan(rows["bias_mv"]), np.copysign(UNKNOWN_MV, rows["open_pa"]), rows["bias_mv"])
    events["voltage"] = voltage_key(events["voltage"].to_numpy())

    chosen = np.clip([0, recording.samples], (choice.start_s or 0) * rate_hz, (choice.stop_s or math.inf) * rate_hz)
    clogs, no_pore, voltages = every[every["end"] == ENDS.index("clog")], health.without_pore(), health.voltages()

    def seconds_without(spans: np.ndarray, edges: np.ndarray) -> dict[float, np.ndarray]:
        starts, stops = np.append(spans["start"], no_pore[:, 0]), np.append(spans["stop"], no_pore[:, 1])
        return {mv: samples / rate_hz for mv, samples in open_samples(starts, stops, voltages, edges).items()}

    open_s = {mv: float(seconds.sum()) for mv, seconds in seconds_without(every, chosen).items()}
    voltage = _capture_voltage(rows, events["voltage"].to_numpy(), open_s, rate_hz)
    captures = Counter(events["voltage"][events["end"] != "clog"])
    held, opened = (
        seconds_without(spans, health.edges).get(voltage, np.zeros(len(health.edges) - 1))
        for spans in (every[:0], every)
    )
    clogged = np.minimum(np.diff(covered(clogs["start"], clogs["stop"], health.edges)) / rate_hz, held - opened)
    run = run_table(original) if original.journal else None
    remarks, results, latencies_ms = _journalled(original)
    events["at_voltage"], events["label"] = events["voltage"] == voltage, _labels(events, run)
    response = response_of(recording, every) if len(every) else None
    currents = [stretch.open_pa for stretch in health.stretches if stretch.was_open]
    return Summary(
        path=original.path or Path("array"),
        channel=original.channel,
        rate_hz=rate_hz,
        duration_s=original.duration_s,
        events=events.drop(columns=["file", "channel"], errors="ignore"),
        run=None if run is None else run[choice.select(replace(original, left_out=Counter()), run)],
        voltage=voltage,
        rates={mv: Rate(captures[mv], open_s.get(mv, 0.0)) for mv in [voltage, *dict(captures.most_common())]},
        escapes=ramp_escapes(rows, voltage_course(recording), rate_hz),
        edges_s=health.edges / rate_hz,
        envelope_pa=(health.lowest_pa, health.highest_pa),
        open_range_pa=tuple(np.nanpercentile(currents, [1, 99])) if np.isfinite(currents).any() else None,
        series=Series(*health.open_pore(voltage), opened, held - opened - clogged, clogged),
        all_points=health.all_points.get(voltage),
        noise=_open_noise(recording, every, health, voltage),
        rise_s=response.rise / rate_hz if response else None,
        examples=_examples(recording, rows, events["at_voltage"].to_numpy(), response) if response and examples else [],
        lost_samples=sum(mark.lost for mark in original.marks if isinstance(mark, Gap)),
        latencies_ms=latencies_ms,
        remarks=remarks,
        results=results,
        notes=original.notes,
        settings={
            "file": _description(original),
            "detection": {**msgspec.structs.asdict(settings), "lowpass_hz": detection.get("lowpass_hz")},
            "recorded with": original.metadata,
        },
    )


def _capture_voltage(rows: np.ndarray, voltages: np.ndarray, open_s: dict[float, float], rate_hz: float) -> float:
    """Without a capture, it is that of the clogs, or else the one at which the pore was open for longest."""
    captured = rows["end"] != ENDS.index("clog")
    counted = captured if captured.any() else ~captured
    voltage = capture_voltage(presence_s(voltages[counted], rows["start"][counted], rows["stop"][counted], rate_hz))
    return max(open_s, key=open_s.__getitem__, default=UNKNOWN_MV) if voltage is None else voltage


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


def _journalled(recording: Recording) -> tuple[list[tuple[float, str, str]], list[Result], np.ndarray]:
    remarks, results, latencies_ms = [], {}, []
    for entry in recording.journal() if recording.journal else [*recording.marks, *recording.remarks]:
        time_s = entry.sample / recording.rate_hz
        if isinstance(entry, Note | Alarm):
            remarks.append((time_s, "note" if isinstance(entry, Note) else "alarm", entry.text))
        elif isinstance(entry, ProgramStart):
            parameters = ", ".join(f"{name} = {value}" for name, value in entry.parameters.items())
            remarks.append((time_s, "program", f"{entry.name}: {parameters}" if parameters else entry.name))
        elif isinstance(entry, Result):
            remarks.append((time_s, entry.name, entry.text))
            results[entry.name] = entry
        elif isinstance(entry, Gap) and entry.lost:
            remarks.append((time_s, "gap", f"{entry.lost:,} samples lost. {entry.cause}"))
        elif isinstance(entry, Action) and entry.latency_ms is not None:
            latencies_ms.append(entry.latency_ms)
    return sorted(remarks), list(results.values()), np.array(latencies_ms)


def _open_noise(recording: Recording, rows: np.ndarray, health: Health, voltage: float) -> OpenNoise | str:
    """At the capture voltage."""
    if not any(each.was_open and each.mv == voltage for each in health.stretches):
        return "The pore was never found open at the capture voltage, so there is no spectrum."
    seams = np.array([mark.sample for mark in recording.marks if isinstance(mark, VoltageChange | Gap)], np.int64)
    voltages, no_pore = health.voltages(), health.without_pore()
    seams = np.concatenate([seams, voltages.samples[1:][voltages.mv[1:] != voltages.mv[:-1]], no_pore.ravel()])
    stretches = open_stretches(rows["start"], rows["stop"], seams, 0, recording.samples)
    there = voltages.mv[np.searchsorted(voltages.samples, stretches[:, 0], "right") - 1] == voltage
    stretches = stretches[there & (np.searchsorted(no_pore.ravel(), stretches[:, 0], "right") % 2 == 0)]
    if np.diff(stretches).max(initial=0) < LEAST_SAMPLES:
        return "No stretch of open pore was long enough for a spectrum."
    return open_noise(recording, stretches) or "The open pore's current was constant or full of spikes: no spectrum."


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
