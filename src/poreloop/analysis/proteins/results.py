"""What a search gives."""

from msgspec import Struct

from poreloop.analysis.proteins.resemblance import Resemblance
from poreloop.models.proteins.lengths import LengthEstimate

_CLOSE_RANGE = 0.05  # a narrower range of a share is not worth words


class Hit(Struct):
    """One protein of the database."""

    name: str
    """Its FASTA id."""
    score: float
    """How far it is above its own shuffles, in standard deviations of unrelated proteins of its length."""
    p_value: float
    """The share of those shuffles that do as well."""
    p_corrected: float
    """The chance of so good a hit anywhere in a database of this size that lacks the protein and its relatives."""
    group: str
    """The best of the proteins that the data cannot tell from this one."""
    confident: bool
    """It or a relative is present: `p_corrected` is 0.01 or less, and its group is the best for its molecules."""
    length: int
    """Its residues."""
    decoys: int
    """How many shuffles were drawn."""
    share: float | None = None
    """Its share of the captured molecules, for the best of a confident group. It is not a concentration."""
    r_squared: float | None = None
    """Of the consensus and the prediction, with `--method consensus`."""
    share_range: tuple[float, float] | None = None
    """The least and the greatest share that the signal allows, as a 95% range for the molecules of this sample."""


class Identification(Struct):
    """The answer of a search."""

    hits: list[Hit]
    """The best proteins, best first."""
    molecules: int
    """How many were used."""
    proteins: int
    """How many were searched."""
    method: str
    """The method of the search."""
    model: str
    """The kind of model."""
    verdict: str
    """The answer in words."""
    length: LengthEstimate | None = None
    """The length of a pure sample's protein, by a model that was trained on four or more lengths."""
    set_aside: dict[str, int] = {}
    """How many blockades were not used, by reason."""
    resemblance: Resemblance | None = None
    """The result of `protein check`."""
    labels: list[str] = []
    """What `.mat` files say that their molecules are."""


def verdict_on(hits: list[Hit]) -> str:
    """A model's misfit hides a few changed residues, so no answer can rule out a relative that the database lacks."""
    groups = []
    for leader in (hit for hit in hits if hit.confident and hit.name == hit.group):
        names = " or ".join([*(hit.name for hit in hits if hit.group == leader.name), "a relative"])
        groups.append(names + _share_in_words(leader))
    return f"Found {'; '.join(groups)}." if groups else "No confident match."


def _share_in_words(hit: Hit) -> str:
    if not hit.share_range:
        return ""
    least, most = hit.share_range
    doubt = f", between {least:.0%} and {most:.0%}" if most - least > _CLOSE_RANGE else ""
    return f" ({hit.share:.0%} of the molecules{doubt})"
