"""The loop: read, detect, classify, act. It touches no disk, socket or window."""

import math
from collections import Counter, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from poreloop.daemon.alarms import WATCH_EVERY_S, PoreWatch
from poreloop.daemon.ejector import Ejector
from poreloop.daemon.gate import Gate
from poreloop.daemon.link import LoopState
from poreloop.daemon.schema import refuse
from poreloop.daemon.settings import Settings
from poreloop.drivers.rig import Rig
from poreloop.engine.engine import Engine
from poreloop.engine.policy import Rules
from poreloop.errors import PoreloopError
from poreloop.models.classifier import Classifier
from poreloop.records import Alarm, Decision, GainChange, Gap, JournalEntry, Mark, Note, Samples, VoltageChange
from poreloop.wire import messages

_LONGEST_READ_S = 0.1
_LONGEST_PACED_READ_S = 0.02  # so that a backlog that is dense with events leaves room for heartbeats and commands
_LATE_S = 0.5
_MOMENT_S = 0.001  # of unread signal that may stand when the loop acts, or one block if that is longer
_GLANCE_S = 0.0005  # more than this is read before acting; for less, a USB card would only keep the pulse waiting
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
        self._rig, self._settings, self._model, self._dry_run = rig, settings, model, dry_run
        self._rate_hz = rig.source.rate_hz
        self._raw: list[np.ndarray] = []
        self._entries: list[JournalEntry] = []
        self._alarms: dict[str, Alarm] = {}
        self._armed = settings.armed
        self._held_back: str | None = None
        self._lost = 0
        self._seen_mv = rig.source.bias_mv  # the bias at the last sample read
        self._open_samples: Counter[float | None] = Counter()  # by bias
        self._block = max(1, round(settings.block * self._rate_hz))
        self._moment = max(self._block, round(_MOMENT_S * self._rate_hz))
        self._glance = _GLANCE_S * self._rate_hz
        longest_s = _LONGEST_PACED_READ_S if rig.paced else _LONGEST_READ_S
        self._longest_read = max(1, round(longest_s / settings.block)) * self._block
        self._total = math.inf if duration_s is None else round(duration_s * self._rate_hz)
        self._schedule = deque(sorted(settings.schedule if rig.adjustable else (), key=lambda step: step.at))
        self._next_watch = 0
        self.engine = Engine(rig.source, settings.detector, model.classifier if model else None, settings.rules)
        self.gate = Gate(rig, settings.limits)
        refuse(replace(settings, limits=self.gate.limits).conflicts(), "past what the card's output can give")
        self._ejector = Ejector(rig, self.gate, self.engine, settings.ejection, self._say)
        self._watch = PoreWatch(self.engine.detector, self._rate_hz)

    def start(self) -> None:
        """Apply the bias. The rig has been started."""
        if self._rig.adjustable:
            self.gate.set_bias(self._settings.first_bias_mv or 0.0)
        self._ejector.reset()
        self._review()

    @property
    def done(self) -> bool:
        return self._rig.ended or self._left <= 0

    def step(self) -> None:
        """Take in a block, or some of the backlog, and act on it."""
        rig, ejector = self._rig, self._ejector
        flowing = self._take(self._next_count())  # two waits for a stalled card would pass for a hang
        about_to_act = flowing and ejector.wanted and not self._held_back
        if about_to_act and not self.done and (backlog := self._backlog()) > self._glance:
            # While the classifier worked, its molecule may have left and another come in.
            self._take(backlog)
        if self.engine.position >= self._next_watch:
            self._keep_watch()
        if (ejector.wanted or ejector.attempt) and rig.acquired - self.engine.position <= self._moment:
            if ejector.attempt:
                ejector.follow_up(self._held_back)
            if ejector.wanted:
                ejector.act(self._held_back)

    def finish(self, reason: str) -> None:
        for entry in self.engine.finish():
            self._say(entry)
        self._say(Note(self.engine.position, reason))

    def harvest(self) -> tuple[bytes, list[JournalEntry]]:
        """The samples and entries since the last call."""
        raw, entries = b"".join(np.ascontiguousarray(piece).data for piece in self._raw), self._entries
        self._raw, self._entries = [], []
        return raw, entries

    def state(self, backlog: int) -> LoopState:
        self._count_open_time()
        detector, classifier = self.engine.detector, self.engine.classifier
        return LoopState(
            armed=not self._held_back,
            zeroed=self.gate.zeroed,
            bias_mv=self.gate.bias_mv,
            cap_mv=self.gate.limits.highest_mv,
            measured_mv=self._rig.measured_mv,
            pore=detector.pore,
            open_pa=detector.open_pa,
            noise_pa=detector.noise_pa,
            open_samples=[pair for pair in self._open_samples.items() if pair[1]],
            backlog=backlog,
            model=self._model.path if self._model else None,
            model_hash=self._model.sha256 if self._model else None,
            classes=[str(name) for name in classifier.classes_] if classifier else [],
            rules=self.engine.rules,
            alarms=list(self._alarms.values()),
            dry_run=self._dry_run,
            resume_mv=self.gate.resume_mv,
            output_mv=self.gate.bias_mv,
        )

    def obey(self, command: messages.Command | LoadedModel) -> str:
        """Carry out a user's command and say what was done, or raise PoreloopError and change nothing."""
        done = self._carry_out(command)
        self._review()
        self._say(Note(self._rig.acquired, command.text if isinstance(command, messages.AddNote) else done))
        return done

    def _carry_out(self, command: messages.Command | LoadedModel) -> str:
        match command:
            case messages.Zero():
                self._zero()
                return "0 V is latched, with all pulses off, until `poreloop ctl resume`."
            case messages.Bias(mv=mv):
                self._set_bias(mv)
                self._dismiss("model-bias")
                return f"The bias is {mv:g} mV."
            case messages.Resume(mv=mv):
                self.gate.resume(mv)
                self._ejector.reset()
                self._dismiss(*_LATCHING)
                return (
                    f"Resumed at {self.gate.bias_mv:g} mV, disarmed." if self._rig.adjustable else "Resumed, disarmed."
                )
            case messages.Program() | messages.Set() | messages.Offset():
                raise PoreloopError("This daemon runs no programs.")
            case messages.Eject():
                if self._dry_run:
                    raise PoreloopError("No pulse: this is a dry run.")
                self._ejector.pulse("manual", self.engine.in_pore)
                return "A pulse was played."
            case messages.Arm():
                return self._arm()
            case messages.Disarm():
                self._armed = False
                return "Disarmed."
            case messages.Keep(labels=labels):
                self.engine.configure(self.engine.classifier, replace(self.engine.rules or Rules(), keep=tuple(labels)))
                return f"Keeping {', '.join(labels) or 'nothing'}."
            case LoadedModel():
                return self._change_model(command)
            case messages.Gain(mv_per_pa=mv_per_pa):
                if not 1e-6 <= mv_per_pa <= 1e6:
                    raise PoreloopError(f"A gain of {mv_per_pa:g} mV/pA is refused: it must be from 1e-6 to 1e6.")
                self._rig.set_gain(mv_per_pa)
                self._dismiss("gain")
                return f"The gain is {mv_per_pa:g} mV/pA."
        return "Noted."

    def _change_model(self, model: LoadedModel) -> str:
        rules, done = self.engine.rules, f"The model is {model.path} (SHA-256 {model.sha256})."
        if model.keep is not None:
            rules = rules or Rules()
            holds = {label: hold for label, hold in rules.hold_by_label.items() if label in model.classifier.classes_}
            rules = replace(rules, keep=tuple(model.keep), hold_by_label=holds)
            done += f" Keeping {', '.join(model.keep) or 'nothing'}."
        try:
            self.engine.configure(model.classifier, rules)
        except PoreloopError as error:
            raise PoreloopError(f"{error} Name those to keep with `ctl model FILE --keep LABEL`.") from None
        self._model = model
        self._dismiss("classifier", "model-bias")
        return done

    def _arm(self) -> str:
        if self._dry_run:
            raise PoreloopError("A dry run cannot be armed.")
        if self._rig.objection:
            raise PoreloopError(self._rig.objection)
        self.gate.check_unlatched()
        if self._rig.adjustable and (standing := self._alarms.get("gain")):  # a recording takes no gain
            raise PoreloopError(standing.text)
        self._armed = True
        self._alarms.clear()
        self._ejector.reset()
        return "Armed."

    def _set_bias(self, mv: float) -> None:
        self.gate.set_bias(mv)
        self._ejector.reset()

    def _zero(self) -> None:
        self._armed = False
        self.gate.zero()
        self._ejector.reset()

    def _review(self) -> None:
        """Work out why the loop may not pulse by itself, if it may not."""
        by_default = self.engine.rules is not None and not self._rig.hardware
        if self._dry_run:
            self._held_back = "dry run"
        elif self.gate.zeroed:
            self._held_back = "0 V is latched"
        elif "gain" in self._alarms or not (by_default if self._armed is None else self._armed):
            self._held_back = "disarmed"
        else:
            self._held_back = None

    @property
    def _left(self) -> float:
        return self._total - self._lost - self.engine.position

    def _backlog(self) -> int:
        return int(min(self._rig.acquired - self.engine.position, self._longest_read, self._left))

    def _next_count(self) -> int:
        if self._rig.paced:
            # A block ends early where a decision falls due, which would otherwise wait for the rest of it.
            return max(self._backlog(), int(min(self.engine.samples_to_decision(self._block), self._left)))
        # Unpaced, as many blocks are read at once as cannot hold a reason to act.
        clear: float = self._longest_read
        if not self._held_back:
            busy = self._ejector.wanted or self._ejector.attempt
            clear = 1 if busy else min(clear, self.engine.horizon - self.engine.position)
        if self._schedule:
            clear = min(clear, self._schedule[0].at * self._rate_hz - self._lost - self.engine.position)
        return int(min(max(1, math.ceil(clear / self._block)) * self._block, self._left))

    def _take(self, count: int) -> bool:
        """Read and work through that many samples, and say whether all of them came."""
        block = self._rig.read(count)
        self._raw.append(block.raw)
        pa = block.pa
        for mark in block.marks:  # each is heeded where it falls, so that open time counts toward the right bias
            before = max(mark.sample - self.engine.position, 0)
            self._feed(pa[:before])
            pa = pa[before:]
            self._heed(mark)
            self._feed(pa[:0], [mark])
        self._feed(pa)
        while self._schedule and self.engine.position + self._lost >= self._schedule[0].at * self._rate_hz:
            step = self._schedule.popleft()
            if not self.gate.zeroed:
                self._set_bias(step.bias_mv)
        return len(block.raw) == count

    def _feed(self, pa: Samples, marks: Sequence[Mark] = ()) -> None:
        for entry in self.engine.feed(pa, marks):
            self._say(entry)
            if isinstance(entry, Decision):
                self._ejector.hear(entry, self._held_back)

    def _count_open_time(self) -> None:
        self._open_samples[self._seen_mv] += self.engine.detector.open_samples - self._open_samples.total()

    def _heed(self, mark: Mark) -> None:
        self._say(mark)
        match mark:
            case Gap(lost=lost) if lost:
                self._lost += lost
                text = f"{self._lost:,} samples have been lost, the latest to: {mark.cause or 'unknown'}."
                self._say(Alarm(mark.sample, "gap", text))
            case VoltageChange(pulse=False) if mark.mv != self._seen_mv:
                self._count_open_time()
                self._seen_mv = mark.mv
                self._watch.forget()
                if not self._rig.adjustable:
                    self.gate.bias_mv = mark.mv
            case GainChange():
                self._watch.forget()

    def _keep_watch(self) -> None:
        position = self.engine.position
        self._next_watch = position + round(WATCH_EVERY_S * self._rate_hz)
        for entry in self._watch.look(biased=self.gate.bias_mv != 0 and not self.gate.zeroed):
            self._say(entry)
        if self._rig.hardware:
            pulsing = position <= self.gate.pulse_stop
            for alarm in self._watch.compare_voltage(self.gate.bias_mv, None if pulsing else self._rig.measured_mv):
                self._say(alarm)
        late_s = (self._rig.acquired - position) / self._rate_hz
        if late_s > _LATE_S:
            text = "The loop has fallen behind the signal. Try a longer block or, with very many events, no model."
            self._say(Alarm(position, "late", text))
        elif late_s <= self._moment / self._rate_hz:
            self._ejector.clear_clog(self._held_back)
        if self._alarms:
            over = {"late": late_s < _LATE_S / 10, "stuck": not self._ejector.stuck, "no-pore": not self._watch.waiting}
            self._dismiss(*(code for code in over if over[code]))

    def _dismiss(self, *codes: str) -> None:
        for code in codes:
            self._alarms.pop(code, None)

    def _say(self, entry: JournalEntry) -> None:
        if isinstance(entry, Alarm):
            standing = self._alarms.get(entry.code)
            self._alarms[entry.code] = entry
            if entry.code in _LATCHING:
                self._zero()
            if entry.disarm and entry.code != "gain":  # that one holds the loop back for as long as it stands
                self._armed = False
            self._review()
            if standing and standing.text == entry.text:
                return
        self._entries.append(entry)
