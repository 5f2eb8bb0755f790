"""The stand-in as nidaqmx's ctypes layer sees it: the C functions of NI-DAQmx, in Python."""

import ctypes
import itertools
import time
from contextlib import suppress

import numpy as np
from nidaqmx import _lib
from nidaqmx.constants import TaskMode
from nidaqmx.error_codes import DAQmxErrors as Code
from nidaqmx.errors import DaqNotFoundError
from standin.bench import Bench
from standin.card import StandInCard
from standin.tasks import Status, Task, scaling, spend

_CHANNELS = {"ai": [f"ai{number}" for number in range(16)], "ao": ["ao0", "ao1"]}


def plug_in(folder, set_attribute=setattr):
    """Put the card in this folder under nidaqmx, in place of any real driver."""
    library = Library(StandInCard(folder))

    def no_driver():
        raise DaqNotFoundError("Could not find an installation of NI-DAQmx.")

    functions = _lib.DaqFunctionImporter(library) if library.card.spec.driver_installed else None
    for name, value in {
        "_windll": functions,
        "_cdll": functions,
        "_encoding": "utf-8",
        "_import_lib": no_driver,
    }.items():
        set_attribute(_lib.lib_importer, name, value)
    return library


class _Function:
    argtypes = None

    def __init__(self, library, body):
        self._library, self._body = library, body

    def __call__(self, *arguments):
        for argtype, argument in zip(self.argtypes, arguments, strict=False):
            argtype.from_param(argument)  # the checks that ctypes would make
        try:
            return self._body(*arguments) or 0
        except Status as status:
            self._library.last_text = status.text
            return status.code


def _give(value, into, size=None):
    """Answer a getter. Those of strings and arrays come first with no room, to learn how much is needed."""
    if size is None:
        into._obj.value = value
        return 0
    data = value.encode() + b"\0" if isinstance(value, str) else np.array(value, np.float64).tobytes()
    needed = len(data) if isinstance(value, str) else len(value)
    if size < needed:
        return needed
    ctypes.memmove(into, data, len(data))
    return 0


