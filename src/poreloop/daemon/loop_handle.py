"""The main process's end of the loop's process."""

import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from itertools import count

import psutil

from poreloop.daemon.children import pack, receive, send, spawn
from poreloop.daemon.link import Answer, Batch, End, Ended, Order, Plan, Ready, Report, Start
from poreloop.daemon.supervisor import SLOW_CALL_S, make_safe
from poreloop.drivers.rigs import output_zeroer
from poreloop.errors import PoreloopError
from poreloop.wire.messages import AnyCommand

MAX_WAITING_COMMANDS = 100


class LoopHandle:
    def __init__(self, plan: Plan) -> None:
        self.ended: Ended | None = None
        self._plan = plan
        self._process = spawn("poreloop.daemon.loop_process")
        assert self._process.stdout
        self._reports = receive(self._process.stdout, Report)
        self._supervisor: psutil.Process | None = None
        self._supervisor_cpu_s = self._supervisor_start_s = 0.0
        self._numbers = count(1)
        self._waiting: dict[int, Future[str]] = {}
        self._sending = threading.Lock()
        self._send(plan)

    def wait_until_ready(self) -> Ready:
        reader = ThreadPoolExecutor(1)
        first = reader.submit(lambda: next(self._reports, None))
        reader.shutdown(wait=False)
        while not wait([first], 0.1).done:  # on Windows, Ctrl-C interrupts neither a pipe's read nor an endless wait
            pass
        report = first.result()
        if not isinstance(report, Ready):
            raise PoreloopError(report.error if report else "The loop's process died before it started.")
        with suppress(psutil.NoSuchProcess):  # the loop will find that too, and say so
            self._supervisor = psutil.Process(report.supervisor_pid)
        return report

    def start(self) -> None:
        self._supervisor_start_s = self.supervisor_cpu_s()
        self._send(Order(0, Start()))

    def stop(self, reason: str) -> None:
        self._send(Order(0, End(reason)))

    def order(self, command: AnyCommand) -> Future[str]:
        with self._sending:
            if self.ended:
                raise PoreloopError("The run has ended.")
            if len(self._waiting) >= MAX_WAITING_COMMANDS:
                raise PoreloopError(f"{MAX_WAITING_COMMANDS} commands are waiting already.")
            number = next(self._numbers)
            answer = self._waiting[number] = Future()
        self._send(Order(number, command))
        return answer

    def batches(self) -> Iterator[Batch]:
        """All that the loop reports. When they are over, `ended` says why, and the output is safe."""
        ended = None
        for report in self._reports:
            if isinstance(report, Ended):
                ended = report
                break
            yield report
            for answer in report.answers:  # only now, so that each reply carries the state that it led to
                self._settle(answer)
        if ended is None:
            self._wait_for_supervisor()
            failure = make_safe(output_zeroer(self._plan.settings.rig))
            ended = Ended(f"The loop's process died. {failure or 'The output is at 0 V.'}")
        with self._sending:
            self.ended = ended
        for number in list(self._waiting):
            self._settle(Answer(number, False, ended.error or "The run has ended."))

    def supervisor_cpu_s(self) -> float:
        if self._supervisor:
            with suppress(psutil.NoSuchProcess):
                self._supervisor_cpu_s = sum(self._supervisor.cpu_times()[:2])
        return self._supervisor_cpu_s - self._supervisor_start_s

    def close(self) -> None:
        """Closing its input tells the loop to stop, if it has not."""
        assert self._process.stdin and self._process.stdout
        with self._sending, suppress(OSError):
            self._process.stdin.close()
        try:
            self._process.wait(SLOW_CALL_S)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._process.stdout.close()

    def _settle(self, answer: Answer) -> None:
        future = self._waiting.pop(answer.number)
        if answer.ok:
            future.set_result(answer.message)
        else:
            future.set_exception(PoreloopError(answer.message))

    def _send(self, message: object) -> None:
        assert self._process.stdin
        with self._sending, suppress(OSError, ValueError):  # it has ended, which its reports show
            send(self._process.stdin, pack(message))

    def _wait_for_supervisor(self) -> None:
        deadline = time.monotonic() + 3.0
        with suppress(psutil.NoSuchProcess):
            while self._supervisor and self._supervisor.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    self._supervisor.kill()  # it hangs as well, and the caller does its work
                time.sleep(0.01)
