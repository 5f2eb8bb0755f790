"""The one way in which kernels are compiled."""

import os
import sys
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

_Function = TypeVar("_Function", bound=Callable[..., Any])


def kernel(**options: Any) -> Callable[[_Function], _Function]:
    """`numba.njit`, cached on disk and free of the interpreter lock. Import other kernels by name, not by module."""

    def decorate(function: _Function) -> _Function:
        # numba's cache watches only the kernel's own file, but goes by the kernel's name.
        function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
        compiled: Any = numba.njit(nogil=True, error_model="numpy", **options)(function)
        compiled._cache = _QuickCache(function)
        return cast(_Function, compiled)

    return decorate


def unchecked(compiled: _Function, *examples: object) -> _Function:
    """A kernel for arguments of exactly these types, which it takes on trust. numba is slow to type a record array."""
    return cast(_Function, cast(Dispatcher, compiled).compile(tuple(map(numba.typeof, examples))))


@cache
def _fingerprint(module_name: str) -> int:
    """Of a module's file, and of the kernels and constants that it has imported, all of which are compiled in."""
    module: Any = sys.modules[module_name]
    values: list[Any] = list(vars(module).values())
    kernels = [value.py_func.__qualname__ for value in values if isinstance(value, Dispatcher)]
    imported = kernels, list(filter(_is_constant, values))
    return crc32(module.__loader__.get_data(module.__file__) + repr(imported).encode())


def _is_constant(value: object) -> bool:
    return all(map(_is_constant, value)) if isinstance(value, tuple) else isinstance(value, int | float)


class _QuickCache(FunctionCache):
    """Loads machine code without first importing all that only the compiler needs, a third of a small job's time."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _FirstRunNotice(event.Listener):
    """Tells a command's user, once, why the first run is slow. The command line asks for it, for its children too."""

    def on_start(self, _: event.Event) -> None:
        if os.environ.pop("PORELOOP_TELL_OF_COMPILING", None):
            print("Compiling kernels for this machine. Only a first run has to wait for that.", file=sys.stderr)

    def on_end(self, _: event.Event) -> None: ...


event.register("numba:compile", _FirstRunNotice())
