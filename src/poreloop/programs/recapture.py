"""Recapture of a molecule that has just passed."""

from itertools import cycle
from typing import Annotated

from msgspec import Meta

from poreloop.programs import Pore
from poreloop.units import Seconds

Delays = Annotated[tuple[Seconds, ...], Meta(min_length=1)]


async def recapture(
    pore: Pore,
    delays: Delays = (Seconds(0.002), Seconds(0.008), Seconds(0.032)),
    wait: Seconds = Seconds(0.1),
    passes: Annotated[int, Meta(ge=2)] = 10,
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
    """
    for delay in cycle(delays):
        molecule = await pore.capture()
        for passage in range(1, passes):
            await pore.opened(timeout_s=wait)
            # Another molecule that comes in the delay could be taken for this one.
            if not molecule.escaped or await pore.capture(timeout_s=delay) or not pore.reversals_left:
                break
            due_s = molecule.start_s + molecule.dwell_s + delay
            await pore.set(-pore.mv)
            reversed_s = pore.time_s
            returned = await pore.capture(timeout_s=wait)
            if not pore.live:
                break
            return_s = round(pore.time_s - reversed_s, 7) if returned else None
            delay_s = round(delay + round(reversed_s - due_s, 3), 7)  # a card adds its own, here to the nearest ms
            molecule.note(recapture_delay_s=delay_s, recaptured=bool(returned), return_s=return_s, passage=passage)
            if not (molecule := returned):
                break
        if pore.mv != pore.bias_mv:
            await pore.opened(timeout_s=wait)
            await pore.set(pore.bias_mv)
