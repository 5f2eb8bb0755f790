"""The running totals of a run, in bounded memory."""

import math
from collections import Counter
from collections.abc import Collection, Iterable
from itertools import accumulate

from poreloop.analysis.captures import pore_time_enrichment
from poreloop.daemon.capture_counter import CaptureCounter
from poreloop.models.vote import Vote
from poreloop.records import Action, Alarm, Capture, Decision, Event, Gap, JournalEntry, VoltageChange
from poreloop.wire.messages import Latency, Summary

_VOTERS = 15
_LATENCY_STEP = 1.01  # the ratio between neighbouring bins, and so the error of a percentile


class Tally:
    def __init__(self, rate_hz: float, bias_mv: float | None = None) -> None:
        self.capture_counter = CaptureCounter(rate_hz, bias_mv)
        self._rate_hz = rate_hz
        self._lost = 0
        self._captures = 0
        self._clogged = 0  # samples
        self._alarms: Counter[str] = Counter()
        self._label: str | None = None  # the first call on the molecule in the pore
        self._labels: Counter[str] = Counter()
        self._vote = Vote(_VOTERS)
        self._leader: tuple[str, float] | None = None
        self._blocked: Counter[str] = Counter()  # samples, by first call
        self._actions: Counter[str] = Counter()
        self._latencies: Counter[int] = Counter()
        self._longest_ms = 0.0

    def add(self, entries: Iterable[JournalEntry]) -> None:
        for entry in entries:
            match entry:
                case Capture() | VoltageChange():
                    self.capture_counter.add(entry)
                case Decision(label=str(label)) if self._label is None:
                    self._label = label
                    self._labels[label] += 1
                    self._leader = self._vote.add(label, entry.confidence or 0.0)
                case Event():
                    self._end(entry)
                case Action():
                    self._actions[entry.action] += 1
                    if entry.latency_ms is not None:
                        self._latencies[math.ceil(math.log(max(entry.latency_ms, 1e-3), _LATENCY_STEP))] += 1
                        self._longest_ms = max(self._longest_ms, entry.latency_ms)
                case Alarm():
                    self._alarms[entry.code] += 1
                case Gap():
                    self._lost += entry.lost

    def _end(self, event: Event) -> None:
        self.capture_counter.add(event)
        if event.end != "withdrawn":
            self._captures += 1
            self._clogged += event.stop - event.sample if event.end == "clog" else 0
            if self._label:
                self._blocked[self._label] += event.stop - event.sample
        elif self._label:
            self._labels[self._label] -= 1
        self._label = None

    def summary(self, samples: int, keep: Collection[str] | None = None, cpu_share: float | None = None) -> Summary:
        captures = self._captures + (self.capture_counter.in_pore is not None)
        arrivals, open_s = self.capture_counter.at_capture_voltage()
        return Summary(
            samples=samples,
            samples_lost=self._lost,
            captures=captures,
            ejections=self._actions["eject"],
            releases=self._actions["release"],
            pulses=self._actions.total() - self._actions["none"],
            clogged_s=self._clogged / self._rate_hz,
            alarm_counts=dict(self._alarms),
            labels=dict(sorted((+self._labels).items())),
            vote=self._leader,
            cpu_share=cpu_share,
            latency_ms=self._latency(),
            open_s=open_s,
            capture_rate_hz=arrivals / open_s if open_s else None,
            enrichment=self._enrichment(keep or ()),
        )

    def _enrichment(self, keep: Collection[str]) -> float | None:
        kept, kept_samples = (sum(counts[label] for label in set(keep)) for counts in (self._labels, self._blocked))
        totals = kept_samples, self._blocked.total(), kept, self._labels.total(), self._actions["eject"]
        return None if math.isnan(enrichment := float(pore_time_enrichment(*totals))) else enrichment

    def _latency(self) -> Latency:
        if not self._latencies:
            return Latency()
        bins = sorted(self._latencies)
        below = list(accumulate(self._latencies[one] for one in bins))

        def percentile(share: float) -> float:
            reached = next(one for one, count in zip(bins, below, strict=True) if count >= share * below[-1])
            return min(round(_LATENCY_STEP**reached, 4), self._longest_ms)

        return Latency(percentile(0.5), percentile(0.99), self._longest_ms)
