"""The driving process's end of the supervisor, which takes the output to 0 V when that process dies or hangs."""

import os
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Literal, Self

from msgspec import Struct

from poreloop.daemon.children import pack, receive, send, spawn
from poreloop.drivers.rig import Rig, RigFault
from poreloop.drivers.rigs import output_zeroer
from poreloop.drivers.settings import AnyRigSettings

SLOW_CALL_S = 10.0  # allowed for opening and closing a card, while its output is 0 V
NOT_DRIVING = 0.0
_STARTING_S = 120.0
_FROZEN_S = 5.0  # of the supervisor's silence, or `hang_s` if that is longer
_BEAT_SPACING_S = 0.01
_UNHEARD_S = 1.0  # of beats, which fit any pipe


class Charge(Struct):
    """The first message to the supervisor. Then a number says how soon the next will come, and text answers `zero`."""

    rig: AnyRigSettings
    pid: int
    takes_zero: bool


class Watching(Struct):
    """The first message from the supervisor: it has all that it needs to put 0 V out."""

    address: str  # at which it takes `zero`


Word = Literal["alive", "zero", "logoff"]  # its later messages


class Supervisor:
    """`on_zero` and `on_logoff` are called on another thread. The first must lead to `confirm_zero`."""

    def __init__(
        self,
        rig: AnyRigSettings,
        hang_s: float,
        on_zero: Callable[[], None] | None = None,
        on_logoff: Callable[[], None] | None = None,
    ) -> None:
        self._process = spawn("poreloop.daemon.supervisor_process")
        self.pid = self._process.pid
        self._rig, self._hang_s = rig, hang_s
        self._address: str | None = None
        self._ready_or_dead = threading.Event()
        self._driving = False
        self._silent_s = self._last_beat_s = 0.0
        threading.Thread(target=self._listen, args=({"zero": on_zero, "logoff": on_logoff},), daemon=True).start()
        self._send(Charge(rig, os.getpid(), takes_zero=on_zero is not None))

    def wait_until_ready(self) -> str:
        """Return the address at which it takes `zero`."""
        self._ready_or_dead.wait(_STARTING_S)
        if self._address is None:
            raise RigFault("The supervisor's process did not start, and the output is not left unguarded.")
        return self._address

    @contextmanager
    def guarding(self, rig: Rig) -> Iterator[None]:
        """Start an opened rig, and leave it at 0 V and closed. In between, call `beat` more often than `hang_s`."""
        try:
            self.wait_until_ready()
            self._send(SLOW_CALL_S)
            self._driving = True
            rig.start()
            self.beat()
            try:
                yield
            finally:
                with suppress(RigFault):  # the error that led here is the one to report, and `close` tries again
                    rig.set_bias(0.0)
                    self._send(SLOW_CALL_S)
        finally:
            rig.close()
        self._send(NOT_DRIVING)  # after any error, the supervisor makes sure from a process of its own
        self._driving = False

    def beat(self) -> None:
        now_s = time.perf_counter()
        if now_s - self._last_beat_s < _BEAT_SPACING_S:
            return
        # Time in which this process did not run either, as when the machine slept, is not held against the other.
        self._silent_s += min(now_s - self._last_beat_s, 0.1)
        self._last_beat_s = now_s
        if self._silent_s > max(_FROZEN_S, self._hang_s):
            self._process.kill()
            raise RigFault("The supervisor's process is frozen, and the output is not left unguarded.")
        if self._silent_s < _UNHEARD_S:
            self._send(self._hang_s)

    def confirm_zero(self, message: str) -> None:
        self._send(message)

    def _listen(self, callbacks: dict[str, Callable[[], None] | None]) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            if watching := next(receive(pipe, Watching), None):
                self._address = watching.address
            self._ready_or_dead.set()
            for word in receive(pipe, Word):
                self._silent_s = 0.0
                if callback := callbacks.get(word):
                    callback()

    def _send(self, message: Charge | float | str) -> None:
        assert self._process.stdin
        try:
            send(self._process.stdin, pack(message))
        except OSError:
            raise RigFault("The supervisor's process has ended, and the output is not left unguarded.") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_FROZEN_S)
        self._process.kill()
        if self._process.wait() and self._driving and (failure := make_safe(output_zeroer(self._rig))):
            raise RigFault(failure)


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
