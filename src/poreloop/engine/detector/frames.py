"""The ring of recent samples, and sums over its frames."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from poreloop.engine.detector.state import CHUNK, FRAME, State, bare_kernel, inlined_kernel
from poreloop.records import Samples

_intrinsic: Any = intrinsic  # its typed signature counts the typing context as an argument


_INT = ir.IntType(32)


class _Vectors:
    """Writes vector instructions, since numba would neither vectorise a frame's short loop nor keep its order."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        """The first two arguments are the ring and an index into it."""
        self._builder = builder
        ring = context.make_array(signature.args[0])(context, builder, arguments[0])
        self.address = builder.gep(ring.data, [arguments[1]])

    def frame(self) -> Any:
        pointer = self._builder.bitcast(self.address, ir.VectorType(ir.FloatType(), FRAME).as_pointer())
        return self._builder.load(pointer, align=4)

    def pick(self, vector: Any, lanes: Sequence[int]) -> Any:
        return self._builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(lanes))(list(lanes)))

    def spread(self, value: Any, lanes: int) -> Any:
        return self.pick(self._builder.insert_element(ir.VectorType(value.type, 1)(None), value, _INT(0)), [0] * lanes)

    def halve(self, vector: Any, combine: Any, lanes: int) -> Any:
        while (half := vector.type.count // 2) >= lanes:
            vector = combine(self.pick(vector, range(half)), self.pick(vector, range(half, 2 * half)))
        return vector

    def fold(self, vector: Any, combine: Any) -> Any:
        folded = self._builder.extract_element(self.halve(vector, combine, 1), _INT(0))
        return self._builder.fpext(folded, ir.DoubleType())

    def least(self, a: Any, b: Any) -> Any:
        return self._builder.select(self._builder.fcmp_ordered("<", a, b), a, b)

    def most(self, a: Any, b: Any) -> Any:
        return self._builder.select(self._builder.fcmp_ordered(">", a, b), a, b)


@_intrinsic
def _frame_sums(typing_context: Any, ring: Any, index: Any, centre: Any) -> Any:
    """Least, greatest, sum and sum of squares of a frame less `centre`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        v = _Vectors(context, builder, signature, arguments)
        frame = builder.fsub(v.frame(), v.spread(arguments[2], FRAME))
        sums = [v.fold(frame, combine) for combine in (v.least, v.most, builder.fadd)]
        sums.append(v.fold(builder.fmul(frame, frame), builder.fadd))
        return context.make_tuple(builder, signature.return_type, sums)

    return types.UniTuple(types.float64, 4)(ring, types.int64, types.float32), generate


@_intrinsic
def _is_within(typing_context: Any, ring: Any, index: Any, low: Any, high: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        v = _Vectors(context, builder, signature, arguments)
        under = builder.fcmp_ordered("<", v.halve(v.frame(), v.least, 8), v.spread(arguments[2], 8))
        over = builder.fcmp_ordered(">", v.halve(v.frame(), v.most, 8), v.spread(arguments[3], 8))
        return builder.icmp_unsigned("==", builder.bitcast(builder.or_(under, over), ir.IntType(8)), ir.IntType(8)(0))

    return types.boolean(ring, types.int64, types.float32, types.float32), generate


@_intrinsic
def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to fetch a frame from memory."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_Vectors(context, builder, signature, arguments).address, ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        for offset in (0, 64):
            builder.call(prefetch, [builder.gep(address, [_INT(offset)]), _INT(0), _INT(3), _INT(1)])

    return types.void(array, types.int64), generate


@inlined_kernel
def is_within(s: State, ring: Samples, first: int, low_pa: np.float32, high_pa: np.float32) -> bool:
    """Whether all of a frame lies between two currents."""
    _prefetch(ring, (first + CHUNK) & s.mask)  # where `take` will write next
    return _is_within(ring, first & s.mask, low_pa, high_pa)


@inlined_kernel
def frame_depths(s: State, ring: Samples, first: int, level: float, sign: float) -> tuple[float, float, float, float]:
    """The least, greatest and mean depth of a frame below `level`, and the mean of its square."""
    low, high, total, squares = _frame_sums(ring, first & s.mask, np.float32(level * s.polarity if level else 0.0))
    if sign * s.polarity > 0:
        return -high, -low, -total / FRAME, squares / FRAME
    return low, high, total / FRAME, squares / FRAME


@inlined_kernel
def depth_at(s: State, ring: Samples, sample: int, sign: float) -> float:
    return sign * (s.open - s.polarity * ring[np.uint64(sample & s.mask)])


@bare_kernel
def total_depth(s: State, ring: Samples, first: int, stop: int, sign: float) -> float:
    total = 0.0
    for sample in range(first, stop):
        total += depth_at(s, ring, sample, sign)
    return total


@bare_kernel
def repeat_first_frame(s: State, ring: Samples) -> None:
    """So that a frame that wraps round can be read in one piece."""
    for index in range(FRAME):
        ring[s.mask + 1 + index] = ring[index]


@bare_kernel
def take(s: State, ring: Samples, pa: Samples) -> None:
    """Copy samples that do not wrap into the ring. Clipped ones, and those that are no number, are put at a rail."""
    at = s.position & s.mask
    low, high, clipped = s.low_rail, s.high_rail, np.int32(0)
    into = ring[at : at + len(pa)]
    for index in range(len(pa)):
        value = pa[index] if pa[index] < high else high
        value = value if value > low else low
        clipped = np.int32(clipped + np.int32((value == low) | (value == high)))
        into[index] = value
    if at < FRAME:
        repeat_first_frame(s, ring)
    s.position += len(pa)
    s.clipped += clipped
