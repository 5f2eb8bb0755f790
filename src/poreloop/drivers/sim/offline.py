"""Simulated signal without a loop: whole recordings, and blockades to train on."""

from collections.abc import Iterable
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from poreloop.drivers.rig import Pulse
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim.hairpins import hairpin
from poreloop.drivers.sim.pore import NEVER, Pore
from poreloop.drivers.sim.rig import card_scaling, digitise
from poreloop.drivers.sim.truth import Truth
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade
from poreloop.recordings.recording import Recording
from poreloop.records import Source, VoltageChange

_PULSE_S = 0.005
_RETRY_S = 0.02  # from the end of a pulse to the next, for a molecule that stayed
_BASELINE_S = 0.02  # of open pore before a blockade, from which its open current and noise are measured
_MOST_AT_ONCE = 1 << 16


def simulate(
    settings: SimSettings,
    duration_s: float,
    *,
    seed: int | None,
    bias_mv: float = 120.0,
    hold_s: float | None = None,
    voltages: Iterable[VoltageChange] = (),
) -> tuple[Recording, Truth]:
    """A recording in memory, and its ground truth.

    With `hold_s`, each molecule is pulsed out after that long. Or `voltages` are steps and ramps to play.

    The truth lists each molecule's `start`, `stop` and `species`, in samples at the half-way crossings of the filtered
    signal. Its `resets` and `second_pores` hold the start and stop of each, and its `pore` the settings that were
    drawn.
    """
    changes = sorted(voltages, key=attrgetter("sample"))
    if changes and hold_s is not None:
        raise PoreloopError("Give hold_s or voltages, not both.")
    rate_hz = settings.rate_hz
    pore = Pore(settings, seed, bias_mv=bias_mv, truth_limit=NEVER)
    raw = np.empty(round(duration_s * rate_hz), np.int16)
    hold = NEVER if hold_s is None else max(1, round(hold_s * rate_hz))
    marks = []

    def record(count: int) -> None:
        piece = raw[pore.position : pore.position + count]
        piece[:] = digitise(pore.current(len(piece)), settings.gain_mv_per_pa)

    def apply(mv: float, count: int, pulse: bool) -> None:
        if pore.position < len(raw):
            marks.append(VoltageChange(pore.position, mv, pulse=pulse))
            pore.set_voltage(mv)
            record(count)

    for change in changes:
        if change.sample < len(raw) and change.mv is not None:
            while pore.position < change.sample:
                record(min(change.sample - pore.position, _MOST_AT_ONCE))
            marks.append(change)
            pore.set_voltage(change.mv, change.ramp_samples)
    while pore.position < len(raw):
        left = pore.occupant.start + hold - pore.position if pore.occupant else hold
        if left > 0:
            record(min(left, hold, _MOST_AT_ONCE))
            continue
        stayer = pore.occupant
        apply(-bias_mv, Pulse(-bias_mv, _PULSE_S).samples(rate_hz), pulse=True)
        apply(bias_mv, round(_RETRY_S * rate_hz) if pore.occupant is stayer else 0, pulse=False)

    truth = pore.truth
    truth[:] = [replace(visit, stop=min(visit.stop, len(raw))) for visit in truth if visit.start < len(raw)]
    source = Source(rate_hz, "int16", card_scaling(settings.gain_mv_per_pa), bias_mv, settings.filter_hz)
    return Recording(None, source, len(raw), lambda start, stop: raw[start:stop], marks=marks), truth


def hairpin_blockades(
    species: str, count: int, duration_s: float, *, seed: int | None, settings: SimSettings | None = None
) -> list[Blockade]:
    """The first `duration_s` of `count` different molecules, or all of one that leaves sooner."""
    settings = replace(settings or SimSettings(), capture_rate_hz=0.0, mixture={}, troubles=())
    analyte = hairpin(species, settings.hairpins)
    rng = np.random.default_rng(None if seed is None else [seed, *species.encode()])  # no two species share noise
    pore = Pore(settings, int(rng.integers(NEVER)), bias_mv=settings.capture_mv)
    scaling = card_scaling(settings.gain_mv_per_pa)
    rate_hz = settings.rate_hz

    def record(samples: int) -> np.ndarray:
        return scaling.to_pa(digitise(pore.current(samples), settings.gain_mv_per_pa))

    blockades: list[Blockade] = []
    while len(blockades) < count:
        pore.clear()
        pore.skip(round(rate_hz))
        baseline = record(round(_BASELINE_S * rate_hz))
        open_pa = float(baseline.mean(dtype=np.float64))
        pore.admit(species, analyte.draw(rng))
        visit = pore.truth[-1]
        record(pore.delay_samples)
        samples = min(visit.stop - visit.start, round(duration_s * rate_hz))
        if visit.stop > visit.start:
            whole = samples == visit.stop - visit.start
            blockades.append(Blockade.from_pa(record(samples), open_pa, float(baseline.std()), rate_hz, whole))
    return blockades
