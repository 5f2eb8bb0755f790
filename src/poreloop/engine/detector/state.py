"""The automaton's memory and vocabulary, which its kernels share.

A *depth* is the distance from the open level in pA, positive in the direction of the event.
"""

import ctypes
from typing import Any, get_args

import numpy as np

from poreloop.compiled import kernel
from poreloop.records import End

State = Any  # one record of STATE

ENDS: tuple[End, ...] = get_args(End)
NATURAL, EJECTED, CLOG, TRUNCATED, WITHDRAWN = range(len(ENDS))
UNLISTED = -1  # the end of a blockade that gets no row

WAITING, OPEN, ENTERING, BLOCKED = range(4)  # modes
DONE, ROWS, FULL, REVIEW, EXCURSION, RISE = range(6)  # why `scan` returned
HELD = -1  # an event has stayed over for long enough

FRAME = 32
CHUNK = 2048  # samples copied into the ring at a time: so few that they are still in the nearest cache when scanned
REACH = 2048  # the farthest that the search for an edge goes
NEVER = 1 << 62

# Depth is tested after averaging over each of these, against the noise measured at that width.
# The last two are exponential means of frames, and these their equivalent widths.
WIDTHS = (1, 4, 16, FRAME, 3 * FRAME, 15 * FRAME)
FRAME_SCALE, MID_SCALE, SLOW_SCALE = 3, 4, 5
CLEAR = 8.0  # a level so many standard deviations deep never touches the open level by chance

# Nothing here allocates, and counting references to the arrays would cost more than a frame's work.
entry_kernel = kernel(_nrt=False, no_cfunc_wrapper=True)  # only these can be called from Python
bare_kernel = kernel(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)
inlined_kernel = kernel(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)

ROW = np.dtype(
    [
        ("start", "i8"),
        ("stop", "i8"),
        ("open_pa", "f8"),
        ("noise_pa", "f8"),
        ("residual", "f8"),
        ("bias_mv", "f8"),
        ("end", "i1"),
        ("live", "?"),
    ]
)

STATE = np.dtype(
    [
        # Fixed for a run.
        ("mask", "i8"),  # the ring's length less one; its first frame is repeated after its end
        ("lookback", "i8"),
        ("hold", "i8"),  # samples for which an event that seems over may yet go on
        ("first_review", "i8"),  # the age at which an event is first reviewed
        ("memory", "f8"),  # time constant of the open level, in samples
        ("second", "f8"),  # in samples
        ("min_depth", "f8"),
        ("direction", "i8"),  # 1 for blockades, -1 for enhancements, 0 for both
        ("step_look", "i8"),  # samples to learn a level from, where a voltage step vouches for its start
        ("shortest_span", "i8"),
        ("longest_span", "i8"),
        # The signal.
        ("low_rail", "f4"),
        ("high_rail", "f4"),
        ("bias_mv", "f8"),
        ("position", "i8"),  # samples in the ring so far
        ("clipped", "i8"),
        # Progress.
        ("mode", "i8"),
        ("cursor", "i8"),  # the next frame's first sample
        ("horizon", "i8"),  # the farthest ever looked; behind it is a replay
        ("review_at", "i8"),  # when Python wants a look, if WAITING
        ("cut_at", "i8"),  # an event that reaches this sample ends there, with `cut_end`
        ("cut_end", "i8"),
        ("rows", "i8"),
        # The open pore. Levels are sizes; `polarity` has the sign.
        ("polarity", "f8"),
        ("open", "f8"),
        ("settled", "f8"),  # at most `open`: where a tail or drift may still take it
        ("unsure_since", "i8"),  # the level is followed faster for a while after this
        ("short_tail", "i8"),  # 1 after a pulse, whose two tails soon cancel
        ("before_pulse", "f8"),  # the open level that the last pulse found
        ("variance", "f8", len(WIDTHS)),
        ("noise", "f8", len(WIDTHS)),
        ("sigmas", "f8", len(WIDTHS)),  # thresholds, in units of `noise`
        ("faint_hz", "f8"),  # the rate of events near the threshold, as of `faint_at`
        ("faint_at", "i8"),
        ("roughness", "f8"),  # variance within a frame
        ("wander", "f8"),  # variance of slow changes beyond what fast noise accounts for, ÷ open²
        ("wander_lessons", "i8"),
        ("step_pa", "f8"),  # of the converter
        ("least_depth", "f8"),
        ("usual_gap", "f8"),  # between events, in samples
        ("lessons", "i8"),  # frames behind the variances
        ("open_samples", "i8"),
        ("open_from", "i8"),  # the end of the last event's edge
        ("mid", "f8"),
        ("slow", "f8"),
        ("high_frames", "i8"),
        ("high_from", "i8"),
        ("high_ignored_until", "i8"),
        ("next_sign", "f8"),  # if ENTERING, the direction of the event that may be starting
        ("entered", "i8"),  # and how far it has been looked at
        # The event, if `start` is not negative. It is over but for `hold` unless the mode is BLOCKED.
        ("start", "i8"),
        ("stop", "i8"),
        ("end", "i8"),
        ("live", "i8"),
        ("sure_until", "i8"),
        ("sign", "f8"),
        ("open_pa", "f8"),
        ("noise_pa", "f8"),
        ("total", "f8"),  # of the current from `summed_from` to `summed_to`
        ("summed_from", "i8"),
        ("summed_to", "i8"),
        ("depth", "f8"),  # lately
        ("first_depth", "f8"),
        ("shallowest", "f8"),  # frame since the last review
        ("deepest", "f8"),  # sample
        ("reviewed_at", "i8"),
        ("review_after", "i8"),
        ("scale", "i8"),
        ("edge_samples", "i8"),
        ("blocked_roughness", "f8"),  # kept from event to event
        ("last_roughness", "f8"),
        ("plateau", "f8"),  # depth at the last change of level
        ("toggles", "i8"),
        ("toggled_at", "i8"),
        # The tail of a change of voltage, if WAITING and `settling`.
        ("settling", "i8"),
        ("after_pulse", "i8"),
        ("untold", "i8"),  # 1 if only the current told of the change
        ("known_pa", "f8", 2),  # the open level remembered for a positive and a negative current; NaN for none
        ("known_noise", "f8", (2, len(WIDTHS))),
        ("absent_pa", "f8"),
        ("noiseless_rail_pa", "f8"),
        ("tail_pore", "i8"),
        ("was_absent", "i8"),
        ("tail_sign", "f8"),
        ("span", "i8"),
        ("stepped_at", "i8"),
        ("calm_from", "i8"),  # no rail and no change of sign since
        ("steady_from", "i8"),
        ("unlearnt_from", "i8"),
        ("earlier_pa", "f8"),  # the mean of the span before the last two
        ("plateau_pa", "f8"),
        ("verdict", "i8"),
        ("verdict_polarity", "f8"),
        ("verdict_pa", "f8"),
        ("verdict_samples", "i8"),  # that a new level can be learnt from
    ],
    align=True,
)


class Fields(ctypes.Structure):
    """Python's view of a STATE, whose fields it reads and writes ten times as fast as those of a NumPy record."""

    _fields_ = [(name, np.ctypeslib.as_ctypes_type(STATE[name])) for name in STATE.names or ()]
