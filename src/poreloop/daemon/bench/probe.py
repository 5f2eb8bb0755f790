"""A rig as a measuring instrument: behind the gate, and under the supervisor."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import numpy as np

from poreloop.daemon.gate import Gate
from poreloop.daemon.settings import Settings
from poreloop.daemon.supervisor import Supervisor
from poreloop.drivers.rig import Rig, RigFault
from poreloop.drivers.rigs import open_rig
from poreloop.errors import PoreloopError
from poreloop.records import Alarm, Gap, Samples

_LONGEST_READ_S = 0.02
_TRIAL_MV = 10.0
_SETTLING_S = 0.15  # for the slow current that follows a step


class Take(NamedTuple):
    pa: Samples
    clipped: bool


class Probe:
    """Whoever holds one must keep reading: the supervisor takes a pause of a third of a second for a hang."""

    def __init__(self, rig: Rig, settings: Settings, beat: Callable[[], None]) -> None:
        self.rig = rig
        self.settings = settings
        self.gate = Gate(rig, settings.limits)
        self.rate_hz = rig.source.rate_hz
        self.position = 0
        self._beat = beat

    def samples(self, duration_s: float) -> int:
        return max(1, round(duration_s * self.rate_hz))

    def step_to(self, mv: float) -> int:
        """Change the bias, and return how many unread samples may still have the old one."""
        stamp = self.gate.set_bias(mv)
        return max(0, stamp.sample + stamp.uncertainty - self.position)

    def settle_at(self, mv: float) -> None:
        self.take(self.step_to(mv) + self.samples(_SETTLING_S))

    def verify_command(self) -> None:
        """Where the membrane's voltage can be read, try a small one first: a wrong scale makes others harmful."""
        self.take(self.samples(_LONGEST_READ_S))
        if self.rig.measured_mv is None:
            return
        self.settle_at(_TRIAL_MV)
        if abs(self.rig.measured_mv - _TRIAL_MV) > _TRIAL_MV / 4:
            raise RigFault(
                f"{_TRIAL_MV:g} mV was asked for, and voltage_channel shows {self.rig.measured_mv:.0f} mV. "
                "Is command_mv_per_v right, and the external command switched on?"
            )

    def take(self, count: int) -> Take:
        """The next samples, with none missing between them."""
        pieces, clipped = [], False
        low, high = self.rig.source.scaling.rails or (-np.inf, np.inf)
        stop = self.position + count
        while self.position < stop:
            self._beat()
            block = self.rig.read(min(stop - self.position, self.samples(_LONGEST_READ_S)))
            for mark in block.marks:
                if isinstance(mark, Alarm):
                    raise RigFault(mark.text)
                if isinstance(mark, Gap):
                    raise PoreloopError("The card lost samples during the measurement. Try again.")
            self.position += len(block.pa)
            pieces.append(block.pa)
            clipped = clipped or bool(((block.raw <= low) | (block.raw >= high)).any())
        return Take(np.concatenate(pieces), clipped)


@contextmanager
def open_probe(settings: Settings, *, paced: bool, seed: int | None) -> Iterator[Probe]:
    """The output is 0 V before and after."""
    with (
        Supervisor(settings.rig, settings.hang_s) as supervisor,
        closing(open_rig(settings.rig, paced=paced, seed=seed, block_s=settings.block)) as rig,
        supervisor.guarding(rig),
    ):
        probe = Probe(rig, settings, supervisor.beat)
        probe.verify_command()
        yield probe
