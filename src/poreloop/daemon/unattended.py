"""Looking after the pore when no one is there: clearing clogs, and ending a run whose pore is dead."""

from poreloop.daemon.observer import Observer
from poreloop.daemon.outputs import Outputs
from poreloop.daemon.runner import Runner
from poreloop.daemon.settings import Unattended
from poreloop.engine.policy import Rules
from poreloop.programs.upkeep import unclog
from poreloop.records import Alarm


class Caretaker:
    def __init__(self, observer: Observer, outputs: Outputs, runner: Runner, settings: Unattended) -> None:
        self._observer, self._outputs, self._runner, self._settings = observer, outputs, runner, settings
        self._engine = observer.engine
        self._accounted_at = self._alive_at = 0  # when the pore's state last had a known cause; when it last worked
        self._open_samples = 0

    def start_afresh(self) -> None:
        """Try a stuck pore again at once."""
        if self._outputs.stuck and not self._runner.measuring:
            self._runner.end_interruption()
        self._outputs.stuck = False

    def look(self, armed: bool, resting: bool) -> None:
        """`resting` says that the user has chosen 0 mV."""
        engine, outputs, runner, rate_hz = self._engine, self._outputs, self._runner, self._observer.rate_hz
        pore, position, open_samples = engine.detector.pore, engine.position, engine.detector.open_samples
        has_opened = open_samples > self._open_samples and outputs.gate.output_mv != 0 and pore != "absent"
        self._open_samples = open_samples
        if has_opened and not runner.interruption:
            outputs.stuck = False
        held = engine.holding or runner.has_a_molecule  # a molecule that is wanted may stand as still as a clog
        occupied = pore == "blocked" and engine.in_pore is not None
        if resting or runner.measuring or (not outputs.stuck and (has_opened or held or occupied)):
            self._alive_at = position
        elif (most_s := self._settings.stop_after_dead) is not None and position - self._alive_at > most_s * rate_hz:
            outputs.ending = f"The pore has not worked for {most_s:g} s, so the run has ended."
            self._observer.journal(Alarm(position, "dead", outputs.ending))
        unexplained = (pore == "blocked" and not occupied) or engine.detector.level_in_doubt
        if not unexplained or runner.interruption or position <= outputs.gate.pulse_stop:
            self._accounted_at = position
        # A molecule whose entry was not seen gets a kept one's hold.
        overdue = position - self._accounted_at > (engine.rules or Rules()).hold * rate_hz
        blocked = overdue or pore == "clogged" or (outputs.stuck and pore == "blocked")
        if blocked and armed and (outputs.stuck or not held) and not (runner.interruption or outputs.gate.hindrance()):
            rests_s = self._settings.rest, self._settings.longest_rest
            runner.interrupt("unclog", lambda pore: unclog(pore, outputs.stuck, *rests_s))
