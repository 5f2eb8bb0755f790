"""Force spectroscopy.

It notes `ramp_v_per_s`, `ramp_from_mv`, `ramp_to_mv`, `escaped` and `escape_mv` of each molecule.
"""

from itertools import cycle
from typing import Annotated, Any

from msgspec import Meta

from poreloop.errors import PoreloopError
from poreloop.programs import Pore
from poreloop.units import Seconds

Rates = Annotated[tuple[Annotated[float, Meta(ge=0.001, le=1000)], ...], Meta(min_length=1)]


async def ramp(
    pore: Pore,
    rates_v_per_s: Rates = (0.5, 2.0, 10.0),
    hold_mv: float = 20.0,
    hold: Seconds = Seconds(0.005),
    to_mv: float = 190.0,
) -> None:
    """Force spectroscopy: ramp the voltage on each molecule until it escapes.

    Parameters
    ----------
    rates_v_per_s
        The ramp rates, which molecules get in turn.
    hold_mv
        The voltage at which a ramp starts.
    hold
        How long to stay there first.
    to_mv
        Where a ramp ends. A molecule that is still there is ejected.
    """
    for rate in cycle(rates_v_per_s):
        molecule = await pore.capture()
        if not molecule.in_pore:
            continue
        await pore.set(hold_mv)
        if not await pore.opened(timeout_s=hold):
            await pore.ramp(to_mv, abs(to_mv - hold_mv) / 1000 / rate, until_open=True)
            if pore.live and molecule.exit_mv != hold_mv:  # else it left just before the ramp
                escaped = molecule.escaped
                molecule.note(ramp_v_per_s=rate, ramp_from_mv=hold_mv, ramp_to_mv=to_mv, escaped=escaped)
                molecule.note(escape_mv=molecule.exit_mv if escaped else None)
        await pore.set(pore.bias_mv)
        if molecule.in_pore:
            await pore.release()


def check(hold_mv: float, to_mv: float, **_: Any) -> None:
    if not (hold_mv * to_mv > 0 and abs(to_mv) > abs(hold_mv)):
        raise PoreloopError(f"to_mv must have the sign of hold_mv and be larger; they are {to_mv:g} and {hold_mv:g}.")
