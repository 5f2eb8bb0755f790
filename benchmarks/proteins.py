"""Protein identification on simulated recordings: beside the paper, accuracy, false matches, mixtures and speed.

python benchmarks/proteins.py [paper] [ranks] [negatives] [tail] [mixture] [length] [speed]

Every molecule goes through the detector. The sequences are those of ../shared/data/proteins.
"""

import sys
import time
import tracemalloc
from functools import cache

import numpy as np
import protein_samples as samples
from Bio.Align import PairwiseAligner
from protein_samples import HUMAN, QUALITIES, SHIPPED, SHORT, TARGETS, letters, molecules_of, record
from scipy.stats import gmean
from sklearn.metrics import adjusted_rand_score

from poreloop.analysis.proteins.clusters import split
from poreloop.analysis.proteins.decoys import Workers, add_tails, screen
from poreloop.analysis.proteins.search import identify, identify_each
from poreloop.analysis.proteins.training import train
from poreloop.models.proteins.binning import normalised
from poreloop.models.proteins.consensus import Consensus, TemperedConsensus
from poreloop.models.proteins.fasta import read_fasta, within_lengths
from poreloop.models.proteins.kernels import shuffles
from poreloop.models.proteins.kinds import aligned_average, kinds_in
from poreloop.models.proteins.lengths import fit_length_scale
from poreloop.models.proteins.matching import Matching
from poreloop.models.proteins.quadromers import fit_forest, mean_volume, quadromers_of, residue_features
from poreloop.models.proteins.significance import DecoyTest

METHODS = ("best", "consensus")
ONE_THREAD = Workers(threads=1)
NEGATIVES = 40  # of each kind
RANKED = 60  # proteins in each row
RELATED = 80  # a BLOSUM62 score that unrelated proteins seldom reach


@cache
def pure(name, seed=1, *conditions):
    return molecules_of(TARGETS[name], 100, seed, *conditions)


@cache
def trained(name, regressor="rf", *conditions):
    return train({name: pure(name, 0, *conditions)}, TARGETS, regressor)[0]


def sets_of(molecules, size):
    return [molecules[first : first + size] for first in range(0, len(molecules), size)]


def ranks_of(sets, names, model, method):
    """Of each set's protein among those of 100 to 160 residues, by the screen. All sets share one pass."""
    rankers = [
        [TemperedConsensus(each, model)]
        if method == "consensus"
        else [Matching(kind.average, kind.molecules, model) for kind in kinds_in(each)]
        for each in sets
    ]
    rough = screen([one for each in rankers for one in each], list(SHORT.values()), ONE_THREAD, lambda share: None)
    scores = [part.max(axis=0) for part in np.split(rough, np.cumsum(list(map(len, rankers)))[:-1])]
    return [1 + int((each > each[list(SHORT).index(name)]).sum()) for each, name in zip(scores, names, strict=True)]


def table(title, *header):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def paper():
    def fit(name, size, model):
        return np.mean(
            [(Consensus(each, model).r_squared(TARGETS[name]) + 1) / 2 for each in sets_of(pure(name), size)]
        )

    def p_value(name, model, method="consensus", size=10):
        found = identify_each(sets_of(pure(name), size)[:10], {name: TARGETS[name]}, model, method=method)
        return f"{np.median([each.hits[0].p_value for each in found]):.1g}"

    names, mv = ("H3.2", "H3.3", "H4", "CCL5", "H3tail"), mean_volume()
    table("The shipped simulator beside the paper, by the consensus", "figure", "paper", "simulated")
    row(
        f"r of ten molecules with mean volume: {', '.join(names)}",
        "0.25 to 0.45",
        listed(fit(n, 10, mv) for n in names),
    )
    row("that ÷ r of one molecule", "1.5 to 2", listed(fit(n, 10, mv) / fit(n, 1, mv) for n in names))
    for pair, figures in (
        (("H4", "H3.2"), ("about 1e-4", "a few hundredths")),
        (("CCL5", "H3tail"), ["0.03 to 0.05"] * 2),
    ):
        for regressor, figure in zip(("rf", "svr"), figures, strict=True):
            p_values = [p_value(name, trained(other, regressor)) for name, other in (pair, pair[::-1])]
            row(f"median p of ten, {' and '.join(pair)}, {regressor} trained on the other", figure, ", ".join(p_values))
    row("median p of five H3.3, rf trained on H3.2", "under 1e-5", p_value("H3.3", trained("H3.2"), size=5))
    ranks = ranks_of(sets_of(pure("H3.3"), 5), ["P84243"] * 20, trained("H3.2"), "consensus")
    row(f"their rank among {len(SHORT):,} proteins", "5 on average", f"{np.mean(ranks):.1f}")

    table("What can be learnt: r of a consensus of ten", "with", "H4", "H3.2")
    row("mean volume", *(f"{fit(name, 10, mv):.2f}" for name in ("H4", "H3.2")))
    for regressor in ("svr", "rf", "additive"):
        fits = (fit(name, 10, trained(other, regressor)) for name, other in (("H4", "H3.2"), ("H3.2", "H4")))
        row(f"{regressor}, trained on the other", *(f"{each:.2f}" for each in fits))
    shared = []
    for name in ("H4", "H3.2"):
        bins = len(TARGETS[name]) + 3
        truth = Consensus(pure(name, 0), mv).nanospectrum(bins)
        tens = np.array([Consensus(each, mv).nanospectrum(bins) for each in sets_of(pure(name), 10)])
        shared.append(np.maximum(tens @ truth, tens @ truth[::-1]).mean() / bins)
    row("100 other molecules of the same protein", *(f"{each:.2f}" for each in shared))


