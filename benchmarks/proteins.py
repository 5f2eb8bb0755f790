"""Protein identification on simulated recordings: beside the paper, accuracy, false matches, mixtures and speed.

python benchmarks/proteins.py [paper] [ranks] [bound] [negatives] [tail] [mixture] [clusters] [length] [speed]

Every molecule goes through the detector. The sequences are those of ../shared/data/proteins.
"""

import sys
import time
import tracemalloc
from functools import cache
from itertools import product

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
from poreloop.models.proteins.binning import binned, normalised
from poreloop.models.proteins.consensus import Consensus, TemperedConsensus
from poreloop.models.proteins.fasta import read_fasta, within_lengths
from poreloop.models.proteins.kernels import shuffles
from poreloop.models.proteins.kinds import Kind, kinds_in, one_kind
from poreloop.models.proteins.lengths import fit_length_scale
from poreloop.models.proteins.matching import Matching
from poreloop.models.proteins.quadromers import fit_forest, mean_volume, quadromers_of, residue_features
from poreloop.models.proteins.residues import ABSENT
from poreloop.models.proteins.significance import DecoyTest

METHODS = ("best", "consensus")
ONE_THREAD = Workers(threads=1)
NEGATIVES = 40  # of each kind
RANKED = np.random.default_rng(0).choice(list(SHORT), 120, replace=False).tolist()
MIXTURES = 8  # of each make-up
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
    if method == "consensus":
        return ranks_by([[TemperedConsensus(each, model)] for each in sets], names)
    return ranks_by([[Matching(kind, model) for kind in kinds_in(each)] for each in sets], names)


def ranks_by(rankers, names):
    """Of each protein among those of 100 to 160 residues, by the best of its rankers. All share one screen."""
    rough = screen([one for each in rankers for one in each], list(SHORT.values()), ONE_THREAD, lambda share: None)
    scores = [part.max(axis=0) for part in np.split(rough, np.cumsum(list(map(len, rankers)))[:-1])]
    return [1 + int((each > each[list(SHORT).index(name)]).sum()) for each, name in zip(scores, names, strict=True)]


def table(title, *header):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def consensuses(name, size, model, leak=False):
    """Of each set of so many molecules. With `leak`, each molecule is turned to fit the answer, as in the paper."""
    codes = TARGETS[name]
    if not leak:
        return np.array([Consensus(each, model).along(codes) for each in sets_of(pure(name), size)])
    rows, predicted = normalised(binned(pure(name), len(codes) + 3)), normalised(model.predict(codes))
    rows = np.where((rows @ predicted > rows[:, ::-1] @ predicted)[:, None], rows, rows[:, ::-1])
    return normalised(rows.reshape(-1, size, len(predicted)).mean(axis=1))


def paper():
    def fit(name, size, model, leak=False):
        return np.mean(consensuses(name, size, model, leak) * normalised(model.predict(TARGETS[name])))

    def p_value(name, model, leak, size=10):
        """Counted from a million decoys. With the leak, a decoy is not turned."""
        codes, measured = TARGETS[name], consensuses(name, size, model, leak).T
        true, better = normalised(model.predict(codes)) @ measured, 0
        for seed in range(100):
            padded = np.pad(shuffles(codes, seed, 10_000), ((0, 0), (3, 3)), constant_values=ABSENT)
            decoys = normalised(model.table[tuple(padded[:, first : first + len(measured)] for first in range(4))])
            scores = decoys @ measured if leak else np.maximum(decoys @ measured, decoys @ measured[::-1])
            better += (scores >= true).sum(axis=0)
            if np.median(better) > 100:
                break
        return f"{np.median((1 + better) / (1 + 10_000 * (seed + 1))):.1g}"

    names, mv, leaks = ("H3.2", "H3.3", "H4", "CCL5", "H3tail"), mean_volume(), (False, True)
    table("The shipped simulator beside the paper, by the consensus", "figure", "paper", "simulated", "with the leak")
    tens, ones = (np.array([[fit(name, size, mv, leak) for name in names] for leak in leaks]) for size in (10, 1))
    row(f"r of ten molecules with mean volume: {', '.join(names)}", "0.25 to 0.45", *map(listed, tens))
    row("that ÷ r of one molecule", "1.5 to 2", *map(listed, tens / ones))
    for pair, figures in (
        (("H4", "H3.2"), ("about 1e-4", "a few hundredths")),
        (("CCL5", "H3tail"), ["0.03 to 0.05"] * 2),
    ):
        for regressor, figure in zip(("rf", "svr"), figures, strict=True):
            cells = [[p_value(a, trained(b, regressor), leak) for a, b in (pair, pair[::-1])] for leak in leaks]
            title = f"median p of ten, {' and '.join(pair)}, {regressor} trained on the other"
            row(title, figure, *map(", ".join, cells))
    cells = [p_value("H3.3", trained("H3.2"), leak, size=5) for leak in leaks]
    row("median p of five H3.3, rf trained on H3.2", "under 1e-5", *cells)
    ranks = ranks_of(sets_of(pure("H3.3"), 5), ["P84243"] * 20, trained("H3.2"), "consensus")
    row(f"their rank among {len(SHORT):,} proteins", "5 on average", f"{np.mean(ranks):.1f}", "")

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
    columns = list(product((2, 5, 10), METHODS[::-1]))
    table(
        f"Rank among {len(SHORT):,} proteins, by a forest trained on H3.2: geometric mean",
        *("signal", "dwell varies by", "proteins", *(f"{method}, {size}" for size, method in columns)),
    )
    for quality in QUALITIES:
        names = RANKED if quality == "paper's" else RANKED[:40]
        for unevenness in (0.1, 0.3, 0.9) if quality == "paper's" else (0.9,):
            model = trained("H3.2", "rf", quality, unevenness)
            tens = [molecules_of(SHORT[name], 10, seed, quality, unevenness) for seed, name in enumerate(names)]
            found = [ranks_of([each[:size] for each in tens], names, model, method) for size, method in columns]
            row(quality, f"{unevenness:.0%}", len(names), *(f"{gmean(each):.1f}" for each in found))


