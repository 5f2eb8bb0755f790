"""Work that the window must not wait for."""

import logging
from collections.abc import Callable
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from poreloop.errors import PoreloopError

_Result = TypeVar("_Result")
_Job = tuple[Callable[[], Any], Callable[[Any], None], Callable[[str], None]]


class Worker:
    """Runs jobs one after another on a thread of its own. `deliver` hands their results to the window's thread.

    The thread holds up no exit, unlike an executor's: closing the window never waits for a daemon or a disk.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._outcomes: SimpleQueue[tuple[Callable[[Any], None], Any]] = SimpleQueue()
        self._thread: Thread | None = None
        self._undelivered = 0

    @property
    def busy(self) -> bool:
        return self._undelivered > 0

    def submit(
        self, job: Callable[[], _Result], done: Callable[[_Result], None], failed: Callable[[str], None]
    ) -> None:
        if self._thread is None:
            self._thread = Thread(target=self._work, daemon=True)
            self._thread.start()
        self._undelivered += 1
        self._jobs.put((job, done, failed))

    def deliver(self) -> None:
        while not self._outcomes.empty():
            receiver, outcome = self._outcomes.get()
            self._undelivered -= 1
            receiver(outcome)

    def close(self) -> None:
        self._jobs.put(None)

    def _work(self) -> None:
        while job := self._jobs.get():
            self._outcomes.put(_outcome(*job))


def _outcome(
    job: Callable[[], Any], done: Callable[[Any], None], failed: Callable[[str], None]
) -> tuple[Callable[[Any], None], Any]:
    try:
        return done, job()
    except (PoreloopError, OSError) as error:
        return failed, str(error)
    except Exception as error:
        logging.exception("A job of the monitor failed")
        return failed, f"Internal error: {error!r}"
