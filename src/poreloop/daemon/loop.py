"""The loop: read, detect, classify, and resume the programs. It touches no disk, socket or window."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from poreloop.daemon.alarms import WATCH_EVERY_S, PoreWatch
from poreloop.daemon.catalog import as_typed
from poreloop.daemon.gate import Gate
from poreloop.daemon.link import LoopState
from poreloop.daemon.observer import Observer
from poreloop.daemon.outputs import Outputs
from poreloop.daemon.runner import Runner
from poreloop.daemon.schema import refuse
from poreloop.daemon.selection import MAKE_IT_REAL, Selection
from poreloop.daemon.settings import Settings
from poreloop.daemon.unattended import Caretaker
from poreloop.drivers.rig import Rig
from poreloop.engine.engine import Engine
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Classifier
from poreloop.models.store import same_bias
from poreloop.programs.upkeep import schedule
from poreloop.records import Alarm, GainChange, Gap, JournalEntry, Mark, Note, Samples, VoltageChange
from poreloop.wire import messages

_LONGEST_READ_S = 0.1
_LONGEST_PACED_READ_S = 0.02  # so that a backlog that is dense with events leaves room for heartbeats and commands
_LONGEST_IDLE_READ_S = 0.005  # for which a command may have to wait
_LATE_S = 0.5
_LATCHING = ("rupture", "mode", "voltage")  # alarms that take the output to 0 V


class LoadedModel(NamedTuple):
    classifier: Classifier
    path: str
    sha256: str
    keep: list[str] | None = None  # its own labels, in place of those that the rules name


class Loop:
    def __init__(
        self,
        rig: Rig,
        settings: Settings,
        model: LoadedModel | None = None,
        *,
        dry_run: bool = False,
        duration_s: float | None = None,
    ) -> None:
        self._rig, self._settings, self._model = rig, settings, model
        self._rate_hz = rig.source.rate_hz
        self._raw: list[np.ndarray] = []
        self._entries: list[JournalEntry] = []
        self._alarms: dict[str, Alarm] = {}
        self._armed = settings.armed
        self._withheld: str | None = None
        self._seen_mv = rig.source.bias_mv  # the voltage at the last sample read
        self._block = max(1, round(settings.block * self._rate_hz))
        longest_s = _LONGEST_PACED_READ_S if rig.paced else _LONGEST_READ_S
        self._longest_read = max(1, round(longest_s / settings.block)) * self._block
        self._longest_idle_read = round(_LONGEST_IDLE_READ_S * self._rate_hz)
        self._left = math.inf if duration_s is None else round(duration_s * self._rate_hz)
        self._next_watch = 0
        self.engine = Engine(rig.source, settings.detector, model.classifier if model else None)
        self.gate = Gate(rig, settings.limits)
        refuse(replace(settings, limits=self.gate.limits).conflicts(), "past what the card's output can give")
        self._observer = Observer(self.engine, rig.source, self._journal)
        self._outputs = Outputs(rig, self.gate, self.engine, settings.ejection, self._block, self._journal)
        self.runner = Runner(self._observer, self._outputs)
        self.selection = Selection(settings, dry_run, self.engine, self._outputs, self.runner, self._journal)
        self._caretaker = Caretaker(self._observer, self._outputs, self.runner, settings.unattended)
        self._watch = PoreWatch(self.engine.detector, self._rate_hz)

    def start(self) -> None:
        """Apply the bias, and start the program. The rig has been started."""
        settings = self._settings
        if self._rig.adjustable:
            self.gate.set_bias(settings.first_bias_mv or 0.0)
            if steps := [(step.at, step.bias_mv) for step in settings.schedule]:
                self.runner.run_schedule(partial(schedule, steps=steps, set_bias=self._set_scheduled_bias))
        self._outputs.load_pulse()
        self.selection.start_first()
        self._update_arming()
        self.runner.advance()

    @property
    def done(self) -> bool:
        return self._left <= 0 or self._rig.ended or self._outputs.ending is not None

    @property
    def ending(self) -> str:
        """Why a run that is `done` has ended."""
        return self._outputs.ending or "The run is complete."

    def step(self) -> None:
        """Take in a block, or some of the backlog, and act on it."""
        flowing = self._take(self._next_count())
        if self._outputs.catching_up:
            self._outputs.catching_up = False
            if (
                flowing and not self.done and (backlog := self._backlog())
            ):  # two waits for a stall would pass for a hang
                self._take(backlog)

    def finish(self, reason: str) -> None:
        for entry in self.engine.finish():
            self._journal(entry)
        self.runner.close()
        self._journal(Note(self.engine.position, reason))

    def harvest(self) -> tuple[bytes, list[JournalEntry]]:
        """The samples and entries since the last call."""
        raw, entries = b"".join(map(np.ascontiguousarray, self._raw)), self._entries  # type: ignore[arg-type]
        self._raw, self._entries = [], []
        return raw, entries

    def state(self, backlog: int) -> LoopState:
        detector, classifier = self.engine.detector, self.engine.classifier
        return LoopState(
            armed=not self._withheld,
            zeroed=self.gate.zeroed,
            bias_mv=self.gate.bias_mv,
            cap_mv=self.gate.limits.highest_mv,
            measured_mv=self._rig.measured_mv,
            pore=detector.pore,
            open_pa=detector.open_pa,
            noise_pa=detector.noise_pa,
            reading=detector.reading(),
            backlog=backlog,
            model=self._model.path if self._model else None,
            model_hash=self._model.sha256 if self._model else None,
            classes=[str(name) for name in classifier.classes_] if classifier else [],
            rules=self.engine.rules,
            alarms=list(self._alarms.values()),
            dry_run=self.selection.dry_run,
            resume_mv=self.gate.resume_mv,
            output_mv=self.gate.output_mv,
            offset_mv=self.gate.offset_mv,
            program=self.selection.state(),
            ejection=as_typed(self._outputs.ejection),
        )

    # Commands

    def obey(self, command: messages.Command | LoadedModel) -> str:
        """Carry out a user's command and say what was done, or raise PoreloopError and change nothing."""
        done = self._carry_out(command)
        self._update_arming()
        self._journal(Note(self._rig.acquired, command.text if isinstance(command, messages.AddNote) else done))
        return done

    def _carry_out(self, command: messages.Command | LoadedModel) -> str:
        match command:
            case messages.Zero():
                self._zero()
                return "0 V is latched, with all pulses off, until `poreloop ctl resume`."
            case messages.Resume(mv=mv):
                self.gate.resume(mv)
                self._outputs.load_pulse()
                self._dismiss(*_LATCHING)
                return (
                    f"Resumed at {self.gate.bias_mv:g} mV, disarmed." if self._rig.adjustable else "Resumed, disarmed."
                )
            case messages.Bias(mv=mv):
                self.gate.set_bias(mv)
                self.runner.end_interruption(at_the_bias=True)
                self._outputs.load_pulse()
                self._dismiss("model-bias")
                return f"The bias is {mv:g} mV."
            case messages.Offset(mv=mv):
                self.gate.set_offset(mv)
                self.runner.end_interruption()
                self._outputs.load_pulse()
                self._watch.forget()
                return f"{mv:+g} mV is added to every voltage."
            case messages.Eject():
                return self._eject()
            case messages.Arm():
                return self._arm()
            case messages.Disarm():
                self._armed = False
                return "Disarmed."
            case messages.Program(name=name, parameters=parameters):
                return self._choose(name, parameters)
            case messages.Set(values=values):
                return self._set(values, f"Set {', '.join(f'{key} = {value}' for key, value in values.items())}.")
            case messages.Keep(labels=labels):
                return self._set({"keep": labels}, f"Keeping {', '.join(labels) or 'nothing'}.")
            case LoadedModel():
                return self._change_model(command)
            case messages.Gain(mv_per_pa=mv_per_pa):
                if not 1e-6 <= mv_per_pa <= 1e6:
                    raise PoreloopError(f"A gain of {mv_per_pa:g} mV/pA is refused: it must be from 1e-6 to 1e6.")
                self._rig.set_gain(mv_per_pa)
                self._dismiss("gain")
                return f"The gain is {mv_per_pa:g} mV/pA."
        return "Noted."

    def _eject(self) -> str:
        if reason := "this is a dry run" if self.selection.dry_run else self.gate.hindrance():
            raise PoreloopError(f"No pulse: {reason}.")
        capture = self.engine.in_pore
        self.runner.end_interruption()
        self._outputs.pulse("manual", capture)
        if not self._withheld:
            self.runner.interrupt("eject", lambda pore: pore._see_it_open(capture))
        return "A pulse was played."

    def _arm(self) -> str:
        if self.selection.dry_run:
            raise PoreloopError(f"A dry run cannot be armed. {MAKE_IT_REAL}")
        if self._rig.objection:
            raise PoreloopError(self._rig.objection)
        self.gate.check_unlatched()
        if self._rig.adjustable and (standing := self._alarms.get("gain")):  # a recording takes no gain
            raise PoreloopError(standing.text)
        self._armed = True
        self._alarms.clear()
        self._caretaker.start_afresh()
        if not self._withheld and not self.runner.main:
            self.runner.restart()
        return "Armed."

    def _choose(self, name: str, values: Mapping[str, Any]) -> str:
        if name.lower() == "none":
            return self.selection.stop()
        program = self.selection.choose(name, values)
        self._dismiss("program")
        self._update_arming()
        idle = self._withheld and not program.measurement
        return f"{program.name} has started{f', with no output ({self._withheld})' if idle else ''}."

    def _set(self, values: Mapping[str, Any], done: str) -> str:
        was_dry = self.selection.dry_run
        remark = self.selection.set(values)
        if self.selection.dry_run != was_dry:
            self._armed = False
        return done + remark

    def _change_model(self, model: LoadedModel) -> str:
        self.selection.change_model(model.classifier, model.keep)
        self._model = model
        self._dismiss("classifier", "model-bias")
        keeping = "" if model.keep is None else f" Keeping {', '.join(model.keep) or 'nothing'}."
        return f"The model is {model.path} (SHA-256 {model.sha256}).{keeping}"

    def _set_scheduled_bias(self, mv: float) -> None:
        if not self.gate.zeroed:
            self.gate.set_bias(mv, apply=self.gate.output_mv == self.gate.bias_mv and not self.runner.measuring)
            self._outputs.load_pulse()

    def _zero(self) -> None:
        self._armed = False
        self.gate.zero()

    def _update_arming(self) -> None:
        """Work out why programs' outputs are not carried out, if they are not."""
        by_default = self.selection.chosen is not None and not self._rig.hardware
        if self.gate.zeroed:
            self._withheld = "0 V is latched"
        elif self.selection.dry_run:
            self._withheld = "dry run"
        elif "gain" in self._alarms or not (by_default if self._armed is None else self._armed):
            self._withheld = "disarmed"
        else:
            self._withheld = None
        self.runner.withhold(self._withheld)

    # The signal

    def _backlog(self) -> int:
        return int(min(self._rig.acquired - self.engine.position, self._longest_read, self._left))

    def _next_count(self) -> int:
        """As many blocks as cannot hold a reason to act, since most of the loop's cost is in waking up.

        A read ends early where a decision or a timeout falls due, which would otherwise wait for the rest of it.
        """
        position, block = self.engine.position, self._block
        most = min(self.runner.next_deadline() - position, self._left)
        clear = self.runner.horizon() - position
        if self._rig.paced:
            count = max(block, int(min(clear - block, self._longest_idle_read)) // block * block)
            return max(self._backlog(), int(min(self.engine.samples_to_decision(count), most)))
        return int(min(max(1, math.ceil(min(clear, self._longest_read) / block)) * block, most))

    def _take(self, count: int) -> bool:
        """Read and work through that many samples, and say whether all of them came."""
        block = self._rig.read(count)
        self._raw.append(block.raw)
        pa = block.pa
        self._left -= len(pa)
        self._observer.history.append(pa)
        for mark in block.marks:  # each is journalled where it falls, among the engine's entries
            before = max(mark.sample - self.engine.position, 0)
            self._feed(pa[:before])
            pa = pa[before:]
            self._feed(pa[:0], [self._follow(mark)])
        self._feed(pa)
        self.runner.advance()
        if self.engine.position >= self._next_watch:
            self._keep_watch()
        return len(block.raw) == count

    def _feed(self, pa: Samples, marks: Sequence[Mark] = ()) -> None:
        for entry in self.engine.feed(pa, marks):
            if type(entry) is Alarm and entry.code == "model-bias" and self._bias_suits_the_model():
                continue  # the molecule came while a program held another voltage
            self._journal(entry)
            self._observer.take(entry)

    def _bias_suits_the_model(self) -> bool:
        trained_mv = self.engine.classifier and self.engine.classifier.conditions_.bias_mv
        return bool(trained_mv and self._rig.adjustable and same_bias(self.gate.bias_mv or 0.0, trained_mv))

    def _follow(self, mark: Mark) -> Mark:
        """Journal one of the rig's marks and take account of it. Voltages are recorded without the offset."""
        if isinstance(mark, VoltageChange) and mark.mv is not None and self._rig.adjustable:
            mark = replace(mark, mv=self.gate.without_offset(mark.mv))
        self._journal(mark)
        match mark:
            case Gap(lost=lost) if lost:
                self._left -= lost
                self._observer.lost += lost
                self.runner.lose(lost)
                text = f"{self._observer.lost:,} samples have been lost, the latest to: {mark.cause or 'unknown'}."
                self._journal(Alarm(mark.sample, "gap", text))
            case VoltageChange(pulse=False) if mark.mv != self._seen_mv:
                self._seen_mv = mark.mv
                self._watch.forget()
                if not self._rig.adjustable:
                    self.gate.bias_mv = self.gate.output_mv = mark.mv
            case GainChange():
                self._observer.rails_pa = mark.scaling.rails_pa
                self._watch.forget()
        return mark

    def _keep_watch(self) -> None:
        position, gate, outputs = self.engine.position, self.gate, self._outputs
        self._next_watch = position + round(WATCH_EVERY_S * self._rate_hz)
        for entry in self._watch.look(biased=gate.output_mv != 0 and not gate.zeroed):
            self._journal(entry)
        if self._rig.hardware:
            expected_mv = gate.voltage_at(position) + gate.offset_mv if gate.output_mv else 0.0
            measured_mv = None if position <= gate.pulse_stop else self._rig.measured_mv
            for alarm in self._watch.compare_voltage(expected_mv, measured_mv):
                self._journal(alarm)
        backlog = self._rig.acquired - position
        if backlog <= outputs.small_backlog:
            outputs.behind_since = None
        late_s = max(backlog, position - (outputs.behind_since or position)) / self._rate_hz
        if late_s > _LATE_S:
            text = (
                "The loop has fallen behind the signal, and withholds pulses until it has caught up. "
                "Try a longer block or, with very many events, no model."
            )
            self._journal(Alarm(position, "late", text))
        at_fault = any(code in self._alarms for code in _LATCHING)
        self._caretaker.look(armed=not self._withheld, resting=not at_fault and gate.bias_mv == 0)
        if self._alarms:
            over = {"late": late_s < _LATE_S / 10, "stuck": not outputs.stuck, "no-pore": not self._watch.waiting}
            self._dismiss(*(code for code in over if over[code]))

    def _dismiss(self, *codes: str) -> None:
        for code in codes:
            self._alarms.pop(code, None)

    def _journal(self, entry: JournalEntry) -> None:
        if type(entry) is Alarm:
            standing = self._alarms.get(entry.code)
            self._alarms[entry.code] = entry
            if entry.code in _LATCHING:
                self._zero()
            if entry.disarm and entry.code != "gain":  # that one holds the loop back for as long as it stands
                self._armed = False
            self._update_arming()
            if standing and standing.text == entry.text:
                return
        self._entries.append(entry)
