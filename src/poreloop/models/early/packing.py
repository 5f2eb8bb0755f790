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

_PARTS = {"stages": Stages, "ending": Ending, "summaries": Neighbours, "shapes": Neighbours}
_TYPES = {"classes": np.int64, "checkpoints": np.int64, "examples": np.float32}  # the rest are float64


class Header(msgspec.Struct):
    layout: Literal[1]
    classes: Annotated[list[str], Meta(min_length=2)]
    error_rate: Annotated[float, Meta(gt=0, lt=1)] | None
    longest_s: Annotated[float, Meta(gt=0)]
    rate_hz: Annotated[float, Meta(gt=0, le=1e9)]
    width: Annotated[int, Meta(ge=1, le=10**7)]
    settle: Annotated[int, Meta(ge=0, le=10**6)]
    frame_noise: Annotated[float, Meta(ge=1e-6, le=100)]
    open_noise: Annotated[float, Meta(ge=0)]
    levels: Annotated[list[Annotated[float, Meta(ge=-100, le=100)]], Meta(min_length=1, max_length=MAX_LEVELS)]


def pack(
    model: Model, classes: list[str], error_rate: float | None, longest_s: float
) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    header = {"layout": 1, "classes": classes, "error_rate": error_rate, "longest_s": longest_s}
    framing = {name: np.asarray(value).tolist() for name, value in model.framing._asdict().items()}
    arrays = {f"{part}_{name}": array for part in _PARTS for name, array in getattr(model, part)._asdict().items()}
    return header | framing, arrays


def unpack(header: Mapping[str, Any], arrays: Mapping[str, np.ndarray]) -> tuple[Header, Model]:
    try:
        settings = msgspec.convert(header, Header)
        parts = [
            kind(*(np.array(arrays[f"{part}_{name}"], _TYPES.get(name, float), order="C") for name in kind._fields))  # type: ignore[attr-defined]
            for part, kind in _PARTS.items()
        ]
    except (msgspec.ValidationError, KeyError) as error:
        raise PoreloopError(f"The early model is damaged, or from a later poreloop ({error}).") from error
    framing = Framing._make(getattr(settings, name) for name in Framing._fields)
    model = Model(framing._replace(levels=np.array(settings.levels)), *parts)
    if not _is_sound(model, len(settings.classes)):
        raise PoreloopError("The early model is damaged: its arrays do not fit each other.")
    return settings, model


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
