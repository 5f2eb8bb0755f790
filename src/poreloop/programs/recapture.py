"""Recapture of a molecule that has just passed.

It notes `recapture_delay_s`, `recaptured`, `return_s` and `passage` of each molecule.
"""

import math
from itertools import cycle
from typing import Annotated

from msgspec import Meta

from poreloop.programs import Molecule, Pore
from poreloop.units import Seconds

Delays = Annotated[tuple[Seconds, ...], Meta(min_length=1)]


async def recapture(
    pore: Pore,
    delays: Delays = (Seconds(0.002), Seconds(0.008), Seconds(0.032)),
    wait: Seconds = Seconds(0.1),
    passes: Annotated[int, Meta(ge=2)] = 10,
    min_dwell: Seconds = Seconds(0.0001),
) -> None:
    """Reverse the voltage after a molecule has passed, to draw it back through the pore, again and again.

    Parameters
    ----------
    delays
        From a molecule's leaving to the reversal. Molecules get them in turn.
    wait
        How long to wait for its return, and at most for a passage to end.
    passes
        The most passages of one molecule.
    min_dwell
        A briefer blockade, such as an amplifier's reset, is no passage.
    """

    async def passage(timeout_s: float = math.inf) -> Molecule | None:
        until_s = pore.time_s + timeout_s
        while molecule := await pore.capture(max(0, until_s - pore.time_s)):
            if not await pore.opened(timeout_s=min_dwell) or molecule.dwell_s >= min_dwell:
                break
        return molecule

    for delay in cycle(delays):
        molecule, number = await passage(), 1
        while molecule and number < passes:
            await pore.opened(timeout_s=wait)
            due_s = molecule.start_s + molecule.dwell_s + delay
            # Another molecule that comes in the delay could be taken for this one.
            if not molecule.escaped or await passage(due_s - pore.time_s) or not pore.reversals_left:
                break
            await pore.set(-pore.mv)
            reversed_s = pore.time_s
            returned = await passage(wait)
            if pore.live:
                molecule.note(
                    recapture_delay_s=round(delay + round(reversed_s - due_s, 3), 7),  # with a card's, to the ms
                    recaptured=bool(returned),
                    return_s=round(returned.start_s - reversed_s, 7) if returned else None,
                    passage=number,
                )
            molecule, number = returned, number + 1
        if pore.mv != pore.bias_mv:
            await pore.opened(timeout_s=wait)
            await pore.set(pore.bias_mv)
