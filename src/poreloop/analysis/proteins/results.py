"""What a search gives."""

from msgspec import Struct

from poreloop.analysis.proteins.resemblance import Resemblance
from poreloop.models.proteins.lengths import LengthEstimate


class Hit(Struct):
    name: str
    score: float  # above its own shuffles, in standard deviations of unrelated proteins of its length
    p_value: float  # against those shuffles
    p_corrected: float  # the chance of so good a hit anywhere in a database that lacks the protein and its relatives
    group: str  # the best of the proteins that the data cannot tell from this one
    confident: bool  # that this protein, or a relative, is present
    length: int
    decoys: int
    share: float | None = None  # of the molecules, for the best of a confident group
    r_squared: float | None = None  # for the consensus


class Identification(Struct):
    hits: list[Hit]
    molecules: int
    proteins: int  # in the database
    method: str
    model: str
    verdict: str
    length: LengthEstimate | None = None  # by a model that was trained on enough different lengths
    # These are known only for a sample that was read from files or recordings.
    set_aside: dict[str, int] = {}
    resemblance: Resemblance | None = None
    labels: list[str] = []  # what .mat files say that their molecules are


def verdict_on(hits: list[Hit]) -> str:
    """A model's misfit hides a few changed residues, so no answer can rule out a relative that the database lacks."""
    groups = []
    for leader in (hit for hit in hits if hit.confident and hit.name == hit.group):
        names = " or ".join([*(hit.name for hit in hits if hit.group == leader.name), "a relative"])
        groups.append(names if leader.share is None else f"{names} ({leader.share:.0%} of the molecules)")
    return f"Found {'; '.join(groups)}." if groups else "No confident match."
