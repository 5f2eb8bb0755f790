"""numba's compiler, less the work that it would do for nothing. That is more than half of a first run's wait.

numba makes machine code of every function, and then again within each caller, up the whole chain of calls. Here only a
kernel that Python calls becomes machine code, with its callees inside it.
"""

import gc
import operator
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

from llvmlite import binding as llvm
from numba.core import caching, codegen, compiler, compiler_machinery, errors, ir, types, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.typing.templates import _OverloadFunctionTemplate

_SCALARS = types.Number, types.Boolean, types.Omitted
_OBJECTS_BETWEEN_COLLECTIONS = 200_000  # at Python's 700, a tenth of the time goes to searching for garbage
_STACK_WORDS = 1 << 16
# These serve `with` blocks, comprehensions, array expressions and the counting of references.
_FOR_ALLOCATING_CODE = {"with_lifting", "inline_closure_likes", "nopython_rewrites", "ir_legalization"}


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _FoldFields(compiler_machinery.FunctionPass):
    """Makes a constant of a global named tuple's field. numba would build the whole tuple wherever one is read."""

    _name = "poreloop_fold_fields"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for load, read in zip(block.body, block.body[1:], strict=False):
                match load, read:
                    case ir.Assign(value=ir.Global(value=tuple(fields))), ir.Assign(value=ir.Expr(op="getattr") as get):
                        if get.value is load.target and load.target.is_temp:
                            read.value = ir.Const(getattr(fields, get.attr), read.loc, use_literal_type=False)
                            load.value = ir.Const(None, load.loc)
        return True


class _Compiler(compiler.Compiler):
    def define_pipelines(self) -> list[Any]:
        (passes,) = super().define_pipelines()
        passes.add_pass_after(_FoldFields, untyped_passes.FixupArgs)
        function = self.state.func_id and self.state.func_id.func
        if function and not self.state.flags.nrt and function.__module__.startswith("poreloop"):
            passes.passes = [each for each in passes.passes if each[0].name() not in _FOR_ALLOCATING_CODE]
        passes.finalize()
        return [passes]


class _CalleeLibrary(codegen.JITCodeLibrary):
    """A callee's LLVM code, which is only tidied. It is optimised within the kernel that Python calls."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.add_refprune_pass()  # counting references inside a loop would keep it from being vectorised
        passes.run(module, self._codegen._pass_builder())

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """Only now is it joined with its own callees, and theirs, each once."""
        if self._shared_module is None:
            needed = [*dict.fromkeys(self._linking_libraries)]
            for library in needed:
                if isinstance(library, _CalleeLibrary):
                    needed += [each for each in dict.fromkeys(library._linking_libraries) if each not in needed]
            own, self._final_module = self._final_module, self._final_module.clone()
            for library in sorted(needed, key=lambda each: not isinstance(each, _CalleeLibrary)):
                is_callee = isinstance(library, _CalleeLibrary)
                self._final_module.link_in(
                    library._final_module if is_callee else library._get_module_for_linking(), True
                )
            super()._get_module_for_linking()
            self._final_module = own
        return self._shared_module


class CalleeCompiler(_Compiler):
    """For a kernel as other kernels call it."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        state.library = _CalleeLibrary(state.targetctx.codegen(), function.__qualname__)
        state.flags.no_compile = state.flags.no_cpython_wrapper = state.flags.no_cfunc_wrapper = True
        result = super().compile_extra(function)
        state.targetctx.insert_user_function(entry := _stand_in(), result.fndesc, [state.library])
        return result._replace(entry_point=entry)


class CalleeFile(caching.CompileResultCacheImpl):
    """How a callee is kept on disk, so that one process can compile it for another."""

    def get_filename_base(self, *names: str) -> str:
        return f"callee-{super().get_filename_base(*names)}"

    def reduce(self, result: Any) -> tuple[Any, Any, bytes]:
        result.fndesc.typemap = result.fndesc.calltypes = None
        return result.signature, result.fndesc, result.library._get_module_for_linking().as_bitcode()

    def rebuild(self, context: Any, kept: tuple[Any, Any, bytes]) -> Any:
        signature, description, bitcode = kept
        library = codegen.JITCodeLibrary(context.codegen(), description.qualname)
        library._shared_module, library._finalized = llvm.parse_bitcode(bitcode), True
        return compiler.compile_result(
            signature=signature, fndesc=description, library=library, entry_point=_stand_in(), objectmode=False
        )


def _stand_in() -> Any:
    """numba files each callee under a built-in function of its own, which it never calls."""
    return object().__dir__


class _BareLibrary(codegen.JITCodeLibrary):
    """A kernel that counts no references needs none of the passes that numba runs to prune those counts."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class EntryCompiler(_Compiler):
    """For a kernel as Python calls it."""

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        state.flags.no_cfunc_wrapper = True
        if not state.flags.nrt:
            state.library = _BareLibrary(state.targetctx.codegen(), function.__qualname__)
            state.library.enable_object_caching()
        return with_shortcuts(partial(super().compile_extra, function))


def with_shortcuts(work: Callable[[], Any]) -> Any:
    """numba's lock is held meanwhile, so no other code is compiled in this way."""
    with global_compiler_lock, ExitStack() as undo:
        _replace(undo, _OverloadFunctionTemplate, "_get_jit_decorator", _as_callees)
        _replace(undo, types.BaseFunction, "get_call_type", _remembering_arithmetic)
        undo.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        return work()


# Python maps and unmaps memory whenever calls cross the end of a piece of its stack. This frame gets a large piece.
with_shortcuts.__code__ = with_shortcuts.__code__.replace(co_stacksize=_STACK_WORDS)


def _replace(undo: ExitStack, owner: type, name: str, wrap: Callable[[Any], Any]) -> None:
    usual = getattr(owner, name)
    undo.callback(setattr, owner, name, usual)
    setattr(owner, name, wrap(usual))


def _as_callees(decorator_for: Any) -> Any:
    """numba's own functions, such as `min` and `np.empty`, are callees too."""
    return lambda template: partial(decorator_for(template), pipeline_class=CalleeCompiler)


def _remembering_arithmetic(resolve: Any) -> Any:
    """numba searches for the type of each `+` or `<` several times, mostly in vain, and writes out why."""
    known: dict[Any, Any] = {}

    def get_call_type(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        is_operator = getattr(function.typing_key, "__module__", None) == operator.add.__module__
        if not (is_operator and all(isinstance(each, _SCALARS) for each in arguments)):
            return resolve(function, context, arguments, keywords)
        if (key := (function, *arguments)) not in known:
            try:
                known[key] = resolve(function, context, arguments, keywords)
            except errors.TypingError as error:
                known[key] = error
        if isinstance(known[key], Exception):
            raise known[key].with_traceback(None)
        return known[key]

    return get_call_type
