"""The programs that the loop runs by itself, beside the user's."""

from collections.abc import Callable, Iterable

from poreloop.programs import Pore

_LOOK_S = 0.5  # at the pore after a rest, before it is pulsed again


async def schedule(pore: Pore, steps: Iterable[tuple[float, float]], set_bias: Callable[[float], None]) -> None:
    """Change the bias at set times from the start of the run."""
    for at_s, mv in sorted(steps, key=lambda step: step[0]):
        await pore.sleep(max(0, at_s - pore.time_s))
        set_bias(mv)


async def unclog(pore: Pore, pulsed: bool, rest_s: float, longest_rest_s: float) -> None:
    """Pulse until the pore opens, with ever longer rests at 0 V in between."""
    opened = not pulsed and await pore._eject("unclog", "the pore is clogged")
    while not opened and pore.state != "open":
        mv, bias_mv = pore.mv, pore.bias_mv
        await pore.set(0)
        await pore.sleep(rest_s)
        await pore.set(pore.bias_mv if mv == bias_mv else mv)
        opened = await pore.opened(_LOOK_S) or await pore._eject("unclog", "the pore is still clogged")
        rest_s = min(2 * rest_s, max(rest_s, longest_rest_s))
