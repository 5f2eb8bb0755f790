"""A series of voltages."""

import math
from itertools import cycle
from typing import Annotated, Any

from msgspec import Meta

from poreloop.errors import PoreloopError
from poreloop.programs import Pore
from poreloop.units import Seconds


async def series(
    pore: Pore,
    mv: Annotated[tuple[float, ...], Meta(min_length=1)],
    captures: Annotated[int, Meta(ge=1)] | None = None,
    each: tuple[Seconds, ...] = (),
    repeat: bool = False,
    hold: Seconds | None = None,
) -> None:
    """Step through voltages, by time or by a count of captures, and then end the run.

    Parameters
    ----------
    mv
        The voltages, in order.
    captures
        Go on after this many molecules have come and gone.
    each
        Go on after this long: one time for all voltages, or one for each. With `captures`, whichever comes first.
    repeat
        Begin again after the last voltage, and do not end the run.
    hold
        Eject a molecule that has stayed this long.
    """
    while True:
        for voltage_mv, time_s in zip(mv, cycle(each or [math.inf])):
            await pore.set(voltage_mv)
            if captures is None and hold is None:
                await pore.sleep(time_s)
                continue
            until_s, count = pore.time_s + time_s, 0
            while count != captures and (molecule := await pore.capture(max(0, until_s - pore.time_s))):
                count += 1
                left_s = max(0, until_s - pore.time_s)
                await pore.opened(left_s if hold is None else min(hold, left_s))
                if molecule.in_pore and hold is not None and hold < left_s:
                    await pore.release()
        if not repeat:
            return pore.end_run()


def check(mv: tuple[float, ...], captures: int | None, each: tuple[float, ...], **_: Any) -> None:
    if not (captures or each):
        raise PoreloopError("Say when to go on to the next voltage: give captures or each.")
    if len(each) not in (0, 1, len(mv)) or not all(each):
        raise PoreloopError(f"each must be one time above 0, or one for each of the {len(mv)} voltages.")
