"""The compiled part of the pore model: the open level now, its noise at each width, and the thresholds that follow.

Levels are sizes, whose sign is `polarity`. A *depth* is the distance from the open level in pA, positive in the
direction of the event.
"""

import math

import numpy as np

from poreloop.engine.detector.frames import FRAME, Record, bare_kernel, entry_kernel, frame_stats, inlined_kernel, pa_at
from poreloop.engine.detector.tuning import T
from poreloop.records import Samples

# Depth is tested after averaging over each of these, against the noise measured at that width.
# The last two are exponential means of frames, and these their equivalent widths.
WIDTHS = (1, 4, 16, FRAME, 3 * FRAME, 15 * FRAME)
FRAME_SCALE, MID_SCALE, SLOW_SCALE = 3, 4, 5

MEASURE_EVERY = 16  # frames of open pore from one whose noise is measured to the next
FIRST_MEASUREMENTS = 256  # these come every other frame
NOISE_MEMORY = 1024  # in measurements
FRESH_MEASUREMENTS = 48  # what the known noise counts for when it may have changed
RESOLUTION = 1e-5  # of the open current: the noise of a signal that has none

PORE = np.dtype(
    [
        # Fixed for a run.
        ("second", "f8"),  # in samples
        ("memory", "f8"),  # time constant of the open level, in samples
        ("direction", "i8"),  # 1 for blockades, -1 for enhancements, 0 for both
        ("min_depth", "f8"),
        ("threshold_pa", "f8"),  # these two are 0 unless the user chose one
        ("threshold_sd", "f8"),
        # The prediction. On a ramp, `open` and `mv` hold at `ramp_at`.
        ("polarity", "f8"),
        ("open", "f8"),
        ("mv", "f8"),
        ("fixed", "i8"),  # 1 if the user gave the level
        ("ramp_at", "i8"),
        ("ramp_pa", "f8"),  # a sample
        ("ramp_mv", "f8"),
        ("capacitance_pf", "f8"),
        # How far it can be trusted.
        ("settled", "f8"),  # where a tail or drift may still take `open`
        ("doubt", "f8"),  # the share by which a level that has not been seen may be too high
        ("unsure_since", "i8"),  # the level is followed faster for a while after this
        ("brief_upset", "i8"),  # 1 if no long tail is expected
        ("before_pulse", "f8"),  # the open level that the last pulse found, if this is its tail
        ("former", "f8"),  # the level before a rise, to which the current may return; 0 for none
        ("lowest", "f8"),  # the share past zero that blockades may reach
        ("far_rail", "f8"),  # against the direction of the current
        # The noise.
        ("variance", "f8", len(WIDTHS)),
        ("noise", "f8", len(WIDTHS)),
        ("roughness", "f8"),  # variance within a frame
        ("measurements", "i8"),
        ("excess", "f8"),  # of the latest measurements over the variance, as a share of it
        ("frames", "i8"),
        ("wander", "f8"),  # variance of slow changes beyond what fast noise accounts for, ÷ open²
        ("wander_measurements", "i8"),
        ("step_pa", "f8"),  # of the converter; 0 where it cannot be told
        ("top", "f8"),  # the highest sample measured
        ("at_top", "f8"),  # the share of frames that reach it
        # The thresholds.
        ("faint_hz", "f8"),  # the rate of events near the threshold, as of `faint_at`
        ("faint_at", "i8"),
        ("least_depth", "f8"),
        ("limit", "f8", len(WIDTHS)),
    ],
    align=True,
)


@inlined_kernel
def depth_at(p: Record, ring: Samples, sample: int, sign: float) -> float:
    return sign * (p.open - p.polarity * pa_at(ring, sample))


@bare_kernel
def total_depth(p: Record, ring: Samples, first: int, stop: int, sign: float) -> float:
    total = 0.0
    for sample in range(first, stop):
        total += depth_at(p, ring, sample, sign)
    return total


@inlined_kernel
def frame_depths(p: Record, ring: Samples, first: int, sign: float) -> tuple[float, float, float, float]:
    """The least, greatest and mean depth of a frame, and the mean of its square."""
    return frame_stats(ring, first, p.polarity * p.open, -sign * p.polarity)


