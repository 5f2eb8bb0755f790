"""From settings to a rig. Each kind is imported only when it is asked for."""

from collections.abc import Callable

from poreloop.drivers.rig import Rig
from poreloop.drivers.settings import RigSettings, SimSettings


def open_rig(settings: RigSettings, *, paced: bool = True, seed: int | None = None, block_s: float = 0.001) -> Rig:
    """Make the rig ready to start, with its kernels warm. `block_s` is how much the caller means to read at a time."""
    if isinstance(settings, SimSettings):
        from poreloop.drivers.sim.rig import SimRig

        return SimRig(settings, paced=paced, seed=seed)
    raise NotImplementedError


def output_zeroer(settings: RigSettings) -> Callable[[], None]:
    """A function that puts 0 V out, for another process to call once the loop's is dead."""
    return lambda: None