class Library:
    def __init__(self, card):
        self.card, self.bench = card, Bench(card)
        self.tasks = {}
        self.last_text = self._last_channel = ""
        self._handles = itertools.count(1)
        for name in dir(type(self)):
            if name[0].isupper():
                setattr(self, f"DAQmx{name}", _Function(self, getattr(self, name)))

    def _task(self, handle):
        if handle is None or handle.value not in self.tasks:
            raise Status(Code.INVALID_TASK)
        return self.tasks[handle.value]

    def _check_device(self, name):
        if name.casefold() != self.card.spec.name.casefold():
            raise Status(Code.INVALID_DEVICE_ID)
        if self.card.panel.unplugged:
            raise Status(Code.DEV_CANNOT_BE_ACCESSED)

    def _add_channel(self, handle, kind, path, low_v, high_v):
        task = self._task(handle)
        task.check_stopped()
        device, _, channel = path.partition("/")
        self._check_device(device)
        if channel.casefold() not in _CHANNELS[kind]:
            raise Status(Code.PHYSICAL_CHAN_DOES_NOT_EXIST)
        if not -10 <= low_v < high_v <= 10 or task.kind not in (None, kind) or channel in task.channels:
            raise Status(Code.INVALID_ATTRIBUTE_VALUE)
        assert kind == "ao" or high_v == 10, "the stand-in has only the ±10 V input range"
        if not task.channels:
            spend(self.card.spec.build_s)
        task.kind, task.range_v, self._last_channel = kind, high_v, path
        task.channels.append(channel.casefold())

    def SetRuntimeEnvironment(self, *_):
        pass

    def GetExtendedErrorInfo(self, into, size):
        return _give(self.last_text, into, size)

    def GetErrorString(self, code, into, size):
        return _give(self.last_text, into, size)

    def GetSystemInfoAttribute(self, attribute, *into):
        names = "" if self.card.panel.unplugged else self.card.spec.name
        return _give({0x1272: 24, 0x1923: 5, 0x2F22: 0, 0x193B: names}[attribute], *into)

    def GetDeviceAttribute(self, device, attribute, *into):
        self._check_device(device)
        spec, product = self.card.spec, self.card.product
        values = {
            0x0631: spec.product,
            0x231E: ", ".join(f"{spec.name}/{channel}" for channel in _CHANNELS["ai"]),
            0x231F: ", ".join(f"{spec.name}/{channel}" for channel in _CHANNELS["ao"]),
            0x298C: product.single_hz,
            0x298D: product.multi_hz,
            0x298F: product.simultaneous,
            0x2996: True,
            0x2997: product.output_hz,
            0x299B: [-10.0, 10.0],
        }
        return _give(values[attribute], *into)

    def ResetDevice(self, device):
        self._check_device(device)
        panel = self.card.panel
        panel.device_resets += 1
        panel.input_reserved = panel.output_reserved = False
        self.card.put_out((time.perf_counter(), 0.0))

    def CreateTask(self, name, handle):
        handle._obj.value = next(self._handles)
        self.tasks[handle._obj.value] = Task(self.card, self.bench)

    def GetTaskAttribute(self, handle, attribute, *into):
        return _give({0x1276: f"_unnamedTask<{handle.value}>"}[attribute], *into)

    def ClearTask(self, handle):
        task = self._task(handle)
        with suppress(Status):
            task.stop()
        task.unreserve()
        del self.tasks[handle.value]

    def CreateAIVoltageChan(self, handle, path, name, terminals, low_v, high_v, units, scale):
        self._add_channel(handle, "ai", path, low_v, high_v)

    def CreateAOVoltageChan(self, handle, path, name, low_v, high_v, units, scale):
        self._add_channel(handle, "ao", path, low_v, high_v)

    def InternalGetLastCreatedChan(self, *into):
        return _give(self._last_channel, *into)

    def GetChanAttribute(self, handle, channel, attribute, *into):
        product = self.card.product
        return _give({0x1930: scaling(product), 0x22DA: 16 if product.bits == 16 else 32}[attribute], *into)

    def SetChanAttribute(self, handle, channel, attribute, value):
        assert attribute == 0x2A8E
        if not self.card.spec.product.startswith("USB"):
            raise Status(Code.ATTRIBUTE_NOT_SUPPORTED_IN_TASK_CONTEXT)

    def CfgSampClkTiming(self, handle, source, rate_hz, edge, mode, samples):
        self._task(handle).set_clock(rate_hz, mode, samples)

    def GetTimingAttribute(self, handle, attribute, into):
        task = self._task(handle)
        task.verify()
        return _give({0x1344: task.rate_hz}[attribute], into)

    def SetBufferAttribute(self, handle, attribute, value):
        task = self._task(handle)
        assert attribute == {"ai": 0x186C, "ao": 0x186D}[task.kind]
        task.check_stopped()
        task.buffer_samples = value.value

    def GetBufferAttribute(self, handle, attribute, into):
        return _give({0x230B: self.card.product.output_memory}[attribute], into)

    def GetReadAttribute(self, handle, attribute, into):
        task = self._task(handle)
        return _give({0x217B: task.channels.__len__, 0x1223: task.available}[attribute](), into)

    def GetWriteAttribute(self, handle, attribute, into):
        task = self._task(handle)
        return _give({0x217E: task.channels.__len__, 0x192B: task.generated}[attribute](), into)

    def TaskControl(self, handle, action):
        task = self._task(handle)
        task.check_stopped()
        actions = {TaskMode.TASK_RESERVE: task.reserve, TaskMode.TASK_COMMIT: task.commit}
        (actions | {TaskMode.TASK_UNRESERVE: task.unreserve})[TaskMode(action)]()
        task.committed = TaskMode(action) in actions

    def StartTask(self, handle):
        self._task(handle).start()

    def StopTask(self, handle):
        self._task(handle).stop()

    def IsTaskDone(self, handle, into):
        return _give(self._task(handle).is_done(), into)

    def ReadBinaryI16(self, handle, wanted, timeout_s, layout, counts, size, got, reserved):
        task = self._task(handle)
        if size < wanted * len(task.channels):
            raise Status(Code.READ_BUFFER_TOO_SMALL)
        got._obj.value = task.read_counts(counts, wanted, timeout_s)
        if got._obj.value < wanted:
            raise Status(Code.SAMPLES_NOT_YET_AVAILABLE)

    ReadBinaryI32 = ReadBinaryI16

    def ReadAnalogF64(self, handle, wanted, timeout_s, layout, volts, size, got, reserved):
        self._task(handle).read_on_demand(volts, wanted)
        got._obj.value = wanted

    def WriteAnalogF64(self, handle, count, auto_start, timeout_s, layout, volts, written, reserved):
        self._task(handle).write(volts[:count], auto_start)
        written._obj.value = count

    def WriteAnalogScalarF64(self, handle, auto_start, timeout_s, volts, reserved):
        self._task(handle).write([volts], auto_start)
