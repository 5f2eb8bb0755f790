import subprocess
import sys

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
