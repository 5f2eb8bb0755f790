"""Identification during a run, from the latest molecules."""

import threading
from collections import deque

import numpy as np

from poreloop.analysis.proteins.decoys import Workers
from poreloop.analysis.proteins.nanospectra import flaw_of, trimmed
from poreloop.analysis.proteins.results import Hit
from poreloop.analysis.proteins.search import identify_each
from poreloop.analysis.proteins.settings import ProteinSettings
from poreloop.models.classifier import Blockade
from poreloop.models.proteins.fasta import read_fasta, within_lengths
from poreloop.models.proteins.quadromers import load_or_mean_volume

_LEADERS = 5
_GROWTH = 1.3  # a new search is worth its time once there are this many times as many molecules


class Identifier:
    """`add` is quick. `leaders` does the work, on the caller's thread, mostly without the interpreter lock.

    Memory is bounded by the window. Once it is full, each molecule is searched about once.
    """

    def __init__(self, settings: ProteinSettings) -> None:
        self._settings = settings
        self._database = within_lengths(read_fasta(settings.database), settings.min_length, settings.max_length)
        self._model = load_or_mean_volume(settings.model)
        self._latest: deque[Blockade] = deque(maxlen=settings.window)
        self._lock = threading.Lock()
        self._seen = 0
        self._due = 1.0
        self._leaders: tuple[list[Hit], int] = ([], 0)

    def add(self, blockade: Blockade) -> None:
        """Take a finished blockade. One that is not a whole, unfolded molecule is dropped."""
        if flaw_of(blockade, self._settings) is None:
            molecule = trimmed(blockade)
            with self._lock:
                self._latest.append(molecule._replace(fraction=np.array(molecule.fraction)))  # not the caller's buffer
                self._seen += 1

    def leaders(self, *, up_to_date: bool = False) -> tuple[list[Hit], int]:
        """The best candidates, and the number of molecules behind them, which lags unless `up_to_date`."""
        with self._lock:
            if self._seen < (1 if up_to_date else self._due):
                return self._leaders
            self._due = min(self._seen * _GROWTH, self._seen + self._settings.window)
            molecules = list(self._latest)
        (found,) = identify_each(
            [molecules],
            self._database,
            self._model,
            method=self._settings.method,
            top=_LEADERS,
            workers=Workers(threads=1),
        )
        self._leaders = (found.hits, found.molecules)
        return self._leaders
