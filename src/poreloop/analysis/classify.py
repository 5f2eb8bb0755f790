"""Calling the blockades of recordings as the live loop would have."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from itertools import pairwise, product
from typing import TYPE_CHECKING, Any

import numpy as np

from poreloop.analysis.batch import Batch, Recordings
from poreloop.analysis.blockades import pieces_of
from poreloop.analysis.choice import EventChoice
from poreloop.analysis.sources import allow_snippets, events_in, signal_of
from poreloop.analysis.tables.writing import Columns, joined
from poreloop.cores import in_threads, one_blas_thread
from poreloop.engine.detector import ENDS, Interference, as_events
from poreloop.errors import PoreloopError
from poreloop.models.adaptation import Adaptation
from poreloop.models.classifier import Call, Classifier, Conditions, Look, ModelFault, Weighed, Weighing, relative_noise
from poreloop.models.early import EarlyClassifier
from poreloop.models.early.bulk import BLOCKADE
from poreloop.models.paper import PaperClassifier
from poreloop.models.shares import make_up
from poreloop.models.store import check_fit, open_model, same_bias
from poreloop.models.vote import Vote
from poreloop.recordings.formats import RecordedPore
from poreloop.recordings.recording import Recording
from poreloop.records import UNKNOWN, Block, Event, VoltageChange

if TYPE_CHECKING:
    from pandas import DataFrame

_PIECE_S = 0.25  # of a blockade in memory at once; a clog may last for hours
_STRETCH, _BRIEF = 1 << 21, 1 << 13  # samples: read at once, and in an event that is weighed with the others there
_PLANNED = 1024  # events ahead
_MANY = 50  # such events; for fewer, a first run would not earn back the wait for compiling
_WORTH_A_NOTE = 0.01  # of a change of depth


def classify(recordings: Recordings, model: Any, *, vote: int | None = None, **options: Any) -> "DataFrame":
    """The table of events in recordings or snippets, with the first and last call on each.

    `recordings` is a path, a pattern, what `poreloop.open` gives, or a list of those. `model` is the path of a model
    file, `"mine.py:model"`, what `poreloop.train` gives, or an object of your own. `vote` adds the running vote of so
    many molecules. Other keywords are those of `poreloop.open` and `poreloop.detect`, and limits such as `min_dwell_s`.

    `attrs["make_up"]` holds each file's classes with their `share`, `low` and `high`; `attrs["notes"]`, any notes.
    """
    from pandas import DataFrame

    batch, classifier = Batch.of(recordings, **options), open_model(model)
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    pieces = []
    for pore, columns in classified(batch, classifier, vote):
        counts[str(pore.path)].update(columns["label"])
        pieces.append(columns)
    batch.finish()
    table = DataFrame(joined(pieces), copy=False)
    table.attrs = {"make_up": {file: make_up_of(classifier, each) for file, each in counts.items()}}
    table.attrs["notes"] = batch.notes
    return table


def classified(batch: Batch, classifier: Classifier, vote: int | None) -> Iterator[tuple[RecordedPore, Columns]]:
    """Each pore's table, in pieces."""
    if vote is not None:
        Vote(vote)  # refuses a bad number before any work is done
    allow_snippets(batch)
    with one_blas_thread():
        yield from batch.stream(partial(_chosen, classifier, batch.detection, batch.choice, vote), "Classifying")


def make_up_of(classifier: Classifier, calls: Mapping[str, int]) -> dict[str, dict[str, float]]:
    """Each class's share of a sample with these first calls, and its interval. Empty if no class was called."""
    classes = classifier.classes_.tolist()
    if not any(counts := [calls.get(name, 0) for name in classes]):
        return {}
    shares = make_up(counts, getattr(classifier, "confusion_", None))
    return {name: share._asdict() for name, share in zip(classes, shares, strict=True)}


def _chosen(
    classifier: Classifier, detection: dict[str, Any], choice: EventChoice, molecules: int | None, recording: Recording
) -> Iterator[Columns]:
    vote = Vote(molecules) if molecules else None
    for columns in classify_events(recording, classifier, **detection):
        kept = choice.select(recording, columns)
        columns = {name: values[kept] for name, values in columns.items()}
        if vote:
            leads = list(map(vote.add, columns["label"], columns["confidence"]))
            columns["vote_label"] = np.array([label for label, _ in leads], object)
            columns["vote_share"] = np.array([share for _, share in leads], float)
        yield columns


