"""The one way in which kernels are compiled: once for a machine, and where there is a spare core, several at a time."""

import atexit
import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any, TypeVar, cast
from zlib import crc32

import numba
from numba.core import types
from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from poreloop.compiler import CalleeCompiler, CalleeFile, EntryCompiler, with_shortcuts
from poreloop.cores import usable_cores
from poreloop.processes import APART

_Function = TypeVar("_Function", bound=Callable[..., Any])

_LONGEST_WAIT_S = 60  # for another process's kernel; that process may have been suspended
_IS_HELPER = "PORELOOP_COMPILING_FOR_ANOTHER"
_wanted_soon: list[Callable[[], object]] = []


def kernel(**options: Any) -> Callable[[_Function], _Function]:
    """`numba.njit`, cached on disk and free of the interpreter lock. Import other kernels by name, not by module."""

    def decorate(function: _Function) -> _Function:
        # numba's cache watches only the kernel's own file, but goes by the kernel's name.
        function.__qualname__ += f"_{_fingerprint(function.__module__):08x}"
        usual = {"nopython": True, "nogil": True, "error_model": "numpy"}
        return cast(_Function, _Kernel(function, usual | options))

    return decorate


def detachable(compiled: _Function) -> _Function:
    """For a large callee, which another process can then compile with `compile_callee` while its caller is compiled."""
    whole: Any = compiled
    whole.callee = _TakingTurns(whole.py_func, {}, whole.targetoptions, CalleeCompiler)
    whole.callee._cache = _CalleeCache(whole.py_func)
    return compiled


def compile_callee(compiled: Callable[..., Any], *examples: object) -> None:
    with_shortcuts(partial(cast(_Kernel, compiled).callee.compile, tuple(map(numba.typeof, examples))))


@contextmanager
def compiling_alongside(warm_up: Callable[[], object]) -> Iterator[None]:
    """If this block has to compile, another process meanwhile runs `warm_up`, which calls the kernels needed next."""
    _wanted_soon.append(warm_up)
    try:
        yield
    finally:
        with suppress(ValueError):
            _wanted_soon.remove(warm_up)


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

    def holds(self, signature: Any, context: Any) -> bool:
        with suppress(OSError):
            return self._index_key(signature, context.codegen()) in self._cache_file._load_index()
        return False


class _CalleeCache(_QuickCache):
    _impl_class: Any = CalleeFile


class _TakingTurns(CPUDispatcher):
    """Of several processes that need a kernel, one compiles it, and the others then load it."""

    _cache: Any

    def compile(self, signature: Any) -> Any:
        if tuple(signature) in self.overloads or self._cache.holds(signature, self.targetctx):
            return super().compile(signature)
        from filelock import FileLock

        if os.environ.pop("PORELOOP_TELL_OF_COMPILING", None):  # the command line asks for it, for its children too
            print("Compiling kernels for this machine. Only a first run has to wait for that.", file=sys.stderr)
        _start_helpers()
        with ExitStack() as turn:
            with suppress(OSError):  # the wait is over, or this folder has no locks
                path = Path(self._cache.cache_path, f"{self._cache._impl.filename_base}.lock")
                turn.enter_context(FileLock(path, _LONGEST_WAIT_S))
            return super().compile(signature)


class _Kernel(_TakingTurns):
    """Python calls this one. Other kernels are given its `callee`."""

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, {}, options, EntryCompiler)
        self._cache = _QuickCache(function)

    @cached_property
    def callee(self) -> Any:
        return CPUDispatcher(self.py_func, {}, self.targetoptions, CalleeCompiler)

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Each literal argument would have the callee compiled again."""
        return self.callee.get_call_template(tuple(map(types.unliteral, arguments)), keywords)

    def get_overload(self, signature: Any) -> Any:
        return self.callee.get_overload(signature)


def _start_helpers() -> None:
    """The warm-up that was named last is needed first."""
    warm_ups, _wanted_soon[:] = _wanted_soon[::-1], []
    count = 0 if _IS_HELPER in os.environ else min(usable_cores() - 1, len(warm_ups))
    for share in (warm_ups[first::count] for first in range(count)):
        code = "".join(f"import {each.__module__} as module; module.{each.__name__}()\n" for each in share)
        how: dict[str, Any] = APART | dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        with suppress(OSError):
            helper = subprocess.Popen([sys.executable, "-P", "-c", code], env=os.environ | {_IS_HELPER: "1"}, **how)
            threading.Thread(target=helper.wait, daemon=True).start()
            atexit.register(helper.kill)