def bound():
    """The perfect average of n molecules is one molecule at even speed, with its jitter and noise divided by √n."""
    model, shipped = trained("H3.2"), SHIPPED.rig
    table("The same rank, if each molecule's direction and timing were known", "molecules", "rank")
    for count in (5, 10, 1000):
        less, rankers = count**-0.5, []
        for seed, name in enumerate(RANKED):
            changes = {"noise_pa": less * shipped.noise_pa, "jitter": less * shipped.proteins.jitter, "folded_share": 0}
            ideal = molecules_of(SHORT[name], 1, seed, unevenness=0.0, **changes)
            rankers.append([Matching(Kind(one_kind(ideal).average, ideal * count), model)])
        row(count, f"{gmean(ranks_by(rankers, RANKED)):.1f}")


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
    scorers = Matching(one_kind(five), mean_volume()), Consensus(five, mean_volume())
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
    known, chains = read_fasta(SHIPPED.proteins.database), within_lengths(HUMAN, 60, 250)
    table(
        f"{MIXTURES} mixtures of each make-up, searched among their own proteins and {len(known)} others",
        *("signal", "molecules", "true share", "named", "mean found", "rms error", "range holds it", "others named"),
    )
    for quality in ("paper's", "clean"):
        others = ("ubiquitin", "thioredoxin", "cytochrome-c")
        model, _ = train({name: molecules_of(known[name], 40, 0, quality) for name in others}, known)
        for counts in ((30, 18, 12), (54, 6)):
            found, wrong = [[] for _ in counts], 0
            for seed in range(MIXTURES):
                rng = np.random.default_rng([seed, *counts])
                names = rng.choice(list(chains), len(counts), replace=False).tolist()
                parts = [
                    molecules_of(chains[a], b, rng.integers(1 << 30), quality)
                    for a, b in zip(names, counts, strict=True)
                ]
                sample = [each for part in parts for each in part]
                sample = [sample[index] for index in rng.permutation(len(sample))]
                hits = identify(sample, known | {name: chains[name] for name in names}, model, top=1, decoys=1000).hits
                for hit in (hit for hit in hits if hit.share_range):
                    if hit.name in names:
                        found[names.index(hit.name)].append((hit.share, *hit.share_range))
                    wrong += hit.name not in names
            for true, each in zip(np.divide(counts, sum(counts)), found, strict=True):
                share, least, most = np.reshape(each or [np.nan] * 3, (-1, 3)).T
                errors = f"{share.mean():.0%}", f"{np.mean((share - true) ** 2) ** 0.5:.0%}"
                held = np.sum((least <= true + 1e-9) & (true - 1e-9 <= most))
                row(quality, sum(counts), f"{true:.0%}", len(each), *errors, held, wrong)


def clusters():
    shares = SHIPPED.rig.mixture
    ways = ("frequency", "shape", "both")
    table(f"Splitting 300 molecules of {', '.join(shares)} as the paper does: adjusted Rand index", "signal", *ways)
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
    parts = {part.__name__: part for part in (paper, ranks, bound, negatives, tail, mixture, clusters, length, speed)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