def listed(figures):
    return ", ".join(f"{figure:.2f}" for figure in figures)


def ranks():
    columns = [
        ("best", 1),
        ("consensus", 2),
        ("best", 2),
        ("consensus", 5),
        ("best", 5),
        ("consensus", 10),
        ("best", 10),
    ]
    table(
        f"Rank among {len(SHORT):,} proteins, by a forest trained on H3.2: geometric mean over {RANKED} of them",
        *("signal", "dwell varies by", *(f"{method}, {size}" for method, size in columns)),
    )
    names = np.random.default_rng(0).choice(list(SHORT), RANKED, replace=False).tolist()
    for quality in QUALITIES:
        for unevenness in (0.1, 0.3, 0.9) if quality == "paper's" else (0.3, 0.9):
            model = trained("H3.2", "rf", quality, unevenness)
            tens = [molecules_of(SHORT[name], 10, seed, quality, unevenness) for seed, name in enumerate(names)]
            found = [ranks_of([each[:size] for each in tens], names, model, method) for method, size in columns]
            row(quality, f"{unevenness:.0%}", *(f"{gmean(each):.1f}" for each in found))


def negatives():
    table(
        f"Confident matches among {len(HUMAN):,} human proteins, by mean volume",
        *("sample", "searches", *METHODS, "least corrected p"),
    )

    def named(sets, database):
        found = [identify_each(sets, database, mean_volume(), method=each, top=1, decoys=1000) for each in METHODS]
        return [[min(each.hits, key=lambda hit: hit.p_corrected) for each in searches] for searches in found]

    for make in (samples.dna, samples.peg, samples.steps, samples.bumps, samples.periodic, samples.shuffled_protein):
        sets = [each for seed in range(NEGATIVES) if (each := make(np.random.default_rng(seed)))]
        hits = named(sets, HUMAN)
        least = min(hit.p_corrected for each in hits for hit in each)
        row(make.__name__, len(sets), *(sum(hit.confident for hit in each) for each in hits), f"{least:.1g}")

    rng, aligner = np.random.default_rng(0), PairwiseAligner(scoring="blastp", mode="local")
    absent = rng.choice(list(within_lengths(HUMAN, 50, 600)), NEGATIVES, replace=False).tolist()
    hits = named([samples.clean_sample(HUMAN[n], rng) for n in absent], {n: HUMAN[n] for n in HUMAN if n not in absent})
    scores = [
        np.array(
            [
                aligner.score(letters(HUMAN[n]), letters(HUMAN[h.name]))
                for n, h in zip(absent, each, strict=True)
                if h.confident
            ]
        )
        for each in hits
    ]
    row("human protein, taken out: a relative named", NEGATIVES, *((each >= RELATED).sum() for each in scores), "")
    row("the same: another protein named", NEGATIVES, *((each < RELATED).sum() for each in scores), "")


