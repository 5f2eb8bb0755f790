"""What each kind of experiment is for: the questions that the report answers, with 95% intervals."""

import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special

from poreloop.analysis.report.statistics import LEAST_TO_FIT, Z95, Estimate, chance, median
from poreloop.analysis.voltage_parts import VoltageCourse
from poreloop.engine.detector import ENDS

_VOLTAGE_SCALES_MV = (0.5, 5000.0)  # between which the fit looks


def ramp_escapes(rows: np.ndarray, course: VoltageCourse, rate_hz: float) -> pd.DataFrame:
    """A row for each rising ramp that began with a molecule in the pore. Voltages are sizes, without their sign.

    `mv` is where the molecule `escaped`, or else the highest voltage at which it was seen to stay.
    """
    ramps = np.flatnonzero((course.slope[:-1] * course.mv[:-1] > 0) | ((course.mv == 0) & (course.slope != 0))[:-1])
    inside = np.searchsorted(rows["start"], course.samples[ramps], "right") - 1
    ramps, molecules = ramps[inside >= 0], rows[inside[inside >= 0]]
    held = (molecules["stop"] > course.samples[ramps]) & (molecules["end"] != ENDS.index("clog"))
    ramps, molecules = ramps[held], molecules[held]
    until = np.minimum(molecules["stop"], course.samples[ramps + 1])
    from_mv, slope = np.abs(course.mv[ramps]), np.abs(course.slope[ramps])
    return pd.DataFrame(
        {
            "v_per_s": [float(f"{each:.2g}") for each in slope * rate_hz / 1000],
            "mv_per_s": slope * rate_hz,
            "from_mv": from_mv,
            "mv": from_mv + slope * (until - course.samples[ramps]),
            "escaped": (molecules["stop"] == until) & (molecules["end"] == ENDS.index("natural")),
        }
    )


class EscapeFit(NamedTuple):
    """Molecules escape at the rate exp(V ÷ `scale_mv`) ÷ `time_s`."""

    scale_mv: Estimate
    time_s: Estimate

    def median_mv(self, v_per_s: np.ndarray, from_mv: float) -> np.ndarray:
        scale = self.scale_mv.value
        return scale * np.logaddexp(from_mv / scale, np.log(math.log(2) * v_per_s * 1000 * self.time_s.value / scale))


def fit_escapes(escapes: pd.DataFrame) -> EscapeFit | None:
    """By maximum likelihood over all ramps. None if too few escaped, or the voltage shows no effect."""
    mv, from_mv, mv_per_s, escaped = (escapes[name].to_numpy() for name in ("mv", "from_mv", "mv_per_s", "escaped"))
    if (count := escaped.sum()) < LEAST_TO_FIT:
        return None

    def log_time(log_scale: float) -> float:
        """The likeliest, given the scale."""
        scale = math.exp(log_scale)
        return special.logsumexp(mv / scale, b=-np.expm1((from_mv - mv) / scale) * scale / mv_per_s) - math.log(count)

    def cost(log_scale: float) -> float:
        return count * log_time(log_scale) - mv[escaped].sum() / math.exp(log_scale)

    bounds = np.log(_VOLTAGE_SCALES_MV)
    best, step = optimize.minimize_scalar(cost, bounds=bounds, method="bounded").x, 1e-3
    curvature = (cost(best + step) - 2 * cost(best) + cost(best - step)) / step**2
    if curvature < 1 or np.abs(best - bounds).min() < 0.01:
        return None
    slope = (log_time(best + step) - log_time(best - step)) / (2 * step)
    return EscapeFit(_from_log(best, 1 / curvature), _from_log(log_time(best), 1 / count + slope**2 / curvature))


def escape_voltages(escapes: pd.DataFrame) -> list[tuple[float, int, int, Estimate]]:
    """For each ramp rate: the ramps, the escapes, and the median escape voltage."""
    return [
        (float(str(v_per_s)), len(ramps), int(ramps["escaped"].sum()), median(ramps["mv"], ramps["escaped"]))
        for v_per_s, ramps in escapes.groupby("v_per_s")
    ]


