"""From the settings of any kind of rig to the rig, and to what makes its output safe."""

from collections.abc import Callable
from typing import Any

from poreloop.drivers.rig import Rig, RigSettings, RunOptions
from poreloop.errors import PoreloopError


def open_rig(settings: RigSettings, **options: Any) -> Rig:
    """Make the rig ready to start. The options are the fields of `RunOptions`."""
    use = RunOptions(**options)
    if settings.hardware and not use.paced:
        raise PoreloopError("A card keeps real time: --fast is for the simulator and for replays.")
    output_zeroer(settings)
    rig = settings.open(use)
    if rig.hardware != settings.hardware:
        rig.close()
        raise PoreloopError(f"The rig {settings.kind} and its settings disagree on `hardware`.")
    return rig


def output_zeroer(settings: RigSettings) -> Callable[[], None]:
    """A function that puts 0 V out, for another process to call once the loop's is dead. It raises if it fails."""
    zero = settings.zeroer()
    if zero is None and settings.hardware:
        raise PoreloopError(
            f"The rig {settings.kind} is refused: it has a real output, and no `zeroer` to make it safe after a crash."
        )
    return zero or (lambda: None)
