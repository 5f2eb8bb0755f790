"""A run's state and readings, at a glance."""

from poreloop.gui.live.connection import Connection
from poreloop.gui.strip import Badge, Strip
from poreloop.gui.theme import CAUTION, DANGER, GOOD, MUTED
from poreloop.gui.wording import clock, duration, quantity, without_commands
from poreloop.wire.messages import Status

_WARN_LAG_MS = 50
_WARN_DISK_S = 1800
_READINGS = {
    "Pore": "Whether the pore is open, holds a molecule, or is not there",
    "Bias": "The holding voltage. In brackets is what the amplifier reports, or what a program holds just now",
    "Mean current": "Over the last 0.1 s, whatever is in the pore, and at any voltage",
    "Open current": "The current through the empty pore",
    "Conductance": "Of the open pore. At 0 mV it is the last that was measured",
    "Noise (rms)": "Of the open pore. At 0 mV, or with no pore, of the last 0.1 s",
    "Captures": "Molecules that have entered. Those with a ? came while a second pore was open, and may be false",
    "Ejected": "Molecules that were pulsed out as not wanted",
    "Released": "Kept molecules that were pulsed out after their hold",
}
_FOOTER = {
    "All pulses": "Ejections, releases, second tries, pulses by hand and pulses at clogs",
    "Lag": "How far the computer is behind the signal. A lag delays every ejection",
    "Samples lost": "Samples that the computer did not fetch in time",
    "Disk left": "For how long the disk can take this recording",
    "Run time": "Since the run began",
}
_PORE_WORDS = {"learning": "finding it", "absent": "no pore", "railed": "overload"}


class Readings(Strip):
    def __init__(self) -> None:
        super().__init__(_READINGS, _FOOTER)
        self.recording = Badge(150)
        self.row.insertWidget(1, self.recording)

    def refresh(self, connection: Connection, failure: str) -> None:
        """`failure` is why the run ended, if that is known."""
        status = connection.state.status
        self.recording.setVisible(status is not None and status.running)
        if status is None:
            self.badge.show_state("NO RUN", MUTED)
            return self.show_banner([f"{connection.error_text} Still looking.".strip()])
        for name, (text, warning) in zip(self.readings, _readings(status), strict=True):
            self.show_reading(name, text, warning=warning, current=connection.live)
        measured = "" if status.measured_mv is None else f" (reads {quantity(status.measured_mv, '', '.0f')})"
        if not measured and status.output_mv not in (None, status.bias_mv):
            measured = f" (now {quantity(status.output_mv, '', '.0f')})"
        self.retitle("Bias", f"Bias{measured}")
        if doubtful := len(connection.state.experiment.with_second_pore()):
            sure = max(status.summary.captures - doubtful, 0)
            self.show_reading("Captures", f"{sure:,} + {doubtful:,}?", current=connection.live)
        self._show_recording(status, connection.live)
        alarms = [
            f"{clock(alarm.sample / status.rate_hz)}  {without_commands(alarm.text)}"
            for alarm in reversed(status.alarms)
        ]
        if not status.running or failure:
            self.badge.show_state("ENDED", MUTED)
            saved = f"Its recordings are in {status.folder}." if status.recordings else "Nothing was recorded."
            self.show_banner(
                [" ".join(filter(None, ["The run has ended.", failure, saved])), *alarms],
                DANGER if failure else CAUTION,
            )
        elif not connection.live:
            self.badge.show_state("NO SIGNAL", DANGER)
            silence = f"No signal has come for {connection.silent_s:.0f} s, so these plots and readings are old."
            self.show_banner([f"{silence} {connection.error_text or 'Trying again.'}", *alarms], DANGER)
        else:
            self.badge.show_state(*_state(status))
            self.show_banner(alarms)

    def _show_recording(self, status: Status, live: bool) -> None:
        if status.recording:
            name = str(status.metadata.get("sample") or "no sample name").replace("\n", " ")
            name = self.recording.fontMetrics().elidedText(name, 1, 136)  # type: ignore[arg-type]
            self.recording.show_state(f"● RECORDING\n{name}", GOOD if live else MUTED, status.recording)
        else:
            self.recording.show_state("NOT RECORDING", CAUTION, "Nothing is saved until you press Record")


def _state(status: Status) -> tuple[str, str, str]:
    if status.zeroed:
        return "HELD AT 0 V", DANGER, "The output stays at 0 V until you press Resume"
    if status.dry_run:
        return "DRY RUN", CAUTION, "The program decides, but nothing is ejected"
    if status.armed:
        return "ARMED", GOOD, "The program may eject molecules and change the voltage"
    return "DISARMED", MUTED, "The bias is held, and the program changes nothing"


def _readings(status: Status) -> list[tuple[str, bool]]:
    summary = status.summary
    noise_pa = (
        status.rms_pa if status.pore in ("absent", "learning", "railed") or not status.output_mv else status.noise_pa
    )
    return [
        (_PORE_WORDS.get(status.pore, status.pore), status.pore in ("clogged", "railed") and not status.zeroed),
        (quantity(status.bias_mv, "mV", "g"), False),
        (quantity(status.mean_pa, "pA", ",.1f"), False),
        (quantity(status.open_pa, "pA", ",.1f"), False),
        (quantity(status.conductance_ns, "nS", ",.3f" if (status.conductance_ns or 0) < 10 else ",.1f"), False),
        (quantity(noise_pa, "pA", ",.2f"), False),
        *((f"{count:,}", False) for count in (summary.captures, summary.ejections, summary.releases, summary.pulses)),
        (quantity(status.backlog_ms, "ms", ",.0f"), status.backlog_ms > _WARN_LAG_MS),
        (f"{summary.samples_lost:,}", summary.samples_lost > 0),
        (duration(status.disk_left_s), status.disk_left_s is not None and status.disk_left_s < _WARN_DISK_S),
        (clock(summary.samples / status.rate_hz), False),
    ]
