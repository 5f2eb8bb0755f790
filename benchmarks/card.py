"""The NI driver on the stand-in card: what each output costs, and what a card's delay does to sorting."""

import argparse
import itertools
import os
import time
from contextlib import closing

import numpy as np
import pandas as pd
from live import StandInCard, daemon, fresh_folder, sorting, table
from standin.card import INSTANT
from standin.library import plug_in

from poreloop.drivers.rig import Pulse
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import SimSettings

REPEATS = 40
PULSE = Pulse(-120.0, 0.005)


def outputs(seconds):
    """The instant card leaves the cost of poreloop, nidaqmx and the stand-in's own Python."""

    def call_ms(spec, before, output, repeats):
        card = StandInCard.create(fresh_folder() / "card", pore=SimSettings(capture_rate_hz=0), **spec)
        plug_in(card.folder)
        costs_s = []
        for _ in range(REPEATS // repeats):
            with closing(open_rig(card.settings())) as rig:
                rig.start()
                rig.load_pulse(PULSE)
                for _ in range(repeats):
                    rig.set_bias(120.0)
                    for _ in range(10):
                        rig.read(250)
                    before(rig)
                    began_s = time.perf_counter()
                    output(rig)
                    costs_s.append(time.perf_counter() - began_s)
        return float(np.median(costs_s) * 1000)

    def idle(rig):
        pass

    def step(rig):
        rig.set_bias(40.0)

    def ramp(duration_s):
        return lambda rig: rig.ramp(180.0, duration_s)

    def into_a_pulse(rig):
        rig.eject()
        time.sleep(0.002)

    cases = [
        ("a step", idle, step, REPEATS),
        ("a pulse", idle, lambda rig: rig.eject(), REPEATS),
        ("a ramp of 14 ms", idle, ramp(0.014), REPEATS),
        ("a ramp of 280 ms, the first time", idle, ramp(0.28), 1),
        ("a ramp of 280 ms, later", idle, ramp(0.28), REPEATS),
        ("a step that cuts that ramp short", ramp(0.28), step, REPEATS),
        ("a step that cuts a ramp of 10 s short", ramp(10.0), step, REPEATS),
        ("a step 2 ms into a pulse of 5 ms", into_a_pulse, step, REPEATS),
    ]
    rows = ((name, call_ms({}, *case), call_ms(INSTANT, *case)) for name, *case in cases)
    table(["output", "median call on the slow card, ms", "on an instant card, ms"], rows)


def delays(seconds):
    """A daemon sorts two species. Half-way, the card overflows and is started again."""

    def row(name, spec):
        pore = SimSettings(capture_rate_hz=20, mixture={"9GC": 1, "9TA": 1})
        card = StandInCard.create(fresh_folder() / "card", pore=pore, **spec)
        settings = sorting("early", card.settings_text() + '[limits]\nhang_after = "5s"\n', hold="100ms")
        with daemon(fresh_folder(), settings, env=os.environ | card.environment()) as run:
            run.play(seconds / 2)
            card.panel.overflow = True
            run.play(seconds / 2)
            run.client.stop()
            run.end()
        summary, events = run.summary, pd.read_csv(run.out / "events.csv")
        rejected = events[events.decision == "eject"]
        halves = (half.action.eq("eject") for _, half in rejected.groupby(rejected.start_s > seconds / 2))
        history = [next(same) for _, same in itertools.groupby(card.history(), lambda point: point[1])]
        pulses_ms = [(end - at) * 1000 for (at, mv), (end, _) in itertools.pairwise(history) if mv == -120]
        return (
            name,
            *(f"{pulsed.sum()} of {len(pulsed)}" for pulsed in halves),
            summary["latency_ms"]["p50"],
            summary["card_delay_ms"] or 0.0,
            max(pulses_ms),
        )

    cases = [("instant", INSTANT), *((f"{ms} ms late", {"delivery_delay_s": ms / 1000}) for ms in (2, 4, 8, 16))]
    header = ["card", "rejected molecules pulsed", "after the overflow", "median latency, ms", "card's delay found, ms"]
    table([*header, "longest 5 ms pulse"], (row(*case) for case in cases))


PARTS = {part.__name__: part for part in (outputs, delays)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"some of: {', '.join(PARTS)}; by default all")
    parser.add_argument("--seconds", type=float, default=30, help="of real time for each row")
    arguments = parser.parse_args()
    for name in arguments.parts or PARTS:
        PARTS[name](arguments.seconds)
