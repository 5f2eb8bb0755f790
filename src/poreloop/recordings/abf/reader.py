"""Axon Binary Files, as pCLAMP and many others write them."""

import math
from functools import partial
from operator import attrgetter
from pathlib import Path

from poreloop.errors import PoreloopError
from poreloop.recordings.abf.header import EPISODIC, GAP_FREE, Header, Input, Output, read_header
from poreloop.recordings.abf.marks import find_sweeps, remarks, tagged_gaps, voltage_changes
from poreloop.recordings.contents import Channel, Contents
from poreloop.recordings.flat import FlatFile
from poreloop.recordings.quantities import unit_size
from poreloop.recordings.recording import ReadOptions, check_rate
from poreloop.records import Mark, Scaling


def read_contents(path: Path, options: ReadOptions) -> Contents:
    """ABF 1 and 2 (`.abf`)

    The voltage comes from a recorded channel, the protocol's epochs, or the holding level. The n-th output of the
    protocol is taken to drive the n-th current. Steps, ramps and pulse trains are exact. The voltage is unknown during
    other waveforms, and throughout when it comes from a stimulus file or a user list.

    A gap-free file has its holding level, and then that of each of Clampex's `Holding on 'Cmd 0' => …` tags. A holding
    level of 0 with no epochs counts as unknown, since the bias was then most likely set on the amplifier.

    A sweep that does not follow straight on from the one before begins with a gap. So does one whose time is unknown.
    The filter is the telegraphed one, or Clampfit's if that is lower. Split-clock and compressed files are refused.

    A signal conditioner's gain and offset count only if the file says that one was connected, as in Axon's own code.
    pyabf applies them always, and so can disagree.

    Tried on real files of both versions, against pyabf.
    """
    header = read_header(path)
    rate_hz = check_rate(header.rate_hz, path)
    dtype, width = "<f4" if header.is_float else "<i2", len(header.inputs)
    files = [FlatFile(path, dtype, header.data_offset, width, column) for column in range(width)]
    contents = Contents(path, f"ABF {header.version:g}", [])
    samples = contents.count(files[0], header.values // width or None)
    if samples and not header.values:
        contents.notes.append(f"{path.name} was never closed, so its header gives no length; it is read to its end.")
    if header.comment:
        contents.notes.append(f"{path.name} has the comment {header.comment!r}.")
    contents.channels = [
        Channel(adc.name, adc.unit, rate_hz, samples, file.dtype.name, file, _scaling(header, adc, path), adc.filter_hz)
        for adc, file in zip(header.inputs, files, strict=True)
    ]
    starts, gaps = find_sweeps(header, samples, path)
    contents.sweeps = 1 if header.mode == GAP_FREE else len(starts)
    contents.marks = _inside(samples, gaps + tagged_gaps(header))
    contents.remarks = remarks(header, starts, samples)
    facts = {"started": header.started, "protocol": header.protocol, "comment": header.comment}
    contents.metadata = {key: value for key, value in facts.items() if value}

    def commanded(output: Output) -> list[Mark]:
        return _inside(samples, voltage_changes(header, output, starts, path))

    for channel in contents.channels:
        # The file does not say which output drives which input. Amplifiers are wired in order.
        rank = contents.rank(channel)
        if rank < len(header.outputs) and unit_size((output := header.outputs[rank]).unit, "voltage"):
            channel.marks = partial(commanded, output)
            if header.mode == EPISODIC and output.epochs is None:
                unread = "the protocol takes its voltage from a stimulus file or list, which is not read"
                channel.notes = [f"{path.name}: {unread}."]
    return contents


def _inside(samples: int, marks: list[Mark]) -> list[Mark]:
    return sorted((mark for mark in marks if mark.sample < samples), key=attrgetter("sample"))


def _scaling(header: Header, adc: Input, path: Path) -> Scaling:
    if header.is_float:  # already in the channel's unit, whatever gains the header still carries
        return Scaling()
    if not (1e-30 < abs(adc.step) < 1e30 and math.isfinite(adc.offset)):
        raise PoreloopError(f"{path} has a damaged ABF header: channel {adc.name!r} has no usable gain.")
    full_scale = min(abs(header.full_scale), 32768)
    return Scaling((adc.offset, adc.step), (1.0 - full_scale, full_scale - 1.0))
