"""Which program runs, with which parameters and model, and how the user changes that in mid-run."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from poreloop.daemon.catalog import Program, as_typed, fit_values
from poreloop.daemon.outputs import Outputs
from poreloop.daemon.runner import Runner
from poreloop.daemon.settings import Ejection, Settings
from poreloop.drivers.rig import Pulse
from poreloop.engine.engine import Engine
from poreloop.engine.policy import Rules
from poreloop.errors import PoreloopError, suggest
from poreloop.models.classifier import Classifier
from poreloop.records import JournalEntry, Note, ProgramStart
from poreloop.wire.messages import ProgramState

MAKE_IT_REAL = "Make it a real one with `poreloop ctl set dry_run=false`."


class _Chosen(NamedTuple):
    program: Program
    parameters: Struct
    shown: dict[str, Any]


class _Mode(Struct):
    dry_run: bool


class Selection:
    """Each change is checked whole before any of it is made."""

    def __init__(
        self,
        settings: Settings,
        dry_run: bool,
        engine: Engine,
        outputs: Outputs,
        runner: Runner,
        journal: Callable[[JournalEntry], None],
    ) -> None:
        self.catalog = settings.catalog()
        self.dry_run = dry_run
        self.chosen: _Chosen | None = None
        self._engine, self._outputs, self._runner, self._journal = engine, outputs, runner, journal
        self._sort = self.catalog.find("sort")
        self._rules = settings.rules  # kept for `sort` while another program runs
        self._measurement: _Chosen | None = None
        first = settings.first_program(self.catalog)
        self._first = [first] if first else []
        if first and first[0].measurement and settings.rules:  # sorting follows it
            self._first.insert(0, (self._sort, settings.rules))
        for program, parameters in self._first:
            self._check(program, parameters)

    def start_first(self) -> None:
        for program, parameters in self._first:
            if self._rules and not (program is self._sort or program.measurement):
                self._journal(Note(0, f"[rules] belong to sort, and are not in force while {program.name} runs."))
            self._start(program, parameters)

    def state(self) -> ProgramState | None:
        runner = self._runner
        chosen = self._measurement if runner.measuring else self.chosen
        running = runner.measuring or runner.main is not None
        return chosen and ProgramState(chosen.program.name, chosen.shown, runner.describe(), running)

    def choose(self, name: str, values: Mapping[str, Any]) -> Program:
        self._outputs.gate.check_unlatched()
        program = self.catalog.find(name)
        parameters = program.fit(values, self._outputs.gate.limits, self._rules if program is self._sort else None)
        self._check(program, parameters)
        self._runner.end_interruption()
        self._start(program, parameters)
        return program

    def stop(self) -> str:
        """End a measurement if one runs, or else the program."""
        state = self.state()
        if self._runner.measuring:
            self._runner.end_interruption()
        else:
            self.chosen = None
            self._engine.configure(self._engine.classifier, None)
            self._runner.run(None)
        return f"{state.name} has been stopped." if state else "No program was running."

    def set(self, values: Mapping[str, Any]) -> str:
        """Change parameters of the program, the rules, the pulse or the dry run. Gives any remark on that."""
        outputs, limits = self._outputs, self._outputs.gate.limits
        other = self.chosen if self.chosen and self.chosen.program is not self._sort else None
        now: dict[str, Any] = {"program": other.parameters} if other else {}
        now |= {"rules": self._rules or Rules(), "ejection": outputs.ejection, "run": _Mode(self.dry_run)}
        given = _by_table(values, now)
        start = None
        if other and "program" in given:
            start = other.program, other.program.fit(given.pop("program"), limits, other.parameters)
            self._check(*start)
        new = now | {table: fit_values(type(now[table]), given[table], table, now[table]) for table in given}
        ejection: Ejection = new["ejection"]
        limits.check_pulse(Pulse(ejection.pulse_mv or 0.0, ejection.duration))
        if "rules" in given:
            self._check(self._sort, new["rules"])
            self._rules, start = new["rules"], start if other else (self._sort, new["rules"])
        if new["run"].dry_run != self.dry_run:
            self.dry_run = new["run"].dry_run
            self._runner.end_interruption()
        if start:
            self._start(*start)
        outputs.ejection = ejection
        outputs.load_pulse()
        return " The rules take effect with `poreloop ctl program sort`." if other and "rules" in given else ""

    def change_model(self, classifier: Classifier, keep: list[str] | None) -> None:
        rules, chosen = self._rules, self.chosen
        if keep is not None:
            rules = rules or Rules()
            holds = {label: hold for label, hold in rules.hold_by_label.items() if label in classifier.classes_}
            rules = replace(rules, keep=tuple(keep), hold_by_label=holds)
        sorting = chosen.program is self._sort if chosen else keep is not None
        try:
            if sorting or keep is not None:
                self._sort.check_labels(rules, classifier)
        except PoreloopError as error:
            raise PoreloopError(f"{error} Name those to keep with `ctl model FILE --keep LABEL`.") from None
        if chosen and not sorting:
            chosen.program.check_labels(chosen.parameters, classifier)
        self._engine.configure(classifier, rules if sorting else None)
        self._rules = rules
        if sorting and keep is not None:
            self._start(self._sort, rules)

    def _check(self, program: Program, parameters: Any) -> None:
        program.check_labels(parameters, self._engine.classifier)
        if program.measurement and not self._outputs.rig.adjustable:
            raise PoreloopError("A recording takes no voltage, so it cannot be measured. Try `poreloop report`.")
        if program.measurement and self.dry_run:
            raise PoreloopError(f"A dry run measures nothing. {MAKE_IT_REAL}")

    def _start(self, program: Program, parameters: Any) -> None:
        chosen = _Chosen(program, parameters, as_typed(parameters))
        if program.measurement:
            self._measurement = chosen
            self._runner.interrupt(program.name, program.bound(parameters), lambda: self._journal_start(self.chosen))
        else:
            rules = parameters if program is self._sort else None
            self.chosen, self._rules = chosen, rules or self._rules
            if rules != self._engine.rules:
                self._engine.configure(self._engine.classifier, rules)
            self._runner.run((program.name, program.bound(parameters)))
        self._journal_start(chosen)

    def _journal_start(self, chosen: _Chosen | None) -> None:
        if chosen:
            program = chosen.program
            self._journal(ProgramStart(self._outputs.rig.acquired, program.name, chosen.shown, program.text))


def _by_table(values: Mapping[str, Any], tables: Mapping[str, Struct]) -> dict[str, dict[str, Any]]:
    """A key belongs to the first table that has it, unless it is written `table.key`."""
    if not values:
        raise PoreloopError("Say what to set, as KEY=VALUE.")
    homes = {key.lower(): table for table in reversed(list(tables)) for key in tables[table].__struct_fields__}
    given: dict[str, dict[str, Any]] = {}
    for key, value in values.items():
        table, _, name = key.lower().rpartition(".")
        if (table := table or homes.get(name, "")) not in tables:
            raise PoreloopError(f"{key!r} cannot be set. {suggest(key, homes)}")
        given.setdefault(table, {})[name] = value
    return given
