"""Speed of the paper's features and decision, of training and of classifying, on simulated hairpins. CPU time.

python benchmarks/classifiers.py
"""

import sys
import time
from pathlib import Path

import numpy as np
from sklearn.calibration import CalibratedClassifierCV
from sklearn.svm import SVC

from poreloop.analysis.classify import classify_events
from poreloop.drivers.settings import FIVE_HAIRPINS, SimSettings
from poreloop.drivers.sim import hairpin_blockades, simulate
from poreloop.models import Conditions, HmmFeatures, PaperClassifier, train, weigh_blockade
from poreloop.models.hmm.features import quantise
from poreloop.models.training import new_classifier

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from models.hmm_reference import hmmlearn_fit

COUNT = 150


def median_s(function, items):
    function(items[0])
    times = []
    for item in items:
        start = time.process_time()
        function(item)
        times.append(time.process_time() - start)
    return float(np.median(times))


def row(work, ours_s, beside, theirs_s):
    print(f"| {work} | {ours_s * 1e3:,.1f} ms | {beside} | {theirs_s * 1e3:,.0f} ms | {theirs_s / ours_s:.0f}× |")


def molecules(duration_s, seed):
    blockades = [each for name in FIVE_HAIRPINS for each in hairpin_blockades(name, COUNT, duration_s, seed=seed)]
    return blockades, np.repeat(FIVE_HAIRPINS, COUNT)


def features(blockades, step):
    looks = [blockade.fraction[::step] for blockade in blockades if not blockade.whole]
    transformer = HmmFeatures().fit(looks)
    ours_s = median_s(lambda look: transformer.transform([look]), looks[::10])
    theirs_s = median_s(lambda look: hmmlearn_fit(quantise(look, transformer.window_)), looks[::150])
    row(f"150 features of {len(looks[0]):,} samples", ours_s, "hmmlearn, scaling mode", theirs_s)
    return theirs_s


def decisions(blockades, labels, tested, hmmlearn_s):
    rows = HmmFeatures().fit_transform([blockade.fraction[::5] for blockade in blockades])
    svm = CalibratedClassifierCV(SVC(), ensemble=False).fit(rows, labels)
    theirs_s = hmmlearn_s + median_s(lambda each: svm.predict_proba(each[None]), rows[::10])
    variants = {
        "defaults": {},
        "spikes, 50 of 300 features": {"emissions": "both", "spikes": True, "select": 50},
        "2,600 features": {"features": 2600},
    }
    for name, settings in variants.items():
        model = PaperClassifier(**settings).fit(blockades, labels)
        ours_s = median_s(lambda blockade, model=model: weigh_blockade(model, blockade), tested[::10])
        row(f"a decision, {name}", ours_s, "hmmlearn and scikit-learn", theirs_s)


def training_and_classifying(method, recording):
    blockades, labels = molecules(new_classifier(method).train_s, seed=1)
    start = time.process_time()
    model, _ = train(blockades, labels, method=method, conditions=Conditions(recording.rate_hz))
    spent_s = time.process_time() - start
    signal_s = sum(len(blockade.fraction) / blockade.rate_hz for blockade in blockades)
    row(f"train 5 × {COUNT} with cross-validation, {method}", spent_s, "the blockades' own length", signal_s)
    spent_s = median_s(lambda model: list(classify_events(recording, model)), [model])
    row(f"detect and classify, {method}", spent_s, "the recording's length", recording.duration_s)


if __name__ == "__main__":
    print("| work | takes | beside | which takes | ratio |\n|---|---|---|---|---|")
    (blockades, labels), (tested, _) = molecules(0.1, seed=1), molecules(0.1, seed=2)
    hmmlearn_s = features(blockades, step=5)
    features(blockades, step=1)
    decisions(blockades, labels, tested, hmmlearn_s)
    recording, _ = simulate(SimSettings(), 60, seed=3, hold_s=0.3)
    for method in ("paper", "early"):
        training_and_classifying(method, recording)
