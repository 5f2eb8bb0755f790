"""The one executor for batches: this process, all cores, or a Dask cluster."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from poreloop.cores import usable_cores
from poreloop.errors import PoreloopError, describe

Item = TypeVar("Item")
Result = TypeVar("Result")
_Finished = Iterator[tuple[int, Any]]  # each item's index and outcome, as they finish

POOL_AFTER_S = 1.0  # about what a new process takes to start, so a batch that is over sooner starts none
CONNECT_S = 10.0
WORKER_WAIT_S = 120.0  # how long a cluster may have no worker at all


@dataclass(frozen=True)
class Failure:
    """Stands in for the result of an item that could not be done."""

    message: str


def run_jobs(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    scheduler: str | None = None,
    progress: Callable[[float], None] | None = None,
    lasting: bool = False,
) -> list[Result | Failure]:
    """`function` of each item, in order. An item that raises an error gives a `Failure`, and the rest go on.

    `scheduler` is the address of a Dask scheduler. `progress` is told the share of the items that is done.
    Work that is known to be `lasting` starts its other processes at once.
    """
    return list(stream_jobs(function, items, scheduler=scheduler, progress=progress, lasting=lasting))


def stream_jobs(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    *,
    scheduler: str | None = None,
    progress: Callable[[float], None] | None = None,
    lasting: bool = False,
) -> Iterator[Result | Failure]:
    """Like `run_jobs`, but each outcome is handed over as soon as those before it have been."""
    items = list(items)
    job = partial(_attempt, function)
    early: dict[int, Result | Failure] = {}
    handed = 0
    for index, outcome in _on_cluster(job, items, scheduler) if scheduler else _on_cores(job, items, lasting):
        early[index] = outcome
        if progress:
            progress((handed + len(early)) / len(items))
        while handed in early:
            yield early.pop(handed)
            handed += 1


def _attempt(function: Callable[[Item], Result], item: Item) -> Result | Failure:
    try:
        return function(item)
    except Exception as error:
        return _failure(error)


def _failure(error: Exception) -> Failure:
    expected = isinstance(error, PoreloopError | OSError)
    return Failure(describe(error) if expected else f"{type(error).__name__}: {error}")


def _on_cores(job: Callable[[Item], Any], items: list[Item], lasting: bool) -> _Finished:
    """Work through the items here. If that lasts, a process for each other core joins in."""
    waiting = deque(enumerate(items))
    finished: SimpleQueue[tuple[int, Any]] = SimpleQueue()
    pools: list[Any] = []
    over = threading.Event()

    def assist() -> None:
        if over.wait(0 if lasting else POOL_AFTER_S) or not waiting:
            return
        # loky, unlike multiprocessing, does not run the user's script again in each process.
        from joblib.externals.loky import ProcessPoolExecutor

        while waiting:
            pools.append(pool := ProcessPoolExecutor(1))  # one process to a pool, so that a crash has one culprit
            try:
                pool.submit(callable, job).result()  # loads the job's modules before an item has to wait for that
            except Exception:
                return  # no process can help, and the caller's own does the work
            for index, item in _drain(waiting):
                try:
                    finished.put((index, pool.submit(job, item).result()))
                except Exception as error:
                    crashed = isinstance(error, BrokenExecutor)
                    finished.put((index, Failure("its process died; out of memory?") if crashed else _failure(error)))
                    break

    for _ in range(min(usable_cores(), len(items)) - 1):
        threading.Thread(target=assist, daemon=True).start()
    try:
        own = _drain(waiting)
        for _ in items:
            if finished.empty() and (taken := next(own, None)):
                yield taken[0], job(taken[1])
            else:
                yield _receive(finished)
    finally:
        over.set()
        waiting.clear()
        for pool in pools:
            pool.shutdown(kill_workers=True)


def _drain(waiting: deque[Item]) -> Iterator[Item]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


def _on_cluster(job: Callable[[Item], Any], items: list[Item], scheduler: str) -> _Finished:
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError as error:
        raise PoreloopError("--scheduler needs Dask: install poreloop with its extra, as in '.[dask]'.") from error
    logging.getLogger("distributed").setLevel(logging.CRITICAL)  # it logs tracebacks of what is reported here in words
    try:
        get_address_host_port(scheduler, strict=False)
    except (ValueError, NotImplementedError) as error:
        raise PoreloopError(f"{scheduler!r} is not the address of a scheduler, such as tcp://host:8786.") from error
    try:
        client = Client(scheduler, timeout=CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise PoreloopError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from error
    with client:
        # The scheduler gives a lost worker's items to the others.
        index_of = {future: index for index, future in enumerate(client.map(job, items, pure=False))}
        finished: SimpleQueue[Any] = SimpleQueue()
        for future in index_of:
            future.add_done_callback(finished.put)
        while index_of:
            if (future := _receive(finished, WORKER_WAIT_S)) is None:
                if not client.nthreads():
                    raise PoreloopError(f"The Dask scheduler at {scheduler} has no workers.")
            elif future.cancelled():
                yield index_of.pop(future), Failure("the connection to the Dask scheduler was lost")
            else:
                yield index_of.pop(future), _attempt(type(future).result, future)


def _receive(queue: SimpleQueue[Any], patience_s: float = math.inf) -> Any:
    """The next entry, or None if none comes. It waits in short spells, since on Windows Ctrl-C cannot end a wait."""
    deadline = time.monotonic() + patience_s
    while time.monotonic() < deadline:
        with suppress(Empty):
            return queue.get(timeout=0.2)
    return None
