import os
import time
from functools import partial
from pathlib import Path

import pytest

from poreloop import PoreloopError
from poreloop.analysis import jobs
from poreloop.analysis.jobs import Failure, run_jobs


def test_results_come_in_order_with_failures_in_their_places(tmp_path):
    def job(item):
        if item == "refused":
            raise PoreloopError("No.")
        return Path(tmp_path, item).read_text() if item == "absent" else 1 / item

    shares = []
    assert run_jobs(job, [1, "refused", "absent", 0, 4], progress=shares.append) == [
        1,
        Failure("No."),
        Failure(f"{tmp_path / 'absent'}: No such file or directory"),
        Failure("ZeroDivisionError: division by zero"),
        0.25,
    ]
    assert shares == [0.2, 0.4, 0.6, 0.8, 1]
    assert run_jobs(job, []) == []


def test_a_small_batch_starts_no_process():
    assert set(run_jobs(lambda _: os.getpid(), range(50))) == {os.getpid()}


@pytest.mark.parametrize(("after_s", "lasting"), [(0.0, False), (3600.0, True)])
def test_other_processes_join_in_and_one_that_dies_costs_one_item(monkeypatch, tmp_path, after_s, lasting):
    monkeypatch.setattr(jobs, "POOL_AFTER_S", after_s)
    monkeypatch.setattr(jobs, "usable_cores", lambda: 2)

    def job(done, item):
        if item == 2:
            os._exit(1)
        if item == 3:
            done.touch()
        while item == 0 and not done.exists():  # keeps this process busy, so that the rest go elsewhere
            time.sleep(0.01)
        return os.getpid()

    here, first, died, second = run_jobs(partial(job, tmp_path / "done"), range(4), lasting=lasting)
    assert here == os.getpid()
    assert len({here, first, second}) == 3
    assert "died" in died.message
