"""Which detector settings a recording gets."""

from typing import Any

import msgspec

from poreloop.analysis.direction import direction_of
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.errors import PoreloopError, suggest
from poreloop.recordings.recording import Recording
from poreloop.units import from_text


def settings_for(recording: Recording | None, **changes: Any) -> DetectorSettings:
    """The settings that a poreloop run was made with, or else the defaults; with the changes that are not None.

    Another program's file is looked at for the direction of its events, unless that is given.
    """
    settings = _chosen(recording, changes)
    if recording is None or settings.direction or settings.open_pa or "settings" in recording.metadata:
        return settings
    return msgspec.structs.replace(settings, direction=direction_of(recording))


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
