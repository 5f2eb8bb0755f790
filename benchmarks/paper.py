"""The 2007 paper's comparisons over the kernel's σ, on simulated hairpins. It takes about two minutes.

python benchmarks/paper.py [PICTURE.png]
"""

import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple, get_args

import numpy as np

from poreloop.analysis.plots import figure, save_figure
from poreloop.drivers.settings import FIVE_HAIRPINS
from poreloop.drivers.sim import hairpin_blockades
from poreloop.dsp.resample import resample
from poreloop.models import HmmFeatures, KernelSvm, Vote
from poreloop.models.dwell.spikes import spike_density
from poreloop.models.paper import balancing_scales
from poreloop.models.svm.kernels import Kernel

TAUGHT, TESTED = 150, 400  # molecules of each species
RATE_HZ = 50_000
SIGMAS = np.geomspace(0.2, 12.8, 7)


class Variant(NamedTuple):
    features: int = 150
    emissions: str = "plain"
    spikes: bool = False
    select: int | None = None
    kernel: str = "entropic"  # as in the paper's figures


INVERSION = {
    "150": Variant(),
    "150 inverted": Variant(emissions="inverted"),
    "50": Variant(50),
    "50 inverted": Variant(50, "inverted"),
    "300, both": Variant(emissions="both"),
}
SPIKES = {"150": Variant(), "150 and spikes": Variant(spikes=True)}
SELECTION = {
    "150": Variant(),
    "50": Variant(50),
    "2,600": Variant(2600),
    "100 of 2,600": Variant(2600, select=100),
    "30 of 150": Variant(select=30),
    "50 of 150 inverted": Variant(emissions="inverted", select=50),
}
PANELS = [
    ("Inversion", ("9AT", "9TA"), INVERSION),
    ("Inversion", ("9CG", "9TA"), INVERSION),
    ("Inversion", ("9GC", "9TA"), INVERSION),
    ("Spikes", ("9GC", "9GC-ox"), SPIKES),
    ("Spikes", ("9CG", "9AT"), SPIKES),
    ("Spikes", FIVE_HAIRPINS, SPIKES),
    ("Selection", ("9GC", "9CG"), SELECTION),
    ("Selection", ("9GC", "9TA"), SELECTION),
    ("Kernels", FIVE_HAIRPINS, {kernel: Variant(kernel=kernel) for kernel in get_args(Kernel)}),
]


@cache
def looks(species):
    blockades = hairpin_blockades(species, TAUGHT + TESTED, 0.1, seed=2007)
    return [resample(blockade.fraction, blockade.rate_hz, RATE_HZ) for blockade in blockades]


@cache
def window():
    return HmmFeatures().fit([look for species in FIVE_HAIRPINS for look in looks(species)[:TAUGHT]]).window_


@cache
def features_of(species, features, emissions):
    if features == 50:
        return features_of(species, 150, emissions)[:, :50]
    if emissions == "both":
        return np.hstack([features_of(species, features, each) for each in ("plain", "inverted")])
    return HmmFeatures(features, emissions, window()).fit_transform(looks(species)).astype(np.float32)


def split(species, variant):
    """Features and labels to train on, and others to test on."""
    rows = np.concatenate([features_of(name, variant.features, variant.emissions) for name in species])
    if variant.spikes:
        rows = np.c_[rows, [spike_density(look, RATE_HZ) for name in species for look in looks(name)]]
    labels = np.repeat(species, TAUGHT + TESTED)
    taught = np.tile(np.arange(TAUGHT + TESTED) < TAUGHT, len(species))
    rows *= balancing_scales(rows[taught], variant.features, variant.emissions)
    return rows[taught], labels[taught], rows[~taught], labels[~taught]


def compare(species, variant):
    """Accuracy with σ tuned on the training molecules, and at each of SIGMAS with the penalty and weight so tuned."""
    taught, taught_labels, tested, tested_labels = split(species, variant)
    tuned = KernelSvm(variant.kernel, select=variant.select, weigh_last=variant.spikes).fit(taught, taught_labels)
    columns, scales = tuned.machine_.columns, tuned.machine_.scales
    at_sigmas = [
        KernelSvm(variant.kernel, sigma, tuned.choice_.penalty)
        .fit(taught[:, columns] * scales, taught_labels)
        .score(tested[:, columns] * scales, tested_labels)
        for sigma in SIGMAS
    ]
    return tuned.score(tested, tested_labels), at_sigmas


def name_of(species):
    return " against ".join(species) if len(species) == 2 else "five ways"


def comparisons(picture):
    print("| comparison | molecules | features | σ tuned | best σ | worst σ |\n|---|---|---|---|---|---|")
    with figure(11, 9) as drawing:
        for axes, (topic, species, variants) in zip(drawing.subplots(3, 3, sharex=True).flat, PANELS, strict=True):
            for name, variant in variants.items():
                tuned, curve = compare(species, variant)
                print(f"| {topic} | {name_of(species)} | {name} | {tuned:.3f} | {max(curve):.3f} | {min(curve):.3f} |")
                axes.semilogx(SIGMAS, curve, ".-", label=name)
            axes.set_title(f"{topic}: {name_of(species)}")
            axes.legend()
        drawing.supxlabel("kernel width σ")
        drawing.supylabel("balanced accuracy on simulated hairpins")
        if picture:
            save_figure(drawing, picture)


def rejection_and_votes():
    """With the default kernel. Each run of consecutive molecules of one species votes."""
    print(
        "\n| molecules | least confidence | rejected | mean confidence of the rest | right of the rest | vote of 15 |"
    )
    print("|---|---|---|---|---|---|")
    for species in (("9GC", "9TA"), ("9GC", "9CG"), FIVE_HAIRPINS):
        taught, taught_labels, tested, labels = split(species, Variant())
        svm = KernelSvm("jensen-shannon").fit(taught, taught_labels)
        called, confidence = svm.predict(tested), svm.predict_proba(tested).max(axis=1)
        for least in (0, 0.8):
            kept = confidence >= least
            leaders = np.array([lead for lead, _ in map(Vote(15).add, np.where(kept, called, "unknown"), confidence)])
            pure = np.arange(len(labels)) % TESTED >= 14
            shares = (~kept, confidence[kept], (called == labels)[kept], (leaders == labels)[pure])
            print(f"| {name_of(species)} | {least} | {' | '.join(f'{share.mean():.3f}' for share in shares)} |")


if __name__ == "__main__":
    comparisons(Path(sys.argv[1]) if sys.argv[1:] else None)
    rejection_and_votes()
