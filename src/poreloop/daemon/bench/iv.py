"""The I-V sweep: conductance, rectification and the diameter that they suggest."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from poreloop.daemon.bench.measurement import LEAST_PORE_NS, binned
from poreloop.daemon.bench.probe import Probe
from poreloop.errors import PoreloopError

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STEPS_EACH_WAY = 5
_SWEEPS = 2
_DWELL_S = 0.15
_BIN_S = 0.002


def pore_diameter_nm(conductance_ns: float, conductivity_s_per_m: float, length_nm: float) -> float:
    """Of a cylinder with access resistance at both ends: G = σ / (4L / πd² + 1 / d) (Kowalczyk and others, 2011)."""
    ratio_nm = conductance_ns / conductivity_s_per_m
    return ratio_nm / 2 * (1 + math.sqrt(1 + 16 * length_nm / (math.pi * ratio_nm)))


def open_level_pa(bins_pa: np.ndarray, mv: float) -> float:
    """The largest current that lasted, so that a blockade or a gating pore does not pull the point down."""
    if not mv:
        return float(np.median(bins_pa))
    sizes = bins_pa * math.copysign(1, mv)
    top = np.quantile(sizes, 0.98)
    tolerance = max(6 * np.median(np.abs(np.diff(sizes))), 0.05 * abs(top))
    return float(np.median(bins_pa[sizes >= top - tolerance]))


class IvSweep:
    def __init__(self, probe: Probe, up_to_mv: float, conductivity_s_per_m: float, length_nm: float) -> None:
        self._model = (conductivity_s_per_m, length_nm)
        sizes_mv = np.linspace(0, up_to_mv, _STEPS_EACH_WAY + 1)[1:].tolist()
        # Each step reverses the last, which drives out whatever entered and spares the electrodes.
        bins: dict[float, list[np.ndarray]] = {mv: [] for size in [0.0, *sizes_mv] for mv in (size, -size)}
        self.clipped_mv: list[float] = []
        for mv in list(bins) * _SWEEPS:
            if any(abs(mv) >= abs(clipped) for clipped in self.clipped_mv):
                continue  # a membrane that may be failing gets nothing higher
            probe.settle_at(mv)
            take = probe.take(probe.samples(_DWELL_S))
            if take.clipped:
                self.clipped_mv.append(mv)
            else:
                bins[mv].append(binned(take.pa, probe.samples(_BIN_S)))
        self.bias_mv = np.array(sorted(mv for mv in bins if bins[mv] and bins[-mv]))
        if len(self.bias_mv) < 3:
            raise PoreloopError(
                f"The current clips at {self.clipped_mv[-1]:g} mV. Is the membrane broken, or the gain too high?"
            )
        self.current_pa = np.array([open_level_pa(np.concatenate(bins[mv]), mv) for mv in self.bias_mv])

    def figures(self) -> dict[str, Any]:
        conductance_ns = float(np.polyfit(self.bias_mv, self.current_pa, 1)[0])
        from_zero_pa = self.current_pa - self.current_pa[len(self.current_pa) // 2]
        negative_ns, positive_ns = (from_zero_pa[[0, -1]] / self.bias_mv[[0, -1]]).tolist()
        pore = conductance_ns >= LEAST_PORE_NS
        return {
            "conductance_ns": conductance_ns,
            "positive_ns": positive_ns,
            "negative_ns": negative_ns,
            "rectification": positive_ns / negative_ns if pore and negative_ns > 0 else None,
            "diameter_nm": pore_diameter_nm(conductance_ns, *self._model) if pore else None,
            "bias_mv": self.bias_mv.tolist(),
            "current_pa": self.current_pa.tolist(),
            "clipped_mv": self.clipped_mv,
        }

    def sentence(self) -> str:
        found = self.figures()
        text = f"I-V: {found['conductance_ns']:.3f} nS."
        if found["rectification"] is not None:
            text += " At ±{top:g} mV, {positive_ns:.3f} and {negative_ns:.3f} nS: rectification {rectification:.2f}."
        if found["diameter_nm"] is None:
            text += " There is no pore, or the amplifier's external command is off."
        else:
            text += " About {diameter_nm:.1f} nm wide, if {1:g} nm long and in {0:g} S/m."
        text = text.format(*self._model, top=self.bias_mv[-1], **found)
        if self.clipped_mv:
            text += f" The current clipped at {self.clipped_mv[-1]:g} mV, so the sweep stopped short."
        return text

    def draw(self, drawing: "Figure") -> None:
        axes = drawing.subplots()
        line = np.polyfit(self.bias_mv, self.current_pa, 1)
        axes.plot(self.bias_mv, self.current_pa, "o", label="open pore", zorder=3)
        axes.plot(self.bias_mv, np.polyval(line, self.bias_mv), label=f"{line[0]:.3f} nS")
        axes.set(xlabel="bias (mV)", ylabel="current (pA)")
        axes.legend()