@inlined_kernel
def open_at(p: Record, sample: int) -> float:
    """What would flow through the empty pore."""
    return p.open + p.ramp_pa * (sample - p.ramp_at)


@inlined_kernel
def mv_at(p: Record, sample: int) -> float:
    return p.mv + p.ramp_mv * (sample - p.ramp_at)


@inlined_kernel
def is_steady(p: Record, sample: int) -> bool:
    return sample - p.unsure_since >= T.unsure_memories * p.memory and not p.ramp_mv


@inlined_kernel
def is_driven(p: Record, sample: int) -> bool:
    """False near the zero of a ramp, where an open and a blocked pore pass the same."""
    return open_at(p, sample) > T.least_pore_sd * p.noise[0]


@inlined_kernel
def follow_gain(p: Record, sample: int) -> float:
    """The weight of one frame in the open level."""
    if p.fixed:
        return 0.0
    if is_steady(p, sample):
        return FRAME / p.memory
    age = 6 * FRAME if p.ramp_mv else sample - p.unsure_since
    return T.unsure_memories * FRAME / max(age, 6 * FRAME)


@bare_kernel
def slack(p: Record, sample: int) -> float:
    """How far under its prediction the open level may be."""
    return max(p.doubt * open_at(p, sample), p.open - p.settled)


@bare_kernel
def threshold(p: Record, scale: int, sample: int) -> float:
    """The depth that makes an event."""
    unsure = 0.0 if is_steady(p, sample) else T.unsure_share * p.open
    return max(p.limit[scale], unsure) + slack(p, sample)


@inlined_kernel
def correlated_samples(p: Record) -> float:
    return FRAME * p.variance[FRAME_SCALE] / p.variance[0]


@bare_kernel
def set_thresholds(p: Record, sample: int) -> None:
    """Put the thresholds where noise crosses them once in some minutes, or more often among many faint events."""
    p.faint_hz *= math.exp(-max(0, sample - p.faint_at) / (T.faint_memory_s * p.second))
    p.faint_at = sample
    jumps = min(T.jump_per_wander * math.sqrt(max(p.wander, 0.0)) * p.open, T.most_jump_sd * p.noise[0])
    flat = T.flat_share * p.open if p.noise[0] < 2 * RESOLUTION * p.open else 0.0
    chosen = max(p.threshold_pa, p.threshold_sd * p.noise[0])
    p.least_depth = max(p.min_depth * p.open, chosen if chosen else max(jumps, flat, T.converter_steps * p.step_pa))
    false_hz = 1 / T.false_event_every_s + p.faint_hz / T.faint_events_per_false
    for scale in range(len(WIDTHS)):
        # Rice's formula.
        tries_hz = T.crossings_per_sample * p.second / min(max(correlated_samples(p), WIDTHS[scale]), T.widest_discount)
        sds = max(math.sqrt(2 * math.log(max(tries_hz / false_hz, 1.0))), T.least_sd)
        p.limit[scale] = max(0.0 if chosen else sds * p.noise[scale], p.least_depth)


@entry_kernel
def renew_thresholds(pores: np.ndarray, sample: int) -> None:
    set_thresholds(pores[0], sample)


@bare_kernel
def noise_over(p: Record, samples: int) -> float:
    """The noise of a mean of so many samples, by a power law between the two nearest widths."""
    scale = 0
    while scale < SLOW_SCALE - 1 and WIDTHS[scale + 1] <= samples:
        scale += 1
    share = math.log(max(samples, 1) / WIDTHS[scale]) / math.log(WIDTHS[scale + 1] / WIDTHS[scale])
    return p.noise[scale] * (p.noise[scale + 1] / p.noise[scale]) ** min(share, 1.0)


@inlined_kernel
def drift_over(p: Record, samples: int) -> float:
    """How far the open level may have gone while it was hidden."""
    return p.open * min(T.drift_share + T.drift_per_root_s * math.sqrt(max(samples, 0) / p.second), T.most_drift_share)


