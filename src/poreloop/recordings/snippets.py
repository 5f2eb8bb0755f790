"""Snippets: events as one .npz, which is how labelled sets are shared. poreloop's own are called cut-outs.

The file opens with `numpy.load`, and holds no pickle. `train`, `classify` and `info` take it.

Arrays
------
samples, offsets
    Event `i` is `samples[offsets[i]:offsets[i + 1]]`, in pA. All other arrays are optional.
rate_hz
    One number. Without it, give `--rate`.
open_pa
    The open current: one number, or one for each event. Without it, that is measured in `pad_before`. If it was
    subtracted, give `--offset`.
label
    Each event's class. An empty or `unknown` one is left out. `--labels` names another array, and `LABEL=set.npz` gives
    all events one class.
pore
    Each event's pore, so that training can hold out whole pores. Without it, the file is one pore.
pad_before, pad_after
    How many samples lie outside the event. Without them, the whole snippet is the event.
noise_pa, bias_mv, end
    As in the table of events. Without `end`, each molecule left by itself.
"""

import zipfile
import zlib
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError
from typing import Any, get_args

import numpy as np

from poreloop.errors import PoreloopError, suggest
from poreloop.recordings.cutouts import FORMAT_VERSION
from poreloop.recordings.flat import InMemory
from poreloop.recordings.recording import ReadOptions, Recording, check_rate
from poreloop.records import End, Source

MOST_BYTES = 4 << 30
"""A file of snippets, unpacked. It is read whole."""

_MOST_LISTED = 100
_LEAST_PAD = 4  # samples before each event, to measure the open pore in
_LEAST_OPEN = 2.0  # times its noise; less is a baseline that was subtracted


@dataclass(kw_only=True)
class Snippets(Recording):
    """Events that were cut out before. Their samples lie end to end, so the detector must not run on them."""

    events: dict[str, np.ndarray]  # `start` and `stop` in those samples, and what else is known of each event


def holds_snippets(path: Path) -> bool:
    return path.suffix.lower() == ".npz"


