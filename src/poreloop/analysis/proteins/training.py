"""Fitting a quadromer model to recordings of known proteins."""

from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct

from poreloop.analysis.proteins.search import identify
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Blockade
from poreloop.models.proteins.consensus import normalised
from poreloop.models.proteins.fasta import Sequences
from poreloop.models.proteins.quadromers import QuadromerModel, Regressor, fit_model, mean_volume
from poreloop.models.proteins.warping import Warping

MAX_RESIDUES = 2000  # a blockade has too few samples to show each position of a longer chain


class Taught(Struct):
    """What one protein gave to a model."""

    name: str
    molecules: int
    p_value: float  # by mean volume, before training: a large one casts doubt on the name
    correlation: float  # of the model with the nanospectrum that it was fitted to


def train(
    molecules: Mapping[str, Sequence[Blockade]], sequences: Sequences, regressor: Regressor = "additive"
) -> tuple[QuadromerModel, list[Taught]]:
    """A model from the molecules of each named protein."""
    chains = {name: sequences[name] for name in molecules}
    for name, codes in chains.items():
        if len(codes) > MAX_RESIDUES:
            raise PoreloopError(f"{name} is too long to train on: the limit is {MAX_RESIDUES:,} residues.")
    spectra = {name: Warping(molecules[name], mean_volume()).along(codes) for name, codes in chains.items()}
    model = fit_model(regressor, list(chains.values()), list(spectra.values()))
    return model, [
        Taught(
            name,
            len(molecules[name]),
            identify(molecules[name], {name: codes}).hits[0].p_value,
            float(np.mean(spectra[name] * normalised(model.predict(codes)))),
        )
        for name, codes in chains.items()
    ]
