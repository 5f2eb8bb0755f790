"""Fitting a quadromer model to recordings of known proteins."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from msgspec import Struct

from poreloop.analysis.proteins.nanospectra import Sample
from poreloop.analysis.proteins.search import identify
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade
from poreloop.models.proteins.binning import nanospectrum
from poreloop.models.proteins.fasta import Sequences
from poreloop.models.proteins.kinds import one_kind
from poreloop.models.proteins.lengths import fit_length_scale
from poreloop.models.proteins.quadromers import QuadromerModel, Regressor, fit_model, from_n_terminus, held_out_fit

MAX_RESIDUES = 2000
"""Residues of a protein to train on. A blockade has too few samples to show each position of a longer chain."""


class ProteinFit(Struct):
    """How well one known protein is fitted."""

    name: str
    molecules: int
    p_value: float  # by mean volume, before training
    correlation: float  # with the nanospectrum, each stretch of which is predicted from the other stretches

    @property
    def doubtful(self) -> bool:
        """Whether the molecules may be of something else. Mean volume alone often misses a real protein."""
        return self.p_value > 0.01 and self.correlation < 0.35


def by_protein(
    samples: Mapping[str, Sample], known: Sequences, tell: Callable[[str], None]
) -> tuple[dict[str, list[Blockade]], Sequences]:
    """Each protein's molecules, and the sequences. A sample whose name is "" goes by the peptides that it gives."""
    molecules: dict[str, list[Blockade]] = {}
    sequences = dict(known)
    for name, sample in samples.items():
        labels = sample.labels({name: known[name]} if name else known)
        if name and any(label != name for label, _ in labels.values()):
            tell(f"The files of {name} give a peptide that differs from it. The sequence of {name} is used.")
        if not name:
            sequences |= labels.values()
        for molecule, peptide, (file, _) in zip(sample.molecules, sample.peptides, sample.origins, strict=True):
            if not (name or peptide):
                raise PoreloopError(f"{file} gives no peptide: name its protein, as NAME=FILE.")
            molecules.setdefault(name or labels[peptide][0], []).append(molecule)
    return molecules, sequences


def train(
    molecules: Mapping[str, Sequence[Blockade]], sequences: Sequences, regressor: Regressor = "additive"
) -> tuple[QuadromerModel, list[ProteinFit]]:
    """A model from the molecules of each named protein. The sequence sets their direction, and nothing more."""
    chains = {name: sequences[name] for name in molecules}
    for name, codes in chains.items():
        if len(codes) > MAX_RESIDUES:
            raise PoreloopError(f"{name} is too long to train on: the limit is {MAX_RESIDUES:,} residues.")
    spectra = [
        from_n_terminus(nanospectrum(one_kind(molecules[name]).average, len(codes) + 3), codes)
        for name, codes in chains.items()
    ]
    correlations = held_out_fit(regressor, list(chains.values()), spectra)
    scale = fit_length_scale(list(molecules.values()), [len(codes) for codes in chains.values()])
    return replace(fit_model(regressor, list(chains.values()), spectra), length_scale=scale), [
        ProteinFit(name, len(molecules[name]), identify(molecules[name], {name: codes}).hits[0].p_value, correlation)
        for (name, codes), correlation in zip(chains.items(), correlations, strict=True)
    ]
