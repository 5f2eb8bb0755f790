"""Switch off each rule of the detector in turn, and list those that no test then misses. Linux only.

python .ci/rules.py [FILE...]

A rule is a branch, or one clause of an `and` or an `or`. Those on a line that ends in `# for speed` only spare work,
and are left on. Each rule gets a switch as its module is imported, so kernels are compiled only once.

For a rule with no test, this looks through random benches for one on which the rule saves a fault, and prints it as a
line for tests/engine/decided_by_a_rule.txt. A rule that costs more often than it saves should go.
"""

import ast
import ctypes
import json
import os
import signal
import sys
import time
from collections import Counter
from functools import partial
from importlib.machinery import SourceFileLoader
from itertools import product
from pathlib import Path

import numba
import numpy as np
import pytest
from _pytest.runner import runtestprotocol
from llvmlite import binding, ir
from numba import types
from numba.extending import intrinsic

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = "poreloop.engine.detector"
FILES = sorted((ROOT / "src").joinpath(*PACKAGE.split(".")).glob("*.py"))
TESTS = "engine", "programs/test_pore.py", "programs/test_shipped.py"
IN_A_FILE = 400  # rules, at most
SEEDS, ENOUGH_BENCHES = range(10_000, 11_000), 12
REACHED, OFF = 1, 2

RULES = {}  # by number: the name and the line
SHORTCUTS = []
switches = (ctypes.c_uint8 * (IN_A_FILE * len(FILES)))()
binding.add_symbol("rule_switches", ctypes.addressof(switches))


def switched(number, value, neutral):
    """The value of a condition, or the neutral one if its rule is off."""
    if bool(value) == neutral:
        return value
    switches[number] |= REACHED
    return neutral if switches[number] & OFF else value


@intrinsic
def switched_in_kernel(typing_context, number, value, neutral):
    def generate(context, builder, signature, arguments):
        number, value, neutral = arguments
        byte = ir.IntType(8)
        first = builder.module.globals.get("rule_switches") or ir.GlobalVariable(builder.module, byte, "rule_switches")
        place = builder.gep(first, [number])
        switch = builder.load(place)
        builder.store(builder.or_(switch, builder.zext(builder.xor(value, neutral), byte)), place)
        return builder.select(builder.icmp_unsigned(">=", switch, byte(OFF)), neutral, value)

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
        texts, neutral = [ast.unparse(value) for value in node.values], isinstance(node.op, ast.And)
        compares = any(isinstance(each, ast.Compare | ast.Not) for each in ast.walk(node))
        gives_a_default = not (neutral or compares or hasattr(node, "is_condition"))
        for value in node.values:
            value.is_condition = True
        self.generic_visit(node)
        if not gives_a_default:
            word = "and" if neutral else "or"
            node.values = [self._switch(v, neutral, f"{word} {t}") for v, t in zip(node.values, texts, strict=True)]
        return node

    def _switch(self, node, neutral, text):
        if self._lines[node.lineno - 1].endswith("# for speed"):
            SHORTCUTS.append(text)
            return node
        self._named[name := f"{self._path.name} {self._function}: {text}"] += 1
        self._number += 1
        RULES[self._number] = (name + "'" * (self._named[name] - 1), node.lineno)
        value = ast.Call(ast.Name("bool", ast.Load()), [node], []) if self._in_kernel else node
        call = ast.Name("switched_in_kernel" if self._in_kernel else "switched", ast.Load())
        return ast.copy_location(ast.Call(call, [ast.Constant(self._number), value, ast.Constant(neutral)], []), node)


def import_with_switches():
    numba.config.CACHE_DIR = str(ROOT / ".pytest_cache" / "switched")
    os.environ["PORELOOP_COMPILING_FOR_ANOTHER"] = "1"  # a helper process would compile kernels without switches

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


def without(number, jobs):
    """What each function returns with this rule off, until one crashes or hangs. Each comes with its usual seconds."""
    read, write = os.pipe()
    if not (child := os.fork()):
        try:
            switches[number] = OFF
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            for job, seconds in jobs:
                signal.alarm(5 + round(10 * seconds))
                os.write(write, json.dumps(outcome := job()).encode() + b"\n")
                if outcome is False:
                    break
        finally:
            os._exit(0)
    os.close(write)
    with os.fdopen(read) as pipe:
        outcomes = list(map(json.loads, pipe))
    os.waitpid(child, 0)
    return outcomes


def search(numbers):
    """For each rule: on how many benches it saves and costs, and a line for the first on which it saves."""
    from engine.faults import trial

    verdicts, lines = {number: Counter(saves=0, costs=0) for number in numbers}, {}
    for seed, family in product(SEEDS, ("sketched", "simulated", "troubled", "chaos")):
        if not (numbers := [number for number in numbers if verdicts[number].total() < ENOUGH_BENCHES]):
            break
        faults, reached = reached_in(job := trial(family, seed))
        for number in reached.intersection(numbers):
            counts = without(number, [(job, 0)])
            changed = [each for each in zip(faults._fields, faults, *counts, strict=True) if each[1] != each[-1]]
            if not counts or (changed and changed[0][1] < changed[0][2]):
                limit = "".join(f" {kind}={(few + more - 1) // 2}" for kind, few, more in changed[:1])
                lines.setdefault(number, f"{family} {seed}{limit}")
                verdicts[number]["saves"] += 1
            elif changed:
                verdicts[number]["costs"] += 1
    return {number: f"{dict(verdict)} {lines.get(number, '')}" for number, verdict in verdicts.items()}


class Trial:
    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        reached, seconds = {}, {}
        for test in session.items:
            began = time.perf_counter()
            passed, reached[test] = reached_in(partial(passes, test))
            seconds[test] = time.perf_counter() - began
            if not passed:
                pytest.exit(f"{test.nodeid} fails with every rule on.", 1)
        missed_by, untested = session.config.cache.get("rules", {}), []
        chosen = {number: name for number, (name, _) in RULES.items() if name.startswith(tuple(sys.argv[1:]) or "")}
        for number, name in chosen.items():
            tests = [test for test in session.items if number in reached[test]]
            tests.sort(key=lambda test, name=name: (test.nodeid != missed_by.get(name), seconds[test]))
            passed = sum(without(number, [(partial(passes, test), seconds[test]) for test in tests]))
            if passed < len(tests):
                missed_by[name] = tests[passed].nodeid  # to try first next time
            else:
                untested.append(number)
        session.config.cache.set("rules", missed_by)
        print(f"\n{len(untested)} of {len(chosen)} rules have no test. {len(SHORTCUTS)} more are for speed.")
        print(*("{}, line {}".format(*RULES[number]) for number in untested), sep="\n", flush=True)
        for number, verdict in search(untested).items():
            print(f"{RULES[number][0]}\n    {verdict}")
        pytest.exit("Done.", int(bool(untested)))


def main():
    import_with_switches()
    # That test starts a process of its own.
    options = ["-q", "-n0", "--tb=no", "--assert=plain", "-p", "no:faulthandler", "-k", "not after_the_warm_up"]
    return pytest.main([*(str(ROOT / "tests" / name) for name in TESTS), *options], [Trial()])


if __name__ == "__main__":
    sys.exit(main())
