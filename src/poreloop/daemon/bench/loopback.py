"""The loopback self-test: the card's own input times how long an answer to a sample takes to come out."""

import time
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from poreloop.daemon.bench.probe import Probe
from poreloop.daemon.settings import Settings
from poreloop.drivers.rig import Pulse
from poreloop.drivers.settings import NiSettings
from poreloop.errors import PoreloopError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TRIALS = 100

_BIAS_MV = 10.0  # harmless, should the amplifier still be connected
_PULSE_S = 0.002
_REST_S = 0.02
_PATIENCE_S = 0.5
_EDGE_OVER_NOISE = 10.0
_LEAST_EDGE_COUNTS = 8
_SAME_DELAY_MS = 0.25


def without_amplifier(settings: Settings) -> Settings:
    """The same card with its output wired to its input, and nothing else connected."""
    rig = settings.rig
    if not isinstance(rig, NiSettings):
        return settings
    unwired = ("voltage_channel", "reset_channel", "gain_telegraph", "filter_telegraph", "mode_telegraph")
    bare = replace(rig, amplifier="plain", pa_per_v=1000.0, gain_mv_per_pa=None, **dict.fromkeys(unwired))
    return replace(settings, rig=bare, model=None, rules=None)


class Loopback:
    def __init__(self, probe: Probe) -> None:
        rig = probe.settings.rig
        self._card = rig if isinstance(rig, NiSettings) else None
        self._block_ms = probe.settings.block * 1000
        pulse = Pulse(-_BIAS_MV, min(_PULSE_S, probe.settings.limits.max_pulse))
        probe.settle_at(_BIAS_MV)
        probe.gate.load(pulse)
        trials_ms = np.array([self._trial(probe, pulse) for _ in range(TRIALS)]) * 1000
        self._delays_ms, self._after_call_ms = trials_ms.T

    @staticmethod
    def _trial(probe: Probe, pulse: Pulse) -> tuple[float, float]:
        """Seconds from the last sample read to the pulse's edge, and from the command's return to its arrival."""
        block = probe.samples(probe.settings.block)
        probe.take(probe.samples(_REST_S))
        rest = probe.take(probe.samples(_REST_S)).pa
        level_pa = rest.mean()
        count_pa = abs(probe.rig.source.scaling.coefficients[1])
        edge_pa = max(_EDGE_OVER_NOISE * rest.std(), _LEAST_EDGE_COUNTS * count_pa)
        while probe.gate.hindrance():
            probe.take(block)
        probe.take(max(1, probe.rig.acquired - probe.position))
        probe.take(block)  # waited for, as the loop waits for its blocks
        newest = probe.position - 1
        probe.gate.eject(pulse)
        returned_s = time.perf_counter()
        while probe.position < newest + probe.samples(_PATIENCE_S):
            start = probe.position
            away = np.abs(probe.take(block).pa - level_pa) > edge_pa
            if away.any():
                edge = start + int(away.argmax())
                return (edge - newest) / probe.rate_hz, max(0.0, probe.rig.due_s(edge) - returned_s)
        raise PoreloopError("No pulse came back. Wire the command channel straight to the current channel.")

    def figures(self) -> dict[str, Any]:
        p50, p99, most = np.percentile(self._delays_ms, [50, 99, 100]).tolist()
        return {
            "delay_ms": {"p50": p50, "p99": p99, "max": most},
            "card_delay_ms": float(np.median(self._after_call_ms)),
            "output_delay_ms": float(self._after_call_ms.max()),
            "trials": TRIALS,
        }

    def sentence(self) -> str:
        found = self.figures()
        text = "Loopback: {p50:.2f} ms from a block's last sample to the pulse; at worst {max:.2f} ms.".format(
            **found["delay_ms"]
        )
        if self._card is None:
            return text
        usual_ms, scatter_ms = round(found["card_delay_ms"], 1), found["output_delay_ms"] - found["card_delay_ms"]
        text += f" The card's own share is {usual_ms:g} ms."
        advice = []
        if self._card.card_delay is None or abs(self._card.card_delay * 1000 - usual_ms) > _SAME_DELAY_MS:
            advice.append(f'card_delay = "{usual_ms:g}ms"')
        if scatter_ms > self._card.output_delay * 1000:
            advice.append(f'output_delay = "{np.ceil(1.5 * scatter_ms):g}ms"')
        return f"{text} Set {' and '.join(advice)} under [rig]." if advice else text

    def draw(self, drawing: "Figure") -> None:
        axes = drawing.subplots()
        axes.plot(np.arange(1, TRIALS + 1), self._delays_ms, "o", markersize=3)
        axes.set(title=f"With blocks of {self._block_ms:g} ms", xlabel="trial", ylabel="delay (ms)", ylim=(0, None))
