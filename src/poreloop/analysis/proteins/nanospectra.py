"""From blockades to nanospectra: keeping those that are one whole, unfolded molecule, and counting the rest."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from poreloop.analysis.blockades import blockade_of
from poreloop.analysis.choice import EVERY_EVENT, EventChoice
from poreloop.analysis.detector_choice import settings_for
from poreloop.analysis.events import scan
from poreloop.analysis.lowpass import low_passed
from poreloop.analysis.proteins.resemblance import MAX_COMPARED
from poreloop.analysis.proteins.settings import Selection
from poreloop.engine.detector import Detector, as_events
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade
from poreloop.models.proteins.binning import binned
from poreloop.models.proteins.fasta import Sequences
from poreloop.models.proteins.residues import Codes, encode
from poreloop.recordings.recording import Recording

_FINDING_HZ = 5000.0
_EDGE_S = 0.0002  # by which an edge that was found behind the filter may be out
_SHALLOWEST_END = 0.3  # of the usual depth; glycines alone block about 0.45
_BASELINE_S = 0.005
_FEWEST_SAMPLES = 16
_FOLD_BINS = 32
_FOLD_RATIO = 1.5  # a doubled chain blocks about twice as much
_FOLD_STEP = 3.5  # standard deviations of the fluctuations within the two levels

# Every stretch of bins that could be the deeper level.
_FIRST, _STOP = np.array([(a, b) for a in range(_FOLD_BINS) for b in range(a + 2, min(a + 26, _FOLD_BINS) + 1)]).T


class Detected(NamedTuple):
    blockade: Blockade
    start_s: float = np.nan
    open_pore: Blockade | None = None  # a stretch from just before it, as long as it if there is room
    peptide: str = ""  # the sequence that the file gives for it


@dataclass
class Sample:
    """The usable molecules of one or more files, and why the other blockades were set aside."""

    molecules: list[Blockade] = field(default_factory=list)
    origins: list[tuple[str, float]] = field(default_factory=list)  # each molecule's file, and its start in seconds
    set_aside: Counter[str] = field(default_factory=Counter)
    peptides: list[str] = field(default_factory=list)  # each molecule's, if its file gives one
    open_pore: list[Blockade] = field(default_factory=list)  # beside the first molecules, as a control

    def extend(self, other: "Sample", limit: int | None = None) -> None:
        room = None if limit is None else limit - len(self.molecules)
        if room != 0:
            self.molecules += other.molecules[:room]
            self.origins += other.origins[:room]
            self.peptides += other.peptides[:room]
            self.open_pore = (self.open_pore + other.open_pore[:room])[:MAX_COMPARED]
            self.set_aside += other.set_aside

    def labels(self, known: Sequences) -> dict[str, tuple[str, Codes]]:
        """For each peptide that the files give, its codes, under its name among `known` or else under its file's."""
        labels: dict[str, tuple[str, Codes]] = {}
        for peptide, (file, _) in zip(self.peptides, self.origins, strict=True):
            if peptide and peptide not in labels:
                codes, stem = encode(peptide, f"{file}: peptide"), Path(file).stem
                same = (name for name, each in known.items() if len(each) == len(codes) and (each == codes).all())
                taken = stem in known or any(stem == name for name, _ in labels.values())
                labels[peptide] = next(same, f"{stem}#{len(labels) + 1}" if taken else stem), codes
        return labels

    def describe(self) -> str:
        return describe_count(len(self.molecules), self.set_aside)

    def require_molecules(self, source: str, selection: Selection) -> None:
        if self.molecules:
            return
        if not self.set_aside:
            raise PoreloopError(f"No usable blockade in {source}: none was detected at all.")
        raise PoreloopError(
            f"No usable blockade in {source}: {_reasons(self.set_aside)}. Usable ones last "
            f"{selection.min_dwell * 1e3:g} to {selection.max_dwell * 1e3:g} ms and block {selection.min_depth:g} to "
            f"{selection.max_depth:g} of the current; see --min-dwell, --max-dwell, --min-depth, --max-depth and "
            "--keep-folded."
        )