@bare_kernel
def reopen(p: Record, sample: int, hidden: int, depth: float) -> None:
    """The pore is open again after a blockade, during which its level may have moved."""
    if p.doubt or (hidden > T.unsure_memories * p.memory and depth > T.long_blockade_share * p.open):
        p.settled = min(p.settled, p.open - drift_over(p, hidden))
        p.unsure_since, p.brief_upset, p.before_pulse = sample - 8 * FRAME, p.doubt > 0, 0.0
        p.doubt = T.doubt_margin * min(p.doubt, T.guess_doubt)


@inlined_kernel
def follow(p: Record, mean: float, gain: float) -> None:
    """Move the open level toward a frame of this mean depth."""
    p.open -= mean * gain
    if p.doubt:
        p.doubt *= 1 - gain / 2
        p.doubt = max(p.doubt, T.ramp_doubt) if p.ramp_mv else p.doubt if p.doubt > T.known_doubt else 0.0


@inlined_kernel
def measured_every(p: Record) -> int:
    return 2 if p.measurements < FIRST_MEASUREMENTS else MEASURE_EVERY


@bare_kernel
def measure_noise(p: Record, ring: Samples, first: int, mid: float, slow: float) -> None:
    """Learn from a frame of open pore. `mid` and `slow` are the two exponential means of the depth."""
    least, _, mean, square = frame_depths(p, ring, first, 1.0)
    fours = sixteens = 0.0
    for half in range(first, first + FRAME, 16):
        sixteen = 0.0
        for cell in range(half, half + 16, 4):
            four = pa_at(ring, cell) + pa_at(ring, cell + 1) + (pa_at(ring, cell + 2) + pa_at(ring, cell + 3))
            depth = p.open - p.polarity * four / 4
            fours += depth * depth / (FRAME // 4)
            sixteen += depth / 4
        sixteens += sixteen * sixteen / (FRAME // 16)
    haste = max(T.settling_haste / p.memory, p.brief_upset / max(first - p.unsure_since, 1))
    p.settled = min(p.open, p.settled + (p.open - p.settled) * min(0.5, measured_every(p) * FRAME * haste))
    p.excess += (min(square / p.variance[0], T.noise_cap / 2) - 1 - p.excess) / 32
    if p.excess > T.louder_noise or (p.excess < -T.quieter_noise and p.at_top < T.clipped_frames):
        p.measurements, p.excess = min(p.measurements, FRESH_MEASUREMENTS), 0.0
    p.measurements += 1
    if p.measurements & 31 == 0:
        set_thresholds(p, first)
    floor = RESOLUTION * p.open
    p.at_top += ((abs(p.open - least - p.top) < floor) - p.at_top) / 32
    p.top = max(p.top, p.open - least)
    gain = 1 / min(p.measurements, NOISE_MEMORY)
    clipped = p.at_top > T.clipped_frames
    roughness = p.roughness + gain * (min(square - mean * mean, T.noise_cap * p.roughness) - p.roughness)
    p.roughness = max(roughness, floor * floor)
    steady = is_steady(p, first)
    if steady:
        p.wander_measurements += 1
        excess = (min(slow * slow, T.noise_cap * p.variance[SLOW_SCALE]) - mean * mean / T.frames_in_slow_mean) / (
            p.open * p.open
        )
        p.wander += (excess - p.wander) / min(64 + p.wander_measurements, 2 * NOISE_MEMORY)
    squares = (square, fours, sixteens, mean * mean, mid * mid, slow * slow)
    for scale in range(len(WIDTHS) if steady else MID_SCALE):
        variance = p.variance[scale]
        least_variance = variance if clipped else floor * floor
        variance += gain * (min(squares[scale], T.noise_cap * variance) - variance)
        p.variance[scale] = max(least_variance, variance)
        p.noise[scale] = math.sqrt(p.variance[scale])


@bare_kernel
def possible_sizes(p: Record, loudness: float) -> tuple[float, float]:
    """The sizes of current below and above which no molecule can take it. `loudness` scales the noise's variance."""
    margin = T.clear_sd * p.noise[0] * math.sqrt(loudness)
    most = (T.leap_ratio if p.direction > 0 else T.enhanced_ratio) * p.open + margin
    # Rounding must not let a clipped sample pass.
    return max(-max(p.lowest * p.open, margin), p.far_rail + RESOLUTION * p.open), most
