"""The stream: numbered messages by topic, and the recent past for those who join late."""

from collections import Counter, deque
from uuid import uuid4

import msgspec
import numpy as np
import zmq
from msgspec.structs import replace

from poreloop.records import Action, Capture, Decision, Event, JournalEntry, ProgramEntry, ProgramStart, Samples
from poreloop.wire.messages import ENVELOPE_BIN_S, Entries, Envelope, Published, Raw, Snapshot

SNAPSHOT_S = 10.0
SNAPSHOT_ENTRIES = 50_000
_RAW_SAMPLES = 1 << 16  # in one message, which bounds the memory that a stalled subscriber's queue takes
_TOPIC_OF = {Capture: "events", Event: "events", Decision: "decisions", Action: "decisions"}


class Publisher:
    """Never waits: a subscriber that falls behind misses messages, and sees that from their numbers."""

    def __init__(self, socket: zmq.Socket, rate_hz: float) -> None:
        self.run = uuid4().hex
        self._socket = socket
        self._rate_hz = rate_hz
        self._bin = max(1, round(ENVELOPE_BIN_S * rate_hz))
        self._sent: Counter[str] = Counter()
        self._unbinned = np.empty(0, np.float32)
        self._bins = 0
        self._recent_envelope: deque[Samples] = deque()
        self._recent_bins = 0
        self._recent_entries: deque[JournalEntry] = deque(maxlen=SNAPSHOT_ENTRIES)
        self._recent_program: deque[ProgramEntry] = deque(maxlen=SNAPSHOT_ENTRIES)

    def next_number(self, topic: str) -> int:
        return self._sent[topic]

    def publish(self, topic: str, body: Published, *samples: Samples) -> None:
        self._socket.send_multipart([topic.encode(), msgspec.json.encode(body), *(array.data for array in samples)])
        self._sent[topic] += 1

    def publish_signal(self, start: int, pa: Samples) -> None:
        for at in range(0, len(pa), _RAW_SAMPLES):
            self.publish("raw", Raw(self.run, self._sent["raw"], start + at, self._rate_hz), pa[at : at + _RAW_SAMPLES])
        if len(self._unbinned):
            pa = np.concatenate([self._unbinned, pa])
        whole = len(pa) - len(pa) % self._bin
        self._unbinned = pa[whole:]
        if not whole:
            return
        edges = np.arange(0, whole, self._bin)
        envelope = np.empty((len(edges), 2), np.float32)
        np.minimum.reduceat(pa[:whole], edges, out=envelope[:, 0])
        np.maximum.reduceat(pa[:whole], edges, out=envelope[:, 1])
        self.publish("envelope", self._envelope(self._bins), envelope)
        self._bins += len(envelope)
        self._recent_bins += len(envelope)
        self._recent_envelope.append(envelope)
        while (self._recent_bins - len(self._recent_envelope[0])) * self._bin >= SNAPSHOT_S * self._rate_hz:
            self._recent_bins -= len(self._recent_envelope.popleft())

    def publish_entries(self, entries: list[JournalEntry]) -> None:
        by_topic: dict[str, list[JournalEntry]] = {"journal": entries} if entries else {}
        for entry in entries:
            if isinstance(entry, ProgramStart):
                entry = replace(entry, text="")  # any user of the machine can read the stream
            if isinstance(entry, ProgramEntry):
                self._recent_program.append(entry)
                by_topic.setdefault("program", []).append(entry)
            else:
                self._recent_entries.append(entry)
                by_topic.setdefault(_TOPIC_OF.get(type(entry), "marks"), []).append(entry)
        for topic, some in by_topic.items():
            self.publish(topic, Entries(self.run, self._sent[topic], some))

    def publish_end(self) -> None:
        self.publish("journal", Entries(self.run, self._sent["journal"], []))

    def snapshot(self) -> tuple[Snapshot, Samples]:
        header = self._envelope(self._bins - self._recent_bins)
        envelope = np.concatenate([np.empty((0, 2), np.float32), *self._recent_envelope])
        return Snapshot(header, list(self._recent_entries), list(self._recent_program)), envelope

    def _envelope(self, first_bin: int) -> Envelope:
        return Envelope(self.run, self._sent["envelope"], first_bin * self._bin, self._rate_hz, self._bin)
