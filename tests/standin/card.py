"""A stand-in for an NI card with an Axopatch 200B and the simulated pore behind it: the side that tests hold.

    card = StandInCard.create(tmp_path / "card").install(monkeypatch)   # this process and its children
    rig = open_rig(card.settings())                # or write `card.settings_text()` to a file for a daemon
    card.output_mv                                 # what the membrane has now, whatever became of the loop
    card.panel.unplugged = True                    # or any other knob or fault of `Panel`

All of its state is in files, as a card's is outside any process. library.py is the side that nidaqmx calls.
"""

import ctypes
import mmap
import os
import time
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from poreloop.daemon.schema import from_text, to_text
from poreloop.drivers.settings import NiSettings, SimSettings

VARIABLE = "PORELOOP_STANDIN_CARD"
SITE = Path(__file__).parent / "site"


class Product(NamedTuple):
    single_hz: float  # samples a second on one input
    multi_hz: float  # over all inputs, or on each if they are sampled simultaneously
    simultaneous: bool = False
    bits: int = 16
    output_hz: float = 900e3
    output_memory: int = 8191  # samples


PRODUCTS = {
    "PCIe-6321": Product(250e3, 250e3),
    "PCIe-6341": Product(500e3, 500e3),
    "PCIe-6363": Product(2e6, 1e6),
    "PCI-6281": Product(625e3, 500e3, bits=18),
    "USB-6002": Product(50e3, 50e3, output_hz=5e3, output_memory=2047),
    "USB-6366": Product(2e6, 2e6, simultaneous=True),
}
WIRING = {
    "current_channel": "ai0",
    "voltage_channel": "ai4",
    "gain_telegraph": "ai1",
    "filter_telegraph": "ai2",
    "mode_telegraph": "ai3",
    "reset_channel": "ai5",
}
V_CLAMP, TRACK, I_CLAMP = 6.0, 4.0, 2.0  # volts on the mode telegraph


class Spec(msgspec.Struct):
    """What does not change once the card is made."""

    product: str = "PCIe-6321"
    name: str = "Dev1"
    driver_installed: bool = True
    command_mv_per_v: float = 20.0
    loopback: bool = False  # ao0 is wired to ai0, with no amplifier
    # NI gives no figures for these. They are assumed, for a slow USB card.
    delivery_delay_s: float = 0.004  # from a sample's conversion until it can be read, at the least
    burst_s: float = 0.002  # samples are delivered this many at a time
    build_s: float = 0.010  # to give a task its first channel
    commit_s: float = 0.015  # also paid by the start or write of a task that is not committed
    write_s: float = 0.001
    start_s: float = 0.001  # before the task's clock runs
    stop_s: float = 0.001  # after the task's clock has stopped
    start_return_s: float = 0.0  # from the clock's start until the call returns
    output_delay_s: float = 0.0
    reset_every: int = 0  # samples between a capacitor-feedback headstage's resets; 0 for none
    pore: SimSettings = SimSettings()
    seed: int = 1


INSTANT = dict.fromkeys(("delivery_delay_s", "burst_s", "build_s", "commit_s", "write_s", "start_s", "stop_s"), 0.0)


class Panel(ctypes.Structure):
    """Knobs and faults, which any process may set at any time."""

    _fields_ = (
        ("gain_mv_per_pa", ctypes.c_double),
        ("filter_v", ctypes.c_double),
        ("mode_v", ctypes.c_double),
        ("amplifier_off", ctypes.c_bool),
        ("unplugged", ctypes.c_bool),
        ("stalled", ctypes.c_bool),  # samples are converted, and none is delivered
        ("overflow", ctypes.c_int),  # once: True for the card's own FIFO, or another error's code
        ("underflow", ctypes.c_bool),  # the next pulse or ramp stops before its end, once
        ("input_reserved", ctypes.c_bool),  # by another program, until the device is reset
        ("output_reserved", ctypes.c_bool),
        ("device_resets", ctypes.c_int),
    )