def classify_events(recording: Recording, classifier: Classifier, **detection: Any) -> Iterator[Columns]:
    """One pore's events with their calls, in one or more pieces.

    Events at another bias than the model's are `unknown`. A recording that has no others is refused.
    """
    signal, trained_mv = signal_of(recording, detection), classifier.conditions_.bias_mv
    check_fit(classifier, Conditions(signal.rate_hz, signal.source.filter_hz))
    caller, strays, stray_mv = _Caller(signal, classifier), 0, None
    for rows, columns in events_in(recording, detection):
        fits = same_bias(rows["bias_mv"], np.nan if trained_mv is None else trained_mv)
        yield columns | caller.columns(rows, fits)
        strays += (~fits).sum()
        stray_mv = stray_mv if fits.all() else float(rows["bias_mv"][~fits][0])
    if not caller.count:
        check_fit(classifier, Conditions(signal.rate_hz, bias_mv=stray_mv))
    if strays:
        recording.notes.append(f"{strays:,} events are {UNKNOWN} for not being at the model's {trained_mv:g} mV.")
    recording.notes += caller.notes()


class _Caller:
    """Makes the calls on one recording's events, in order."""

    def __init__(self, recording: Recording, classifier: Classifier) -> None:
        self.count = 0
        self._recording, self._classifier = recording, classifier
        # The loop never sees the briefest events, so it must not learn from them. Snippets may be of several pores.
        self._adaptations: defaultdict[tuple[bool, str], Adaptation]
        self._adaptations = defaultdict(partial(Adaptation, classifier, recording.rate_hz))
        self._snippets = getattr(recording, "events", {})
        self._labels = [*map(str, classifier.classes_), UNKNOWN]
        self._alarm = self._failure = ""
        self._failures = 0

    def columns(self, rows: np.ndarray, called: np.ndarray) -> Columns:
        """The calls on the next events. Those that are not to be `called` are `unknown`."""
        weighed, pores = Weighed.blank(len(rows), len(self._labels) - 1), np.full(len(rows), "")
        if "pore" in self._snippets:
            pores = self._snippets["pore"][self._snippets["start"].searchsorted(rows["start"])]
        for live, pore in product((True, False), np.unique(pores).tolist()):
            chosen = np.flatnonzero(called & (rows["live"] == live) & (pores == pore))
            for some in np.split(chosen, np.flatnonzero(np.diff(rows["start"][chosen] // _STRETCH)) + 1):
                if len(some):
                    weighed.put(some, self._calls(rows[some], self._adaptations[live, pore]))
        labels = np.array(self._labels, object)
        return {
            "label": labels[weighed.first],
            "confidence": weighed.confidence,
            "decided_s": weighed.samples / self._recording.rate_hz,
            "final_label": labels[weighed.last],
        }

    def _calls(self, rows: np.ndarray, adaptation: Adaptation) -> Weighed:
        weighed, blockades = Weighed.blank(len(rows), len(self._labels) - 1), np.zeros(len(rows), BLOCKADE)
        # The paper's look is one long kernel, and does not depend on earlier molecules.
        ahead = in_threads(self._unadapted, rows) if isinstance(self._classifier, PaperClassifier) else None
        brief, block = self._brief(rows)
        others, row = np.append(np.flatnonzero(~brief), len(rows)), 0
        while row < len(rows):
            if brief[row]:
                run = rows[row : min(others[others.searchsorted(row)], row + _PLANNED)]
                factors = adaptation.factors(run["start"], run["open_pa"])
                planned, row = blockades[row : row + len(factors)], row + len(factors)
                planned["factor"], planned["least_frames"] = factors, adaptation.depth.least_frames
                if len(factors) == len(run):
                    continue
            weighed.put(row, self._alone(rows[row : row + 1], adaptation, next(ahead) if ahead else None))
            row += 1
        if block and (chosen := blockades["factor"] > 0).any():
            weighed.put(chosen, self._at_once(rows[chosen], blockades[chosen], block))
        alarm = adaptation.learn_many(weighed, as_events(rows[(weighed.first < 0) & (weighed.samples > 0)]))
        self._alarm = self._alarm or (alarm.text if alarm and rows["live"][0] else "")
        self.count += len(rows)
        return weighed

    def _alone(self, rows: np.ndarray, adaptation: Adaptation, calls: list[Call] | None) -> tuple[Any, ...]:
        """A row of `Weighed` for one event. Its `calls` may be known already."""
        (event,), hum = as_events(rows), Interference.of(rows[0])
        look = adaptation.look(relative_noise(event.noise_pa, event.open_pa), event.open_pa)
        if not (calls := calls or self._weigh(event, hum, look)):
            return -1, -1, 0.0, 0, np.nan, np.nan
        first, last = calls[0], calls[-1]
        adaptation.learn_signal(event, first)
        numbers = (-1 if call.label == UNKNOWN else self._labels.index(call.label) for call in (first, last))
        return (
            *numbers,
            first.confidence,
            first.samples,
            first.chances or np.nan,
            getattr(look, "chances", ()) or np.nan,
        )

    def _brief(self, rows: np.ndarray) -> tuple[np.ndarray, Block | None]:
        """Which events can be weighed all at once, and the signal that holds them."""
        classifier, starts, stops = self._classifier, rows["start"], rows["stop"]
        brief = (starts < stops) & (stops - starts <= _BRIEF)
        able = isinstance(classifier, EarlyClassifier) and classifier.weighs_many(self._recording.rate_hz)
        if not able or brief.sum() < _MANY:
            return np.zeros(len(rows), bool), None
        block = self._recording.block(int(starts[brief][0]), int(stops[brief].max()))
        changes = np.array([mark.sample for mark in block.marks if isinstance(mark, VoltageChange)], np.int64)
        return brief & (changes.searchsorted(starts, "right") == changes.searchsorted(stops)), block

    def _at_once(self, rows: np.ndarray, blockades: np.ndarray, block: Block) -> Weighed:
        assert isinstance(self._classifier, EarlyClassifier)
        pa = np.array(block.pa, np.float32)
        blockades["start"], blockades["stop"] = rows["start"] - block.start, rows["stop"] - block.start
        blockades["whole"], blockades["open_pa"] = rows["end"] == ENDS.index("natural"), rows["open_pa"]
        blockades["noise"] = rows["noise_pa"] / np.abs(rows["open_pa"]) * blockades["factor"]
        edges = np.flatnonzero(np.diff(rows["hum_at"], prepend=-1, append=-1)).tolist()
        for first, stop in pairwise(edges if rows["hum_cycles"].any() else []):
            span = slice(blockades["start"][first], blockades["stop"][stop - 1])
            pa[span] = Interference.of(rows[first]).removed(pa[span], block.start + span.start)
        return self._classifier.weigh_many(pa, self._recording.rate_hz, blockades)

    def notes(self) -> list[str]:
        if self._failures and self._failures == self.count:
            raise PoreloopError(f"The model failed on every event. {self._failure}")
        notes = [f"The model failed on {self._failures:,} events, which are {UNKNOWN}. {self._failure}"]
        notes = notes[: self._failures] + [self._alarm] * bool(self._alarm)
        factors = [each.depth.usual_factor for (live, _), each in self._adaptations.items() if live]
        if len(factors) == 1 and abs(change := 1 / factors[0] - 1) > _WORTH_A_NOTE:
            way = "deeper" if change > 0 else "shallower"
            notes.append(f"Blockades are {abs(change):.1%} {way} than in training, as from an offset; allowed for.")
        return notes

    def _unadapted(self, row: np.void) -> list[Call]:
        (event,), hum = as_events(np.array([row])), Interference.of(row)
        noise = relative_noise(event.noise_pa, event.open_pa)
        return self._weigh(event, hum, self._classifier.look(self._recording.rate_hz, noise))

    def _weigh(self, event: Event, hum: Interference, look: Look) -> list[Call]:
        """The event is read piece by piece, and only as far as the classifier looks."""
        weighing, calls = Weighing(look), []
        try:
            for piece in pieces_of(self._recording, event, hum, _PIECE_S):
                calls += weighing.feed(piece.fraction)
                if look.due is None:
                    break
            return calls + weighing.finish(piece.whole)
        except ModelFault as fault:
            self._failure, self._failures = self._failure or str(fault), self._failures + 1
            return []
