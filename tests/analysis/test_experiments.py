from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from poreloop.analysis.report.experiments import (
    enrichment,
    escape_voltages,
    fit_escapes,
    ramp_escapes,
    recapture_chances,
)
from poreloop.analysis.voltage_parts import voltage_course
from poreloop.engine.detector import ENDS, ROW
from poreloop.recordings.formats import array_recording
from poreloop.records import VoltageChange


def ramped(seed, sign=1):
    """Molecules that are held at 20 mV and ramped to 150, with Vβ = 22 mV and τ₀ = 2 s. Samples are 10 µs."""
    rng, rows, marks = np.random.default_rng(seed), np.zeros(300, ROW), []
    for index, v_per_s in enumerate([0.5, 2.0, 10.0] * 100):
        start, samples = index * 30_000, round(13_000 / v_per_s)
        mv = 22 * np.log(np.exp(20 / 22) + rng.exponential() * v_per_s * 1000 * 2.0 / 22)
        left = start + 200 + round(min(mv - 20, 130) * 100 / v_per_s) + 50 * (mv >= 150)
        rows[["start", "stop", "end"]][index] = start, left, ENDS.index("natural" if mv < 150 else "ejected")
        marks += [VoltageChange(start + 100, sign * 20.0), VoltageChange(start + 200, sign * 150.0, 0, False, samples)]
        marks.append(VoltageChange(left + 10, sign * 120.0))
    return ramp_escapes(rows, voltage_course(replace(array_recording([0.0], 1e5), marks=marks)), 1e5)


@pytest.mark.parametrize("sign", [1, -1])
def test_escape_voltages_allow_for_molecules_that_outlast_the_ramp(sign):
    escapes = ramped(0, sign)
    rates = np.array([0.5, 2, 10])
    expected = 22 * np.log(np.exp(20 / 22) + np.log(2) * rates * 1000 * 2.0 / 22)
    found = escape_voltages(escapes)
    assert [row[:2] for row in found] == [(rate, 100) for rate in rates] and found[-1][2] < 80
    assert [row[-1].value for row in found] == pytest.approx(expected, abs=7)
    fitted = [fit_escapes(ramped(seed, sign)).median_mv(rates, 20) for seed in range(30)]
    assert np.mean(fitted, 0) == pytest.approx(expected, abs=1)
    assert fit_escapes(escapes[:9]) is None


def test_the_fits_intervals_cover_the_truth():
    fits = np.array([fit_escapes(ramped(seed)) for seed in range(60)])
    covered = (fits[..., 1] < [22, 2.0]) & (fits[..., 2] > [22, 2.0])
    assert (covered.mean(0) >= 0.88).all() and (fits[:, 0, 2] - fits[:, 0, 1]).mean() < 5


def test_recapture_counts_only_the_molecules_that_were_tried():
    run = pd.DataFrame({"recapture_delay_s": [0.002, 0.002, np.nan, 0.01], "recaptured": [True, False, None, False]})
    found = recapture_chances([run, run, pd.DataFrame({"other": [1]})])
    assert [(*row[:3], row[3].value) for row in found] == [(0.002, 4, 2, 0.5), (0.01, 2, 0, 0.0)]


def sorted_run(seed, dry=slice(0), control_share=0.1):
    """One in five is wanted. A molecule stays 2 s on average unless it is ejected at 0.1 s; waits are 0.25 s."""
    rng = np.random.default_rng(seed)
    wanted, control, spared = rng.random(1500) < 0.2, rng.random(1500) < control_share, np.zeros(1500, bool)
    spared[dry] = True
    ejected = ~(wanted | control | spared)
    times_s = np.where(ejected, 0.1, rng.exponential(2, 1500)) + rng.exponential(0.25, 1500)
    columns = {"decision": np.where(wanted, "keep", "eject"), "action": np.where(ejected, "eject", "none")}
    columns["final_label"] = np.where(wanted, "9GC", "9TA")
    reason = np.where(spared & ~wanted, "dry run", None)
    return pd.DataFrame({"start_s": np.cumsum(times_s) - times_s, "control": control, "reason": reason, **columns})


@pytest.mark.parametrize("dry", [slice(0), slice(400, 900)])
def test_enrichment_and_its_interval_are_right_also_with_a_dry_stretch(dry):
    sorted_s, control_s = 0.2 * 2 + 0.8 * 0.1 + 0.25, 2.25
    expected = np.array([60 * 0.2 / sorted_s, 60 * 0.2 / control_s, control_s / sorted_s])
    found = np.array([enrichment(sorted_run(seed, dry))[:3] for seed in range(60)])
    assert found[..., 0].mean(0) == pytest.approx(expected, rel=0.04)
    assert (((found[..., 1] < expected) & (found[..., 2] > expected)).mean(0) >= 0.88).all()


def test_a_dry_run_and_one_without_controls_claim_nothing():
    assert "nothing was enriched" in enrichment(sorted_run(0, dry=slice(None)))
    assert "control_fraction" in enrichment(sorted_run(0, control_share=0))
