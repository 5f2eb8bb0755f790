"""The one way in which kernels are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[_Function], _Function]:
    """`numba.njit`, cached on disk and free of the interpreter lock.

    numba's cache watches only the kernel's own file, so kernels that call each other stay in one file.
    """
    return cast(Callable[[_Function], _Function], numba.njit(cache=True, nogil=True, error_model="numpy", **options))
