"""Every threshold of the detector, with its reason. None is a user's setting: those are in `DetectorSettings`.

A *share* is a fraction of the open current. An *sd* is a standard deviation of the open pore's noise.
"""

from typing import NamedTuple


class Tuning(NamedTuple):
    # The start of an event.
    false_event_every_s: float = 220.0  # from noise alone, at each width
    faint_events_per_false: float = 130.0  # among many faint events, a crossing is likelier to be one of them
    faint_memory_s: float = 5.0
    faint_sd: float = 7.0  # an event under this is faint
    crossings_per_sample: float = 0.6  # of its mean by the noise, for each independent sample
    widest_discount: float = 10.0  # samples; wider means get no lower threshold, since their noise is less well known
    least_sd: float = 4.5  # even a slow signal, with few chances to cross, has tails that are not Gaussian
    clear_sd: float = 8.0  # a level so deep never touches the open level by chance
    very_clear_sd: float = 16.0  # and one so deep shows its edges without averaging
    converter_steps: float = 1.6  # noise that is smaller than a step moves the signal by one
    jump_per_wander: float = 12.0  # a real pore's wander comes in jumps, far larger than its rms
    most_jump_sd: float = 4.0  # but what stands so far out of the noise is an event, however the pore wanders
    unsure_share: float = 0.03  # the least depth while the open level is not steady, as on a tail
    flat_share: float = 0.1  # the same on a level with no noise, which is a rail or one code of a converter
    blip_s: float = 1e-5  # an event so brief may be interference, unless it is
    blip_sd: float = 9.0  # so deep
    sample_gate: float = 0.72  # of its threshold: a frame with no sample past this,
    frame_gate: float = 0.53  # and its mean within this, holds the start of no event
    stray_sd: float = 4.0  # a mean so far from a level is not at that level

    # The end of an event.
    return_sd: float = 2.0  # the current is back when it is so near the open level,
    return_of_depth: float = 0.4  # and has come most of the way,
    negligible_of_depth: float = 0.1  # or when so little of the event's depth is left
    fading_edge: float = 1.5  # times that, so that the same edge does not begin another event
    drift_share: float = 0.02  # and the open level may have drifted by that much: at once,
    drift_per_root_s: float = 0.04  # as a random walk,
    most_drift_share: float = 0.08  # and at most
    hold_s: float = 0.001  # an event that seems over may go on for so long
    hold_factor: int = 4  # times as long after a faint edge, and so many times less after a very clear one
    resolved_gap_sd: float = 6.0  # a gap that would show less clearly than this is no evidence of an open pore
    unlikely_gap: float = 0.005  # of the usual gap. A second molecule so soon needs better evidence:
    soon_gap_sd: float = 1.3  # the gap must be so near the open level,
    later_gap_sd: float = 3.7  # and else only so near
    inside_of_mean: float = 0.2  # a frame whose shallowest sample is deeper than this holds no edge
    smoother_bias: float = 1.2  # the smoother of two frames has a variance so much too low
    roughness_cap: float = 3.0  # a frame that is so much rougher than the last ones holds a change of level
    levelled_growth: float = 1.1  # an edge is over when it takes longer to deepen by this than it has lasted

    # The shape of an event.
    foot_s: float = 0.02  # the longest sloping foot
    foot_of_peak: float = 0.4  # an outer level under this may be a foot
    footed_sd: float = 12.0  # a shallower pulse's foot is lost in the noise
    foot_of_mid: float = 0.5  # while the long means stay over these shares of their thresholds,
    foot_of_slow: float = 1 / 3  # a foot is still passing
    step_of_level: float = 0.6  # a step gains all of its level across the edge, and a slope under 0.4
    burst_variance: float = 1.5  # ÷ the open pore's; gaps would raise an event's variance by more
    burst_most_sd: float = 16.0  # deeper events show their gaps without averaging
    burst_switch_odds: float = 6.0  # against a switch at each independent sample
    bursts_usual: float = 0.3  # if so many faint events were bursts of one depth, the next is taken for one too,
    burst_margin: int = 16  # and may have pieces so many samples beyond its ends
    usual_switch_odds: float = 3.0  # its pieces and gaps then last a few independent samples each
    burst_switch_cost: float = 0.6  # in log likelihood: 1 on one path, and less over all that are nearly as likely
    burst_evidence: float = 2.0  # log likelihood ratio over one noisy level

    # Following the open pore.
    level_memory_s: float = 0.02  # long against events' edges, short against drift
    unsure_memories: float = 3.0  # after an upset, the level is followed faster for so long
    followed_of_stray: float = 0.75  # one frame moves the level as if it lay at most so far off,
    followed_of_least: float = 0.25  # plus this share of the least depth, so that an unseen event drags it little
    settling_haste: float = 0.4  # of the rate at which the level is followed: a tail is trusted more slowly
    frames_in_slow_mean: float = 12.0  # independent ones; what they do not account for is wander
    noise_cap: float = 12.0  # of the variance; events too small to find must not raise the threshold
    louder_noise: float = 0.6  # when the variance has lately been larger by this, it is measured afresh
    quieter_noise: float = 0.75  # or smaller by this; erring high is the safer
    clipped_frames: float = 0.15  # if so many reach the very same top, the noise is larger than it looks
    rise_unsure_share: float = 0.15  # a tail may lift the current by so much with no new level
    long_blockade_share: float = 0.15  # a shallower one may itself be drift

    # Learning a level.
    first_look_s: float = 0.05  # holds some open pore even at 90% blocked, and two cycles of the mains
    step_look_s: float = 0.02  # where a change of voltage vouches for the start
    history_s: float = 4.0  # of signal, to go over again when a level is learnt
    top_quantile: float = 0.98  # the open level is sought from here, as the highest at which the current rests
    least_pore_sd: float = 2.0  # a smaller current is no pore's
    knob_bias_sd: float = 10.0  # a larger one at 0 mV is driven by the amplifier's own knob
    independent_samples: float = 100.0  # of noise, to learn it from
    resting_share: float = 0.8  # a top level that holds less of the time may be a molecule's, or the crest of hum,
    sub_level_ratio: float = 0.55  # if the rest lies no further under it than a molecule's own levels do
    pulses_to_trust: int = 3  # but no molecule is there after so many pulses in a row
    events_to_trust: int = 3  # nor under so many deep events
    direction_look_s: float = 1.0  # holds enough upward events to tell them from a molecule's levels
    futile_pulses: int = 12  # even a stubborn molecule is out after so many

    # A level that no molecule has yet confirmed may be a molecule's own.
    probation_s: float = 2.0
    toggling_probation_s: float = 30.0  # few hairpins stay longer
    probation_events: int = 100  # no molecule has so many dips in that time
    spike_s: float = 0.0005  # a molecule's own dips are briefer than this,
    sub_level_share: float = 0.15  # or shallower than this
    molecule_rise: float = 1.3  # a rise by this from such a level shows that it was a blockade

    # Why a level changed.
    gain_step: float = 1.7  # the least step of a gain knob is 2
    gain_noise: float = 0.8  # a knob scales the noise with the current, within this factor; nothing else does
    least_second_pore: float = 1.28  # it doubles the current, but a molecule may be in one of the two
    most_second_pore: float = 2.3
    pore_step_doubt: float = 0.22  # pores differ, and a molecule beside one may change its level meanwhile
    beside_ratio: float = 1.15  # two pores, one of them blocked, pass more than this times one pore
    lone_pore_s: float = 0.5  # a level that lasted so long before it doubled was one pore's
    former_s: float = 300.0  # for so long a return to the level before a rise is expected
    same_level_share: float = 0.04

    # A long blockade, which may be a new baseline.
    review_s: float = 0.25
    early_review_s: float = 0.01  # where there is reason to expect another level
    clog_s: float = 1.5
    moving_clog_times: float = 4.0  # a blockade that has toggled may stand still so many times as long
    molecule_toggles: int = 6
    toggle_share: float = 0.05
    longest_capture_s: float = 120.0
    shallow_ratio: float = 0.65  # a lasting level above this is more often a baseline than a molecule
    halved_ratio: float = 0.55  # down to this it may be one, on the word of its events alone
    unseen_ratio: float = 0.4  # the same where the voltage may have been turned down unseen
    lowest_ratio: float = 0.25  # and down to this if its events are like the earlier ones:
    like_residual: float = 0.06  # as deep, beyond what chance gives,
    like_dwell: float = 4.0  # and as long within this factor,
    unusual_dwells: float = 10.0  # while the level has outlasted them so many times
    half_ratio: float = 0.04  # a level so near to half may be what two pores leave of themselves,
    two_pore_residual: float = 0.6  # if the events so far had a residual over this, as one of two pores gives
    stuck_ratio: float = 0.45  # but under this, where molecules stick, only if no usual event is so deep
    louder_level: float = 1.5  # a level with so much more noise than the open pore is a molecule's
    baseline_time_share: float = 0.6  # a baseline holds this much of the time
    unseen_time_share: float = 0.5  # or this much, where the prediction was a guess
    shut_sweep_share: float = 0.9  # a pore that is blocked for so much of a sweep, from its step on, is clogged
    shallow_clog_times: float = 7.0  # a flat, shallow blockade is a baseline after so many times `clog_after`
    gain_wait_s: float = 0.4
    unseen_wait_s: float = 0.045

    # Changes of voltage.
    reversed_share: float = 0.15  # a current so far past zero may be a reversal,
    mirrored_share: float = 0.85  # and so far it is one; between the two, an offset can explain it,
    relaxed_share: float = 0.3  # unless it relaxes by this, as a transient does,
    crossing_look_s: float = 0.005  # within this time
    leap_ratio: float = 2.5  # more than a second pore gives
    enhanced_ratio: float = 20.0  # the same where events raise the current
    edge_stride_sd: float = 1.5  # the edge to such a current goes back as far as it keeps moving by this,
    edge_stride_share: float = 0.005  # and by this
    glitch_s: float = 0.0002  # a break that is over by then is a capacitor's reset
    glitch_share: float = 0.2  # a molecule may have changed its level by this meanwhile
    shortest_span_s: float = 0.00025  # a transient is watched in spans from this long
    longest_span_s: float = 0.002  # to this long
    steady_share: float = 0.06  # and is over when three spans differ by less
    highest_tail: float = 1.35  # and the current has fallen to this times the open level
    tail_of_step: float = 0.15  # the slow tail of a step, as a share of the step in the current
    known_doubt: float = 0.1  # how far under its remembered level an open pore may be found
    guess_doubt: float = 0.3  # the same at a new voltage, since pores are not ohmic
    ramp_doubt: float = 0.12  # the same while the level is followed along a ramp
    doubt_margin: float = 1.5  # a level may lie at the very edge of what was allowed for
    tail_allowance: float = 0.95  # a level learnt on a tail may yet fall to this

    # A headstage's resets, where they only dip the current.
    reset_residual: float = 0.5  # a reset has a mean under this,
    reset_s: float = 0.0005  # less its length over this, since longer ones get further through the filter
    full_reset_margin: float = 0.07  # one that is taken on trust must reach zero, which leaves a mean so much lower
    reset_jitter: float = 0.03  # of their period
    reset_likeness: float = 0.15  # resets are so alike in area
    resets_to_believe: int = 4
    least_reset_pc: float = 2.0  # of charge between two; an Axopatch's is 10
    most_reset_pc: float = 80.0  # so much charge through the open pore with no dip shows that there are no resets
    longest_reset_period_s: float = 1.5

    # Mains hum.
    mains_off_hz: float = 3.0  # from 50 or 60 Hz, with the sample clock's own error
    mains_wander_hz: float = 0.15  # in a second; a generator's, and far more than a grid's
    hum_change: float = 0.02  # of a harmonic, from one measurement to the next
    hum_tail_s: float = 0.01  # after a change of voltage, the tail would pass for hum
    hum_search_s: float = 0.32  # resolves the mains from the noise beside it
    hum_search_every_s: float = 3.0
    hum_line: float = 40.0  # times the power beside it; noise does not reach this
    hum_dominant: float = 0.4  # of the slow variance, where the look is too short to resolve a line
    least_hum_sd: float = 0.1  # smaller hum harms nothing
    edge_sd: float = 4.5  # a larger difference between neighbouring bins is an event's edge


T = Tuning()
