import os
import subprocess
import sys

from poreloop.engine.detector import automaton, states

CALLER = """
from poreloop.compiled import kernel
from callee import OFFSET, scale

@kernel()
def work(x):
    return scale(x) + OFFSET
"""
CALLEE = """
from poreloop.compiled import kernel

@kernel()
def scale(x):
    return {factor} * x

OFFSET = {offset}
"""
REPORT = "import sys, caller; print(caller.work(10), len(caller.work.stats.cache_hits), 'scipy.linalg' in sys.modules)"


def test_a_cached_kernel_loads_lightly_and_follows_what_it_imports(tmp_path):
    def run(**callee):
        (tmp_path / "callee.py").write_text(CALLEE.format(**callee))
        done = subprocess.run([sys.executable, "-B", "-c", REPORT], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    (tmp_path / "caller.py").write_text(CALLER)
    assert run(factor=2, offset=1)[:2] == ["21", "0"]
    assert run(factor=2, offset=1) == ["21", "1", "False"]
    assert run(factor=3, offset=1)[:2] == ["31", "0"]
    assert run(factor=3, offset=5)[:2] == ["35", "0"]


SOON = """
from typing import NamedTuple
from poreloop.compiled import compile_callee, detachable, kernel

class Tuning(NamedTuple):
    count: int = 3
    share: float = 0.5

T = Tuning()

@kernel()
def least(x):
    return min(x * T.share, T.count)

@kernel()
def later(x):
    return least(x) + least(10)

@detachable
@kernel()
def part(x):
    return max(least(x), 1.0)

@kernel()
def whole(x):
    return part(x) + least(x)

def warm_up():
    later(1.0)
    compile_callee(part, 1.0)
    open("warmed", "w").close()
"""
FIRST_RUN = """
import gc, os, time, numba, soon
from poreloop import compiled
compiled.usable_cores = lambda: 2
before = gc.get_threshold()
with compiled.compiling_alongside(soon.warm_up):
    print(soon.least(4.0))
while not os.path.exists("warmed"):
    time.sleep(0.05)
print(soon.later(1.0), len(soon.later.stats.cache_hits), gc.get_threshold() == before)
print(soon.whole(1.0), len(soon.part.callee.stats.cache_hits))
print(numba.njit(lambda x: min(x * 0.5, 3) + soon.later(x))(2.0))
"""


def test_another_process_compiles_what_is_needed_next_and_numba_is_left_as_it_was(tmp_path):
    (tmp_path / "soon.py").write_text(SOON)
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    done = subprocess.run(
        [sys.executable, "-c", FIRST_RUN], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout.split() == ["2.0", "3.5", "1", "True", "1.5", "1", "5.0"], done.stderr


def test_the_detectors_detached_part_is_compiled_for_the_arguments_that_it_takes():
    automaton._compile_closing()
    assert len(states._close.callee.signatures) == 1
