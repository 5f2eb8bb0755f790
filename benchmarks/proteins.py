"""Protein identification on simulated recordings: accuracy, p-values under the null, mixtures and speed.

python benchmarks/proteins.py [half] [pairs] [null] [absent] [mixture] [speed]

Every molecule goes through the simulated pore and the detector. The sequences are those of ../shared/data/proteins.
"""

import sys
import time
import tracemalloc
from functools import cache
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from scipy.stats import kstest, spearmanr
from sklearn.metrics import adjusted_rand_score

from poreloop.analysis.proteins.clusters import fluctuation_hz, split
from poreloop.analysis.proteins.decoys import Workers, screen, with_decoys
from poreloop.analysis.proteins.diagnostics import median_p_value
from poreloop.analysis.proteins.nanospectra import sample_of
from poreloop.analysis.proteins.search import identify
from poreloop.analysis.proteins.training import train
from poreloop.cores import usable_cores
from poreloop.daemon.settings import load_settings
from poreloop.drivers.sim import simulate
from poreloop.models.proteins.consensus import Consensus, TemperedConsensus, normalised
from poreloop.models.proteins.fasta import read_fasta, within_lengths
from poreloop.models.proteins.kernels import shuffles
from poreloop.models.proteins.quadromers import fit_forest, mean_volume, quadromers_of, residue_features
from poreloop.models.proteins.significance import Null
from poreloop.models.proteins.warping import Warping
from poreloop.shipped import shipped_config

DATA = Path(__file__).resolve().parents[2] / "shared" / "data" / "proteins"
TARGETS = read_fasta(DATA / "targets.fasta")
HUMAN = read_fasta(DATA / "human.fasta.gz")
SHORT = within_lengths(HUMAN, 100, 160)
ACCESSION = {"H4": "P62805", "H3.3": "P84243", "CCL5": "P13501"}
SHIPPED = load_settings(shipped_config("sim-proteins.toml"))
METHODS = ("best", "consensus")
RUNS = 11


def record(mixture, count, seed, unevenness=0.3, noise_pa=12.0):
    """`count` usable molecules, and what each of them was."""
    proteins = replace(SHIPPED.rig.proteins, unevenness=unevenness)
    rig = replace(SHIPPED.rig, mixture=mixture, proteins=proteins, noise_pa=noise_pa, capture_rate_hz=30.0)
    recording, truth = simulate(rig, 1 + count / 10, seed=seed, bias_mv=SHIPPED.bias_mv)
    sample = sample_of(recording, limit=count)
    assert len(sample.molecules) == count, sample.describe()
    stops_s = np.array([visit.stop for visit in truth]) / rig.rate_hz
    return sample.molecules, [truth[np.searchsorted(stops_s, start_s + 2e-4)].species for _, start_s in sample.origins]


@cache
def pure(name, count, seed=1, unevenness=0.3, noise_pa=12.0):
    return record({name: 1.0}, count, seed, unevenness, noise_pa)[0]


@cache
def trained(name, regressor="rf", unevenness=0.3, noise_pa=12.0):
    return train({name: pure(name, 100, 0, unevenness, noise_pa)}, TARGETS, regressor)[0]


def sets_of(molecules, size, count=RUNS):
    return [molecules[run * size : (run + 1) * size] for run in range(count)]


def rank(molecules, name, database, model, method):
    """In the list of hits or, past its end, in the screen."""
    listed = [hit.name for hit in identify(molecules, database, model, method=method, decoys=1000).hits]
    if name in listed:
        return listed.index(name) + 1
    scorer = (Warping if method == "best" else TemperedConsensus)(molecules, model)
    scores = screen(scorer, list(database.values()), Workers(), lambda share: None)
    return max(len(listed) + 1, int((scores >= scores[list(database).index(name)]).sum()))


def table(title, *header):
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")


