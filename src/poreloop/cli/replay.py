"""poreloop replay"""

from dataclasses import astuple
from pathlib import Path

from msgspec.structs import replace

from poreloop.cli.loop_options import AS_THE_SETTINGS_SAY, LoopOptions
from poreloop.cli.options import AS_THE_FILE_SAYS, FileOptions, JsonFlag
from poreloop.cli.output import tell
from poreloop.cli.terminal import attend, conclude


def replay(
    file: Path,
    /,
    *,
    config: Path | None = None,
    options: LoopOptions = AS_THE_SETTINGS_SAY,
    reading: FileOptions = AS_THE_FILE_SAYS,
    as_json: JsonFlag = False,
) -> None:
    """Run the loop on a recording. An ejection cuts the recorded blockade short.

    Parameters
    ----------
    file
        A recording in any format that poreloop reads.
    config
        A settings file, for its rules, model and limits. Its rig, bias and schedule are not used.
    """
    from poreloop.analysis.detector_choice import settings_for
    from poreloop.daemon.settings import Settings, load_settings
    from poreloop.drivers.settings import ReplaySettings
    from poreloop.recordings.formats import open_with

    recording = open_with(file, reading.for_reading())
    for note in recording.notes:
        tell(note)
    rig = ReplaySettings(str(file.absolute()), *astuple(reading))
    settings = load_settings(config, rig) if config else Settings(rig, detector=settings_for(recording))
    if config and not (settings.detector.direction or settings.detector.open_pa):
        settings = replace(settings, detector=replace(settings.detector, direction=settings_for(recording).direction))
    conclude(attend(options.plan(settings), options.out, wait_for_starter=options.wait_for_starter), as_json)
