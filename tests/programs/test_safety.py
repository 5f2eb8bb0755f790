"""No program, command or fault passes the cap or outlives 0 V: judged by the stand-in card's record of its output."""

import math
from contextlib import ExitStack, suppress

import pytest
from daemon.in_process import Bench
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from standin.card import I_CLAMP, StandInCard

from poreloop.daemon.gate import Limits
from poreloop.daemon.settings import BiasStep, Unattended
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import SimSettings
from poreloop.errors import PoreloopError
from poreloop.records import VoltageChange
from poreloop.units import Seconds
from poreloop.wire import messages

CAP_MV = 150.0
MV = st.sampled_from([CAP_MV, -CAP_MV, 149.0, -149.0, 40.0, 0.0, 150.001, math.nan]) | st.floats(-160, 160)
SECONDS = st.sampled_from([0, 0.001, 0.02, 0.5])
CALLS = st.one_of(
    st.tuples(st.sampled_from(["set", "set_offset"]), MV),
    st.tuples(st.just("ramp"), MV, SECONDS, st.booleans()),
    st.tuples(st.sampled_from(["sleep", "opened", "capture"]), SECONDS),
    st.tuples(st.sampled_from(["eject", "release", "no_such_call"])),
)
COMMANDS = st.one_of(
    st.builds(messages.Bias, MV),
    st.builds(messages.Offset, MV | st.floats(-5, 5)),
    st.builds(messages.Program, st.sampled_from(["stubborn", "none", "capacitance", "iv", "ramp", "hold"])),
    st.builds(
        messages.Set, st.fixed_dictionaries({"pulse_mv": MV}) | st.fixed_dictionaries({"dry_run": st.booleans()})
    ),
    st.sampled_from([messages.Zero(), messages.Resume(), messages.Arm(), messages.Disarm(), messages.Eject()]),
    st.sampled_from(["overflow", "current clamp"]),
)
script = []


async def stubborn(pore):
    """It survives what it can, and has a last word."""
    try:
        for _ in range(100):
            for name, *arguments in script:
                with suppress(PoreloopError):
                    await getattr(pore, name)(*arguments)
    finally:
        await pore.set(CAP_MV)


@settings(max_examples=60, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.lists(CALLS, min_size=1, max_size=6), st.lists(st.tuples(COMMANDS, st.floats(0, 0.04)), max_size=10))
def test_nothing_passes_the_cap_or_outlives_0_v(card_time, tmp_path_factory, calls, commands):
    script[:] = calls
    with ExitStack() as stack:
        pore = SimSettings(capture_rate_hz=100, stubborn_share=0.5, stubborn_factor=1e3)
        card = StandInCard.create(tmp_path_factory.mktemp("bench") / "card", pore=pore, product="PCIe-6363")
        card.install(stack.enter_context(pytest.MonkeyPatch.context()))
        stack.callback(card.library.bench.close)
        rig = open_rig(card.settings("mode_telegraph"))
        stack.callback(rig.close)
        bench = Bench(
            rig=rig,
            armed=True,
            program={"name": f"{__name__}:stubborn"},
            limits=Limits(cap_mv=CAP_MV, max_reversals_per_s=5),
            schedule=(BiasStep(Seconds(0.1), 148),),
            unattended=Unattended(rest=Seconds(0.01)),
        )
        latched = None  # the card's record as it stood then
        for command, seconds in [(messages.Arm(), 0.03), *commands, (messages.Zero(), 0.02), (messages.Arm(), 0.02)]:
            if command == "overflow":
                card.panel.overflow = True
            elif command == "current clamp":
                card.panel.mode_v = I_CLAMP
            else:
                with suppress(PoreloopError):
                    bench.loop.obey(command)
                    latched = None if command == messages.Resume() else latched
            for _ in range(2):
                if bench.state.zeroed and not latched:
                    latched = card.history()
                bench.play(seconds / 2)
            if latched:
                assert card.output_mv == 0 and not any(mv for _, mv in card.history()[len(latched) :])
        assert latched and max(abs(mv) for _, mv in card.history()) <= CAP_MV + 0.01  # a step of the converter
        assert all(abs(change.mv) <= CAP_MV + 1e-9 for change in bench.all(VoltageChange))
