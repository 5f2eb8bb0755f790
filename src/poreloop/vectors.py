"""Writing LLVM's own vector instructions, for kernels whose loops are too short for numba to vectorise.

numba's cache does not watch this file: after a change here, delete the `__pycache__` folders.
"""

from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending

intrinsic: Any = extending.intrinsic  # its type hints ask callers for the first argument, which numba supplies

INDEX = ir.IntType(32)

Combine = Callable[[Any, Any, Any], Any]  # of a builder and two vectors, such as `ir.IRBuilder.fadd`


def smaller(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


def larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def spread(builder: Any, number: Any, lanes: int) -> Any:
    """One number in every lane."""
    return _pick(builder, builder.insert_element(ir.VectorType(number.type, 1)(None), number, INDEX(0)), [0] * lanes)


def halve(builder: Any, vector: Any, combine: Combine, lanes: int) -> Any:
    """Combine the vector's two halves until so many lanes are left."""
    while (half := vector.type.count // 2) >= lanes:
        vector = combine(builder, _pick(builder, vector, range(half)), _pick(builder, vector, range(half, 2 * half)))
    return vector


def fold(builder: Any, vector: Any, combine: Combine) -> Any:
    """All lanes combined into one number."""
    return builder.extract_element(halve(builder, vector, combine, 1), INDEX(0))


def _pick(builder: Any, vector: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(INDEX, len(lanes))(list(lanes)))
