"""The interface of a program: what it can wait for, and what it can do."""

import math
from collections.abc import Callable, Generator, Sequence
from types import coroutine
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, NoReturn, TypeVar

import msgspec
import numpy as np

from poreloop import records
from poreloop.errors import PoreloopError
from poreloop.programs.molecule import Molecule
from poreloop.records import Action, Decision, Plot, Result, Samples, Step

if TYPE_CHECKING:
    from poreloop.daemon.observer import Observer
    from poreloop.daemon.outputs import Outputs

BLOCK, MOLECULE, DECISION = 1, 2, 4  # the kinds of news that can end a pause
NEVER = math.inf
BEHIND = "the loop is behind the signal"
MAX_RECORD_SAMPLES = 1 << 25
"""Samples in one call of `pore.record`."""
MAX_RESULT_BYTES = 1 << 19
"""A program's result."""

_LEFT = "the molecule had left"
_BLOCKED = ("blocked", "clogged")
_LONGEST_SETTLING_S = 2.0
_MOST_IDLE_WAITS = 100_000  # in a row, each of which was over before it began

_Found = TypeVar("_Found")
PulseKind = Literal["eject", "release", "unclog"]


class Trace(NamedTuple):
    pa: Samples
    clipped: bool


class Pore:
    """What a program can wait for, and what it can do.

    Times count on the signal's own clock, from the sample at which the last wait ended or step took effect. So a
    program does the same whether its samples come one block at a time, late, or as fast as they can be made.
    """

    def __init__(self, name: str, observer: "Observer", outputs: "Outputs", withheld: str | None) -> None:
        self.rate_hz = observer.rate_hz
        # The rest is the runner's.
        self._name, self._observer, self._outputs, self._withheld = name, observer, outputs, withheld
        self._engine, self._gate = observer.engine, outputs.gate
        self._clock = self._engine.position
        self._deadline, self._wakes_on = NEVER, 0
        self._doing = "starting"
        self._failure: Exception | None = None  # kept, since a program may catch what it must not survive
        self._needs_from: float = NEVER  # the first sample that it has yet to read
        self._ramp_to_halt = self._ejecting = self._reacting = self._seen_to_leave = False
        self._molecule: Molecule | None = None
        self._decision: Decision | None = None
        self._calls_read = self._idle_waits = 0

    @property
    def bias_mv(self) -> float:
        """The user's bias, whatever the program holds."""
        return self._gate.bias_mv or 0.0

    @property
    def mv(self) -> float:
        """The voltage that is held."""
        return self._gate.voltage_at(self._clock) if self._ramp_to_halt else self._gate.output_mv or 0.0

    @property
    def cap_mv(self) -> float:
        """The largest size that a voltage may have."""
        return self._gate.headroom_mv

    @property
    def offset_mv(self) -> float:
        """What is added to every voltage, to null the electrodes' offset."""
        return self._gate.offset_mv

    @property
    def reversals_left(self) -> int:
        """How many steps against the bias the limit allows just now."""
        return self._gate.reversals_left

    @property
    def live(self) -> bool:
        """Whether steps are carried out. They are not in a dry run, in a replay, or while disarmed."""
        return not self._not_done

    @property
    def state(self) -> records.Pore:
        """The detector's state, such as "open" or "blocked"."""
        return self._engine.detector.pore

    @property
    def time_s(self) -> float:
        """The program's clock, from the start of the run."""
        return (self._clock + self._observer.lost) / self.rate_hz

    async def capture(self, timeout_s: float | None = None) -> Any:
        """The next `Molecule`, or None after the timeout. One that is in the pore and was not yet given counts too."""
        self._molecule = self._decision = None
        return await self._wait("waiting for a molecule", self._next_molecule, MOLECULE, timeout_s)

    async def call(self, timeout_s: float | None = None) -> Decision | None:
        """The model's next call on the molecule, with its `label` and `confidence`. None if it leaves first."""
        if self._molecule is None:
            self._fail(PoreloopError("There is no molecule to call: `await pore.capture()` first."))
        return await self._wait("waiting for the model", self._next_call, MOLECULE | DECISION, timeout_s) or None

    async def decision(self) -> Decision:
        """The rules' next verdict, on any molecule. That is then the one which `eject` is meant for."""
        self._molecule = None
        decision = await self._wait("sorting", self._next_decision, DECISION, None)
        assert decision
        return decision

    async def opened(self, timeout_s: float | None = None) -> bool:
        """True once the pore is open, or False after the timeout."""
        return bool(await self._wait("waiting for the pore to open", self._opening, self._news_of_opening, timeout_s))

    async def level(
        self, low: float, high: float, for_s: float = 0, timeout_s: float | None = None, until_open: bool = False
    ) -> bool:
        """True once the residual has stayed in this window for so long. False after the timeout, or once open."""
        if not low < high:
            self._fail(PoreloopError(f"A level's window needs low below high, not {low:g} and {high:g}."))
        detector = self._engine.detector
        detector.watch_level(float(low), float(high), self._samples(for_s))

        def reached() -> bool | None:
            if (sample := detector.level_met_at) is not None:
                return self._settle(sample)
            return False if until_open and self._opening() else None

        return bool(await self._wait("waiting for a level", reached, BLOCK, timeout_s))

    async def sleep(self, seconds: float) -> None:
        """Wait for so long."""
        await self._wait("waiting", _nothing, 0, math.nan if seconds is None else seconds)

    async def record(self, seconds: float, before_s: float = 0) -> Trace:
        """The current of the next stretch of time as `.pa`, with up to 0.1 s before it, and whether it `.clipped`."""
        observer, count = self._observer, max(1, self._samples(seconds))
        if count > MAX_RECORD_SAMPLES:
            self._fail(PoreloopError(f"At most {MAX_RECORD_SAMPLES / self.rate_hz:.3g} s can be recorded at once."))
        self._clock, lost = max(self._clock, observer.history.start), observer.lost
        start = self._needs_from = max(self._clock - self._samples(before_s), observer.history.start)
        await self._wait("measuring", _nothing, 0, count / self.rate_hz)
        self._needs_from = NEVER
        if observer.lost != lost:
            raise PoreloopError("The card lost samples during the measurement. Try again.")
        pa = observer.history.read(start, self._clock)
        return Trace(pa, not observer.rails_pa[0] < pa.min() <= pa.max() < observer.rails_pa[1])

    async def set(self, mv: float) -> None:
        """Hold this voltage. It returns once the step shows in the signal."""
        await self._step(mv, None)

    async def ramp(self, to_mv: float, duration_s: float, until_open: bool = False) -> bool:
        """Go in a line to this voltage, and hold it. True if `until_open` stopped the ramp where the pore opened."""
        samples = self._samples(duration_s)
        self._deadline = NEVER
        if until_open and self._opening():
            await self.opened()
            return True
        start = await self._step(to_mv, float(duration_s))
        rest_s = max(0, start + samples - self._clock) / self.rate_hz
        if not until_open:
            await self._wait("ramping", _nothing, 0, rest_s)
        elif await self._wait("ramping", self._opening, self._news_of_opening, rest_s):
            self._ramp_to_halt = self.live  # not yet, for the next step would only have to wait for that
            return True
        return False

    async def set_offset(self, mv: float) -> None:
        """Add this to every voltage from now on, as `ctl offset` does."""
        if self.live:
            self._act(self._gate.set_offset, float(mv))
        await self.set(self.mv)

    async def eject(self) -> bool:
        """Pulse, and try harder as `[ejection]` says. True if the pore is open afterwards.

        After `capture` the pulse is meant for that molecule, and is not played if it has left.
        """
        return await self._eject(self._decide("eject"))

    async def release(self) -> bool:
        """As `eject`, for a molecule that was wanted and is done with. It counts as a release."""
        return await self._eject(self._decide("release"))

    def spare(self, reason: str) -> None:
        """Journal that the molecule is not ejected, and why."""
        molecule = self._molecule or self._observer.current
        self._observer.journal(
            Action(self._outputs.rig.acquired, molecule.start if molecule else None, "none", str(reason))
        )

    def result(self, text: str, plots: Sequence[Plot] = (), **values: Any) -> None:
        """Journal what was measured: a sentence, any plots, and figures by name."""
        fields = {"sample": self._engine.position, "name": self._name, "text": text, "values": values, "plots": plots}
        encoded = msgspec.json.encode(fields, enc_hook=_plain)
        if len(encoded) > MAX_RESULT_BYTES:
            raise PoreloopError(f"A result may take {MAX_RESULT_BYTES:,} bytes, and this one takes {len(encoded):,}.")
        self._observer.journal(msgspec.json.decode(encoded, type=Result))

    def end_run(self) -> None:
        """End the run at 0 V, unless the program is disarmed."""
        if self._withheld != "disarmed":
            self._outputs.ending = f"The program {self._name} has ended the run."

    # Waiting

    @coroutine
    def _wait(
        self, doing: str, find: Callable[[], _Found | None], wakes_on: int, timeout_s: float | None
    ) -> Generator["Pore", None, _Found | None]:
        """Give way to the loop until `find` finds something, or the timeout is over."""
        observer = self._observer
        self._idle_waits += 1
        if self._failure or self._idle_waits > _MOST_IDLE_WAITS:
            self._fail(self._failure or PoreloopError("The program goes round and round, and never has to wait."))
        self._deadline = NEVER if timeout_s is None or timeout_s == NEVER else self._clock + self._samples(timeout_s)
        self._doing, self._wakes_on, self._reacting = doing, wakes_on, True
        while (found := find()) is None:
            if self._engine.position >= self._deadline and not (wakes_on and self._molecule and observer.may_have_left):
                self._clock = max(self._clock, int(self._deadline))
                break
            self._idle_waits = 0
            if self._ramp_to_halt:
                self._ramp_to_halt = False
                self._act(self._gate.halt_ramp)
            yield self
        return found

    def _settle(self, sample: int) -> Literal[True] | None:
        """Move the clock on to what was waited for, unless the timeout came before it."""
        if sample > self._deadline:
            return None
        if sample > self._clock:
            self._clock = sample
        return True

    def _next_molecule(self) -> Molecule | None:
        molecules = self._observer.molecules
        while molecules and molecules[0].event and molecules[0].event.stop <= self._clock:
            molecules.popleft()  # it came and went while the program did something else
        if not (molecules and self._settle(molecules[0].start)):
            return None
        self._molecule = molecule = molecules.popleft()
        self._calls_read = max(len(molecule.decisions) - 1, 0) if molecule.start < self._clock else 0
        self._seen_to_leave = False
        return molecule

    def _next_call(self) -> Decision | Literal[False] | None:
        assert self._molecule
        for decision in self._molecule.decisions[self._calls_read :]:
            if not self._settle(decision.sample):
                return None
            self._calls_read += 1
            if decision.label is not None:
                return decision
        event = self._molecule.event
        return False if event and self._settle(event.stop) else None

    def _next_decision(self) -> Decision | None:
        decisions = self._observer.decisions
        while decisions:
            molecule, decision = decisions.popleft()
            latest = molecule.decisions[-1]
            if latest is decision or latest.verdict == "release":  # else it has been overruled
                self._molecule, self._decision = molecule, decision
                self._settle(decision.sample)
                return decision
        return None

    @property
    def _news_of_opening(self) -> int:
        return MOLECULE if self._observer.current else BLOCK

    def _opening(self) -> Literal[True] | None:
        observer = self._observer
        event = None if self._seen_to_leave or not self._molecule else self._molecule.event
        if event and event.end == "natural":
            sample = event.stop
        elif observer.captured_at > self._clock:
            sample = observer.opened_at if self._clock < observer.opened_at < observer.captured_at else self._clock
        elif observer.current or self.state != "open":
            self._wakes_on |= self._news_of_opening
            return None
        elif observer.opened_at > self._clock or self._idle_waits:
            sample = observer.opened_at
        else:  # it opened with no molecule's end to say where, as after a pulse
            sample = int(min(self._engine.position, self._deadline))
        settled = self._settle(sample)
        self._seen_to_leave |= bool(settled and event)
        return settled

    def _samples(self, seconds: float) -> int:
        if not (isinstance(seconds, int | float | np.number) and 0 <= seconds < 1e9):
            self._fail(PoreloopError(f"A time must be a number of seconds from 0 up, not {seconds!r}."))
        return round(float(seconds) * self.rate_hz)

    async def _see_through(self, doing: str, sample: int) -> None:
        """Wait for the block that holds this sample, and count from there."""
        await self._wait(doing, lambda: self._engine.position > sample or None, BLOCK, None)
        self._clock, self._reacting = max(self._clock, sample), False

    # Acting

    @property
    def _not_done(self) -> str:
        return self._withheld or ("" if self._outputs.rig.adjustable else "a replay")

    def _fail(self, error: Exception) -> NoReturn:
        self._failure = error
        raise error

    def _act(self, action: Callable[..., _Found], *arguments: Any) -> _Found:
        """The one way to the outputs. A refusal is the program's end, and one that has ended gets nothing."""
        if self._failure:
            raise self._failure
        try:
            return action(*arguments)
        except PoreloopError as error:
            self._fail(error)

    async def _step(self, mv: float, duration_s: float | None) -> int:
        if not isinstance(mv, int | float | np.number):
            self._fail(PoreloopError(f"A voltage must be a number of mV, not {mv!r}."))
        mv, outputs, not_done = float(mv), self._outputs, self._not_done
        self._act(self._gate.check_voltage, mv)
        if self._gate.pulse_stop > self._engine.position:
            await self._see_through("waiting for a pulse to end", self._gate.pulse_stop)
        if not_done:
            sample, uncertainty, latency_ms = outputs.rig.acquired, 0, None
        else:
            sample, uncertainty = self._act(self._gate.step, mv, duration_s)
            self._ramp_to_halt = False
            latency_ms = outputs.latency_ms(self._clock) if self._reacting else None
        kind: Literal["set", "ramp"] = "set" if duration_s is None else "ramp"
        self._observer.journal(
            Step(sample, self._name, kind, mv, duration_s, self._engine.in_pore, not_done, latency_ms)
        )
        await self._see_through("stepping", sample + uncertainty)
        return sample

    def _decide(self, verdict: Literal["eject", "release"]) -> Literal["eject", "release"]:
        """Journal what is wanted, unless the rules have said so already."""
        self._act(_nothing)
        if self._molecule and not (self._decision and self._decision.verdict == verdict):
            self._observer.journal(Decision(self._clock, self._molecule.start, verdict, f"by {self._name}"))
        return verdict

    async def _eject(self, kind: PulseKind, reason: str = "") -> bool:
        molecule, self._molecule, self._decision = self._molecule, None, None
        outputs = self._outputs
        capture = molecule.start if molecule else self._engine.in_pore
        due = self._clock if self._reacting else None

        def left() -> bool:
            event = molecule and molecule.event
            # One whose event was cut off by a gap or a reversal may well be there still.
            return bool(event and (event.end == "natural" or self._observer.current or self.state not in _BLOCKED))

        if self._withheld or left():
            self._observer.journal(Action(outputs.rig.acquired, capture, "none", self._withheld or _LEFT))
            if not molecule:
                await self._see_through("ejecting", self._engine.position)
            return left()
        self._ejecting = True
        cleared, hindrance = await self._clearance(capture, left)
        if cleared:
            reason = f"late: {hindrance}" if hindrance else reason
            self._act(outputs.pulse, kind, capture, reason, 0, due if hindrance in ("", BEHIND) else None)
            return await self._see_it_open(capture)
        if not hindrance:
            self._observer.journal(Action(outputs.rig.acquired, capture, "none", _LEFT))
        self._ejecting = False
        return True

    async def _clearance(self, capture: int | None, needless: Callable[[], bool]) -> tuple[bool, str]:
        """Wait until a pulse may be played. Gives whether it is still needed, and the last reason for the delay."""
        outputs, journalled, caught_up_once = self._outputs, "", False

        def ready() -> bool | None:
            nonlocal journalled, caught_up_once
            if needless():
                return False
            if self._observer.may_have_left:
                return None
            hindrance = outputs.hindrance(caught_up_once)
            if not hindrance:
                return True
            if hindrance != journalled and (caught_up_once or hindrance != BEHIND):
                journalled = hindrance
                self._observer.journal(Action(outputs.rig.acquired, capture, "none", hindrance))
            caught_up_once = True
            return None

        return bool(await self._wait("ejecting", ready, BLOCK, None)), journalled

    async def _see_it_open(self, capture: int | None) -> bool:
        """After a pulse: see whether the pore has reopened, and try harder if it has not."""
        self._ejecting, outputs, retry = True, self._outputs, 0
        while True:
            await self._see_through("ejecting", self._gate.pulse_stop)
            opened = await self.opened(outputs.ejection.reopen_within) or await self._wait(
                "ejecting", self._opened_or_not, BLOCK, _LONGEST_SETTLING_S
            )
            if opened is not False:  # None: the detector cannot tell
                break
            if retry == outputs.ejection.retries:
                outputs.give_up(retry + 1)
                break
            retry += 1
            if opened := not (await self._clearance(capture, lambda: bool(self._opening())))[0]:
                break
            self._act(outputs.pulse, "retry", capture, "the pore did not reopen", retry, None)
        self._ejecting = False
        return bool(opened)

    def _opened_or_not(self) -> bool | None:
        return self._opening() or (False if self.state in _BLOCKED else None)


def _nothing() -> None:
    return None


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, float):
        return float(value)
    raise PoreloopError(f"A result cannot hold a {type(value).__name__}.")
