import functools
import math
import shutil
import tempfile
import time
from pathlib import Path

import pytest
from daemon.in_process import Bench
from engine.toys import DepthClassifier
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule
from standin.card import I_CLAMP, V_CLAMP, StandInCard

from poreloop.daemon.gate import Gate, Limits
from poreloop.daemon.settings import BiasStep
from poreloop.drivers.rig import Pulse, RigFault
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import SimSettings
from poreloop.engine.policy import Rules
from poreloop.errors import PoreloopError
from poreloop.units import Seconds
from poreloop.wire import messages


@pytest.fixture
def rig():
    rig = open_rig(SimSettings(), paced=False, seed=1)
    rig.start()
    return rig


@pytest.mark.parametrize(("membrane", "cap_mv"), [("bilayer", 200), ("sin", 500)])
def test_the_cap_itself_passes_and_anything_past_it_sends_nothing(rig, membrane, cap_mv):
    gate = Gate(rig, Limits(membrane))
    gate.set_bias(-cap_mv)
    rig.read(10)
    for mv in (math.nextafter(cap_mv, math.inf), -cap_mv - 0.001, math.nan, math.inf):
        with pytest.raises(PoreloopError, match="refused"):
            gate.set_bias(mv)
        with pytest.raises(PoreloopError, match="refused"):
            gate.eject(Pulse(mv, 0.005))
    for duration_s in (0, -1, 0.1001, math.nan):
        with pytest.raises(PoreloopError, match="refused"):
            gate.eject(Pulse(100, duration_s))
    assert (list(rig.read(1000).marks), gate.bias_mv) == ([], -cap_mv)


def test_zero_cuts_a_pulse_short_for_good(rig):
    gate = Gate(rig, Limits())
    gate.set_bias(120)
    gate.eject(Pulse(-120, 0.05))
    rig.read(100)
    gate.zero()
    assert [(mark.sample, mark.mv) for mark in rig.read(50_000).marks] == [(100, 0)]


CAP_MV, LONGEST_PULSE_S = 150.0, 0.02
_ANY_MV = st.floats() | st.floats(-160, 160)


def running(step):
    """Skip a step once the run has ended. That hangs on real time, so it must not sway what hypothesis draws."""
    return functools.wraps(step)(lambda self, *given, **named: None if self.faulted else step(self, *given, **named))


class OutputIsSafe(RuleBasedStateMachine):
    """The whole loop on the stand-in card, judged by the card's own record of its output."""

    @initialize(stubborn=st.booleans(), throws=st.booleans(), scheduled_mv=st.sampled_from([-150, 0, 90]))
    def start(self, stubborn, throws, scheduled_mv):
        self.patch = pytest.MonkeyPatch()
        self.folder = tempfile.mkdtemp()
        pore = SimSettings(capture_rate_hz=100, stubborn_share=float(stubborn), stubborn_factor=1e3)
        self.card = StandInCard.create(Path(self.folder, "card"), pore=pore, product="PCIe-6363").install(self.patch)
        self.bench = Bench(
            DepthClassifier((0.002,), on_weigh=(lambda: 1 / 0) if throws else None),
            rig=open_rig(self.card.settings("mode_telegraph")),
            armed=True,
            rules=Rules(keep=(), hold=Seconds(0.005)),
            limits=Limits(cap_mv=CAP_MV, max_pulse=Seconds(LONGEST_PULSE_S)),
            schedule=(BiasStep(Seconds(0.2), scheduled_mv),),
        )
        self.confirmed_mv, self.scheduled_mv, self.latched, self.faulted = 120.0, scheduled_mv, False, False

    def _obey(self, command):
        try:
            self.bench.loop.obey(command)
        except RigFault:
            self._end()
        except PoreloopError:
            return False
        return not self.faulted

    def _end(self):
        self.faulted = True
        self.bench.rig.close()

    @rule(seconds=st.sampled_from([0.001, 0.004, 0.03, 0.08]))
    @running
    def run(self, seconds):
        try:
            self.bench.play(seconds)
        except RigFault:
            return self._end()
        state = self.bench.state
        if state.zeroed:
            self.confirmed_mv, self.latched = 0.0, True
        elif state.bias_mv == self.scheduled_mv and not self.latched:
            self.confirmed_mv = self.scheduled_mv

    @rule(mv=_ANY_MV)
    @running
    def bias(self, mv):
        if self._obey(messages.Bias(mv)):
            assert not self.latched
            self.confirmed_mv = mv

    @rule(mv=_ANY_MV)
    @running
    def resume(self, mv):
        if self._obey(messages.Resume(mv)):
            self.confirmed_mv, self.latched = mv, False

    @rule()
    @running
    def zero(self):
        assert self._obey(messages.Zero())
        self.confirmed_mv, self.latched = 0.0, True

    @rule(command=st.sampled_from([messages.Eject(), messages.Arm(), messages.Disarm(), messages.Keep(["deep"])]))
    @running
    def command(self, command):
        self._obey(command)

    @rule(mv_per_pa=st.floats() | st.sampled_from([1.0, 10.0]))
    @running
    def gain(self, mv_per_pa):
        self._obey(messages.Gain(mv_per_pa))

    @rule(mode_v=st.sampled_from([V_CLAMP, I_CLAMP]))
    @running
    def turn_the_mode_knob(self, mode_v):
        self.card.panel.mode_v = mode_v

    @rule(fault=st.sampled_from(["overflow", "underflow"]))
    @running
    def inject(self, fault):
        setattr(self.card.panel, fault, True)
        if fault == "underflow":  # the card stops in mid-pulse, which only a running loop can notice and mend
            self._obey(messages.Eject())
            self.card.panel.underflow = False
            time.sleep(LONGEST_PULSE_S + 0.002)
            self.run(0.001)

    @rule()
    @running
    def stop(self):
        self._end()

    @invariant()
    def never_past_the_cap(self):
        assert max(abs(mv) for _, mv in self.card.history()) <= CAP_MV + 1e-6

    @invariant()
    def at_the_confirmed_bias_outside_a_pulse(self):
        expected = pytest.approx(0.0 if self.faulted else self.confirmed_mv, abs=0.01)
        if self.card.output_mv != expected and not (self.latched or self.faulted):
            time.sleep(LONGEST_PULSE_S + 0.002)  # with the loop standing still: the card ends a pulse by itself
        assert self.card.output_mv == expected

    def teardown(self):
        if hasattr(self, "bench"):
            self.bench.rig.close()
            self.card.library.bench.close()
            self.patch.undo()
            shutil.rmtree(self.folder, ignore_errors=True)  # Windows keeps the mapped panel


TestOutputIsSafe = OutputIsSafe.TestCase
TestOutputIsSafe.settings = settings(max_examples=30, stateful_step_count=20)
