"""Using all cores for work that frees the interpreter lock, as kernels, NumPy and Arrow do."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain, islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_MOST_THREADS = 8  # more would only queue for the lock, each with its own working memory


def usable_cores() -> int:
    affinity = getattr(os, "sched_getaffinity", None)  # a job on a shared machine may have only some of its cores
    return len(affinity(0)) if affinity else os.cpu_count() or 1


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """For loops of small matrix products. On busy cores, more threads spin and make those a hundred times slower."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1, "blas"):
        yield


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], most: int = _MOST_THREADS
) -> Iterator[Result]:
    """Like `map`, but a few items ahead of the caller, so that a long stream is never all in memory."""
    threads, rest = min(usable_cores(), most), iter(items)
    first = list(islice(rest, threads))
    if len(first) < 2:
        yield from map(function, chain(first, rest))
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        for item in chain(first, rest):
            running.append(pool.submit(function, item))
            if len(running) > 2 * threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
