"""Run by peers.py inside one tool's environment: do a job at each of the tool's settings, and print the outcomes.

Each tool is a function that imports what it needs and returns `work(trace, setting, table)`. That finds the events'
spans and, if `table` is a path, also fits their sub-levels and writes both tables beside it.
"""

import json
import os
import sys
import time
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np

SETTLING = 9  # samples, at 10 kHz and 250 kHz


def write_tables(path, spans, levels):
    np.savetxt(path, spans, "%d", ",")
    np.savetxt(path.with_suffix(".levels.csv"), levels, "%g", ",")


def poreloop():
    import poreloop
    from poreloop.analysis.events import find_events
    from poreloop.cli import main

    def work(trace, _, table):
        if table:
            levels = table.with_suffix(".levels.csv")
            options = ["--rate", trace.rate_hz, "--dtype", "float32", "--out", table, "--levels", levels]
            try:
                main(["detect", trace.path, *map(str, options)])
            except SystemExit as stop:
                if stop.code:
                    raise
            return []
        rows = find_events(poreloop.open(trace.path, rate_hz=trace.rate_hz, dtype="float32"))
        return np.column_stack([rows["start"], rows["stop"]])

    return work


def poreloop_detect():
    """Beyond finding events, this fits their levels and builds the whole table."""
    import poreloop

    def work(trace, *_):
        events = poreloop.detect(poreloop.open(trace.path, rate_hz=trace.rate_hz, dtype="float32"))
        return np.column_stack([events.start_s, events.start_s + events.dwell_s]) * trace.rate_hz

    return work


def poriscope():
    from poriscope.plugins.datareaders.SingleBinaryDecoder import SingleBinaryDecoder
    from poriscope.plugins.eventfinders.BoundedBlockageFinder import BoundedBlockageFinder
    from poriscope.plugins.eventfinders.ClassicBlockageFinder import ClassicBlockageFinder
    from poriscope.plugins.eventfitters.CUSUM import CUSUM

    def set_up(plugin, values):
        settings = plugin.get_empty_settings(standalone=True)
        for name, value in values.items():
            settings[name]["Value"] = value
        plugin.apply_settings(settings)
        return plugin

    def work(trace, setting, table):
        share, bounded = setting
        values = {"Input File": trace.path, "Sampling Rate": float(trace.rate_hz), "Data Bytes": 4}
        reader = set_up(SingleBinaryDecoder(), values)
        values = {"MetaReader": reader, "Threshold": share * trace.open_pa}
        if bounded:
            values |= {"Min Baseline": (1 - bounded) * trace.open_pa, "Max Baseline": 1.17 * trace.open_pa}
        finder = set_up(BoundedBlockageFinder() if bounded else ClassicBlockageFinder(), values)
        for _ in finder.find_events(0, [(0, 0)], 1.0):
            pass
        spans = list(zip(*(by_channel.get(0, []) for by_channel in finder.get_event_indices()), strict=True))
        if table:
            # Its fitter is called directly, which spares it the event database that its own pipeline goes through.
            fitter, pa, padding, levels = CUSUM(), np.memmap(trace.path, "<f4", "r"), 100, []
            values = {"Step Size": 14.0, "Rise Time": 100.0, "Sensitivity": 1.0, "Max Sublevels": 0}
            fitter.settings = {name: {"Value": value} for name, value in values.items()}
            for event, (start, stop) in enumerate(spans):
                padded = np.array(pa[max(start - padding, 0) : stop + padding], float)
                try:
                    edges = fitter._locate_sublevel_transitions(
                        padded, trace.rate_hz, padding, padding, trace.open_pa, 2.7
                    )
                except ValueError:
                    continue
                levels += [(event, a, b, padded[a:b].mean()) for a, b in pairwise(edges[1:-1])]
            write_tables(table, spans, levels)
        return spans

    return work


def ionique():
    from ionique.parsers import AutoSquareParser, SpeedyStatSplit

    def work(trace, share, table):
        pa = np.fromfile(trace.path, "<f4")
        parser = AutoSquareParser(threshold_baseline=1 - share, expected_conductance=trace.open_pa / 0.12)
        spans = [(start, stop) for start, stop, _ in parser.parse(pa, trace.rate_hz, 0.12)]
        if table:
            splitter = SpeedyStatSplit(trace.rate_hz, min_width=30, window_width=10_000, min_gain_per_sample=0.01)
            levels = []
            for event, (start, stop) in enumerate(spans):
                inside = pa[start + SETTLING : stop - SETTLING].astype(float)
                if len(inside):
                    levels += [(event, a, b, inside[a:b].mean()) for a, b, *_ in splitter.parse(inside)]
            write_tables(table, spans, levels)
        return spans

    return work


def nanotrace():
    from nanotrace.stages import as_ires, size, threshold

    def work(trace, share, _):
        pa = np.fromfile(trace.path, "<f4")
        pieces = [(np.arange(len(pa)) / trace.rate_hz, pa)]
        for stage in (as_ires(), threshold(hi=1 - share), size(min=trace.least_samples)):
            pieces = [piece for times, current in pieces for piece in stage(times, current)]
        return [(start := round(times[0] * trace.rate_hz), start + len(current)) for times, current in pieces]

    return work


def nano_ext():
    from nano_ext import DetectionConfig, SignalData, run_pipeline

    def work(trace, window_s, _):
        signal = SignalData(np.fromfile(trace.path, "<f4"), trace.rate_hz)
        settings = DetectionConfig(
            apply_filter=False,
            pre_applied_filter_cutoff=trace.filter_hz,
            baseline_window_sec=window_s,
            min_event_duration_sec=trace.least_samples / trace.rate_hz,
        )
        return [(event.start_idx, event.end_idx) for event in run_pipeline(signal, settings, False).events]

    return work


SHARES = (0.08, 0.1, 0.125, 0.16, 0.28)  # thresholds, as a share of the open current
TOOLS = {
    "poreloop": (poreloop, [None]),
    "poreloop.detect": (poreloop_detect, [None]),
    "poriscope": (poriscope, [(share, bounded) for share in SHARES for bounded in (0, 0.17, 0.3)]),
    "ionique": (ionique, SHARES),
    "nanotrace": (nanotrace, SHARES),
    "nano-ext": (nano_ext, [1.0, 5.0]),
}


def peak_mb():
    # getrusage would count the memory of the process that started this one.
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def main(job):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    load, settings = TOOLS[job.tool]
    work, table = load(), job.table and Path(job.table)
    settings = settings if job.setting is None else [settings[job.setting]] * job.repeats
    if job.setting is not None:  # lazy imports and compiled code are loaded before the clock starts
        work(SimpleNamespace(**job.trace | {"path": job.warm_up}), settings[0], table)
    outcomes = []
    for setting in settings:
        began = time.process_time()
        spans = work(SimpleNamespace(**job.trace), setting, table)
        outcomes.append({"seconds": time.process_time() - began, "spans": np.asarray(spans, int).tolist()})
    Path(job.answer).write_text(json.dumps({"outcomes": outcomes, "peak_mb": peak_mb()}))


if __name__ == "__main__":
    main(SimpleNamespace(**json.loads(sys.argv[1])))
