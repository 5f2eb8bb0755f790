"""An early model as a header and arrays. Kernels check no bounds, so every shape is checked on the way in."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta

from poreloop.errors import PoreloopError
from poreloop.models.dwell.levels import MAX_LEVELS
from poreloop.models.early.kernels import DROPS, FEATURES, KINDS, SWITCHES
from poreloop.models.early.model import ENDING_KINDS, SHAPE_POINTS, Ending, Model, Neighbours, Stages
from poreloop.models.early.reading import Framing
from poreloop.models.shape.model import Calibration, Shape

_PARTS = {"stages": Stages, "ending": Ending, "summaries": Neighbours, "shapes": Neighbours}
_TYPES = {"classes": np.int64, "checkpoints": np.int64, "examples": np.float32}  # the rest are float64
_Rate = Annotated[float, Meta(gt=0, le=1e9)]


class _Framing(msgspec.Struct):
    rate_hz: _Rate
    width: Annotated[int, Meta(ge=1, le=10**7)]
    settle: Annotated[int, Meta(ge=0, le=10**6)]
    frame_noise: Annotated[float, Meta(ge=1e-6, le=100)]
    open_noise: Annotated[float, Meta(ge=0)]
    levels: Annotated[list[Annotated[float, Meta(ge=-100, le=100)]], Meta(min_length=1, max_length=MAX_LEVELS)]
    open_pa: Annotated[float, Meta(ge=0, le=1e12)] = 0.0


class Header(msgspec.Struct):
    layout: Literal[2]
    classes: Annotated[list[str], Meta(min_length=2)]
    error_rate: Annotated[float, Meta(gt=0, lt=1)] | None
    longest_s: Annotated[float, Meta(gt=0)]
    rate_hz: _Rate
    kinetics: list[_Framing]
    shape: Calibration | None = None


def pack(
    kinetics: list[Model],
    shape: Shape | None,
    classes: list[str],
    error_rate: float | None,
    longest_s: float,
    rate_hz: float,
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    framings = [_Framing(*(np.asarray(value).tolist() for value in model.framing)) for model in kinetics]
    header = Header(2, classes, error_rate, longest_s, rate_hz, framings, shape.calibration if shape else None)
    arrays = {
        f"{part}_{name}_{index}": array
        for index, model in enumerate(kinetics)
        for part in _PARTS
        for name, array in getattr(model, part)._asdict().items()
    }
    return msgspec.to_builtins(header, enc_hook=np.generic.item), arrays | (shape.arrays() if shape else {})


def unpack(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> tuple[Header, list[Model], Shape | None]:
    if header.get("layout") == 1:  # one model of kinetics, whose framing lies in the header itself
        header, arrays = {**header, "layout": 2, "kinetics": [header]}, {f"{name}_0": arrays[name] for name in arrays}
    try:
        settings = msgspec.convert(header, Header)
        kinetics = [_model(framing, arrays, index) for index, framing in enumerate(settings.kinetics)]
        shape = Shape.from_arrays(settings.shape, arrays, len(settings.classes)) if settings.shape else None
    except (msgspec.ValidationError, KeyError, ValueError) as error:
        raise PoreloopError(f"The early model is damaged, or from a later poreloop ({error}).") from error
    if not (kinetics or shape) or not all(_is_sound(model, len(settings.classes)) for model in kinetics):
        raise PoreloopError("The early model is damaged: its arrays do not fit each other.")
    return settings, kinetics, shape


def _model(framing: _Framing, arrays: Mapping[str, np.ndarray], index: int) -> Model:
    def array(part: str, name: str) -> np.ndarray:
        return np.array(arrays[f"{part}_{name}_{index}"], _TYPES.get(name, float), order="C")

    parts = [kind(*(array(part, name) for name in kind._fields)) for part, kind in _PARTS.items()]  # type: ignore[attr-defined]
    return Model(Framing(*msgspec.structs.astuple(framing))._replace(levels=np.array(framing.levels)), *parts)


def _is_sound(model: Model, classes: int) -> bool:
    _, stages, ending, summaries, shapes = model
    levels, points, examples = len(model.framing.levels), stages.checkpoints.size, summaries.votes.size // classes
    groups = stages.classes.size
    expected = (
        (stages.classes, (groups,)),
        (stages.rates, (groups, 2, levels + 1, SWITCHES - DROPS + levels)),
        (stages.offsets, (groups, 3, levels)),
        (stages.checkpoints, (max(points, 1),)),
        (stages.clouds, (points, groups, FEATURES + 1, FEATURES)),
        (stages.kinds, (points, 2, KINDS)),
        (stages.scaling, (points, 2, FEATURES)),
        (stages.slopes, (points, groups, FEATURES + 1)),
        (stages.risks, (points,)),
        (ending.hazards, (points, classes)),
        (ending.scaling, (2, FEATURES)),
        (ending.weights, (ENDING_KINDS,)),
        (ending.constants, (classes,)),
        (summaries.examples, (examples, FEATURES + 1)),
        (shapes.examples, (examples, SHAPE_POINTS)),
        *((neighbours.votes, (examples, classes)) for neighbours in (summaries, shapes)),
        *((neighbours.reach, (2,)) for neighbours in (summaries, shapes)),
    )
    if not all(array.shape == shape and np.isfinite(array).all() for array, shape in expected):
        return False
    positive = (
        np.diff(stages.checkpoints, prepend=0),
        stages.rates,
        stages.offsets[:, 1],
        np.diagonal(stages.clouds, axis1=2, axis2=3),
        stages.kinds[:, 1],
        stages.scaling[:, 1],
        ending.scaling[1],
        summaries.reach,
        shapes.reach,
    )
    in_order = (np.diff(stages.classes) >= 0).all() and set(stages.classes.tolist()) == set(range(classes))
    return bool(in_order) and all((array > 0).all() for array in positive)