def tail():
    decoys, block, chances = 2_000_000, 20_000, (1e-3, 1e-4, 1e-5)
    table(
        f"Estimated ÷ counted p-value, from {decoys:,} decoys", "method", "protein", *(f"at {p:.0e}" for p in chances)
    )
    five = pure("H3.2")[:5]
    scorers = Matching(aligned_average(five), five, mean_volume()), Consensus(five, mean_volume())
    for method, scorer in zip(METHODS, scorers, strict=True):
        for name, codes in (*((n, TARGETS[n]) for n in ("H3tail", "CCL5", "H4")), ("actin", HUMAN["P60709"])):
            test, ratios = DecoyTest(scorer, codes), []
            scores = np.sort(np.ravel([test.scores(shuffles(codes, 1 + n, block)) for n in range(decoys // block)]))
            for chance in chances:
                test.score, test.better, test.first_better = scores[-round(chance * decoys)], 0, 0
                add_tails([test], [], ONE_THREAD, lambda share: None)
                ratios.append(f"{test.p_value() / chance:.1f}")
            row(method, f"{name}, {len(codes)}", *ratios)


def mixture():
    shares, known = SHIPPED.rig.mixture, read_fasta(SHIPPED.proteins.database)
    table(
        f"100 molecules of {', '.join(shares)}, by a model trained on three others: share found (true)",
        *("signal", "dwell varies by", "proteins searched", *shares, "others named"),
    )
    among_many = {n: c for n, c in SHORT.items() if n not in ("P84243", "P62805")} | {n: known[n] for n in shares}
    for seed, (quality, unevenness, database) in enumerate(
        [("paper's", 0.3, known), ("paper's", 0.3, among_many), ("clean", 0.3, among_many), ("clean", 0.9, among_many)]
    ):
        others = ("ubiquitin", "thioredoxin", "cytochrome-c")
        model, _ = train({name: molecules_of(known[name], 40, 0, quality, unevenness) for name in others}, known)
        sample, truth = record(shares, 100, seed, quality, unevenness)
        hits = identify(sample, database, model).hits
        found, groups = {hit.name: hit.share for hit in hits if hit.share}, {hit.name: hit.group for hit in hits}
        cells = [f"{found.pop(groups.get(name), 0):.0%} ({truth.count(name)}%)" for name in shares]
        row(quality, f"{unevenness:.0%}", f"{len(database):,}", *cells, len(found))

    ways = ("frequency", "shape", "both")
    table("Splitting 300 such molecules as the paper does: adjusted Rand index", "signal", *ways)
    for quality in ("paper's", "clean"):
        sample, truth = record(shares, 300, 9, quality)
        row(quality, *(f"{adjusted_rand_score(truth, split(sample.molecules, by)):.2f}" for by in ways))


def length():
    """The control has the same dwells and levels, but each molecule's samples are in random order."""
    rng, everyone = np.random.default_rng(0), np.array([len(codes) for codes in HUMAN.values()])
    chains = [HUMAN[name] for name in rng.choice(list(HUMAN), 100, replace=False)]
    lengths = [len(codes) for codes in chains]
    tens = [molecules_of(codes, 10, seed) for seed, codes in enumerate(chains)]
    controls = [[each._replace(fraction=rng.permutation(each.fraction)) for each in ten] for ten in tens]
    table(
        "Length from the fluctuations of ten molecules, for 100 human proteins",
        *("signal", "trained on", "range holds the truth", "share of the proteome in the range"),
    )
    for signal, sets in (("paper's", tens), ("shuffled (control)", controls)):
        for known in (5, 20):
            found = []
            for first in range(0, 100, 20):  # each fifth is estimated from the start of the fifth before it
                trained_on = [(first - 20 + index) % 100 for index in range(known)]
                scale = fit_length_scale([sets[i] for i in trained_on], [lengths[i] for i in trained_on])
                found += [scale.estimate(each) for each in sets[first : first + 20]]
            right = np.mean([each.least <= truth <= each.most for each, truth in zip(found, lengths, strict=True)])
            left = np.mean([(everyone >= each.least) & (everyone <= each.most) for each in found])
            row(signal, f"{known} proteins", f"{right:.0%}", f"{left:.0%}")


def processor_s(work):
    before = time.process_time()
    work()
    return time.process_time() - before


def speed():
    codes, molecules, model = TARGETS["H3.3"], pure("H3.3")[:10], trained("H3.2")
    measured = Consensus(molecules, model).along(codes)
    forest = fit_forest(quadromers_of(codes), measured)

    def by_forest(count):
        features = residue_features(np.concatenate([quadromers_of(each) for each in shuffles(codes, 0, count)]))
        predicted = normalised(forest.predict(features).reshape(count, -1))
        return np.maximum(predicted @ measured, predicted @ measured[::-1])

    def by_table(count):
        identify(molecules, {"": codes}, model, method="consensus", decoys=count, workers=ONE_THREAD)

    by_table(2000)
    slow, fast = processor_s(lambda: by_forest(2000)), processor_s(lambda: by_table(5_000_000))
    table("Speed on one thread", "work", "processor time", "beside")
    ratio = f"{2500 * slow / fast:,.0f} times as fast as one batched call of scikit-learn's forest (100 trees)"
    row("5,000,000 consensus decoys of H3.3", f"{fast:.1f} s", ratio)
    for method, count in (("best", 10), ("best", 100), ("consensus", 10)):
        seconds = processor_s(lambda: identify(pure("H3.3")[:count], HUMAN, model, method=method, workers=ONE_THREAD))  # noqa: B023
        row(f"{len(HUMAN):,} proteins, {count} molecules, {method}", f"{seconds:.1f} s", "")
    table("Memory", "consensus decoys", "peak allocation")
    for count in (500_000, 5_000_000):
        tracemalloc.start()
        by_table(count)
        row(f"{count:,}", f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
        tracemalloc.stop()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (paper, ranks, negatives, tail, mixture, length, speed)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
