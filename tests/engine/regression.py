"""The signals of the regression set. `first_release.npz` holds the spans that the first release found in each."""

import numpy as np
import pyabf
from engine import traces

from poreloop.records import VoltageChange


def protein(data):
    steps = {1992: 180.0, 24_492: -100.0, 124_492: 0.0}
    marks = [VoltageChange(sweep * 127_500 + at, mv) for sweep in range(101) for at, mv in steps.items()]
    return pyabf.ABF(data / "nanotrace" / "test_protein.abf").data[0], 5e4, marks


def minion(data, channel):
    import h5py

    with h5py.File(data / "fast5" / "bulk_fast5_dummy.fast5") as file:
        raw, mv = file[f"Raw/Channel_{channel}"], 5.0 * file["Device/MetaData"]["bias_voltage"]
        meta = raw["Meta"].attrs
        pa = (raw["Signal"][:] + meta["offset"]) * meta["range"] / meta["digitisation"]
    return pa, 1e4, [VoltageChange(at, mv[at]) for at in [0, *(np.flatnonzero(np.diff(mv)) + 1).tolist()]]


def deep_channel(data, number):
    return np.loadtxt(data / "deep-channel" / f"outfinaltest{number}.csv", delimiter=",")[:, 1], 1e4, ()


SIMULATED = {
    make.__name__: lambda make=make: (make(20, 3).pa, 250e3, ())
    for make in (traces.plain, traces.reversals, traces.hard)
}
REAL = {
    "peg": lambda data: (np.fromfile(data / "mosaic" / "peg_500khz.f32", "<f4"), 5e5, ()),
    "protein": protein,
    "minion 1": lambda data: minion(data, 1),
    "minion 3": lambda data: minion(data, 3),
    "deep-channel 10": lambda data: deep_channel(data, 10),
    "deep-channel 78": lambda data: deep_channel(data, 78),
}
