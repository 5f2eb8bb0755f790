"""From settings to a rig. Each kind is imported only when it is asked for."""

from collections.abc import Callable
from functools import partial

from poreloop.drivers.rig import Rig
from poreloop.drivers.settings import NiSettings, RigSettings, SimSettings
from poreloop.engine.detector_settings import DetectorSettings
from poreloop.errors import PoreloopError


def open_rig(
    settings: RigSettings,
    *,
    paced: bool = True,
    seed: int | None = None,
    block_s: float = 0.001,
    detector: DetectorSettings | None = None,
) -> Rig:
    """Make the rig ready to start, with its kernels warm.

    `block_s` is how much the caller means to read at a time. A replay finds open pore with the `detector` settings.
    """
    if isinstance(settings, SimSettings):
        from poreloop.drivers.sim.rig import SimRig

        return SimRig(settings, paced=paced, seed=seed)
    if isinstance(settings, NiSettings):
        from poreloop.drivers.ni.rig import NiRig

        if not paced:
            raise PoreloopError("A card keeps real time: --fast is for the simulator and for replays.")
        return NiRig(settings, block_s)

    from poreloop.drivers.replay.rig import ReplayRig
    from poreloop.recordings.formats import open_recording

    recording = open_recording(
        settings.path, rate_hz=settings.rate_hz, dtype=settings.dtype, scale=settings.scale, channel=settings.channel
    )
    return ReplayRig(recording, paced=paced, detector=detector)


def output_zeroer(settings: RigSettings) -> Callable[[], None]:
    """A function that puts 0 V out, for another process to call once the loop's is dead.

    It leaves alone a card that the loop never drove or that another daemon has, and raises `RigFault` if it fails.
    """
    if not isinstance(settings, NiSettings):
        return lambda: None
    from poreloop.drivers.ni.output import zero_abandoned_output

    return partial(zero_abandoned_output, settings)