def row(*cells):
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def half():
    sizes = [(method, size * (1 + (method == "consensus"))) for size in (1, 2, 5) for method in METHODS]
    table(
        f"H4 among {len(SHORT):,} proteins, by a forest trained on H3.2: median rank (runs of {RUNS} in which first)",
        *("dwell varies by", "noise", *(f"{method}, {size}" for method, size in sizes)),
    )
    for unevenness in (0.3, 0.9):
        for noise_pa in (12.0, 24.0):
            model = trained("H3.2", "rf", unevenness, noise_pa)
            molecules = pure("H4", 10 * RUNS, 1, unevenness, noise_pa)
            ranks = [
                [rank(each, ACCESSION["H4"], SHORT, model, method) for each in sets_of(molecules, size)]
                for method, size in sizes
            ]
            row(f"{unevenness:.0%}", f"{noise_pa:g} pA", *(f"{np.median(r):g} ({r.count(1)})" for r in ranks))


def pairs():
    sizes = [(method, size) for method in METHODS[::-1] for size in (1, 5, 10)]
    table(f"Median p-value of {RUNS} runs", "trained on", "tested on", "model", *(f"{m}, {n}" for m, n in sizes))
    for teacher, name in (("CCL5", "H3tail"), ("H4", "H3.2"), ("H3.2", "H3.3")):
        for regressor in ("mv", "svr", "rf", "additive"):
            model, molecules = trained(teacher, regressor), pure(name, 10 * RUNS)
            medians = [median_p_value(molecules, TARGETS[name], model, *each, RUNS) for each in sizes]
            row(teacher, name, regressor, *(f"{p:.0e}" if p < 1e-3 else f"{p:.2g}" for p in medians))

    table(
        f"H3.3 among the {len(SHORT):,} human proteins of 100 to 160 residues: five molecules, forest trained on H3.2",
        *("method", "median rank", "worst rank", f"runs of {RUNS} with it in the confident group"),
    )
    for method in METHODS:
        runs = sets_of(pure("H3.3", 10 * RUNS), 5)
        ranks = [rank(each, ACCESSION["H3.3"], SHORT, trained("H3.2"), method) for each in runs]
        hits = [hit for each in runs for hit in identify(each, SHORT, trained("H3.2"), method=method).hits]
        row(method, f"{np.median(ranks):g}", max(ranks), sum(h.confident for h in hits if h.name == ACCESSION["H3.3"]))


def null():
    rng = np.random.default_rng(0)
    others = sets_of(pure("H4", 1000), 5, 200)
    noise = [
        [m._replace(fraction=rng.normal(0.8, m.noise, len(m.fraction)).astype(np.float32)) for m in each]
        for each in others
    ]
    without = {name: codes for name, codes in SHORT.items() if name != ACCESSION["H4"]}
    unrelated = [without[name] for name in rng.choice(list(without), len(others), replace=False)]
    table(
        "Under the null: 200 p-values, each from five molecules and a random human protein",
        *("molecules", "method", "under 0.05", "least", "test of uniformity (KS)", "false matches in 30 searches"),
    )
    for kind, runs in (("noise", noise), ("H4", others)):
        for method in METHODS:
            p = np.array(
                [
                    identify(each, {"": codes}, method=method, decoys=1000).hits[0].p_value
                    for each, codes in zip(runs, unrelated, strict=True)
                ]
            )
            false = sum(any(h.confident for h in identify(r, without, method=method).hits) for r in runs[:30])
            row(kind, method, f"{np.mean(p < 0.05):.1%}", f"{p.min():.2g}", f"{kstest(p, 'uniform').pvalue:.2f}", false)

    table("The fitted tail where 200,000 decoys can check it", "method", "counted", "fitted to 1,000")
    for method, scorer in (
        ("best", Warping(others[0], mean_volume())),
        ("consensus", Consensus(others[0], mean_volume())),
    ):
        fitted = Null(with_decoys(scorer, TARGETS["CCL5"])[..., 1:])
        blocks = [shuffles(TARGETS["CCL5"], seed, 10_000) for seed in range(1, 21)]
        evidence = np.concatenate([scorer.evidence([block]) for block in blocks], axis=2)
        best = np.argsort(-fitted.scores(evidence))[:200]
        tails = sorted(fitted.tail(evidence[..., [index]]) for index in best)
        for better in (20, 2):
            row(method, f"{better / evidence.shape[2]:.0e}", f"{tails[better - 1]:.0e}")


