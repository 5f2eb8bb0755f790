"""`poreloop kinetics`."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from poreloop.cli.batch import Batch, Scheduler
from poreloop.cli.detection import AS_THE_SIGNAL_SAYS, DetectionOptions
from poreloop.cli.options import ALL_EVENTS, AS_THE_FILE_SAYS, ChoiceOptions, FileOptions, JsonFlag
from poreloop.cli.output import print_json, tell

if TYPE_CHECKING:
    from poreloop.analysis.kinetics.results import Kinetics


def kinetics(
    *files: Path,
    plot: Path | None = None,
    method: Literal["likelihood", "duration", "eva"] = "likelihood",
    eva_factor: float | None = None,
    json: JsonFlag = False,
    scheduler: Scheduler = None,
    choice: ChoiceOptions = ALL_EVENTS,
    detection: DetectionOptions = AS_THE_SIGNAL_SAYS,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Find the levels inside blockades, and their dwell times.

    Parameters
    ----------
    files
        Recordings of one kind of molecule. Their blockades are taken together, at the capture voltage unless --bias
        chooses another.
    plot
        Draw a decoded blockade, the dwell distributions and the spike count: .png, .svg or .pdf.
    method
        How dwells are read: by likelihood, which allows for those too brief to see; by an HMM with duration; or by
        emission variance amplification.
    eva_factor
        By how much --method eva multiplies the variance. The default is 12.
    """
    from poreloop.analysis.kinetics import kinetics

    batch = Batch(files, reading, scheduler, detection, choice)
    found = kinetics(batch, method=method, eva_factor=eva_factor, plot=plot)
    for note in found.notes:
        tell(note)
    if json:
        print_json(found)
    else:
        print("\n".join(_lines(found)))
    batch.finish()


def _lines(found: "Kinetics") -> Iterator[str]:
    bias = "" if found.bias_mv is None else f" at {found.bias_mv:g} mV"
    yield f"Blockades{bias}: {found.blockades:,}, {found.blockade_s:.4g} s in all. Levels: {len(found.levels)}.\n"
    yield f"{'residual':>8} {'of time':>8} {'dwells':>9}  {'mean dwell, ms (95%)':<28}half-life, ms (95%)"
    for level in found.levels:
        mean = _ms(level.mean_dwell_s, level.mean_dwell_interval_s)
        half_life = _ms(level.half_life_s, level.half_life_interval_s)
        yield f"{level.residual:8.3f} {level.time_share:8.1%} {level.dwells:9,}  {mean:<27} {half_life}"
    yield "\nRates a second:"
    yield f"{'from':>8}" + "".join(f"{f'to {level.residual:.3f}':>10}" for level in found.levels) + f"{'escape':>10}"
    for level, rates in zip(found.levels, found.rates_per_s, strict=True):
        cells = ["-" if other is level else f"{rate:.2f}" for other, rate in zip(found.levels, rates, strict=True)]
        yield f"{level.residual:8.3f}" + "".join(f"{cell:>10}" for cell in cells) + f"{level.escapes_per_s:10.2f}"
    yield f"\nSpikes: {found.spikes_per_s:.2f} a second of lowest level ({found.spikes.lower_s:.3g} s of it)."


def _ms(value_s: float, interval_s: tuple[float, float]) -> str:
    value, low, high = (f"{each * 1e3:.0f}" if each >= 0.1 else f"{each * 1e3:#.3g}" for each in (value_s, *interval_s))
    return f"{value} ({low} to {high})" if math.isfinite(value_s) else f"over {low}"
