"""One wanted molecule (9GC) in 70, in the loop on a simulated pore: how many are fully observed each minute?

Fully observed means kept until it leaves by itself or its 5 s hold ends. An hour holds too few wanted molecules to
count on, so the rate is also estimated as captures a minute ÷ 70 × the share of wanted molecules that a run on 9GC
alone fully observes. The limit is that of a perfect classifier with the same mean look and pulse.
"""

import argparse
import math
from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from live import Bench, model, table

from poreloop.daemon.settings import Ejection
from poreloop.drivers.settings import SimSettings
from poreloop.engine.policy import Rules
from poreloop.models.store import load_model
from poreloop.records import Action, Decision

SHARE, RATE_HZ = 1 / 70, 250_000
HOLD_S, STAY_S, PULSE_S, CAPTURES_PER_S = Rules().hold, 8.0, Ejection().duration, SimSettings().capture_rate_hz


class Outcome(NamedTuple):
    captures: int
    wanted: int
    observed: int
    wanted_s: float  # that wanted molecules spent in the pore
    mean_look_s: float
    shares: object  # as the run learnt them


def outcome(classifier, mixture, minutes, seed, shares=None):
    rules = Rules(keep=("9GC",) if classifier else None)
    bench = Bench(classifier, sim={"mixture": mixture, "capture_rate_hz": CAPTURES_PER_S}, rules=rules, seed=seed)
    adaptation = bench.loop.engine._adaptation
    if shares:  # the run on 9GC alone must go on treating it as rare
        adaptation._shares, shares.add = shares, lambda first, last: None
    visits = {}
    for _ in range(minutes):
        bench.play(60)
        visits |= {visit.start: visit for visit in bench.rig.truth}
    assert bench.state.armed, "an alarm disarmed the loop"
    end = bench.loop.engine.position
    pulses = [action.sample for action in bench.all(Action) if action.action != "none"]
    wanted = [visit for visit in visits.values() if visit.species == "9GC" and visit.stop <= end]
    cut_short = sum(
        (index := bisect_left(pulses, visit.start)) < len(pulses)
        and pulses[index] < min(visit.stop, visit.start + 0.99 * HOLD_S * RATE_HZ)
        for visit in wanted
    )
    looks = {one.capture: one.sample - one.capture for one in reversed(bench.all(Decision)) if one.label}
    wanted_s = sum(visit.stop - visit.start for visit in wanted) / RATE_HZ
    look_s, shares = np.mean([*looks.values()] or 0) / RATE_HZ, adaptation and adaptation._shares
    return Outcome(len(visits), len(wanted), len(wanted) - cut_short, wanted_s, look_s, shares)


def limit_per_minute(look_s):
    held_s = STAY_S * (1 - math.exp(-HOLD_S / STAY_S))
    return 60 * SHARE / (1 / CAPTURES_PER_S + PULSE_S + SHARE * held_s + (1 - SHARE) * look_s)


def row(method, others, minutes):
    classifier = load_model(model(method, ("9GC", *others))) if method != "none" else None
    mixed = outcome(classifier, {"9GC": SHARE} | dict.fromkeys(others, (1 - SHARE) / len(others)), minutes, 1)
    alone = outcome(classifier, {"9GC": 1}, minutes // 2, 2, mixed.shares)
    # The time that the unwanted took, and the time that the wanted would have taken had there been exactly 1 in 70.
    cycle_s = (60 * minutes - mixed.wanted_s) / mixed.captures + SHARE * alone.wanted_s / alone.wanted
    estimate = 60 / cycle_s * SHARE * alone.observed / alone.wanted
    measured = ", ".join(others), method, f"{mixed.observed} of {mixed.wanted}", mixed.observed / minutes, estimate
    if not classifier:
        return *measured, "", "", ""
    limit = limit_per_minute(mixed.mean_look_s)
    return *measured, 1000 * mixed.mean_look_s, limit, f"{estimate / limit:.0%}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=int, default=60, help="of simulated time for each row")
    minutes = parser.parse_args().minutes
    header = ["among", "rule", "observed", "a minute", "estimated", "mean look, ms", "limit", "of the limit"]
    backgrounds = [("9TA",), ("9TA", "9AT", "9CG", "8GC")]
    table(header, (row(method, others, minutes) for others in backgrounds for method in ("none", "paper", "early")))
