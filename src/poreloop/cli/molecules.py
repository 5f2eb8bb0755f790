"""The options of the protein commands that choose a sample's molecules."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from poreloop.cli.batch import Batch
from poreloop.cli.options import ChoiceOptions, FileOptions

if TYPE_CHECKING:
    from poreloop.analysis.proteins.nanospectra import Sample


@Parameter(name="*", group="Choosing molecules (unless told: 0.9 to 25 ms, and a depth of 0.04 to 0.6)")
@dataclass(frozen=True)
class MoleculeOptions:
    molecules: int | None = None
    """Use only the first N usable blockades."""
    min_depth: float | None = None
    """The least share of the open current that is blocked, on average."""
    max_depth: float | None = None
    """The greatest."""
    keep_folded: Annotated[bool, Parameter(negative="")] = False
    """Use blockades with two distinct levels too."""

    def as_keywords(self) -> dict[str, Any]:
        """Those of `read_sample`."""
        keywords = dict(vars(self))
        return {"limit": keywords.pop("molecules"), **keywords}

    def read(self, files: Sequence[Path], reading: FileOptions, choice: ChoiceOptions) -> "Sample":
        from poreloop.analysis.proteins.samples import read_sample

        return read_sample(Batch(files, reading, choice=choice), **self.as_keywords())


ALL_USABLE = MoleculeOptions()
