"""A look at driver, card and amplifier that finds every problem it can, and never changes the output."""

from collections.abc import Iterator
from contextlib import contextmanager

import nidaqmx
import numpy as np
from nidaqmx.system import System

from poreloop.drivers.ni import amplifier
from poreloop.drivers.ni.card import CLIPPED_V, Card
from poreloop.drivers.ni.claim import Claim
from poreloop.drivers.ni.faults import explained
from poreloop.drivers.ni.stream import InputStream
from poreloop.drivers.rig import RigFault
from poreloop.drivers.settings import NiSettings

_TRIAL_S = 0.3
_STRAY_MV = 2.0


class Inspection:
    def __init__(self, settings: NiSettings, block_s: float) -> None:
        self.facts: list[str] = []
        self.problems = list(amplifier.settings_problems(settings))
        self.reach_mv: float | None = None
        self.rate_hz = settings.rate_hz
        self.filter_hz = settings.filter_hz
        self._settings = settings
        with self._noting_faults():
            version = ".".join(map(str, System.local().driver_version))
            self.facts.append(f"NI-DAQmx {version} is installed.")
            self._look_at(Card(settings), block_s)

    def _look_at(self, card: Card, block_s: float) -> None:
        self.facts.append(f"{self._settings.device} is a {card.device.product_type}.")
        self.problems += card.problems()
        if card.reach_mv:
            self.reach_mv = card.reach_mv
            self.facts.append(f"The output reaches ±{card.reach_mv:g} mV.")
        claim = Claim(self._settings.device)
        claim.take()
        try:
            with self._noting_faults():
                self._read_telegraphs(card)
            if not any(card.input_problems()):
                with self._noting_faults(), nidaqmx.Task() as task:
                    self._try_streaming(InputStream(card, task, block_s), block_s)
            if not any(card.output_problems()):
                card.check_output_free()
        finally:
            claim.release()

    def _read_telegraphs(self, card: Card) -> None:
        readings_v = card.read_telegraphs()
        self.problems += amplifier.telegraph_problems(self._settings, readings_v)
        streamed = card.streamed()
        for name, volts in readings_v.items():
            if (position := amplifier.decode(name, volts)) is not None:
                followed = "is followed during a run" if name in streamed else "is read only at the start of a run"
                self.facts.append(f"{name} says {amplifier.spell(name, position)}, and {followed}.")
                if name == "filter_telegraph":
                    self.filter_hz = float(position)

    def _try_streaming(self, stream: InputStream, block_s: float) -> None:
        """With the card's clock running, since some computers fail only then."""
        self.rate_hz = stream.rate_hz
        pieces = []
        stream.start()
        while stream.position < _TRIAL_S * stream.rate_hz:
            if stream.recover():
                raise RigFault(f"The card overflowed within {_TRIAL_S:g} s. Use a longer block or a lower rate.")
            pieces.append(stream.read(max(1, round(block_s * stream.rate_hz))))
        counts = dict(zip(stream.names, np.concatenate(pieces, axis=1), strict=True))
        current_v = stream.volts["current_channel"](counts["current_channel"])
        self.facts.append(
            f"The card streams at {stream.rate_hz:,.1f} Hz. The amplifier gives {current_v.mean() * 1000:.1f} mV, "
            f"with {current_v.std() * 1000:.2f} mV rms of noise."
        )
        self.facts.append(f"Samples reach the computer at least {stream.clock.input_delay_s * 1000:.1f} ms late.")
        if np.median(np.abs(current_v)) >= CLIPPED_V:
            self.problems.append("The current is at the card's rail. Is the membrane broken, or the gain too high?")
        if "voltage_channel" in counts:
            volts = stream.volts["voltage_channel"](np.median(counts["voltage_channel"]))
            if abs(mv := volts * self._settings.voltage_mv_per_v) > _STRAY_MV:
                self.problems.append(
                    f"The membrane has {mv:.0f} mV with no run going. Switch off the amplifier's own holding "
                    "command: it would add to the bias, past the cap, and remain at '0 V'."
                )

    @contextmanager
    def _noting_faults(self) -> Iterator[None]:
        try:
            with explained(self._settings.device):
                yield
        except RigFault as fault:
            if str(fault) not in self.problems:
                self.problems.append(str(fault))
