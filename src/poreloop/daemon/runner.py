"""Resuming programs on the sample clock."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from poreloop import plugins
from poreloop.daemon.observer import Observer
from poreloop.daemon.outputs import Outputs
from poreloop.drivers.rig import RigFault
from poreloop.errors import PoreloopError
from poreloop.programs.pore import BLOCK, DECISION, MOLECULE, NEVER, Pore
from poreloop.records import Alarm, Step

Function = Callable[[Pore], Coroutine[Any, Any, object]]

_KEPT_S = 0.2  # of samples: longer than any read, so that a wait can begin where the one before it ended


class Task:
    """One start of a program."""

    def __init__(self, function: Function, pore: Pore) -> None:
        self.pore = pore
        self._function = function
        self._coroutine: Coroutine[Any, Any, object] | None = None

    def resume(self) -> None:
        """Run it up to its next wait. Its end raises StopIteration."""
        pore = self.pore
        self._coroutine = self._coroutine or self._function(pore)
        if self._coroutine.send(None) is not pore:
            pore._failure = PoreloopError("A program can await only what `pore` offers, such as pore.sleep().")
            self._coroutine.throw(pore._failure)

    def close(self) -> None:
        self.pore._failure = self.pore._failure or PoreloopError("The program has been stopped.")
        with suppress(Exception, SystemExit):  # its `finally` may try a step, which is refused
            if self._coroutine:
                self._coroutine.close()


class Runner:
    """Runs the user's program, and the schedule beside it. A measurement or an unclogging interrupts the program."""

    def __init__(self, observer: Observer, outputs: Outputs) -> None:
        self.main: Task | None = None
        self.interruption: Task | None = None
        self.outcome = "stopped"  # of the main program, while it does not run
        self.failure = ""  # the cause of the latest one
        self._observer, self._outputs, self._gate = observer, outputs, outputs.gate
        self._program: tuple[str, Function] | None = None
        self._withheld: str | None = None
        self._schedule: Task | None = None
        self._after_measurement: Callable[[], None] | None = None
        self._tasks: list[Task] = []  # those that are not interrupted
        self._interrupted_at, self._interrupted_mv = 0, self._gate.output_mv  # None: at the bias
        self._kept = round(_KEPT_S * observer.rate_hz)

    @property
    def measuring(self) -> bool:
        return self._after_measurement is not None

    @property
    def has_a_molecule(self) -> bool:
        """Whether the program is at work on the molecule in the pore, and will be done with it in a set time."""
        if not self.main:
            return False
        pore = self.main.pore
        timed = pore._deadline != NEVER or not pore._reacting
        return pore._ejecting or bool(pore._molecule and pore._molecule.in_pore and timed)

    def run(self, program: tuple[str, Function] | None) -> None:
        """Make this the main program, from its beginning. It starts with the next block."""
        self._program = program
        self._stop_main("stopped")
        if program and not self._gate.zeroed:
            self._observer.forget_the_past()
            self.main = self._new_task(*program, self._withheld)
            self._interrupted_at = self._observer.engine.position
        self._list_tasks()

    def restart(self) -> None:
        self.run(self._program)

    def close(self) -> None:
        """At the end of the run, once the output is at 0 V."""
        self.end_interruption()
        self.run(None)

    def withhold(self, reason: str | None) -> None:
        """Say why outputs are not to be carried out, if they are not. A program cannot go on across such a change."""
        if reason == self._withheld:
            return
        self._withheld = reason
        if self._gate.zeroed or not self.measuring:
            self.end_interruption()
        if self.outcome == "stopped" or not reason:
            self.restart()

    def run_schedule(self, function: Function) -> None:
        self._schedule = self._new_task("schedule", function, None)
        self._list_tasks()

    def interrupt(self, name: str, function: Function, after_measurement: Callable[[], None] | None = None) -> None:
        """Run this, and then go on with the main program at the voltage that it held.

        A measurement says what to call at its end, and outlasts disarming.
        """
        self.end_interruption()
        if self._gate.ramping:  # which cannot be taken up again
            self.restart()
        self._interrupted_at = self._observer.engine.position
        self._interrupted_mv = None if self._gate.output_mv == self._gate.bias_mv else self._gate.output_mv
        self.interruption, self._after_measurement = self._new_task(name, function, None), after_measurement
        self._list_tasks()

    def end_interruption(self, *, at_the_bias: bool = False) -> None:
        task, self.interruption = self.interruption, None
        if task is None:
            return
        after, self._after_measurement = self._after_measurement, None
        self._close(task, after is not None)
        if after:
            after()
        self._list_tasks()
        if self.main:
            self._observer.forget_the_past()
            self._postpone(self.main.pore, self._observer.engine.position - self._interrupted_at)
        if self.main and self._interrupted_mv is not None and not (at_the_bias or self._gate.zeroed):
            try:
                self._gate.step(self._interrupted_mv)
                return
            except RigFault:
                raise
            except PoreloopError as error:
                self._fail(self.main, error)
        self._gate.return_to_bias()

    def lose(self, samples: int) -> None:
        """Time went by in a gap."""
        for task in self._tasks:
            task.pore._deadline -= samples

    def advance(self) -> None:
        """Resume each program for which something has happened."""
        observer = self._observer
        position, news = observer.engine.position, observer.news
        observer.news = BLOCK
        kept_from = position - self._kept
        for task in self._tasks:
            pore = task.pore
            if (pore._wakes_on & news or position >= pore._deadline) and not pore._failure:
                self._resume(task)
            if pore._needs_from < kept_from:
                kept_from = int(pore._needs_from)
        observer.history.forget_before(kept_from)

    def next_deadline(self) -> float:
        position, deadline = self._observer.engine.position, NEVER
        for task in self._tasks:
            if position < task.pore._deadline < deadline:
                deadline = task.pore._deadline
        return deadline

    def horizon(self) -> float:
        """The first sample at which the signal can end a wait, so that an unpaced loop may read up to it at once."""
        engine, wakes_on = self._observer.engine, 0
        for task in self._tasks:
            wakes_on |= task.pore._wakes_on
        if wakes_on & ~DECISION:
            return engine.position
        return engine.horizon if wakes_on and not self._withheld else NEVER

    def describe(self) -> str:
        """What is being done, in words."""
        task = self.interruption or self.main
        if task is None:
            return self.outcome
        pore, mv = task.pore, self._gate.output_mv
        words = "clearing a clog" if pore._name == "unclog" else pore._doing
        if mv != self._gate.bias_mv:
            words += f" {'to' if words in ('ramping', 'stepping') else 'at'} {mv:.4g} mV"
        return f"{words} (no output: {pore._not_done})" if pore._withheld else words

    def _new_task(self, name: str, function: Function, withheld: str | None) -> Task:
        pore = Pore(name, self._observer, self._outputs, withheld)
        pore._wakes_on = BLOCK
        return Task(function, pore)

    def _list_tasks(self) -> None:
        self._tasks = [task for task in (self._schedule, self.interruption or self.main) if task]

    def _postpone(self, pore: Pore, samples: int) -> None:
        pore._clock += samples
        pore._deadline += samples
        self._observer.news |= MOLECULE | DECISION  # what it waits for may have happened meanwhile

    def _resume(self, task: Task) -> None:
        pore, error = task.pore, None
        try:
            task.resume()
            if not pore._failure:
                return
        except StopIteration:
            pass
        except KeyboardInterrupt:
            raise
        except BaseException as raised:
            error = raised
        if isinstance(error := pore._failure or error, RigFault):
            raise error
        if error:
            self._fail(task, error)
        else:
            self._end(task, "ended")

    def _fail(self, task: Task, error: BaseException) -> None:
        self._end(task, "failed")
        self.failure = plugins.explain(error)[:1000].encode(errors="replace").decode()
        text = f"{task.pore._name} has failed, so the loop is at the bias and disarmed. {self.failure}"
        self._observer.journal(Alarm(self._observer.engine.position, "program", text, disarm=True))

    def _end(self, task: Task, outcome: str) -> None:
        if task is self.interruption:
            self.end_interruption()
        elif task is self.main:
            self._stop_main(outcome)
        else:
            self._schedule = None
        self._list_tasks()

    def _stop_main(self, outcome: str) -> None:
        task, self.main, self.outcome, self._interrupted_mv = self.main, None, outcome, None
        if task:
            if not self.interruption:
                self._gate.return_to_bias()
            self._close(task, task.pore._doing != "starting")

    def _close(self, task: Task, journalled: bool) -> None:
        task.close()
        if journalled:
            self._observer.journal(Step(self._outputs.rig.acquired, task.pore._name, "end"))
