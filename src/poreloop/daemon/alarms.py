"""Watching the pore's health: insertion, rupture, a second pore, a turned gain knob, a wrong voltage.

An alarm goes to the terminal, the monitor and the journal. `ctl arm` clears those of the loop. Every alarm is listed
here, whichever part of poreloop raises it.

Alarms
------
rupture
    The current stays at the rail, or is there for over half of 0.35 s. It latches 0 V and disarms.
voltage
    The voltage channel is over 10 mV + 10% away from the bias for 0.3 s. It latches 0 V and disarms.
mode
    The amplifier left V-CLAMP. It latches 0 V, and arming is refused until the mode is back.
second-pore
    The open current jumped by 28% or more, and its noise by less, for 0.15 s. It disarms. A rise from a level on which
    no event was seen may get only a note, since that level may have been a molecule's.
direction
    The events may raise the current, and `direction` was not set. No events are listed while that is so.
gain
    The open current and its noise were rescaled, and no telegraph said so. It disarms until `ctl gain MV_PER_PA`.
filter
    The amplifier's filter was turned. It disarms, unless the filter is back where it began.
pulse
    The card failed to end a pulse or a ramp. The voltage to hold is written again, and the loop is disarmed.
stuck
    The pore did not reopen after the last retry. The loop goes on trying, with rests at 0 V.
dead
    The pore has not worked for `stop_after_dead`. The run ends.
program
    A program raised an error, or a step of it was refused. The output returns to the bias, disarmed.
no-pore
    No current flows. The run waits, and tells when a pore inserts.
gap
    Samples were lost. The gap is journalled, and the run goes on. Twenty gaps within 10 s end a run on a card.
late
    The loop is 0.5 s behind, or has withheld pulses for that long. It catches up.
classifier
    The classifier raised an error, gave nonsense or was too slow. That molecule is kept.
model-misfit
    Eleven of the last 20 calls are `unknown`. The text says what differs from training, and the run goes on.
model-bias
    The bias is not the one that the model was trained at. Those molecules are kept.
disk
    There is room for less than `--for`, or for less than an hour. `ctl record DIR` moves to another disk.
disk-stall
    Nothing was written for 2 s. The samples are held in memory.
proteins
    Protein identification failed. The recording goes on.
deleted
    The recording's folder was deleted. All of it is saved under `rescued/` in poreloop's home folder, from the files
    that are still open. The run goes on there, and exits with an error at its end.
unfinished
    After `ctl record`, the earlier recording's `events.csv` could not be written. The run goes on, and exits with an
    error at its end.
fault
    The run had to end. The output goes to 0 V, unless the card is unplugged or reset.
"""

import math
from collections import deque
from collections.abc import Iterator

from poreloop.engine.detector import Detector, LevelChange
from poreloop.records import Alarm, Note

WATCH_EVERY_S = 0.02

_RUPTURE_S = 0.25  # of rail, beyond what the detector takes to call it lasting
_CLIPPED_S = 0.35  # the same where changes of voltage keep the detector from calling it so
_ABSENT_S = 0.5
_SECOND_PORE_S = 0.15
_ONE_INSERTION_S = 5.0  # with a molecule in one of the two pores, the current gets to its new level in steps
_NOTABLE_CHANGE = 0.2
_VOLTAGE_SLACK_MV = 10.0
_WRONG_VOLTAGE_S = 0.3


