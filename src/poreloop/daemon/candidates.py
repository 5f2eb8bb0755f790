"""Identifying proteins as they arrive, in a thread of the main process."""

import queue
import threading
from contextlib import suppress

from poreloop.analysis.proteins.live import Identifier
from poreloop.analysis.proteins.settings import ProteinSettings
from poreloop.engine.history import History
from poreloop.models.classifier import Blockade
from poreloop.records import Event, JournalEntry, Samples
from poreloop.wire.messages import Candidate

_LONGEST_BLOCKADE_S = 1.0
_WAITING_MOLECULES = 200  # more than these are recorded, and left for `protein identify`


class CandidateSearch:
    def __init__(self, settings: ProteinSettings) -> None:
        self.candidates: list[Candidate] = []
        self.molecules = 0
        self.failure: str | None = None
        self._identifier = Identifier(settings)
        self._history = History()
        self._queue: queue.Queue[Blockade | None] = queue.Queue(_WAITING_MOLECULES)
        self._thread = threading.Thread(target=self._search, daemon=True)
        self._thread.start()

    def add(self, pa: Samples, entries: list[JournalEntry], rate_hz: float) -> None:
        history = self._history
        history.append(pa)
        for event in entries:
            if isinstance(event, Event) and event.end == "natural" and history.holds(event.sample):
                inside = history.read(event.sample, event.stop)
                with suppress(queue.Full):
                    self._queue.put_nowait(Blockade.from_pa(inside, event.open_pa, event.noise_pa, rate_hz, True))
        history.forget_before(history.stop - round(_LONGEST_BLOCKADE_S * rate_hz))

    def finish(self, impatient: threading.Event) -> None:
        """Search once more, with the last molecules too, unless the user will not wait."""
        while self._thread.is_alive() and not impatient.is_set():
            with suppress(queue.Full):
                self._queue.put_nowait(None)
            self._thread.join(0.05)

    def _search(self) -> None:
        try:
            last = False
            while not last:
                arrived = [self._queue.get() for _ in range(max(1, self._queue.qsize()))]
                last = any(blockade is None for blockade in arrived)
                for blockade in filter(None, arrived):
                    self._identifier.add(blockade)
                hits, self.molecules = self._identifier.leaders(up_to_date=last)
                self.candidates = [Candidate(hit.name, hit.score, hit.p_value, hit.confident) for hit in hits]
        except Exception as error:  # the recording goes on
            self.failure = f"Protein identification has stopped: {error}"
