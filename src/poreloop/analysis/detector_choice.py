"""Which detector settings a recording gets."""

from itertools import pairwise
from typing import Any, Literal

import msgspec

from poreloop.engine.detector_settings import DetectorSettings
from poreloop.engine.direction import direction_in
from poreloop.errors import PoreloopError, suggest
from poreloop.recordings.recording import Recording
from poreloop.records import VoltageChange
from poreloop.units import from_text

_MOST_SAMPLES = 1 << 21
_TAIL_S = 0.05  # after a change of voltage


def settings_for(recording: Recording | None, **changes: Any) -> DetectorSettings:
    """The settings that a poreloop run was made with, or else the defaults; with the changes that are not None.

    Another program's file is looked at for the direction of its events, unless that is given.
    """
    settings = _chosen(recording, changes)
    if recording is None or settings.direction or settings.open_pa or "settings" in recording.metadata:
        return settings
    return msgspec.structs.replace(settings, direction=direction_of(recording))


def direction_of(recording: Recording) -> Literal["blockade", "enhancement"]:
    """The direction that a recording shows. Raises UnclearOpenPore where it cannot show the events rightly."""
    start, stop, bias_mv = _longest_at_one_voltage(recording)
    if stop <= start or bias_mv == 0:
        return "blockade"
    direction = direction_in(recording.block(start, min(stop, start + _MOST_SAMPLES)).pa, recording.rate_hz)
    if direction == "enhancement":
        recording.notes.append("Its events raise the current, so the direction is enhancement.")
    return direction


def _longest_at_one_voltage(recording: Recording) -> tuple[int, int, float | None]:
    changes = [VoltageChange(0, recording.source.bias_mv)]
    changes += [mark for mark in recording.marks_so_far if isinstance(mark, VoltageChange)]
    pairs = pairwise([*changes, VoltageChange(recording.samples, None)])
    first, last = max(pairs, key=lambda pair: pair[1].sample - pair[0].sample - pair[0].ramp_samples)
    tail = round(_TAIL_S * recording.rate_hz) if first.sample else 0
    return first.sample + first.ramp_samples + tail, last.sample, first.mv


def _chosen(recording: Recording | None, changes: dict[str, Any]) -> DetectorSettings:
    known = DetectorSettings.__struct_fields__
    for name in changes:
        if name not in known:
            raise PoreloopError(f"There is no detector setting {name!r}. {suggest(name, known)}")
    try:
        stored = recording.metadata.get("settings", {}).get("detector", {}) if recording else {}
        chosen = {name: value for name, value in stored.items() if name in known}  # another release may have others
        chosen |= {name: value for name, value in changes.items() if value is not None}
        return msgspec.convert(msgspec.to_builtins(chosen, enc_hook=float), DetectorSettings, dec_hook=from_text)
    except (msgspec.ValidationError, AttributeError, TypeError) as error:
        raise PoreloopError(f"Bad detector setting: {error}".replace("`$.", "`")) from error
