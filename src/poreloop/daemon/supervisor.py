"""A process of its own that takes the output to 0 V when the process that drives it dies or hangs."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Self

import psutil
from msgspec import Struct

from poreloop.daemon.children import pack, pipes_to_parent, receive, send, spawn
from poreloop.drivers.rig import Rig, RigFault
from poreloop.drivers.rigs import output_zeroer
from poreloop.drivers.settings import AnyRigSettings

SLOW_CALL_S = 10.0  # allowed for opening and closing a card, while its output is 0 V
_TICK_S = 0.025
_NOT_DRIVING = 0.0


class _Charge(Struct):
    rig: AnyRigSettings
    pid: int


class Supervisor:
    """The driving process's end. Each message to the supervisor says how soon the next one will come."""

    def __init__(self, rig: AnyRigSettings, hang_s: float) -> None:
        self._process = spawn("poreloop.daemon.supervisor")
        self.pid = self._process.pid
        self._beat = pack(hang_s)
        self._send(pack(_Charge(rig, os.getpid())))

    @contextmanager
    def guarding(self, rig: Rig) -> Iterator[None]:
        """Start an opened rig, and leave it at 0 V and closed. In between, call `beat` more often than `hang_s`."""
        assert self._process.stdout
        try:
            self._process.stdout.read(1)  # it is ready, or dead, which the next line finds
            self._send(pack(SLOW_CALL_S))
            rig.start()
            self.beat()
            try:
                yield
            finally:
                with suppress(RigFault):  # the error that led here is the one to report, and `close` tries again
                    rig.set_bias(0.0)
                    self._send(pack(SLOW_CALL_S))
        finally:
            rig.close()
        self._send(pack(_NOT_DRIVING))  # after any error, the supervisor makes sure from a process of its own

    def beat(self) -> None:
        self._send(self._beat)

    def _send(self, packed: bytes) -> None:
        assert self._process.stdin
        try:
            send(self._process.stdin, packed)
        except OSError:
            raise RigFault("The supervisor's process has ended, and the output is not left unguarded.") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()


def make_safe(zero: Callable[[], None]) -> str | None:
    """Put 0 V out, or say why not. A process that has just died may hold the card for a moment longer."""
    deadline = time.monotonic() + 1.0
    while True:
        try:
            zero()
            return None
        except Exception as error:
            if time.monotonic() > deadline:
                return f"The output could not be set to 0 V and is unknown: switch off the amplifier's command. {error}"
            time.sleep(0.02)


def _supervise() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a shutdown sends it to all; this one must outlast the loop
    incoming, outgoing = pipes_to_parent()
    charge = next(receive(incoming, _Charge), None)
    if charge is None:
        return
    zero = output_zeroer(charge.rig)
    try:
        driver = psutil.Process(charge.pid)
        os.write(outgoing.fileno(), b".")  # unbuffered, or a failed write would be tried again at exit
    except (psutil.NoSuchProcess, OSError):
        return
    allowed_s, silent_s = _NOT_DRIVING, 0.0

    def listen() -> None:
        nonlocal allowed_s, silent_s
        for promised_s in receive(incoming, float):
            silent_s, allowed_s = 0.0, promised_s

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    while listener.is_alive() and not silent_s > allowed_s > _NOT_DRIVING:
        before = time.perf_counter()
        listener.join(_TICK_S)
        # Time in which this process did not run either, as when the machine slept, is not held against the loop.
        silent_s += min(time.perf_counter() - before, 3 * _TICK_S)
    hung = listener.is_alive()
    if hung:
        with suppress(psutil.NoSuchProcess):
            driver.kill()  # it would keep the output reserved
        listener.join(1.0)
    failure = make_safe(zero) if allowed_s > _NOT_DRIVING else None
    if hung:
        print(f"poreloop: the loop was silent for {allowed_s:.2g} s, so the supervisor ended it.", file=sys.stderr)
    if failure:
        sys.exit(f"poreloop: {failure}")


if __name__ == "__main__":
    _supervise()
