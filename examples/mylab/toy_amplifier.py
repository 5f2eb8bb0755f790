"""An amplifier of a laboratory's own, in one file. Try it with `poreloop run toy.toml`."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import poreloop

PA_PER_COUNT = 0.05


class ToySettings(poreloop.RigSettings, frozen=True):
    """The keys of [rig], with their types and defaults."""

    port: str
    rate_hz: float = 50_000.0
    molecules: bool = False

    def open(self, options: object) -> poreloop.Rig:
        return ToyAmplifier(self)

    def zeroer(self) -> Callable[[], None]:
        """Called in the supervisor's process. What it returns is called there if the loop dies or hangs."""
        return partial(write_to_port, self.port, 0.0)


class ToyAmplifier(poreloop.Amplifier):
    def __init__(self, settings: ToySettings) -> None:
        scaling = poreloop.Scaling((0.0, PA_PER_COUNT), rails=(-32768, 32767))
        super().__init__(poreloop.Source(settings.rate_hz, "int16", scaling, bias_mv=0.0), reach_mv=500.0)
        self.device = ToyDevice(settings)

    def start_input(self) -> None:
        self.device.start()

    def samples_waiting(self) -> int:
        return self.device.convert()

    def read_input(self, count: int) -> np.ndarray:
        return self.device.read(count)

    def write_mv(self, mv: float) -> None:
        self.device.write(mv)

    def close_device(self) -> None:
        """A toy has nothing to let go of."""


# The rest stands in for a maker's library. Its port is a text file, whose last line is the output in mV.


def write_to_port(port: str, mv: float) -> None:
    with Path(port).open("a") as file:
        print(mv, file=file)


class ToyDevice:
    """A 1 GΩ model cell. With `molecules`, it is 60% blocked for the last 10 ms of every 100."""

    def __init__(self, settings: ToySettings) -> None:
        self.settings = settings
        self.random = np.random.default_rng(0)
        self.buffer = np.empty(0, np.int16)
        self.started_s: float | None = None
        self.converted = 0
        self.mv = 0.0

    def start(self) -> None:
        self.started_s = time.perf_counter()

    def convert(self) -> int:
        if self.started_s is not None:
            rate_hz = self.settings.rate_hz
            samples = np.arange(self.converted, int((time.perf_counter() - self.started_s) * rate_hz))
            blocked = self.settings.molecules & (samples / rate_hz % 0.1 > 0.09)
            pa = self.mv * np.where(blocked, 0.4, 1.0) + self.random.normal(0, 2, len(samples))
            self.buffer = np.append(self.buffer, np.round(pa / PA_PER_COUNT).astype(np.int16))
            self.converted += len(samples)
        return len(self.buffer)

    def read(self, count: int) -> np.ndarray:
        taken, self.buffer = self.buffer[:count], self.buffer[count:]
        return taken

    def write(self, mv: float) -> None:
        self.convert()
        self.mv = mv
        write_to_port(self.settings.port, mv)
