"""Ejection by depth and dwell."""

from typing import Any

from poreloop.errors import PoreloopError
from poreloop.programs import Pore
from poreloop.units import Seconds


async def threshold(
    pore: Pore, low: float = 0.0, high: float = 1.0, after: Seconds = Seconds(0.01), hold: Seconds | None = None
) -> None:
    """Eject molecules by depth and dwell, with no model.

    Parameters
    ----------
    low
        The least residual to eject: blocked current ÷ open current.
    high
        The greatest residual to eject.
    after
        How long a molecule must stay to be judged, by its mean residual until then.
    hold
        How long the others may stay, from their capture. By default, until they leave.
    """
    while True:
        molecule = await pore.capture()
        if await pore.opened(timeout_s=after):
            continue
        if low <= molecule.residual <= high:
            await pore.eject()
        elif hold is not None and not await pore.opened(timeout_s=max(hold - after, 0)):
            await pore.release()


def check(low: float, high: float, **_: Any) -> None:
    if not low < high:
        raise PoreloopError(f"low must be below high, and they are {low:g} and {high:g}.")
