"""What a card has, set against what the settings ask of it."""

from collections.abc import Iterator

import nidaqmx
import numpy as np
from nidaqmx.constants import TaskMode, TerminalConfiguration
from nidaqmx.stream_readers import AnalogMultiChannelReader
from nidaqmx.stream_writers import AnalogSingleChannelWriter
from nidaqmx.system import Device, System

from poreloop.drivers.ni.amplifier import TELEGRAPHS
from poreloop.drivers.rig import RigFault
from poreloop.drivers.settings import NiSettings

_INPUT_RANGE_V = 10.0
CLIPPED_V = 0.999 * _INPUT_RANGE_V
WRITE_TIMEOUT_S = 0.1

_ALWAYS_STREAMED = ("current_channel", "voltage_channel", "reset_channel")
_TERMINALS = {
    "default": TerminalConfiguration.DEFAULT,
    "differential": TerminalConfiguration.DIFF,
    "rse": TerminalConfiguration.RSE,
    "nrse": TerminalConfiguration.NRSE,
}
_TELEGRAPH_READINGS = 9


class Card:
    """Inputs go by the names of their settings, such as `current_channel`."""

    def __init__(self, settings: NiSettings) -> None:
        names = System.local().devices.device_names
        if not names:
            raise RigFault("NI-DAQmx finds no card. Is it plugged in and powered?")
        if settings.device.casefold() not in map(str.casefold, names):
            raise RigFault(f"There is no card called {settings.device!r}. This computer has: {', '.join(names)}.")
        self.settings = settings
        self.device = Device(settings.device)
        self._output_range_v: float = max(self.device.ao_voltage_rngs, default=0.0)
        self.reach_mv = self._output_range_v * abs(settings.command_mv_per_v or 0.0)

    def path(self, name: str) -> str:
        """`Dev1/ai0`, whether the setting says that or just `ai0`."""
        prefix = f"{self.settings.device}/"
        return prefix + getattr(self.settings, name).casefold().removeprefix(prefix.casefold())

    def streamed(self) -> list[str]:
        """The current, then the other inputs that must be streamed, then the telegraphs that there is time for."""
        names = self._wired(*_ALWAYS_STREAMED)
        for name in self._wired(*TELEGRAPHS):
            if self.settings.rate_hz <= self._most_rate_hz(len(names) + 1):
                names.append(name)
        return names

    def add_input(self, task: nidaqmx.Task, name: str) -> "nidaqmx.task.channels.AIChannel":
        terminals = _TERMINALS[self.settings.terminals]
        return task.ai_channels.add_ai_voltage_chan(
            self.path(name), terminal_config=terminals, min_val=-_INPUT_RANGE_V, max_val=_INPUT_RANGE_V
        )

    def add_output(self, task: nidaqmx.Task) -> None:
        range_v = self._output_range_v
        task.ao_channels.add_ao_voltage_chan(self.path("command_channel"), min_val=-range_v, max_val=range_v)

    def check_output_free(self) -> None:
        """Raise if another program holds the output, without changing its voltage."""
        with nidaqmx.Task() as task:
            self.add_output(task)
            task.control(TaskMode.TASK_RESERVE)

    def write_zero(self) -> None:
        """Put 0 V out in the plainest way, with no clock. No other task may hold the output."""
        with nidaqmx.Task() as task:
            self.add_output(task)
            AnalogSingleChannelWriter(task.out_stream).write_one_sample(0.0, WRITE_TIMEOUT_S)

    def read_telegraphs(self) -> dict[str, float]:
        """In volts. A card runs one input task at a time, so this comes before streaming."""
        names = [name for name in self._wired(*TELEGRAPHS) if not self._missing(name)]
        names = list({self.path(name): name for name in names}.values())  # `problems` names any input that is shared
        if not names:
            return {}
        readings_v = np.empty((len(names), _TELEGRAPH_READINGS))
        with nidaqmx.Task() as task:
            for name in names:
                self.add_input(task, name)
            AnalogMultiChannelReader(task.in_stream).read_many_sample(readings_v, _TELEGRAPH_READINGS, timeout=1.0)
        return dict(zip(names, np.median(readings_v, axis=1).tolist(), strict=True))

    def problems(self) -> list[str]:
        return [*self.input_problems(), *self.output_problems()]

    def input_problems(self) -> Iterator[str]:
        settings, device = self.settings, self.device
        inputs = self._wired(*_ALWAYS_STREAMED, *TELEGRAPHS)
        yield from filter(None, map(self._missing, inputs))
        users: dict[str, str] = {}
        for name in inputs:
            if (other := users.setdefault(self.path(name), name)) != name:
                yield f"{other} and {name} are both {self.path(name)}; each needs an input of its own."
        needed = self._wired(*_ALWAYS_STREAMED)
        most_hz = self._most_rate_hz(len(needed))
        if settings.rate_hz > most_hz:
            yield (
                f"rate_hz = {settings.rate_hz:.0f} is too high: the {device.product_type} gives at most {most_hz:.0f} "
                f"samples a second on {' and '.join(needed)}."
            )

    def output_problems(self) -> Iterator[str]:
        if missing := self._missing("command_channel"):
            yield missing
        elif not self.device.ao_samp_clk_supported:
            yield f"The {self.device.product_type} has no clocked output, which a pulse needs to end by itself."

    def _most_rate_hz(self, inputs: int) -> float:
        """For each of so many inputs. Most cards have one converter, which the inputs share."""
        if inputs == 1 or self.device.ai_simultaneous_sampling_supported:
            return float(self.device.ai_max_single_chan_rate)
        return float(self.device.ai_max_multi_chan_rate) / inputs

    def _wired(self, *names: str) -> list[str]:
        return [name for name in names if getattr(self.settings, name) or name == "current_channel"]

    def _missing(self, name: str) -> str | None:
        channels = self.device.ao_physical_chans if name == "command_channel" else self.device.ai_physical_chans
        if self.path(name).casefold() in map(str.casefold, channels.channel_names):
            return None
        known = ", ".join(channel.rpartition("/")[2] for channel in channels.channel_names) or "none"
        return f"{name} = {getattr(self.settings, name)!r} is not on {self.settings.device}, which has: {known}."