class PoreWatch:
    def __init__(self, detector: Detector, rate_hz: float) -> None:
        self._detector = detector
        self._rate_hz = rate_hz
        self._pore = detector.pore
        self._since = self._voltage_right_at = 0
        self.waiting = False  # for a pore to insert
        self._second_pore: LevelChange | None = None
        self._alarm_at = math.inf
        self._told_of_direction = False
        self._clipping: deque[tuple[int, int, bool]] = deque()  # position, clipped samples, and whether biased

    def forget(self) -> None:
        """The bias or the gain has changed by a known hand, so the pore gets time to settle."""
        self._since = self._detector.position

    def look(self, biased: bool) -> Iterator[Alarm | Note]:
        pore, now = self._detector.pore, self._detector.position
        if pore != self._pore:
            self._pore, self._since = pore, now
        lasted_s = (now - self._since) / self._rate_hz
        clipped = self._is_mostly_clipped(now, biased)
        if not biased and not clipped:
            return
        if clipped or (pore == "railed" and lasted_s > _RUPTURE_S):
            self._clipping.clear()
            text = "The current stands at the rail: the membrane may have ruptured. The output is latched at 0 V."
            yield Alarm(now, "rupture", text, disarm=True)
        elif pore == "absent" and lasted_s > _ABSENT_S and not self.waiting:
            self.waiting = True
            yield Alarm(now, "no-pore", "No current flows. Waiting for a pore.")
        elif pore == "open" and self.waiting:
            self.waiting = False
            yield Note(now, f"A pore has inserted: {self._detector.open_pa:.4g} pA.")
        if self._detector.direction_in_doubt and not self._told_of_direction:
            self._told_of_direction = True
            text = (
                "The events may raise the current, so none are listed. Start again with direction = "
                '"enhancement" under [detector], or with "blockade" if the pore is blocked most of the time.'
            )
            yield Alarm(now, "direction", text)
        yield from self._tell_of_changes(now)

    def _is_mostly_clipped(self, now: int, biased: bool) -> bool:
        """Whatever the voltage does, and so whatever the detector makes of the signal."""
        looks, clipped = self._clipping, self._detector.clipped_samples
        looks.append((now, clipped, biased))
        while len(looks) > 1 and now - looks[1][0] >= _CLIPPED_S * self._rate_hz:
            looks.popleft()
        then, clipped_then, _ = looks[0]
        mostly = now - then >= _CLIPPED_S * self._rate_hz and clipped - clipped_then > (now - then) / 2
        return mostly and self._detector.pore != "open" and any(was_biased for *_, was_biased in list(looks)[-3:])

    def compare_voltage(self, bias_mv: float | None, measured_mv: float | None) -> Iterator[Alarm]:
        """A wrong command scale, or the amplifier's own holding knob, takes the voltage past the gate."""
        now = self._detector.position
        if not bias_mv or measured_mv is None or abs(measured_mv - bias_mv) <= _VOLTAGE_SLACK_MV + 0.1 * abs(bias_mv):
            self._voltage_right_at = now
        elif now - self._voltage_right_at > _WRONG_VOLTAGE_S * self._rate_hz:
            text = (
                f"The voltage channel reads {measured_mv:.0f} mV for a bias of {bias_mv:g} mV: check command_mv_per_v "
                "and the amplifier's holding command. The output is latched at 0 V."
            )
            yield Alarm(now, "voltage", text, disarm=True)

    def _tell_of_changes(self, now: int) -> Iterator[Alarm | Note]:
        """The pore model says why the open current changed. A second pore must stay a while to be worth an alarm."""
        for change in self._detector.take_changes():
            if change.why == "gain":
                text = f"{_in_words(change)}: was the gain turned? Disarmed until `poreloop ctl gain MV_PER_PA`."
                yield Alarm(now, "gain", text, disarm=True)
            elif change.why == "second-pore":
                if not self._second_pore:
                    self._second_pore, self._alarm_at = change, change.sample + _SECOND_PORE_S * self._rate_hz
            elif change.why == "molecule":
                yield Note(now, f"{_in_words(change)}: a molecule was in the pore when its level was learnt.")
            elif abs(change.after_pa / change.before_pa - 1) > _NOTABLE_CHANGE:
                if change.why == "return":
                    self._second_pore, self._alarm_at = None, math.inf
                what = "it is back at its earlier level" if change.why == "return" else "this is the new baseline"
                yield Note(now, f"{_in_words(change)}: {what}.")
        if self._second_pore and now >= self._alarm_at:
            self._alarm_at = math.inf
            text = f"{_in_words(self._second_pore)}: a second pore may have inserted. Disarmed."
            yield Alarm(now, "second-pore", text, disarm=True)
        if self._second_pore and now > self._second_pore.sample + _ONE_INSERTION_S * self._rate_hz:
            self._second_pore = None


def _in_words(change: LevelChange) -> str:
    return f"The open current went from {change.before_pa:.4g} to {change.after_pa:.4g} pA"
