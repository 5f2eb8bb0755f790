"""Hold and probe.

It notes `held_s`, `left_while_held`, `rounds` and `level_reached` of each molecule.
"""

from typing import Annotated, Any

from msgspec import Meta

from poreloop.errors import PoreloopError
from poreloop.programs import Pore
from poreloop.units import Seconds


async def hold(
    pore: Pore,
    hold_mv: float = 40.0,
    time: Seconds = Seconds(0.1),
    low: float | None = None,
    high: float | None = None,
    level_for: Seconds = Seconds(0.002),
    probe_mv: float | None = None,
    probe: Seconds = Seconds(0.02),
    rounds: Annotated[int, Meta(ge=1)] = 1,
    keep: tuple[str, ...] = (),
) -> None:
    """Hold each molecule at a low voltage, probe it at a higher one, and let it go.

    Parameters
    ----------
    hold_mv
        The holding voltage.
    time
        How long to hold, at most.
    low
        With `high`: end the hold early once the residual stays between the two.
    high
        The upper end of that window.
    level_for
        How long the residual must stay there.
    probe_mv
        The probing voltage. By default, the bias.
    probe
        How long to probe.
    rounds
        How many times to hold and probe one molecule.
    keep
        Hold only molecules that the model gives these labels, and eject the others.
    """
    while True:
        molecule = await pore.capture()
        if keep and not ((call := await pore.call()) and call.label in keep):
            await pore.eject()
            continue
        held_s, done, reached, left_while_held = 0.0, 0, False, False
        while molecule.in_pore and done < rounds:
            await pore.set(hold_mv)
            began_s = pore.time_s
            if low is None or high is None:
                await pore.opened(timeout_s=time)
            else:
                reached = await pore.level(low, high, level_for, timeout_s=time, until_open=True)
            held_s, done, left_while_held = held_s + pore.time_s - began_s, done + 1, molecule.escaped
            if molecule.in_pore:
                await pore.set(pore.bias_mv if probe_mv is None else probe_mv)
                await pore.opened(timeout_s=probe)
        if done and pore.live:
            molecule.note(held_s=round(held_s, 7), left_while_held=left_while_held, rounds=done)
            if low is not None:
                molecule.note(level_reached=reached)
        if pore.mv != pore.bias_mv:
            await pore.set(pore.bias_mv)
        if molecule.in_pore:
            await pore.release()


def check(low: float | None, high: float | None, **_: Any) -> None:
    if (low, high) != (None, None) and (low is None or high is None or not low < high):
        raise PoreloopError("A level needs both low and high, with low below high.")
