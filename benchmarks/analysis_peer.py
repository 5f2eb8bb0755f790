"""Run by analysis.py inside a peer's environment: fit the levels of the blockades in an .npz, at its best setting."""

import json
import sys
import time

import numpy as np

TUNING_BLOCKADES = 60
PADDING = 200  # samples of open pore on each side, which poriscope wants


def ionique(pa, rate_hz, gain):
    from ionique.parsers import SpeedyStatSplit

    splitter = SpeedyStatSplit(rate_hz, min_width=30, window_width=10_000, min_gain_per_sample=gain)
    return lambda start, stop: len(splitter.parse(pa[start + 9 : stop - 9]))  # without its settling samples


def poriscope(pa, rate_hz, step_pa):
    from poriscope.plugins.eventfitters.CUSUM import CUSUM

    fitter = CUSUM()
    values = {"Step Size": step_pa, "Rise Time": 100.0, "Sensitivity": 1.0, "Max Sublevels": 0}
    fitter.settings = {name: {"Value": value} for name, value in values.items()}

    def count(start, stop):
        padded = pa[start - PADDING : stop + PADDING]
        try:
            return len(fitter._locate_sublevel_transitions(padded, rate_hz, PADDING, PADDING, 120.0, 2.7)) - 3
        except ValueError:
            return 0

    return count


def main(name, path):
    peer, choices = {"ionique": (ionique, (0.003, 0.005, 0.01, 0.02)), "poriscope": (poriscope, (10.0, 14.0, 20.0))}[
        name
    ]
    stored = np.load(path)
    pa, spans, truth = stored["pa"].astype(float), stored["spans"].tolist(), stored["levels"]

    def right(fitter, count=None):
        return np.mean(np.array([fitter(*span) for span in spans[:count]]) == truth[:count])

    fitters = [peer(pa, float(stored["rate_hz"]), choice) for choice in choices]
    best = max(fitters, key=lambda fitter: right(fitter, TUNING_BLOCKADES))
    began = time.process_time()
    print(json.dumps({"right": right(best), "seconds": time.process_time() - began}))


if __name__ == "__main__":
    main(*sys.argv[1:])
