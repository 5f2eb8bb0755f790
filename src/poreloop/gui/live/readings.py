"""A run's health at a glance."""

from poreloop.gui.live.connection import Connection
from poreloop.gui.strip import Strip
from poreloop.gui.theme import CAUTION, DANGER, GOOD, MUTED
from poreloop.gui.wording import clock, duration, quantity
from poreloop.wire.messages import Status

RIGS = {"sim": "simulated", "replay": "replay", "ni": "NI-DAQmx"}
_WARN_BACKLOG_MS = 50
_WARN_DISK_S = 1800
_NAMES = (
    "Pore",
    "Bias",
    "Open current",
    "Noise (rms)",
    "Captures",
    "Ejections",
    "Backlog",
    "Samples lost",
    "Disk left",
    "Run time",
)


class Readings(Strip):
    def __init__(self) -> None:
        super().__init__(_NAMES)

    def refresh(self, connection: Connection) -> None:
        status = connection.state.status
        if status is None:
            self.show_state("NO DAEMON", MUTED)
            return self.show_banner(
                [f"{connection.error_text} Still looking." if connection.error_text else "Looking for a daemon."]
            )
        for name, (text, warning) in zip(self.readings, _readings(status), strict=True):
            self.show_reading(name, text, warning=warning, current=connection.live)
        measured = "" if status.measured_mv is None else f" (reads {quantity(status.measured_mv, '', '.0f')})"
        self.retitle("Bias", f"Bias{measured}")
        alarms = [f"{clock(alarm.sample / status.rate_hz)}  {alarm.text}" for alarm in reversed(status.alarms)]
        if not status.running:
            self.show_state("ENDED", MUTED)
            self.show_banner([f"The run has ended; it is in {status.recording}. Waiting for the next.", *alarms])
        elif not connection.live:
            self.show_state("STALE", DANGER)
            silence = f"Nothing new for {connection.silent_s:.0f} s: this is not the present."
            self.show_banner([f"{silence} {connection.error_text or 'Trying again.'}", *alarms], DANGER)
        else:
            self.show_state(*_state(status))
            self.show_banner(alarms)


def _state(status: Status) -> tuple[str, str]:
    if status.zeroed:
        return "HELD AT 0 V", DANGER
    if status.dry_run:
        return "DRY RUN", CAUTION
    return ("ARMED", GOOD) if status.armed else ("DISARMED", MUTED)


def _readings(status: Status) -> list[tuple[str, bool]]:
    summary = status.summary
    return [
        (status.pore, status.pore in ("clogged", "absent", "railed") and not status.zeroed),
        (quantity(status.bias_mv, "mV", "g"), False),
        (quantity(status.open_pa, "pA", ",.1f"), False),
        (quantity(status.noise_pa, "pA", ",.2f"), False),
        (f"{summary.captures:,}", False),
        (f"{summary.ejections:,}", False),
        (quantity(status.backlog_ms, "ms", ",.0f"), status.backlog_ms > _WARN_BACKLOG_MS),
        (f"{summary.samples_lost:,}", summary.samples_lost > 0),
        (duration(status.disk_left_s), status.disk_left_s is not None and status.disk_left_s < _WARN_DISK_S),
        (clock(summary.samples / status.rate_hz), False),
    ]
