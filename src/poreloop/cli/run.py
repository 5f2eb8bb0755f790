"""poreloop run"""

from pathlib import Path

from poreloop.cli.loop_options import AS_THE_SETTINGS_SAY, LoopOptions
from poreloop.cli.options import JsonFlag
from poreloop.cli.terminal import attend, conclude


def run(config: Path, /, *, options: LoopOptions = AS_THE_SETTINGS_SAY, as_json: JsonFlag = False) -> None:
    """Run the loop on the rig that a settings file describes.

    Parameters
    ----------
    config
        A TOML settings file, or the name of one that comes with poreloop, such as sim-hairpins.
    """
    from poreloop.daemon.settings import load_settings

    conclude(
        attend(options.plan(load_settings(config)), options.out, wait_for_starter=options.wait_for_starter), as_json
    )
