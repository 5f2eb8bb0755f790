"""The supervisor's process. It watches the process that drives the output, and is a second way to 0 V."""

import os
import signal
import sys
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import IO

import msgspec
import psutil
from wakepy import keep

from poreloop.daemon import logoff
from poreloop.daemon.children import pack, pipes_to_parent, receive
from poreloop.daemon.control import ControlSocket
from poreloop.daemon.supervisor import NOT_DRIVING, Charge, Watching, Word, make_safe
from poreloop.drivers.rigs import output_zeroer
from poreloop.errors import PoreloopError, describe
from poreloop.wire.messages import AnyCommand, Reply, Zero

_TICK_S = 0.025
_ALIVE_EVERY_S = 0.25
_LOGOFF_S = 1.5  # that the driver gets to stop by itself


class _Watchdog:
    def __init__(self, charge: Charge, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._charge, self._incoming, self._outgoing = charge, incoming, outgoing
        self._driver = psutil.Process(charge.pid)
        self._zero = output_zeroer(charge.rig)
        self._allowed_s, self._silent_s = NOT_DRIVING, 0.0
        self._zeros_asked: deque[Future[list[bytes]]] = deque()
        self._listener = threading.Thread(target=self._listen, daemon=True)
        self._kill_at_s = float("inf")
        self._done = threading.Event()

    def run(self) -> str | None:
        """Return why the output is unknown, if it is."""
        with ExitStack() as stack:
            if not stack.enter_context(keep.running(on_fail="pass")).active and self._charge.rig.hardware:
                print("This computer could not be kept awake. Make sure that it is not set to sleep.", file=sys.stderr)
            address = ""
            if self._charge.takes_zero:
                control = ControlSocket("127.0.0.1")
                stack.callback(control.close)
                control.serve(self._handle)
                address = control.address(control.control_port)
            stack.enter_context(logoff.before_logoff(self._stop_for_logoff, logoff.FIRST))
            self._tell(Watching(address))
            self._listener.start()
            why_ended = self._watch()
            if why_ended:
                with suppress(psutil.NoSuchProcess):
                    self._driver.kill()  # it would keep the output reserved
                self._listener.join(1.0)
            failure = make_safe(self._zero) if self._allowed_s > NOT_DRIVING else None
            self._done.set()
            self._answer_zeros(Reply(not failure, failure or "The run has ended, at 0 V."))
            if why_ended:
                print(f"poreloop: {why_ended}, so the supervisor ended it.", file=sys.stderr)
            return failure

    def _watch(self) -> str | None:
        """Until the driver ends, or must be ended. Return why it must."""
        alive_at_s = 0.0
        while self._listener.is_alive():
            before_s = time.perf_counter()
            if self._silent_s > self._allowed_s > NOT_DRIVING:
                return f"the loop was silent for {self._allowed_s:.2g} s"
            if before_s > self._kill_at_s:
                return "the loop did not stop as Windows logged off"
            if before_s > alive_at_s and self._silent_s < 4 * _ALIVE_EVERY_S:  # so that no unread pipe fills
                self._tell("alive")
                alive_at_s = before_s + _ALIVE_EVERY_S
            self._listener.join(_TICK_S)
            # Time in which this process did not run either, as when the machine slept, is not held against the loop.
            self._silent_s += min(time.perf_counter() - before_s, 3 * _TICK_S)
        return None

    def _listen(self) -> None:
        for message in receive(self._incoming, float | str):
            if isinstance(message, str):
                self._answer_zeros(Reply(True, f"{message} The daemon's main process did not answer."))
            else:
                self._silent_s, self._allowed_s = 0.0, message

    def _handle(self, command: AnyCommand) -> Future[list[bytes]]:
        if not isinstance(command, Zero):
            raise PoreloopError("The supervisor takes only `zero`.")
        frames: Future[list[bytes]] = Future()
        self._zeros_asked.append(frames)
        self._tell("zero")
        return frames

    def _answer_zeros(self, reply: Reply) -> None:
        with suppress(IndexError):
            while True:
                self._zeros_asked.popleft().set_result([msgspec.json.encode(reply)])

    def _stop_for_logoff(self) -> None:
        self._kill_at_s = time.perf_counter() + _LOGOFF_S
        self._tell("logoff")
        self._done.wait()

    def _tell(self, message: Watching | Word) -> None:
        with suppress(OSError):  # the driver is dead, as `_listen` finds too
            os.write(self._outgoing.fileno(), pack(message))  # whole, from any thread, and not tried again at exit


def _main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a shutdown sends it to all; this one must outlast the loop
    incoming, outgoing = pipes_to_parent()
    if charge := next(receive(incoming, Charge), None):
        try:
            failure = _Watchdog(charge, incoming, outgoing).run()
        except psutil.NoSuchProcess:
            return
        except (PoreloopError, OSError) as error:
            failure = describe(error)
        if failure:
            sys.exit(f"poreloop: {failure}")


if __name__ == "__main__":
    _main()
