"""The statistics that turn evidence into chances, and chances into a rule for stopping."""

import numpy as np
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from poreloop.dsp.survival import kaplan_meier
from poreloop.models.early.model import Neighbours

_MOST_EXAMPLES = 1000
_LEAST_RISK = 1e-3
_SLOPE_PULL = 8.0  # towards zero: 1 ÷ the variance expected of a slope


def survival(
    checkpoints: np.ndarray, lengths: np.ndarray, whole: np.ndarray, member: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Checkpoint × class: the share still in the pore, and the log chance of leaving before the next checkpoint.

    A blockade that was cut short counts only for as long as it was seen (Kaplan and Meier's estimate).
    """
    passed = np.searchsorted(checkpoints, lengths, "right")
    spans = np.arange(len(checkpoints) + 1)[:, None]
    leaving, present = ((passed == spans) & whole) @ member.T, (passed >= spans) @ member.T
    staying = kaplan_meier(leaving, present + 0.5)[:-1]
    # Few leave in any one span, so neighbouring spans are pooled, and classes are taken as alike until shown otherwise.
    near = np.exp(-0.5 * (np.log(checkpoints[:, None] / np.append(checkpoints[0], checkpoints)) / 0.2) ** 2)
    near[:, -1] = 0  # the last span has no end
    leaving, present = near @ leaving, near @ present
    pooled = (leaving.sum(1, keepdims=True) + 0.5) / (present.sum(1, keepdims=True) + 1)
    return staying, np.log((leaving + 2) / (present + 2 / pooled))


def fit_weights(
    evidence: np.ndarray,
    features: np.ndarray,
    prior: np.ndarray,
    member: np.ndarray,
    shares: np.ndarray,
    trusted: np.ndarray,
    start: tuple[np.ndarray, np.ndarray] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Logistic regression: one weight for each kind of `evidence` (molecule × class × kind), drawn towards `trusted`,
    and for each class a slope on each feature and a constant, drawn towards zero. `shares` weights the molecules."""
    count, classes, kinds = evidence.shape
    rows = np.vstack([features.T, np.ones(count)])
    evidence = evidence.T.reshape(kinds, -1)
    shares = shares * count / shares.sum()
    centre = np.append(trusted, np.zeros(classes * len(rows)))
    pull = np.append(np.where(trusted > 0, 4.0, 0.1), np.full(classes * len(rows), _SLOPE_PULL))

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        scores = (values[:kinds] @ evidence).reshape(classes, count) + values[kinds:].reshape(classes, -1) @ rows
        scores += prior[:, None]
        scores -= scores.max(0)
        chances = np.exp(scores)
        totals = chances.sum(0)
        errors = (chances / totals - member) * shares
        gradient = np.append(evidence @ errors.ravel(), errors @ rows.T) + pull * (values - centre)
        return shares @ (np.log(totals) - (scores * member).sum(0)) + 0.5 * pull @ (values - centre) ** 2, gradient

    # A trusted kind is a log likelihood, which can deserve less than its face value but not more.
    bounds = [(0.0, 1.0 if trust else None) for trust in trusted] + [(None, None)] * (len(centre) - kinds)
    first = centre if start is None else np.append(*start)
    values = minimize(loss, first, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-5}).x
    return values[:kinds], values[kinds:].reshape(classes, -1)


def fit_neighbours(descriptions: np.ndarray, member: np.ndarray) -> tuple[Neighbours, np.ndarray]:
    """Kernel ridge regression at the width and ridge that predict best, and each molecule's scores without itself."""
    chosen = np.sort(np.random.default_rng(0).permutation(len(descriptions))[:_MOST_EXAMPLES])
    distances = cdist(descriptions, descriptions[chosen], "sqeuclidean")
    among, targets = distances[chosen], member.T[chosen] - 1 / len(member)
    typical = float(np.median(among)) + 1e-9
    fits = []
    for width, ridge in ((0.15, 0.3), (0.5, 0.3), (1.5, 0.1), (1.5, 1.0)):
        inverse = np.linalg.inv(np.exp(among / -(width * typical)) + ridge * np.eye(len(among)))
        votes = inverse @ targets
        misses = votes / np.diag(inverse)[:, None]  # leave-one-out, in closed form
        fits.append((float((misses**2).sum()), width * typical, votes, misses))
    _, width, votes, misses = min(fits, key=lambda fit: fit[0])
    scores = np.exp(distances / -width) @ votes
    scores[chosen] = targets - misses
    nearest = np.partition(among, 1, axis=1)[:, 1]
    reach = np.array([width, 1.5 * np.quantile(nearest, 0.99) + 1e-9])
    return Neighbours(descriptions[chosen].astype(np.float32), votes, reach), scores


def stopping_risks(costs: np.ndarray, risks: np.ndarray, final_costs: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """At each checkpoint, the chance of error under which stopping costs less than going on, by backward induction.

    `costs` and `risks` are checkpoint × molecule, NaN once it is gone; `final_costs` is for a call at its end.
    """
    bars = np.ones(len(costs))
    onward = np.where(np.isnan(costs[-1]), final_costs, costs[-1])
    for at in range(len(costs) - 2, -1, -1):
        order = np.argsort(risks[at])[: np.count_nonzero(~np.isnan(risks[at]))]
        saved = np.cumsum(((onward - costs[at]) * shares)[order])
        bars[at] = max(risks[at, order[saved.argmax()]] if saved.max() > 0 else 0.0, _LEAST_RISK)
        onward = np.where(risks[at] <= bars[at], costs[at], onward)
    return bars
