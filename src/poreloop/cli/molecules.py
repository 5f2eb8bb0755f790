"""The options of the protein commands that choose a sample's molecules."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from poreloop.analysis.proteins.settings import Selection
from poreloop.cli.batch import Batch
from poreloop.cli.options import FileOptions
from poreloop.errors import PoreloopError
from poreloop.units import Seconds, parse_seconds

if TYPE_CHECKING:
    from poreloop.analysis.proteins.nanospectra import Sample

_USUAL = Selection()


@Parameter(name="*", group="Which blockades to use")
@dataclass(frozen=True)
class MoleculeOptions:
    molecules: int | None = None
    """Use only the first N usable blockades."""
    min_dwell: str = f"{_USUAL.min_dwell * 1000:g}ms"
    """The shortest."""
    max_dwell: str = f"{_USUAL.max_dwell * 1000:g}ms"
    """The longest."""
    min_depth: float = _USUAL.min_depth
    """The least share of the open current that is blocked, on average."""
    max_depth: float = _USUAL.max_depth
    """The greatest."""
    keep_folded: Annotated[bool, Parameter(negative="")] = False
    """Use blockades with two distinct levels too."""

    def read(self, files: Sequence[Path], reading: FileOptions, scheduler: str | None = None) -> "Sample":
        """The molecules of several files as one sample. An answer from part of them would mislead, so all must open."""
        from poreloop.analysis.proteins.matlab import read_blockades
        from poreloop.analysis.proteins.nanospectra import Sample, sample_of, select

        if self.molecules is not None and self.molecules < 1:
            raise PoreloopError("--molecules must be at least 1.")
        selection = Selection(
            min_dwell=Seconds(parse_seconds(self.min_dwell)),
            max_dwell=Seconds(parse_seconds(self.max_dwell)),
            min_depth=self.min_depth,
            max_depth=self.max_depth,
            keep_folded=self.keep_folded,
        )
        paths = Batch(files, reading).files
        parts = {
            path: select(read_blockades(path), str(path), selection, self.molecules)
            for path in paths
            if path.suffix.lower() == ".mat" and not path.with_suffix(".log").exists()  # that pair is a Chimera's
        }
        if recordings := [path for path in dict.fromkeys(paths) if path not in parts]:
            work = partial(sample_of, selection=selection, limit=self.molecules)
            batch = Batch(recordings, reading, scheduler)
            for pore, found in batch.run(work, "Finding blockades"):
                parts.setdefault(pore.path, Sample()).extend(found, self.molecules)
        if unread := [str(path) for path in paths if path not in parts]:
            raise PoreloopError(f"Mend or leave out {', '.join(unread)}, and try again.")
        sample = Sample()
        for path in dict.fromkeys(paths):
            sample.extend(parts[path], self.molecules)
        sample.require_molecules(", ".join(map(str, paths)), selection)
        return sample


ALL_USABLE = MoleculeOptions()