def describe_count(molecules: int, set_aside: Mapping[str, int]) -> str:
    count = f"{molecules:,} molecule{'s' * (molecules != 1)}"
    return f"{count} (set aside: {_reasons(set_aside)})" if set_aside else count


def _reasons(set_aside: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {reason.replace('_', ' ')}" for reason, count in Counter(set_aside).most_common())


def select(blockades: Iterable[Detected], file: str, selection: Selection, limit: int | None) -> Sample:
    """The first `limit` usable ones."""
    sample = Sample()
    for each in blockades:
        if flaw := flaw_of(each.blockade, selection):
            sample.set_aside[flaw] += 1
            continue
        sample.molecules.append(trimmed(each.blockade))
        sample.origins.append((file, each.start_s))
        sample.peptides.append(each.peptide)
        if each.open_pore and len(sample.open_pore) < MAX_COMPARED:
            sample.open_pore.append(each.open_pore)
        if len(sample.molecules) == limit:
            break
    return sample


def sample_of(
    recording: Recording,
    selection: Selection | None = None,
    limit: int | None = None,
    choice: EventChoice = EVERY_EVENT,
) -> Sample:
    """Detect a recording's blockades, and keep the first `limit` usable ones."""
    selection = selection or Selection()
    return select(_blockades(recording, 2 * selection.max_dwell, choice), str(recording.path or ""), selection, limit)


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
    first, last = _open_ends(fraction, len(fraction) // 10)
    return blockade._replace(fraction=np.ascontiguousarray(fraction[first : len(fraction) - last], np.float32))


def _open_ends(fraction: np.ndarray, most: int) -> tuple[int, int]:
    """How many samples at each end are still open pore, or little deeper."""
    openness = fraction - 1 + _SHALLOWEST_END * (1 - np.median(fraction))
    first, last = (int(np.append(0, end[:most].cumsum()).argmax()) for end in (openness, openness[::-1]))
    return first, last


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


def _blockades(recording: Recording, max_s: float, choice: EventChoice) -> Iterator[Detected]:
    """Found behind a filter, where small residues cannot pass for the open pore, and cut from the raw signal."""
    filtered = low_passed(recording, _FINDING_HZ) if recording.rate_hz >= 10 * _FINDING_HZ else recording
    filtered.left_out = recording.left_out
    step = round(recording.rate_hz / filtered.rate_hz)
    margin, baseline = (round(recording.rate_hz * seconds) for seconds in (_EDGE_S, _BASELINE_S))
    open_from = 0
    for rows in scan(filtered.blocks(), Detector(filtered.source, settings_for(recording))):
        for event, chosen in zip(as_events(rows), choice.select(filtered, rows), strict=True):
            start, stop = event.sample * step, min(event.stop * step, recording.samples)
            earliest, open_from = open_from, stop + margin
            if not chosen:
                continue
            if event.end == "natural" and 2 * margin < stop - start < max_s * recording.rate_hz:
                # The detector takes a shallow end of the chain for part of the edge.
                start, stop = max(start - margin, earliest - margin, 0), min(stop + margin, recording.samples)
                first, last = _open_ends(recording.read(start, stop) / event.open_pa, 2 * margin)
                start, stop = start + first, stop - last
            length = int(min(stop - start, max_s * recording.rate_hz))
            before = recording.read(max(earliest, start - max(baseline, length + margin)), max(start - margin, 0))
            enough = len(before) >= _FEWEST_SAMPLES
            noise_pa = float(before[margin - baseline :].std()) if enough else event.noise_pa
            blockade = blockade_of(recording, replace(event, sample=start, stop=stop, noise_pa=noise_pa), max_s)
            open_pore = Blockade.from_pa(before[-length:], event.open_pa, noise_pa, recording.rate_hz, True)
            yield Detected(blockade, start / recording.rate_hz, open_pore if enough else None)
