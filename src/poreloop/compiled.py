"""The one way in which kernels are compiled."""

import os
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[_Function], _Function]:
    """`numba.njit`, cached on disk and free of the interpreter lock.

    numba's cache watches only the kernel's own file, so kernels that call each other stay in one file.
    """
    return cast(Callable[[_Function], _Function], numba.njit(cache=True, nogil=True, error_model="numpy", **options))


class _FirstRunNotice(event.Listener):
    """Tells a command's user, once, why the first run is slow. The command line asks for it, for its children too."""

    def on_start(self, _: event.Event) -> None:
        if os.environ.pop("PORELOOP_TELL_OF_COMPILING", None):
            print("Compiling kernels for this machine. Only a first run has to wait for that.", file=sys.stderr)

    def on_end(self, _: event.Event) -> None: ...


event.register("numba:compile", _FirstRunNotice())
