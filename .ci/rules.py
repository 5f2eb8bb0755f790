"""Switch off each rule of the detector in turn, and list those that no test of the engine then misses. Linux only.

python .ci/rules.py [FILE...]

A rule is a branch, or one clause of an `and` or an `or`. Each gets a switch as its module is imported, so kernels are
compiled only once. A rule is tried on the tests that reach it, beginning with the one that missed it last time.
"""

import ast
import ctypes
import os
import signal
import sys
import time
from collections import Counter
from importlib.machinery import SourceFileLoader
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = "poreloop.engine.detector"
FILES = sorted((ROOT / "src").joinpath(*PACKAGE.split(".")).glob("*.py"))
TESTS = "engine", "programs/test_pore.py", "programs/test_shipped.py"
IN_A_FILE = 400  # rules, at most
REACHED, OFF = 1, 2

os.environ["NUMBA_CACHE_DIR"] = str(ROOT / ".pytest_cache" / "switched")
os.environ["PORELOOP_COMPILING_FOR_ANOTHER"] = "1"  # a helper process would compile kernels without switches

import numpy as np  # noqa: E402
import pytest  # noqa: E402
from _pytest.runner import runtestprotocol  # noqa: E402
from llvmlite import binding, ir  # noqa: E402
from numba import types  # noqa: E402
from numba.extending import intrinsic  # noqa: E402

RULES = {}  # by number: the name and the line
SHORTCUTS = []
switches = (ctypes.c_uint8 * (IN_A_FILE * len(FILES)))()
binding.add_symbol("rule_switches", ctypes.addressof(switches))


def switched(number, value, without):
    """The value of a condition, or what stands in its place `without` the rule."""
    if bool(value) == without:
        return value
    switches[number] |= REACHED
    return without if switches[number] & OFF else value


@intrinsic
def switched_in_kernel(typing_context, number, value, without):
    def generate(context, builder, signature, arguments):
        number, value, without = arguments
        byte = ir.IntType(8)
        first = builder.module.globals.get("rule_switches") or ir.GlobalVariable(builder.module, byte, "rule_switches")
        place = builder.gep(first, [number])
        switch = builder.load(place)
        builder.store(builder.or_(switch, builder.zext(builder.xor(value, without), byte)), place)
        return builder.select(builder.icmp_unsigned(">=", switch, byte(OFF)), without, value)

    return types.boolean(types.int64, types.boolean, types.boolean), generate


class Switching(ast.NodeTransformer):
    def __init__(self, path):
        self._path, self._number, self._named = path, IN_A_FILE * FILES.index(path), Counter()
        self._lines, self._function, self._in_kernel = path.read_text().splitlines(), None, False

    def visit_FunctionDef(self, node):
        outer = self._function, self._in_kernel
        self._function, self._in_kernel = node.name, any("kernel" in ast.unparse(each) for each in node.decorator_list)
        self.generic_visit(node)
        self._function, self._in_kernel = outer
        return node

    def visit_Assert(self, node):
        return node

    def visit_If(self, node):
        text, node.test.is_condition = ast.unparse(node.test), True
        self.generic_visit(node)
        node.test = self._switch(node.test, False, f"if {text}")
        return node

    visit_IfExp = visit_If

    def visit_BoolOp(self, node):
        texts, without = [ast.unparse(value) for value in node.values], isinstance(node.op, ast.And)
        compares = any(isinstance(each, ast.Compare | ast.Not) for each in ast.walk(node))
        gives_a_default = not (without or compares or hasattr(node, "is_condition"))
        for value in node.values:
            value.is_condition = True
        self.generic_visit(node)
        if not gives_a_default:
            word = "and" if without else "or"
            node.values = [self._switch(v, without, f"{word} {t}") for v, t in zip(node.values, texts, strict=True)]
        return node

    def _switch(self, node, without, text):
        if self._lines[node.lineno - 1].endswith("# for speed"):
            SHORTCUTS.append(text)
            return node
        self._named[name := f"{self._path.name} {self._function}: {text}"] += 1
        self._number += 1
        RULES[self._number] = (name + "'" * (self._named[name] - 1), node.lineno)
        value = ast.Call(ast.Name("bool", ast.Load()), [node], []) if self._in_kernel else node
        call = ast.Name("switched_in_kernel" if self._in_kernel else "switched", ast.Load())
        return ast.copy_location(ast.Call(call, [ast.Constant(self._number), value, ast.Constant(without)], []), node)


def import_with_switches():
    def exec_module(loader, module):
        if not module.__name__.startswith(PACKAGE) or Path(loader.path) not in FILES:
            return usual(loader, module)
        tree = Switching(Path(loader.path)).visit(ast.parse(loader.get_data(loader.path)))
        vars(module).update(switched=switched, switched_in_kernel=switched_in_kernel)
        exec(compile(ast.fix_missing_locations(tree), loader.path, "exec"), vars(module))

    usual, SourceFileLoader.exec_module = SourceFileLoader.exec_module, exec_module


def reached_in(work):
    """What a function gives, and the rules that took effect in it."""
    ctypes.memset(switches, 0, len(switches))
    return work(), set(np.flatnonzero(switches).tolist())


def passes(test):
    return not any(report.failed for report in runtestprotocol(test, log=False))


def first_to_fail(number, tests, seconds):
    """The test that fails, crashes or hangs without this rule. They run in another process, which names each."""
    read, write = os.pipe()
    if not (child := os.fork()):
        switches[number] = OFF
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        for test in tests:
            os.write(write, test.nodeid.encode() + b"\n")
            signal.alarm(5 + round(10 * seconds[test]))
            if not passes(test):
                os._exit(1)
        os._exit(0)
    os.close(write)
    with os.fdopen(read) as pipe:
        named = pipe.read().splitlines()
    return named[-1] if os.waitpid(child, 0)[1] else None


class Trial:
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        reached, seconds = {}, {}
        for test in session.items:
            began = time.perf_counter()
            passed, reached[test] = reached_in(lambda test=test: passes(test))
            seconds[test] = time.perf_counter() - began
            if not passed:
                pytest.exit(f"{test.nodeid} fails with every rule on.", 1)
        missed_by, untested = session.config.cache.get("rules", {}), []
        chosen = {number: rule for number, rule in RULES.items() if rule[0].startswith(tuple(sys.argv[1:]) or "")}
        for number, (name, line) in chosen.items():
            tests = [test for test in session.items if number in reached[test]]
            tests.sort(key=lambda test, name=name: (test.nodeid != missed_by.get(name), seconds[test]))
            missed_by[name] = first_to_fail(number, tests, seconds)
            if not missed_by[name]:
                untested.append(f"line {line} of {name}")
        session.config.cache.set("rules", missed_by)
        pytest.exit("\n".join([f"{len(untested)} of {len(chosen)} rules have no test.", *untested]), bool(untested))


def run(plugin):
    import_with_switches()
    # That test starts a process of its own.
    options = ["-q", "-n0", "--tb=no", "--assert=plain", "-p", "no:faulthandler", "-k", "not after_the_warm_up"]
    return pytest.main([*(str(ROOT / "tests" / name) for name in TESTS), *options], [plugin])


if __name__ == "__main__":
    sys.exit(run(Trial()))
