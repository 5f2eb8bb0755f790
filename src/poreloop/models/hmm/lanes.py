"""A row of 24 float32 that lives in vector registers, for the HMM's kernels.

numba keeps even a tiny array in memory and vectorises it loop by loop. These are LLVM's own vector operations, so they
compile for any processor. They check no bounds. numba's cache does not watch this file: after a change here, save
baum_welch.py again.
"""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from poreloop.vectors import INDEX, fold, intrinsic, larger, spread

WIDTH = 24

_EIGHT = ir.VectorType(ir.FloatType(), 8)  # LLVM would take one vector of 24 apart into single numbers
_EIGHTS = WIDTH // 8


class _Lanes(types.Type):
    pass


_LANES = _Lanes("Lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        super().__init__(manager, lanes, ir.ArrayType(_EIGHT, _EIGHTS))


def _addresses(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    """Of each eight, from the arguments `table, row, column`."""
    table = context.make_array(signature.args[0])(context, builder, arguments[0])
    indices = [context.cast(builder, arguments[at], signature.args[at], types.intp) for at in (1, 2)]
    first = cgutils.get_item_pointer(context, builder, signature.args[0], table, indices)
    first = builder.bitcast(first, _EIGHT.as_pointer())
    return [builder.gep(first, [INDEX(eight)]) for eight in range(_EIGHTS)]


@intrinsic
def zeros(typing: Any) -> Any:
    return _LANES(), lambda context, builder, signature, arguments: context.get_constant_null(_LANES)


@intrinsic
def load(typing: Any, table: Any, row: Any, column: Any) -> Any:
    """`table[row, column : column + WIDTH]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        addresses = _addresses(context, builder, signature, arguments)
        return cgutils.pack_array(builder, [builder.load(address, align=4) for address in addresses])

    return _LANES(table, row, column), emit


@intrinsic
def store(typing: Any, table: Any, row: Any, column: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for eight, address in enumerate(_addresses(context, builder, signature, arguments)):
            builder.store(builder.extract_value(arguments[3], eight), address, align=4)
        return context.get_dummy_value()

    return types.void(table, row, column, lanes), emit


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        eights = cgutils.unpack_tuple(builder, arguments[0])
        return fold(builder, reduce(builder.fadd, eights), ir.IRBuilder.fadd)

    return types.float32(lanes), emit


@intrinsic
def argmax(typing: Any, lanes: Any) -> Any:
    """The first of the largest lanes."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        eights = cgutils.unpack_tuple(builder, arguments[0])
        largest = spread(builder, fold(builder, reduce(partial(larger, builder), eights), larger), 8)
        word = ir.IntType(64)
        bits = word(0)
        for place, eight in enumerate(eights):
            found = builder.bitcast(builder.fcmp_unordered("==", eight, largest), ir.IntType(8))
            bits = builder.or_(bits, builder.shl(builder.zext(found, word), word(8 * place)))
        return builder.cttz(bits, ir.IntType(1)(0))

    return types.int64(lanes), emit


def _lane_by_lane(operation: Callable[[Any, Any, Any], Any]) -> Any:
    """An operation on lanes and either other lanes or one number."""

    def typed(typing: Any, lanes: Any, other: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            firsts = cgutils.unpack_tuple(builder, arguments[0])
            if other == lanes:
                seconds = cgutils.unpack_tuple(builder, arguments[1])
            else:
                seconds = [spread(builder, arguments[1], 8)] * _EIGHTS
            return cgutils.pack_array(builder, list(map(partial(operation, builder), firsts, seconds)))

        return lanes(lanes, lanes if other == lanes else types.float32), emit

    return intrinsic(typed)


maximum = _lane_by_lane(larger)
_add = _lane_by_lane(lambda builder, first, second: builder.fadd(first, second, flags=["contract"]))
_multiply = _lane_by_lane(lambda builder, first, second: builder.fmul(first, second, flags=["contract"]))


# These two have no annotations because numba wants the very signature of the lambda.
@overload(operator.add)
@overload(operator.iadd)
def _plus(lanes, other):  # type: ignore[no-untyped-def]
    return (lambda lanes, other: _add(lanes, other)) if lanes == _LANES else None


@overload(operator.mul)
def _times(lanes, other):  # type: ignore[no-untyped-def]
    return (lambda lanes, other: _multiply(lanes, other)) if lanes == _LANES else None
