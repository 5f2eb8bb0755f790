"""A real Dask scheduler with two worker processes, all on loopback."""

import os
import socket
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from analysis.pulses import staircases, trace
from distributed import LocalCluster

from poreloop import PoreloopError
from poreloop.analysis import jobs
from poreloop.analysis.jobs import Failure, run_jobs

ON_LOOPBACK = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}


@pytest.fixture(scope="module")
def scheduler(tmp_path_factory):
    folder = str(tmp_path_factory.mktemp("dask"))
    with LocalCluster(n_workers=2, threads_per_worker=1, local_directory=folder, **ON_LOOPBACK) as cluster:
        yield cluster.scheduler_address


def test_a_cluster_gives_the_same_tables(cli, scheduler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # which is not the workers' folder
    for seed in range(3):
        trace(staircases(10, seed=seed), seed=seed).pa.tofile(f"{seed}.f32")
    tables = []
    for where in ([], ["--scheduler", scheduler]):
        result = cli("detect", "*.f32", "absent.f32", "--rate", 250e3, "--out", "e.csv", "--levels", "l.csv", *where)
        assert "1 of 4 files failed" in result.err
        tables.append([Path(name).read_text() for name in ("e.csv", "l.csv")])
        Path("e.csv").unlink()
    assert tables[0] == tables[1]


def test_a_cluster_takes_every_pore_of_joined_parts(cli, scheduler, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pa = trace(staircases(10, seed=0), seed=0).pa
    for number, part in enumerate(np.array_split(np.column_stack([pa, 0 * pa, -pa]), 2)):
        np.save(f"part_{number}.npy", part)
    tables = []
    for where in ([], ["--scheduler", scheduler]):
        result = cli("detect", "*.npy", "--rate", 250e3, "--join", "--channel", "all", "--out", "e.csv", *where)
        assert (result.code, "part_0.npy: dead, since its signal is flat: 1." in result.err) == (0, True)
        tables.append(Path("e.csv").read_text())
    assert tables[0] == tables[1]
    assert [tables[0].count(f"part_0.npy,{channel},") for channel in range(3)] == [10, 0, 10]


def test_a_cluster_gives_the_same_kinetics(cli, scheduler, tmp_path):
    for seed in range(2):
        trace(staircases(30, seed=seed), seed=seed).pa.tofile(tmp_path / f"{seed}.f32")
    command = "kinetics", tmp_path / "*.f32", "--rate", 250e3, "--json"
    here, there = cli(*command), cli(*command, "--scheduler", scheduler)
    assert (here.code, here.out) == (0, there.out)


def test_a_lost_workers_items_are_done_again(scheduler, tmp_path):
    def job(lost, item):
        if item == 5 and not lost.exists():
            lost.touch()
            os._exit(1)
        return 60 // item

    outcomes = run_jobs(partial(job, tmp_path / "lost"), range(12), scheduler=scheduler)
    assert (tmp_path / "lost").exists()
    assert isinstance(outcomes[0], Failure)
    assert outcomes[1:] == [60 // item for item in range(1, 12)]


def test_a_scheduler_without_workers_is_not_waited_on_for_ever(monkeypatch):
    monkeypatch.setattr(jobs, "WORKER_WAIT_S", 0.2)
    with LocalCluster(n_workers=0, **ON_LOOPBACK) as cluster, pytest.raises(PoreloopError, match="no workers"):
        run_jobs(abs, [1], scheduler=cluster.scheduler_address)


@pytest.mark.parametrize("address", ["foo://", "tcp://127.0.0.1:port", "127.0.0.1"])
def test_what_is_no_address_is_refused(address):
    with pytest.raises(PoreloopError, match="not the address"):
        run_jobs(abs, [1], scheduler=address)


def test_a_scheduler_that_does_not_answer_is_named(monkeypatch):
    monkeypatch.setattr(jobs, "CONNECT_S", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(PoreloopError, match="Cannot reach"):
            run_jobs(abs, [1], scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