def recapture_chances(runs: list[pd.DataFrame]) -> list[tuple[float, int, int, Estimate]]:
    """For each delay that a program noted: the reversals, the molecules that came back, and the chance of that."""
    names = ["recapture_delay_s", "recaptured"]
    noted = [run[names].dropna() for run in runs if set(names) <= set(run) and run[names[0]].dtype == float]
    if not noted:
        return []
    counts = pd.concat(noted).astype({"recaptured": bool}).groupby(names[0])["recaptured"].agg(["size", "sum"])
    return [(delay_s, tries, back, chance(back, tries)) for delay_s, tries, back in counts.itertuples()]


class Enrichment(NamedTuple):
    """Wanted molecules a minute. The control group's figure is what the run would have given without ejecting."""

    sorted_per_min: Estimate
    control_per_min: Estimate
    ratio: Estimate
    controls: int


def enrichment(run: pd.DataFrame) -> Enrichment | str | None:
    """The answer, or why there is none; None if the run did not sort.

    Each judged molecule is charged the time until the next. The control group is drawn at random, so both groups have
    the same share of wanted molecules, and the ratio is that of their mean times.
    """
    if not (run["decision"] == "eject").any():
        return None
    ejected = run["start_s"][run["action"] == "eject"]
    if ejected.empty:
        return "No: nothing was ejected, as in a dry run, so nothing was enriched."
    judged = run[run["decision"].notna()]
    judged = judged.assign(time_s=-judged["start_s"].diff(-1))[judged["start_s"].between(ejected.min(), ejected.max())]
    # A molecule that a dry or disarmed stretch spared says nothing of sorting, and nor do those around it.
    rejected = (judged["decision"] == "eject") & ~judged["control"]
    spared = (judged["action"] != "eject") & judged["reason"].fillna("disarmed").isin(["dry run", "disarmed"])
    dry = spared.astype(float).where(rejected).ffill() == 1
    judged = judged[~dry].dropna(subset="time_s")
    control, sorting = judged[judged["control"]], judged[~judged["control"]]
    # A molecule may also have been kept for a longer look, under a label that is mostly ejected.
    kept = sorting["decision"] == "keep"
    wanted = (kept & (kept.groupby(sorting["final_label"].fillna("")).transform("mean") >= 0.5)).to_numpy(float)
    if not wanted.any():
        return "No molecule was kept, so there is nothing to compare."
    if min(len(control), len(sorting)) < LEAST_TO_FIT:
        return (
            f"Unknown: that takes at least {LEAST_TO_FIT} molecules in the control group and in the rest, and the "
            f"control group has {len(control)}. Set control_fraction under [rules]."
        )
    times = [group["time_s"].to_numpy() for group in (sorting, control)]
    sorted_s, control_s = (each / each.mean() for each in times)
    share = wanted / wanted.mean()
    # Dwells are far from normal, and a control group is small: Student's t widens its part.
    control_variance = _variance_of_mean(control_s) * (special.stdtrit(len(control) - 1, 0.975) / Z95) ** 2
    rate, control_rate = (math.log(60 * wanted.mean() / each.mean()) for each in times)
    return Enrichment(
        _from_log(rate, _variance_of_mean(share - sorted_s)),
        _from_log(control_rate, _variance_of_mean(share) + control_variance),
        _from_log(rate - control_rate, _variance_of_mean(sorted_s) + control_variance),
        len(control),
    )


def _variance_of_mean(values: np.ndarray) -> float:
    return float(values.var(ddof=1)) / len(values)


def _from_log(log_value: float, variance: float) -> Estimate:
    logs = log_value + Z95 * math.sqrt(variance) * np.array([0, -1, 1])
    return Estimate(*np.exp(np.minimum(logs, 700)).tolist())
