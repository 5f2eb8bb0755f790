"""DNA barcodes in a solid-state pore: a long carrier strand with bulky labels on it, after Bell and Keyser (2016).

Two labels mark the ends of the code, and each 1 of the code is a label between them. All values are assumed.
"""

from dataclasses import dataclass

import numpy as np

from poreloop.drivers.settings import BarcodeSettings
from poreloop.drivers.sim.analyte import Analyte, Levels
from poreloop.errors import PoreloopError

_SEGMENTS = 400  # of the carrier
_MOST_BITS = 8
_CODE = (0.1, 0.45)  # where the two end labels lie along the carrier
_LABEL_WIDTH = 0.006  # of the carrier's length, as a standard deviation
_LABEL_DEPTH = 0.8  # what a label blocks ÷ what the carrier does
_LABEL_SPREAD = 0.2  # of that, from label to label
_MOST_FOLDED = 0.3  # of the carrier
_SPEED_CHANGES = 12  # during one passage
_DWELL_SPREAD, _DEPTH_SPREAD = 0.12, 0.03  # between molecules in one pore


@dataclass(frozen=True)
class Barcode:
    code: str
    settings: BarcodeSettings

    def draw(self, rng: np.random.Generator) -> Levels:
        along = (np.arange(_SEGMENTS) + 0.5) / _SEGMENTS
        places = np.linspace(*_CODE, len(self.code) + 2)[[bit == "1" for bit in f"1{self.code}1"]]
        labels = np.exp(-0.5 * ((along[:, None] - places) / _LABEL_WIDTH) ** 2)
        blocked = (1 + labels @ (_LABEL_DEPTH * rng.lognormal(0, _LABEL_SPREAD, len(places))))[:: rng.choice([-1, 1])]
        if rng.random() < self.settings.folded_share:  # caught some way along, so two strands pass at first
            fold = int(_SEGMENTS * rng.uniform(0, _MOST_FOLDED))
            blocked[fold : 2 * fold] += blocked[:fold][::-1]
            blocked = blocked[fold:]
        knots = rng.normal(0, self.settings.unevenness, _SPEED_CHANGES)
        dwells = np.exp(np.interp(np.linspace(0, 1, len(blocked)), np.linspace(0, 1, len(knots)), knots))
        blocked *= self.settings.depth * rng.lognormal(0, _DEPTH_SPREAD)
        segment_s = self.settings.dwell * rng.lognormal(0, _DWELL_SPREAD) / _SEGMENTS
        return Levels(np.clip(1 - blocked, 0, 1), dwells * segment_s)


def barcode_analytes(settings: BarcodeSettings, codes: list[str]) -> dict[str, Analyte]:
    for code in codes:
        if not 1 <= len(code) <= _MOST_BITS or set(code) - set("01"):
            raise PoreloopError(f"A barcode is named by 1 to {_MOST_BITS} bits, such as '010', and not {code!r}.")
    return {code: Barcode(code, settings) for code in codes}
