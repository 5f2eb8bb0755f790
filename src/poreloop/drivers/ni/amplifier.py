"""What is known of the amplifier, from the settings and from an Axopatch 200B's telegraphs."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from poreloop.drivers.settings import NiSettings

VOLTAGE_CLAMP = "V-CLAMP"
Position = float | str  # of a knob

_GAINS_MV_PER_PA = (0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0, 200.0, 500.0)
# Volts to position, by the name of the setting, the most useful first.
TELEGRAPHS: dict[str, Mapping[float, Position]] = {
    "gain_telegraph": {0.5 * step: gain for step, gain in enumerate(_GAINS_MV_PER_PA, 1)},
    "mode_telegraph": {6: VOLTAGE_CLAMP, 4: "TRACK", 3: "I=0", 2: "I-CLAMP NORMAL", 1: "I-CLAMP FAST"},
    "filter_telegraph": {2: 1e3, 4: 2e3, 6: 5e3, 8: 1e4, 10: 1e5},
}
_TOLERANCE_V = 0.2
_STEADY_SAMPLES = 4  # a spike on a telegraph's line is shorter


class Amplifier(NamedTuple):
    pa_per_v: float
    filter_hz: float | None


def decode(name: str, volts: float) -> Position | None:
    """The position that a telegraph's voltage stands for, if any."""
    return next((position for step_v, position in TELEGRAPHS[name].items() if abs(volts - step_v) < _TOLERANCE_V), None)


def spell(name: str, position: Position) -> str:
    if isinstance(position, str):
        return position
    return f"{position:g} mV/pA" if name == "gain_telegraph" else f"{position / 1000:g} kHz"


def amplifier_of(settings: NiSettings, readings_v: Mapping[str, float]) -> Amplifier:
    """For settings and telegraph readings that have no problems."""
    told = {name: decode(name, volts) for name, volts in readings_v.items()}
    filter_hz = told.get("filter_telegraph") or settings.filter_hz
    pa_per_v = settings.pa_per_v or 1000 / float(told.get("gain_telegraph") or settings.gain_mv_per_pa or 0)
    return Amplifier(pa_per_v, None if filter_hz is None else float(filter_hz))


def settings_problems(settings: NiSettings) -> Iterator[str]:
    if not settings.command_mv_per_v:
        yield (
            "command_mv_per_v is not set. It is the mV that one volt from the card puts across the membrane: on an "
            "Axopatch 200B, 20 for the front-switched external command and 100 for the rear-switched one."
        )
    if settings.amplifier == "plain":
        if not settings.pa_per_v:
            yield "A plain amplifier needs pa_per_v: the current that one volt of its output stands for."
        for name in ("gain_mv_per_pa", "reset_channel", *TELEGRAPHS):
            if getattr(settings, name):
                yield f"{name} is for an Axopatch. Remove it, or set amplifier = 'axopatch-200b'."
        return
    if settings.pa_per_v is not None:
        yield "pa_per_v is for a plain amplifier. Remove it, or set amplifier = 'plain'."
    if settings.command_mv_per_v and abs(settings.command_mv_per_v) not in (20, 100):
        yield (
            f"An Axopatch 200B takes 20 or 100 mV per volt, not command_mv_per_v = {settings.command_mv_per_v:g}. "
            "With a divider in the cable, set amplifier = 'plain'."
        )
    if not (settings.gain_telegraph or settings.gain_mv_per_pa):
        yield "The gain is unknown. Set gain_mv_per_pa to α times β on the front panel, or wire gain_telegraph."
    if settings.gain_mv_per_pa and settings.gain_mv_per_pa not in _GAINS_MV_PER_PA:
        gains = ", ".join(f"{gain:g}" for gain in _GAINS_MV_PER_PA)
        yield f"An Axopatch 200B has no gain of {settings.gain_mv_per_pa:g} mV/pA. It has {gains}."


def telegraph_problems(settings: NiSettings, readings_v: Mapping[str, float]) -> Iterator[str]:
    for name, volts in readings_v.items():
        position = decode(name, volts)
        if position is None:
            yield (
                f"{name} ({getattr(settings, name)}) reads {volts:.2f} V, which is none of the Axopatch's steps. "
                "Is the amplifier on, and the cable in?"
            )
        elif name == "mode_telegraph" and position != VOLTAGE_CLAMP:
            yield mode_objection(position)


def mode_objection(mode: Position) -> str:
    return f"The amplifier is in {mode}. Turn its MODE knob to {VOLTAGE_CLAMP}."


class Telegraph:
    """Follows one knob in a stream of the card's counts."""

    def __init__(self, name: str, position: Position | None, volts: np.polynomial.Polynomial) -> None:
        self.name = name
        self.position = position
        self._offset_v, self._volts_per_count = volts.coef[:2].tolist()  # the higher terms are microvolts

    def follow(self, counts: np.ndarray) -> int | None:
        """If the knob has come to a new position, take that, and return the index at which it got there."""
        position = self._decode(counts[-1])
        if position is None or position == self.position:
            return None
        since = len(counts) - 1
        while since and self._decode(counts[since - 1]) == position:
            since -= 1
        if since and len(counts) - since < _STEADY_SAMPLES:
            return None
        self.position = position
        return since

    def _decode(self, count: np.integer) -> Position | None:
        return decode(self.name, self._offset_v + self._volts_per_count * int(count))
