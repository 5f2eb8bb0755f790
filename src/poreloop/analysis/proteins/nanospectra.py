"""From blockades to nanospectra: keeping those that are one whole, unfolded molecule, and counting the rest."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from poreloop.analysis.blockades import blockade_of
from poreloop.analysis.detector_choice import settings_for
from poreloop.analysis.events import scan
from poreloop.analysis.lowpass import low_passed
from poreloop.analysis.proteins.settings import Selection
from poreloop.engine.detector import Detector, as_events
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade
from poreloop.models.proteins.consensus import binned
from poreloop.recordings.recording import Recording

_FINDING_HZ = 5000.0
_EDGE_S = 0.0001
_BASELINE_S = 0.005
_FEWEST_SAMPLES = 16
_FOLD_BINS = 32
_FOLD_RATIO = 1.5  # a doubled chain blocks about twice as much
_FOLD_STEP = 3.5  # standard deviations of the fluctuations within the two levels

# Every stretch of bins that could be the deeper level.
_FIRST, _STOP = np.array([(a, b) for a in range(_FOLD_BINS) for b in range(a + 2, min(a + 26, _FOLD_BINS) + 1)]).T


@dataclass
class Sample:
    """The usable molecules of one or more files, and why the other blockades were set aside."""

    molecules: list[Blockade] = field(default_factory=list)
    origins: list[tuple[str, float]] = field(default_factory=list)  # each molecule's file, and its start in seconds
    set_aside: Counter[str] = field(default_factory=Counter)

    def extend(self, other: "Sample", limit: int | None = None) -> None:
        room = None if limit is None else limit - len(self.molecules)
        if room != 0:
            self.molecules += other.molecules[:room]
            self.origins += other.origins[:room]
            self.set_aside += other.set_aside

    def describe(self) -> str:
        count = f"{len(self.molecules):,} molecule{'s' * (len(self.molecules) != 1)}"
        return f"{count} (set aside: {self._reasons()})" if self.set_aside else count

    def _reasons(self) -> str:
        return ", ".join(f"{count} {reason.replace('_', ' ')}" for reason, count in self.set_aside.most_common())

    def require_molecules(self, source: str, selection: Selection) -> None:
        if self.molecules:
            return
        if not self.set_aside:
            raise PoreloopError(f"No usable blockade in {source}: none was detected at all.")
        raise PoreloopError(
            f"No usable blockade in {source}: {self._reasons()}. Usable ones last {selection.min_dwell * 1e3:g} to "
            f"{selection.max_dwell * 1e3:g} ms and block {selection.min_depth:g} to {selection.max_depth:g} of the "
            "current; see --min-dwell, --max-dwell, --min-depth, --max-depth and --keep-folded."
        )


def select(blockades: Iterable[tuple[float, Blockade]], file: str, selection: Selection, limit: int | None) -> Sample:
    """The first `limit` usable ones among blockades that come with their start times."""
    sample = Sample()
    for start_s, blockade in blockades:
        if flaw := flaw_of(blockade, selection):
            sample.set_aside[flaw] += 1
            continue
        sample.molecules.append(trimmed(blockade))
        sample.origins.append((file, start_s))
        if len(sample.molecules) == limit:
            break
    return sample


def sample_of(recording: Recording, selection: Selection | None = None, limit: int | None = None) -> Sample:
    """Detect a recording's blockades, and keep the first `limit` usable ones."""
    selection = selection or Selection()
    return select(_blockades(recording, 2 * selection.max_dwell), str(recording.path or ""), selection, limit)


def flaw_of(blockade: Blockade, selection: Selection) -> str | None:
    """Why a blockade cannot be used, if it cannot."""
    samples = len(blockade.fraction)
    if samples > selection.max_dwell * blockade.rate_hz:
        return "too_long"
    if not blockade.whole or not np.isfinite(blockade.fraction).all():
        return "cut_off"
    if samples < max(selection.min_dwell * blockade.rate_hz, _FEWEST_SAMPLES):
        return "too_short"
    depth = 1 - blockade.fraction.mean()
    if depth < selection.min_depth:
        return "too_shallow"
    if depth > selection.max_depth:
        return "too_deep"
    return "folded" if not selection.keep_folded and is_folded(trimmed(blockade)) else None


def trimmed(blockade: Blockade) -> Blockade:
    """Without the samples at each end, a tenth at most, in which the current is still on its way from the open pore."""
    fraction = blockade.fraction
    openness = fraction - (1 + np.median(fraction)) / 2  # above 0 where nearer to the open pore than to the blockade
    first, last = (int(np.append(0, end[: len(end) // 10].cumsum()).argmax()) for end in (openness, openness[::-1]))
    return blockade._replace(fraction=np.ascontiguousarray(fraction[first : len(fraction) - last], np.float32))


def is_folded(blockade: Blockade) -> bool:
    """Whether one stretch is far deeper than the rest, by a step that no change of residues would make."""
    blocked = binned([blockade], _FOLD_BINS)[0].astype(float)
    sums = np.append(0, blocked.cumsum())
    inside, outside = _STOP - _FIRST, _FOLD_BINS - (_STOP - _FIRST)
    deep = (sums[_STOP] - sums[_FIRST]) / inside
    shallow = (sums[-1] - deep * inside) / outside
    between = (deep - shallow) ** 2 * inside * outside / _FOLD_BINS**2
    best = np.argmax(between * (deep > shallow))
    step = deep[best] - shallow[best]
    within = max(blocked.var() - between[best], 0) ** 0.5
    return bool(deep[best] > _FOLD_RATIO * shallow[best] and step > _FOLD_STEP * within)


def _blockades(recording: Recording, max_s: float) -> Iterator[tuple[float, Blockade]]:
    """Found behind a filter, where small residues cannot pass for the open pore, and cut from the raw signal."""
    filtered = low_passed(recording, _FINDING_HZ) if recording.rate_hz >= 10 * _FINDING_HZ else recording
    step = round(recording.rate_hz / filtered.rate_hz)
    margin, baseline = (round(recording.rate_hz * seconds) for seconds in (_EDGE_S, _BASELINE_S))
    open_from = 0
    for rows in scan(filtered.blocks(), Detector(filtered.source, settings_for(recording))):
        for event in as_events(rows):
            start, stop = event.sample * step, min(event.stop * step, recording.samples)
            before = recording.read(max(open_from, start - baseline), max(start - margin, 0))
            noise_pa = float(before.std()) if len(before) >= _FEWEST_SAMPLES else event.noise_pa
            unfiltered = replace(event, sample=start, stop=stop, noise_pa=noise_pa)
            yield start / recording.rate_hz, blockade_of(recording, unfiltered, max_s)
            open_from = stop + margin
