"""What the bench measurements share."""

import numpy as np

from poreloop.errors import PoreloopError
from poreloop.programs import Pore
from poreloop.programs.pore import Trace
from poreloop.records import Samples

LEAST_PORE_NS = 0.02  # a bare membrane conducts less

_TRANSIENT_S = 0.02
_TAIL_S = 0.12  # the slow current that follows a step
_FIRST_LOOK_S = 0.01


class Clipped(PoreloopError):
    def __init__(self, mv: float) -> None:
        super().__init__(f"The current clips at {mv:g} mV. Is the membrane broken, or the gain too high?")


async def settle_at(pore: Pore, mv: float) -> Trace:
    """Step, and wait for a steady current. Gives the end of the tail. A voltage that clips is not held for long."""
    await pore.set(mv)
    await pore.sleep(_TRANSIENT_S)
    tail = await pore.record(_TAIL_S)
    await unclipped(pore, _FIRST_LOOK_S)
    return tail


async def unclipped(pore: Pore, seconds: float) -> Samples:
    trace = await pore.record(seconds)
    if trace.clipped:
        raise Clipped(pore.mv)
    return trace.pa


async def means(pore: Pore, seconds: float, bin_s: float) -> np.ndarray:
    """The mean current of each bin of the next stretch of time."""
    return binned(await unclipped(pore, seconds), bin_s * pore.rate_hz)


def binned(pa: Samples, samples: float) -> np.ndarray:
    """The mean of each whole run of that many samples."""
    width = max(1, round(samples))
    return pa[: len(pa) // width * width].reshape(-1, width).mean(axis=1, dtype=np.float64)
