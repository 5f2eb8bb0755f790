"""What is wired to the stand-in's inputs: an Axopatch 200B on the simulated pore, or the card's own output."""

import math
from collections import deque

import numpy as np
from msgspec.structs import replace
from standin.card import WIRING, add_steps

# From the Axopatch 200B's manual, and on purpose not from poreloop's own table.
_GAIN_V = {0.05: 0.5, 0.1: 1, 0.2: 1.5, 0.5: 2, 1: 2.5, 2: 3, 5: 3.5, 10: 4, 20: 4.5, 50: 5, 100: 5.5, 200: 6, 500: 6.5}
_RESET_S = 50e-6


class Bench:
    def __init__(self, card):
        self.card = card
        self.pore = None
        self._file = card.output_file.open("rb", buffering=0)
        self._steps = deque()  # of the output, that the signal has not come to yet
        self._output = ([0, 1], [0.0, 0.0])  # the samples and volts at both ends of its latest change
        self._rate_hz = None
        self._next_s = 0.0  # when the next sample's period begins

    def close(self):
        self._file.close()

    def prepare(self, rate_hz):
        from poreloop.drivers.sim.pore import Pore

        if rate_hz != self._rate_hz:
            spec = self.card.spec
            self.pore = Pore(
                replace(spec.pore, rate_hz=rate_hz), spec.seed, bias_mv=self._output[1][1] * spec.command_mv_per_v
            )
            self._output = ([0, 1], [self._output[1][1]] * 2)
            self._rate_hz, self._next_s = rate_hz, None

    def begin(self, now_s):
        """The converter starts. The pore has lived on since the last sample, under the voltages that there were."""
        add_steps(self._steps, self._file.read())
        while self._steps and self._steps[0][0] <= now_s:
            at_s, volts, ramp_s = self._steps.popleft()
            self._skip_to(at_s)
            self._apply(volts, ramp_s)
        self._skip_to(now_s)
        self._next_s = now_s

    def convert(self, channels, count):
        """Volts on each of these inputs for the next `count` samples."""
        if written := self._file.read(24 << 12):
            add_steps(self._steps, written)
        first = self.pore.position
        output_v, pa, done = np.empty(count, np.float32), np.empty(count, np.float32), 0
        while True:
            step_at = math.ceil((self._steps[0][0] - self._next_s) * self._rate_hz) if self._steps else count
            until = min(max(step_at, done), count)
            output_v[done:until] = np.interp(np.arange(first + done, first + until), *self._output)
            pa[done:until] = self.pore.current(until - done)
            if (done := until) == count:
                break
            self._apply(*self._steps.popleft()[1:])
        self._next_s += count / self._rate_hz

        spec, resetting = self.card.spec, 0
        if spec.reset_every:
            resetting = (
                np.arange(first, first + count) % spec.reset_every >= spec.reset_every - _RESET_S * self._rate_hz
            )
            pa[resetting] *= 0.3
        streams = {
            WIRING["current_channel"]: lambda: output_v if spec.loopback else pa * self._volts_per_pa(),
            WIRING["voltage_channel"]: lambda: output_v * (spec.command_mv_per_v / 100),
            WIRING["reset_channel"]: lambda: 5.0 * resetting,
        }
        return [streams[channel]() if channel in streams else self.telegraph_v(channel) for channel in channels]

    def telegraph_v(self, channel):
        panel, spec = self.card.panel, self.card.spec
        if panel.amplifier_off or spec.loopback:
            return 0.0
        turned = self.pore.gain_mv_per_pa / spec.pore.gain_mv_per_pa if self.pore else 1.0
        telegraphs = {
            WIRING["gain_telegraph"]: _GAIN_V[round(panel.gain_mv_per_pa * turned, 2)],
            WIRING["filter_telegraph"]: panel.filter_v,
            WIRING["mode_telegraph"]: panel.mode_v,
        }
        return telegraphs.get(channel, 0.0) + 0.03

    def _volts_per_pa(self):
        return 0.0 if self.card.panel.amplifier_off else self.card.panel.gain_mv_per_pa / 1000

    def _apply(self, volts, ramp_s):
        now, samples = self.pore.position, round(ramp_s * self._rate_hz)
        self._output = ([now, now + max(samples, 1)], [np.interp(now, *self._output) if samples else volts, volts])
        self.pore.set_voltage(volts * self.card.spec.command_mv_per_v, samples)

    def _skip_to(self, at_s):
        if self._next_s is not None and at_s > self._next_s:
            self.pore.skip(round((at_s - self._next_s) * self._rate_hz))
            self._next_s = at_s
        else:
            self.pore.skip(0)
