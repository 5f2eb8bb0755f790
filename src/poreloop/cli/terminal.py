"""A run in the terminal: its status line, its news and its summary."""

import signal
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from poreloop.cli.output import print_json, tell
from poreloop.errors import PoreloopError
from poreloop.records import Alarm
from poreloop.wire.messages import Status

if TYPE_CHECKING:
    from poreloop.daemon.daemon import Daemon
    from poreloop.daemon.link import Plan
    from poreloop.wire.registry import Listing

_LOG_EVERY_S = 10.0  # where there is no terminal to redraw
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


def attend(
    plan: "Plan",
    out: Path | None,
    on_start: Callable[["Daemon"], object] | None = None,
    *,
    wait_for_starter: bool = False,
) -> "Daemon":
    """Run a daemon to its end, or to Ctrl-C, showing how it goes."""
    from poreloop.daemon.daemon import Daemon

    daemon = Daemon(plan, out, _ask_starter if wait_for_starter else None)
    asked_to_stop = False

    def interrupt(*_: object) -> None:
        nonlocal asked_to_stop
        if not daemon.started:
            raise KeyboardInterrupt
        asked_to_stop = True

    with ExitStack() as stack:
        for number in _STOP_SIGNALS:
            if signal.getsignal(number) != signal.SIG_IGN or number == signal.SIGINT:  # `nohup` keeps its meaning
                stack.callback(signal.signal, number, signal.signal(number, interrupt))
        stack.enter_context(daemon)
        doing = f"is recording to {daemon.recordings[0]}" if plan.record else "is NOT RECORDING until `ctl record`"
        tell(f"Daemon {daemon.name!r} at {daemon.address} {doing}. Ctrl-C stops it.")
        if on_start:
            on_start(daemon)
        with _status_line() as show:
            while not daemon.wait(0.1):
                if asked_to_stop:
                    daemon.stop()
                _tell_news(daemon)
                show(daemon.status)
    _tell_news(daemon)
    return daemon


def _ask_starter(listing: "Listing") -> Future[None]:
    def go_ahead() -> None:
        if not sys.stdin.readline():
            raise PoreloopError("The program that started this run has gone.")

    print_json(listing)
    sys.stdout.flush()
    return ThreadPoolExecutor(1).submit(go_ahead)


def _tell_news(daemon: "Daemon") -> None:
    while not daemon.news.empty():
        news = daemon.news.get()
        if not isinstance(news, Alarm):
            tell(news.text)
        elif news.code != "fault":  # that one is the command's last word
            tell(f"ALARM: {news.text}")


@contextmanager
def _status_line() -> Iterator[Callable[[Callable[[], Status]], None]]:
    if not sys.stderr.isatty():
        next_s = time.monotonic() + _LOG_EVERY_S

        def log(status: Callable[[], Status]) -> None:
            nonlocal next_s
            if time.monotonic() >= next_s:
                next_s += _LOG_EVERY_S
                tell(status_line(status()))

        yield log
        return
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    with Live(console=Console(stderr=True), auto_refresh=False, transient=True) as live:
        yield lambda status: live.update(Text(status_line(status())), refresh=True)


def status_line(status: Status) -> str:
    summary = status.summary
    mode = "0 V LATCHED" if status.zeroed else "dry run" if status.dry_run else "armed" if status.armed else "disarmed"
    parts = [
        str(timedelta(seconds=round(summary.samples / status.rate_hz))),
        mode,
        "" if status.recording else "NOT RECORDING",
        f"{status.program.name}: {status.program.step}" if status.program and status.program.step else "",
        "" if status.bias_mv is None else f"{status.bias_mv:g} mV",
        status.pore + (f" ({status.open_pa:.4g} ± {status.noise_pa or 0:.2g} pA)" if status.open_pa else ""),
        f"{summary.captures:,} captured",
        f"{summary.ejections:,} ejected" if status.model else "",
        "" if summary.latency_ms.p50 is None else f"{summary.latency_ms.p50:.2g} ms{_card_delay(status)}",
        f"{summary.samples_lost:,} samples LOST" if summary.samples_lost else "",
    ]
    return " | ".join(filter(None, parts))


def _card_delay(status: Status) -> str:
    delay_ms = status.summary.card_delay_ms
    return f" (+ {delay_ms:.1f} ms in the card)" if delay_ms else ""


def summary_lines(status: Status) -> list[str]:
    summary, latency = status.summary, status.summary.latency_ms
    rate = f", {summary.capture_rate_hz:.3g} a second of open pore" if summary.capture_rate_hz else ""
    rows = {
        "signal": f"{summary.samples / status.rate_hz:,.1f} s, {summary.samples_lost:,} samples lost",
        "captures": f"{summary.captures:,}{rate}",
        "clogged": summary.clogged_s
        and f"{summary.clogged_s:,.1f} s, {summary.clogged_s * status.rate_hz / summary.samples:.0%} of the run",
        "labels": ", ".join(f"{label} {count:,}" for label, count in summary.labels.items()),
        "vote": summary.vote and f"{summary.vote[0]} has {summary.vote[1]:.0%} of the latest molecules' vote",
        "pulses": summary.pulses
        and f"{summary.pulses:,}: {summary.ejections:,} ejections, {summary.releases:,} releases after the hold",
        "enrichment": summary.enrichment and f"{summary.enrichment:.2f}× in pore time",
        "latency": latency.p50
        and f"median {latency.p50:.2f} ms, 99% {latency.p99:.2f} ms, longest {latency.max:.2f} ms{_card_delay(status)}",
        "proteins": ", ".join(
            f"{hit.name}{' or a relative' * hit.confident} (p = {hit.p_value:.2g}{', confident' * hit.confident})"
            for hit in [hit for hit in status.candidates if hit.confident] or status.candidates[:3]
        ),
        "processor": summary.cpu_share and f"{summary.cpu_share:.0%} of one core",
        "alarms": ", ".join(f"{code} ({count:,})" for code, count in summary.alarm_counts.items()),
        "recording": ", ".join(status.recordings) or "none",
    }
    return [f"{name:<11}{text}" for name, text in rows.items() if text]


def conclude(daemon: "Daemon", as_json: bool, more: dict[str, Any] | None = None) -> None:
    """Print the summary, and fail if the run did."""
    status = daemon.status()
    if as_json:
        facts = {
            "recording": status.recordings[-1] if status.recordings else None,
            "recordings": status.recordings,
            "rig": status.rig,
            "alarms": status.alarms,
            "error": daemon.error,
        }
        proteins = {"candidates": status.candidates, "molecules": status.molecules} if status.molecules else {}
        print_json(msgspec.structs.asdict(status.summary) | facts | proteins | (more or {}))
    else:
        print(*summary_lines(status), sep="\n")
        for alarm in status.alarms:
            if alarm.text not in (daemon.error or ""):
                print(f"ALARM at the end: {alarm.text}")
    if daemon.error:
        raise PoreloopError(daemon.error)