def load_snippets(path: Path) -> dict[str, np.ndarray]:
    """The arrays of a file of snippets, of which only `samples` and `offsets` are checked."""
    if not path.is_file():
        raise PoreloopError(f"{path} does not exist.")
    try:
        with zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_BYTES:
                raise PoreloopError(f"{path} holds more than {MOST_BYTES >> 30} GB of snippets; split it.")
        with np.load(path) as members:
            arrays = {name: np.asarray(members[name]) for name in members.files}
    except PoreloopError:
        raise
    except (ValueError, EOFError, MemoryError, RuntimeError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        if "allow_pickle" in str(error):
            raise PoreloopError(f"{path} holds Python objects. Save text as np.array(labels, str).") from None
        raise PoreloopError(f"{path} is not a file of snippets, or is damaged ({error}).") from None
    if "samples" not in arrays or "offsets" not in arrays:
        has = "is a model" if "header" in arrays else f"holds {', '.join(arrays) or 'nothing'}"
        raise PoreloopError(f"{path} {has}, but a file of snippets has the arrays `samples` and `offsets`.")
    if "version" in arrays and _numbers(path, arrays, "version", 1)[0] > FORMAT_VERSION:
        raise PoreloopError(f"{path} is from a later poreloop: upgrade poreloop.")
    samples, offsets = arrays["samples"], arrays["offsets"]
    if samples.ndim != 1 or samples.dtype.kind not in "iuf" or not np.isfinite(samples).all():
        raise PoreloopError(f"`samples` in {path} must be one row of finite numbers, with the events end to end.")
    is_whole = offsets.ndim == 1 and offsets.dtype.kind in "iu" and len(offsets) > 0
    if not is_whole or offsets[0] != 0 or offsets[-1] != len(samples) or (offsets[1:] <= offsets[:-1]).any():
        raise PoreloopError(
            f"`offsets` in {path} must be whole numbers that rise from 0 to {len(samples)}, the number of samples."
        )
    return arrays | {"offsets": offsets.astype(np.int64)}


def describe_snippets(path: Path) -> dict[str, Any]:
    """What a file holds, even one that cannot be used without options. `counts` is of each array of labels."""
    arrays = load_snippets(path)
    lengths = np.diff(arrays["offsets"])
    counts = {
        name: dict(sorted(Counter(values.astype(str).tolist()).items()))
        for name, values in arrays.items()
        if values.shape == lengths.shape and (values.dtype.kind in "US" or name in ("label", "pore"))
    }
    return {
        "file": str(path),
        "format": "event snippets",
        "events": len(lengths),
        "samples": len(arrays["samples"]),
        "samples_per_event": [int(lengths.min()), int(lengths.max())] if len(lengths) else None,
        "rate_hz": float(_numbers(path, arrays, "rate_hz", 1)[0]) if "rate_hz" in arrays else None,
        "arrays": list(arrays),
        "counts": {name: each for name, each in counts.items() if len(each) <= _MOST_LISTED and name != "file"},
        "notes": [],
    }


def read_snippets(path: Path, options: ReadOptions, labels: str = "label") -> Snippets:
    """Cut-outs, or their minimal form. `labels` names the array that holds each event's class."""
    arrays = load_snippets(path)
    count, offset_pa = len(arrays["offsets"]) - 1, options.offset_pa or 0.0

    def numbers(name: str, default: float) -> np.ndarray:
        return _numbers(path, arrays, name, count) if name in arrays else np.full(count, default)

    if "rate_hz" not in arrays and options.rate_hz is None:
        raise PoreloopError(f"{path} has no `rate_hz`: give the sample rate with --rate.")
    rate_hz = check_rate(options.rate_hz or float(_numbers(path, arrays, "rate_hz", 1)[0]), path)
    scale = options.scale or 1.0
    pa = (arrays["samples"] * np.float32(scale) + np.float32(offset_pa)).astype(np.float32, copy=False)
    firsts, before, after = arrays["offsets"][:-1], numbers("pad_before", 0), numbers("pad_after", 0)
    if not ((before >= 0) & (after >= 0) & (before + after < np.diff(arrays["offsets"]))).all():
        raise PoreloopError(f"`pad_before` and `pad_after` in {path} must leave each event at least one sample.")
    start, stop = firsts + before.astype(np.int64), arrays["offsets"][1:] - after.astype(np.int64)
    open_pa, noise_pa = scale * numbers("open_pa", 0.0) + offset_pa, abs(scale) * numbers("noise_pa", 0.0)
    if count and before.min() >= _LEAST_PAD and not {"open_pa", "noise_pa"} <= arrays.keys():
        pads = [pa[first:last] for first, last in zip(firsts, start, strict=True)]
        open_pa = open_pa if "open_pa" in arrays else np.array([np.median(pad) for pad in pads], float)
        noise_pa = noise_pa if "noise_pa" in arrays else np.array([pad.std() for pad in pads], float)
    if not (np.isfinite(open_pa) & (np.abs(open_pa) > _LEAST_OPEN * noise_pa)).all():
        raise PoreloopError(
            f"{path} does not give the open current of every event. Add `open_pa` or `pad_before` to it; or, if the "
            "open current was subtracted, give it with --offset."
        )
    sums = np.add.reduceat(np.append(pa, np.float32(0)), np.column_stack([start, stop]).ravel(), dtype=float)[::2]
    events = {"start": start, "stop": stop, "open_pa": open_pa, "noise_pa": noise_pa}
    events |= {"residual": sums / (stop - start) / open_pa, "bias_mv": numbers("bias_mv", np.nan)}
    events |= {name: numbers(name, np.nan) for name in ("start_s", "since_last_s", "exit_mv")}
    for name, key in {"label": labels, "pore": "pore" if "pore" in arrays else "channel", "end": "end"}.items():
        if key in arrays:
            events[name] = np.char.strip(_each(path, arrays, key, count).astype(str))
    if strange := set(events.setdefault("end", np.full(count, "natural")).tolist()) - set(get_args(End)):
        raise PoreloopError(f"`end` in {path} holds {min(strange)!r}. {suggest(min(strange), get_args(End))}")
    return Snippets(path, Source(rate_hz), len(pa), InMemory(pa), files=[path], events=events)


def _each(path: Path, arrays: Mapping[str, np.ndarray], name: str, count: int) -> np.ndarray:
    """An array that holds a value for each event, or one for all."""
    if arrays[name].shape not in ((), (1,), (count,)) or arrays[name].dtype.kind not in "biufUS":
        raise PoreloopError(f"`{name}` in {path} must hold one value{f', or {count:,}' * (count != 1)}.")
    return np.broadcast_to(arrays[name], count)


def _numbers(path: Path, arrays: Mapping[str, np.ndarray], name: str, count: int) -> np.ndarray:
    if arrays[name].dtype.kind not in "iuf":
        raise PoreloopError(f"`{name}` in {path} must hold numbers.")
    return _each(path, arrays, name, count).astype(float)
