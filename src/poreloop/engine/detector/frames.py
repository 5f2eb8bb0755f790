"""Sums over a frame of the ring of recent samples, and what else the detector's kernels share."""

import ctypes
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from poreloop.compiled import kernel
from poreloop.records import Samples
from poreloop.vectors import INDEX, fold, halve, intrinsic, larger, smaller, spread

FRAME = 32
CHUNK = 2048  # samples copied into the ring at a time: so few that they are still in the nearest cache when scanned
REACH = 2048  # the farthest that the search for an edge goes
NEVER = 1 << 62

Record = Any  # one element of a structured array, or Python's view of it

# Nothing here allocates, and counting references to the arrays would cost more than a frame's work.
entry_kernel = kernel(_nrt=False, no_cfunc_wrapper=True)  # only these can be called from Python
bare_kernel = kernel(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True)
inlined_kernel = kernel(_nrt=False, no_cfunc_wrapper=True, no_cpython_wrapper=True, forceinline=True)


def fields_of(dtype: np.dtype) -> type[ctypes.Structure]:
    """For Python's view of a record, whose fields it reads and writes ten times as fast as NumPy's."""
    fields = [(name, np.ctypeslib.as_ctypes_type(dtype[name])) for name in dtype.names or ()]
    return type("Fields", (ctypes.Structure,), {"_fields_": fields})


# numba would neither vectorise a frame's short loop nor keep its order, so these write the instructions themselves.
def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """From the first two arguments: the ring and an index into it."""
    return builder.gep(context.make_array(signature.args[0])(context, builder, arguments[0]).data, [arguments[1]])


def _frame(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    pointer = ir.VectorType(ir.FloatType(), FRAME).as_pointer()
    return builder.load(builder.bitcast(_address(context, builder, signature, arguments), pointer), align=4)


@intrinsic
def _frame_sums(typing_context: Any, ring: Any, index: Any, centre: Any) -> Any:
    """Least, greatest, sum and sum of squares of a frame less `centre`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        frame = builder.fsub(_frame(context, builder, signature, arguments), spread(builder, arguments[2], FRAME))
        folds = (
            (frame, smaller),
            (frame, larger),
            (frame, ir.IRBuilder.fadd),
            (builder.fmul(frame, frame), ir.IRBuilder.fadd),
        )
        sums = [builder.fpext(fold(builder, *each), ir.DoubleType()) for each in folds]
        return context.make_tuple(builder, signature.return_type, sums)

    return types.UniTuple(types.float64, 4)(ring, types.int64, types.float32), generate


@intrinsic
def _is_within(typing_context: Any, ring: Any, index: Any, low: Any, high: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        frame = _frame(context, builder, signature, arguments)
        under = builder.fcmp_ordered("<", halve(builder, frame, smaller, 8), spread(builder, arguments[2], 8))
        over = builder.fcmp_ordered(">", halve(builder, frame, larger, 8), spread(builder, arguments[3], 8))
        return builder.icmp_unsigned("==", builder.bitcast(builder.or_(under, over), ir.IntType(8)), ir.IntType(8)(0))

    return types.boolean(ring, types.int64, types.float32, types.float32), generate


@intrinsic
def _prefetch(typing_context: Any, array: Any, index: Any) -> Any:
    """Start to fetch a frame from memory."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = builder.bitcast(_address(context, builder, signature, arguments), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, INDEX, INDEX, INDEX])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        for offset in (0, 64):
            builder.call(prefetch, [builder.gep(address, [INDEX(offset)]), INDEX(0), INDEX(3), INDEX(1)])

    return types.void(array, types.int64), generate


@inlined_kernel
def place(ring: Samples, sample: int) -> int:
    """Where a sample is kept. The ring's first frame is repeated after its end, so that any frame is in one piece."""
    return sample & (len(ring) - FRAME - 1)


@inlined_kernel
def pa_at(ring: Samples, sample: int) -> float:
    return ring[np.uint64(place(ring, sample))]


@inlined_kernel
def is_within(ring: Samples, first: int, low_pa: np.float32, high_pa: np.float32) -> bool:
    """Whether all of a frame lies between two currents."""
    _prefetch(ring, place(ring, first + CHUNK))  # where the next samples will be written
    return _is_within(ring, place(ring, first), low_pa, high_pa)


@inlined_kernel
def frame_stats(ring: Samples, first: int, centre_pa: float, sign: float) -> tuple[float, float, float, float]:
    """The least, greatest and mean of sign × (current − centre) over a frame, and the mean of its square."""
    low, high, total, squares = _frame_sums(ring, place(ring, first), np.float32(centre_pa))
    if sign < 0:
        return -high, -low, -total / FRAME, squares / FRAME
    return low, high, total / FRAME, squares / FRAME
