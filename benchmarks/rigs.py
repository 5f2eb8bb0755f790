"""What each rig costs, in processor time, beside the least that its job could cost."""

import os
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

import numpy as np

from poreloop.drivers.replay.rig import ReplayRig
from poreloop.drivers.rig import Pulse
from poreloop.drivers.rigs import open_rig
from poreloop.drivers.settings import SimSettings
from poreloop.drivers.sim import simulate

RATE_HZ = 250_000
SECONDS = 20


def cost_s(prepare, block, seconds=SECONDS):
    """Of one read, at best of three. `prepare` returns the function that reads a block."""
    reads = round(seconds * RATE_HZ / block)
    costs_s = []
    for _ in range(3):
        read = prepare()
        began_s = time.process_time()
        for _ in range(reads):
            read(block)
        costs_s.append((time.process_time() - began_s) / reads)
    return min(costs_s)


def row(name, block, own_s, beside, beside_s):
    print(
        f"| {name} | {block / RATE_HZ * 1000:g} ms | {own_s * 1e6:,.0f} | {block / RATE_HZ / own_s:,.0f}× "
        f"| {beside} | {own_s / beside_s:.1f}× |"
    )


def simulator():
    rig = open_rig(SimSettings(), paced=False, seed=1)
    rig.set_bias(120.0)
    return rig.read


def noise():
    return partial(np.random.default_rng(1).standard_normal, dtype=np.float32)


def file(recording):
    position = 0

    def read(count):
        nonlocal position
        position += count
        return recording.block(position - count, position)

    return read


def replay(recording, eject_every=None):
    rig = ReplayRig(recording, paced=False)
    rig.load_pulse(Pulse(-120.0, 0.005))

    def read(count):
        if eject_every and rig.acquired % eject_every == 0:
            rig.eject()
        return rig.read(count)

    return read


def card_rows(folder):
    """The stand-in's own work is in both columns. Samples are let pile up, so that no read sleeps."""
    import nidaqmx
    from nidaqmx.constants import AcquisitionType
    from nidaqmx.stream_readers import AnalogUnscaledReader

    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from standin.card import StandInCard
    from standin.library import plug_in

    os.environ["PORELOOP_HOME"] = str(folder)
    card = StandInCard.create(folder / "card")
    plug_in(card.folder)
    with nidaqmx.Task() as task:
        task.ai_channels.add_ai_voltage_chan("Dev1/ai0", min_val=-10, max_val=10)
        task.timing.cfg_samp_clk_timing(RATE_HZ, sample_mode=AcquisitionType.CONTINUOUS)
        task.in_stream.input_buf_size = 60 * RATE_HZ
        task.start()
        time.sleep(6)
        read = partial(AnalogUnscaledReader(task.in_stream).read_int16, np.empty((1, 250), np.int16))
        bare_s = cost_s(lambda: read, 250, seconds=2)
    with closing(open_rig(card.settings())) as rig:
        rig.start()
        time.sleep(6)
        row("NI rig, on the stand-in", 250, cost_s(lambda: rig.read, 250, seconds=2), "a bare `read_int16`", bare_s)


def main():
    print("| rig | read | µs a read | speed ÷ real time | beside | cost ÷ that |\n|---|---|---|---|---|---|")
    for block in (250, 25_000):
        row("simulator", block, cost_s(simulator, block), "drawing white noise", cost_s(noise, block))
    recording, _ = simulate(SimSettings(), 2 * SECONDS, seed=1, hold_s=0.3)
    for block in (250, 25_000):
        file_s = cost_s(partial(file, recording), block)
        row("replay", block, cost_s(partial(replay, recording), block), "reading the recording", file_s)
    ejecting_s = cost_s(partial(replay, recording, RATE_HZ // 2), 25_000)
    row("replay, 2 ejections a second", 25_000, ejecting_s, "reading the recording", file_s)
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        card_rows(Path(folder))


if __name__ == "__main__":
    main()