class StandInCard:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.spec = msgspec.json.decode((self.folder / "spec.json").read_bytes(), type=Spec, dec_hook=from_text)
        with (self.folder / "panel").open("r+b") as file:
            self.panel = Panel.from_buffer(mmap.mmap(file.fileno(), 0))
        self.output_file = self.folder / "output"
        self.product = PRODUCTS[self.spec.product]

    @classmethod
    def create(cls, folder, **spec):
        """`spec` holds fields of `Spec`."""
        folder, made = Path(folder), Spec(**spec)
        folder.mkdir(parents=True)
        (folder / "spec.json").write_bytes(msgspec.json.encode(made, enc_hook=to_text))
        (folder / "panel").write_bytes(Panel(gain_mv_per_pa=made.pore.gain_mv_per_pa, filter_v=8.0, mode_v=V_CLAMP))
        (folder / "output").write_bytes(np.zeros(3).tobytes())
        return cls(folder)

    def install(self, monkeypatch):
        """Put the card under nidaqmx here, and in every Python that is started from here, until the test ends."""
        from standin.library import plug_in

        for name, value in self.environment().items():
            monkeypatch.setenv(name, value)
        self.library = plug_in(self.folder, monkeypatch.setattr)
        return self

    def environment(self):
        """The variables that put the card under nidaqmx in a new Python."""
        paths = [str(SITE), *filter(None, [os.environ.get("PYTHONPATH")])]
        return {VARIABLE: str(self.folder), "PYTHONPATH": os.pathsep.join(paths)}

    def settings(self, *wired, **changes):
        """The `[rig]` table for this bench. `wired` names optional inputs to connect, from `WIRING`."""
        table = {"device": self.spec.name, "command_mv_per_v": self.spec.command_mv_per_v}
        table |= {"gain_mv_per_pa": self.spec.pore.gain_mv_per_pa, "filter_hz": self.spec.pore.filter_hz}
        return NiSettings(**table | {name: WIRING[name] for name in wired} | changes)

    def settings_text(self, *wired, top="bias_mv = 120", **changes):
        """A settings file that runs. `top` holds its top-level keys; add other tables after it."""
        table = msgspec.to_builtins(self.settings(*wired, **changes), enc_hook=to_text)
        lines = [f"{key} = {msgspec.json.encode(value).decode()}" for key, value in table.items() if value is not None]
        return "\n".join([top, "[rig]", *lines, ""])

    def put_out(self, *steps):
        """Take (time, volts) steps, and (time, volts, seconds) ramps. Each cancels what was planned for later."""
        with self.output_file.open("ab", buffering=0) as file:
            file.write(np.array([(*step, 0)[:3] for step in steps], np.float64).tobytes())

    def history(self):
        """Every (time, mV) that the output has had so far, on the clock of `time.perf_counter`. A ramp is many."""
        steps = []
        add_steps(steps, self.output_file.read_bytes())
        now_s = time.perf_counter()
        points = []
        for at_s, volts, ramp_s in steps:
            while points and points[-1][0] > at_s:
                points.pop()
            if ramp_s:
                points += np.linspace((at_s, points[-1][1]), (at_s + ramp_s, volts), 2 + int(ramp_s * 1000)).tolist()
            else:
                points.append((at_s, volts))
        return [(at_s, volts * self.spec.command_mv_per_v) for at_s, volts in points if at_s <= now_s]

    @property
    def output_mv(self):
        return self.history()[-1][1]

    def wait_for_output(self, mv, timeout_s=10.0):
        """Wait until the output is at this voltage, and return the time at which it got there."""
        deadline_s = time.perf_counter() + timeout_s
        while abs((history := self.history())[-1][1] - mv) > 1e-6:
            assert time.perf_counter() < deadline_s, f"the output is at {history[-1][1]} mV, not {mv}"
            time.sleep(0.005)
        while len(history) > 1 and history[-2][1] == history[-1][1]:
            history.pop()
        return history[-1][0]


def add_steps(steps, written):
    for step in np.frombuffer(written, count=len(written) // 24 * 3).reshape(-1, 3).tolist():
        while steps and steps[-1][0] > step[0]:
            steps.pop()
        steps.append(step)
