"""Calling the blockades of recordings as the live loop would have."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from poreloop.analysis.batch import Batch, Recordings
from poreloop.analysis.blockades import pieces_of
from poreloop.analysis.choice import EventChoice
from poreloop.analysis.sources import allow_snippets, events_in, signal_of
from poreloop.analysis.tables.writing import Columns, joined
from poreloop.cores import in_threads
from poreloop.engine.detector import Interference, as_events
from poreloop.errors import PoreloopError
from poreloop.models.adaptation import Adaptation
from poreloop.models.classifier import Call, Classifier, Conditions, Look, ModelFault, Weighing, relative_noise
from poreloop.models.paper import PaperClassifier
from poreloop.models.shares import make_up
from poreloop.models.store import check_fit, open_model, same_bias
from poreloop.models.vote import Vote
from poreloop.recordings.formats import RecordedPore
from poreloop.recordings.recording import Recording
from poreloop.records import UNKNOWN, Event

if TYPE_CHECKING:
    from pandas import DataFrame

_PIECE_S = 0.25  # of a blockade in memory at once; a clog may last for hours
_NO_CALL = Call(UNKNOWN, 0.0, 0)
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
    return batch.stream(partial(_chosen, classifier, batch.detection, batch.choice, vote), "Classifying")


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
        made = caller.calls(rows[fits])
        yield columns | _call_columns([next(made) if fit else [] for fit in fits], signal.rate_hz)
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
        events = getattr(recording, "events", {})
        self._pores = dict(zip(events["start"].tolist(), events["pore"], strict=True)) if "pore" in events else {}
        self._alarm = self._failure = ""
        self._failures = 0

    def calls(self, rows: np.ndarray) -> Iterator[list[Call]]:
        events = list(zip(as_events(rows), map(Interference.of, rows), strict=True))
        # The paper's look is one long kernel, and does not depend on earlier molecules.
        ahead = in_threads(self._unadapted, events) if isinstance(self._classifier, PaperClassifier) else None
        for (event, hum), live in zip(events, rows["live"].tolist(), strict=True):
            adaptation = self._adaptations[live, self._pores.get(event.sample, "")]
            noise = relative_noise(event.noise_pa, event.open_pa)
            made = next(ahead) if ahead else self._weigh(event, hum, adaptation.look(noise, event.open_pa))
            made = [adaptation.revised(call) for call in made]
            if (alarm := adaptation.learn(event)) and live:
                self._alarm = self._alarm or alarm.text
            self.count += 1
            yield made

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

    def _unadapted(self, event_and_hum: tuple[Event, Interference]) -> list[Call]:
        event, hum = event_and_hum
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


def _call_columns(calls: list[list[Call]], rate_hz: float) -> Columns:
    firsts, lasts = ([(made or [_NO_CALL])[place] for made in calls] for place in (0, -1))
    return {
        "label": np.array([call.label for call in firsts], object),
        "confidence": np.array([call.confidence for call in firsts], float),
        "decided_s": np.array([call.samples for call in firsts], float) / rate_hz,
        "final_label": np.array([call.label for call in lasts], object),
    }