def absent():
    without = {name: codes for name, codes in HUMAN.items() if name != ACCESSION["H4"]}
    table(
        f"Five molecules of H4 at very uneven speed, among the {len(without):,} other human proteins",
        *("method", "false matches in 8 searches", "least corrected p-value"),
    )
    for method in METHODS:
        runs = sets_of(pure("H4", 10 * RUNS, 1, 0.9), 5, 8)
        found = [identify(each, without, method=method, decoys=1000).hits for each in runs]
        least = min(hit.p_corrected for hits in found for hit in hits)
        row(method, sum(any(hit.confident for hit in hits) for hits in found), f"{least:.2g}")


def mixture():
    shares = SHIPPED.rig.mixture
    database = SHORT | {"CCL5": TARGETS["CCL5"]}
    table(
        f"100 molecules of {', '.join(shares)} among {len(database):,} proteins, by mean volume: share found (true)",
        *("dwell varies by", "noise", *shares, "others named"),
    )
    for seed, (unevenness, noise_pa) in enumerate(((0.3, 12.0), (0.3, 24.0), (0.9, 12.0), (0.9, 24.0))):
        molecules, truth = record(shares, 100, seed, unevenness, noise_pa)
        hits = identify(molecules, database).hits
        found = {hit.name: hit.share for hit in hits if hit.share is not None}
        groups = {hit.name: hit.group for hit in hits}
        keys = [name if name in database else ACCESSION[name] for name in shares]
        cells = [f"{found.pop(groups.get(k), 0):.0%} ({truth.count(n)}%)" for n, k in zip(shares, keys, strict=True)]
        row(f"{unevenness:.0%}", f"{noise_pa:g} pA", *cells, len(found))

    molecules, truth = record(shares, 300, 9)
    table("Splitting 300 such molecules as the paper does", "by", "clusters", "adjusted Rand index")
    for by in ("frequency", "shape", "both"):
        labels = split(molecules, by)
        row(by, labels.max() + 1, f"{adjusted_rand_score(truth, labels):.2f}")
    table("What peaks per second follows (Spearman's ρ)", "signal", "protein's length", "dwell")
    lengths, dwells = [len(TARGETS[name]) for name in truth], [len(each.fraction) for each in molecules]
    for control in (False, True):
        hz = [fluctuation_hz(each, control) for each in molecules]
        row(
            "shuffled (control)" if control else "blockades", *(f"{spearmanr(hz, x)[0]:.2f}" for x in (lengths, dwells))
        )


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    work()
    return time.perf_counter() - wall, time.process_time() - cpu


def speed():
    codes, molecules, model = TARGETS["H3.3"], pure("H3.3", 10), trained("H3.2")
    forest = fit_forest(quadromers_of(codes), Consensus(molecules, model).along(codes))
    decoys = shuffles(codes, 0, 200)
    slow = timed(lambda: [normalised(forest.predict(residue_features(quadromers_of(each)))) for each in decoys])

    def search(count):
        identify(molecules, {"": codes}, model, method="consensus", decoys=count)

    search(2000)
    fast = timed(lambda: search(5_000_000))
    table(f"Speed on {usable_cores()} cores", "work", "wall time", "processor time", "beside")
    row("200 decoys, a call of the scikit-learn forest for each", *(f"{s:.2f} s" for s in slow), "")
    wall, cpu = (25_000 * s / f for s, f in zip(slow, fast, strict=True))
    row("5,000,000 consensus decoys", *(f"{s:.1f} s" for s in fast), f"{wall:,.0f} times as fast ({cpu:,.0f} a core)")
    for method in METHODS:
        seconds = timed(lambda method=method: identify(molecules, HUMAN, model, method=method))
        work = f"{len(HUMAN):,} proteins, ten molecules, {method}"
        row(work, *(f"{s:.1f} s" for s in seconds), f"{seconds[0] / 180:.1%} of a three-minute recording")
    table("Memory", "consensus decoys", "peak allocation")
    for count in (500_000, 5_000_000):
        tracemalloc.start()
        search(count)
        row(f"{count:,}", f"{tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
        tracemalloc.stop()


if __name__ == "__main__":
    parts = {part.__name__: part for part in (half, pairs, null, absent, mixture, speed)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
