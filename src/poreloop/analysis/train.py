"""Training a classifier from recordings, labels files and snippets."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import fields, replace
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from poreloop.analysis.batch import Batch
from poreloop.analysis.choice import EventChoice
from poreloop.analysis.sources import allow_snippets, events_in, signal_of
from poreloop.analysis.training_set import (
    Labelled,
    cut_out,
    label_all,
    label_some,
    narrowed,
    shared_conditions,
)
from poreloop.errors import PoreloopError, as_path
from poreloop.files import check_output
from poreloop.models import training
from poreloop.models.classifier import Classifier
from poreloop.models.scores import Report
from poreloop.models.store import check_classes, estimator_class, save_model
from poreloop.recordings.formats import RecordedPore
from poreloop.recordings.recording import Recording
from poreloop.recordings.snippets import Snippets, holds_snippets
from poreloop.records import UNKNOWN, Source

_Marks = list[tuple[float, float, str]]  # the start, dwell and label of events in one pore


class _Found(NamedTuple):
    source: Source
    rows: np.ndarray
    given: dict[str, np.ndarray]  # the label and pore of each, where snippets have them
    asked_s: float  # a recording made on demand reaches back, to a time when another sample may have been in the bath


def train(
    sources: Any,
    out: str | PathLike[str] | None = None,
    *,
    method: str = "early",
    error_rate: float | None = None,
    most: int = 500,
    labels: str = "label",
    progress: Callable[[float], None] | None = None,
    **options: Any,
) -> tuple[Classifier, Report]:
    """Train a classifier and cross-validate it. Return it with its report, and write it to `out` if that is given.

    `sources` maps each label to recordings or snippets of a pure sample, as in `{"9GC": "gc-*.abf", "9TA": [a, b]}`.
    It may also be a labels file, a file of snippets whose array `labels` names their classes, or a list of all three.
    At most `most` events of each class are used. `progress` is told the share of the training that is done; an
    exception from it cancels. Other keywords are settings of the method, such as `longest_s`, those of `poreloop.open`
    and `poreloop.detect`, and limits such as `min_dwell_s`.
    """
    settings = {each.name: options.pop(each.name) for each in fields(estimator_class(method)) if each.name in options}
    return train_on(sources, partial(Batch.of, **options), out, method, error_rate, most, labels, settings, progress)


def train_on(
    sources: Any,
    batch_of: Callable[[list[Any]], Batch],
    out: str | PathLike[str] | None,
    method: str,
    error_rate: float | None,
    most: int,
    labels: str,
    settings: dict[str, Any],
    progress: Callable[[float], None] | None = None,
) -> tuple[Classifier, Report]:
    """`train`, for a caller whose batches show their notes and progress."""
    train_s = training.new_classifier(method, error_rate, **settings).train_s
    if not isinstance(most, Integral) or most < training.MIN_EVENTS:
        raise PoreloopError(f"--most must be a whole number of at least {training.MIN_EVENTS}.")
    given = _Sources(sources)
    batch = batch_of(list(given.inputs.values()))
    if out is not None:
        check_output(out := as_path(out, "out"), [*batch.files, *given.tables])
        if out.suffix.lower() != ".npz":
            raise PoreloopError(f"A model is saved as .npz: end the name of {out} in that.")
    parts = given.labelled_events(batch, labels)
    _check_counts(given.classes, parts)
    conditions = shared_conditions(parts)
    parts = narrowed(parts, conditions.bias_mv, most, batch.tell)
    _check_counts(given.classes, parts)
    found = cut_out(parts, lambda pore: signal_of(pore.open(), batch.detection), train_s)
    with batch.progress("Training") as advance:
        classifier, report = training.train(
            found.blockades,
            found.labels,
            method=method,
            conditions=conditions,
            groups=found.groups,
            error_rate=error_rate,
            progress=progress or advance,
            **settings,
        )
    for note in report.notes:
        batch.tell(note)
    report.notes = batch.notes
    if out is not None:
        save_model(out, classifier)
    return classifier, report


def _check_counts(classes: Iterable[str], parts: list[Labelled]) -> None:
    names = sorted({*classes, *(part.label for part in parts)})
    training.check_counts({name: sum(len(part.rows) for part in parts if part.label == name) for name in names})


class _Sources:
    """What is to be read, and where its labels come from. Each input is known by its `_key`."""

    def __init__(self, sources: Any) -> None:
        self.inputs: dict[object, Path | Recording] = {}
        self.tables: list[Path] = []
        self._pure: dict[object, str] = {}
        self._marked: defaultdict[object, defaultdict[str, _Marks]] = defaultdict(lambda: defaultdict(list))
        for source in sources if isinstance(sources, list | tuple) else [sources]:
            if isinstance(source, Mapping):
                for label, recordings in source.items():
                    self._add_pure(str(label), recordings)
            elif not isinstance(source, str | PathLike):
                raise PoreloopError(
                    f'A source is {{"label": recordings}}, a labels file or snippets, not {type(source).__name__}.'
                )
            elif holds_snippets(Path(source)):
                for pore in Batch.of(source).pores:
                    self._add(pore)
            elif Path(source).suffix.lower() in (".csv", ".tsv", ".txt"):
                self._add_table(Path(source))
            else:
                raise PoreloopError(
                    f"{str(source)!r} is neither LABEL=FILE, as in 9GC=monday.abf, nor a labels file (.csv), "
                    "nor labelled snippets (.npz)."
                )
        if not self.inputs:
            raise PoreloopError("Give a recording of each class as LABEL=FILE, a labels file, or labelled snippets.")
        for key in self._pure.keys() & self._marked.keys():
            raise PoreloopError(f"{key} is given as a pure sample and is also in a labels file; use one of the two.")
        marks = (mark for channels in self._marked.values() for each in channels.values() for mark in each)
        self.classes = sorted({*self._pure.values(), *(label for *_, label in marks)})
        if self.inputs.keys() == self._pure.keys() | self._marked.keys():
            check_classes(self.classes)
        for each in self.inputs.values():
            if isinstance(each, Path) and not each.exists():
                raise PoreloopError(f"{each} does not exist.")

    def labelled_events(self, batch: Batch, labels: str) -> list[Labelled]:
        allow_snippets(batch, labels)
        channels = (named for pore in batch.pores for named in self._channels(pore))
        batch.pores = list({(_key(pore), pore.channel): pore for pore in channels}.values())
        parts, numbers = [], {key: number for number, key in enumerate(self.inputs)}
        work = partial(_events, batch.detection, batch.choice)
        for pore, (source, rows, given, asked_s) in batch.run(work, "Detecting"):
            if (key := _key(pore)) in self._marked:
                marks = self._marked[key][pore.channel or ""]
                parts += label_some(marks, pore, source, rows, batch.tell)
                continue
            if key not in self._pure and "label" not in given:
                raise PoreloopError(
                    f"{pore} has no array `{labels}`. Name the array of its classes with --labels, "
                    f"or give it as LABEL={pore}."
                )
            if batch.choice.start_s is None and (early := rows["start"] < asked_s * source.rate_hz).any():
                batch.tell(
                    f"{pore}: left out {early.sum():,} events from before the recording was asked for, which may be "
                    "of the sample before. --start 0s uses them."
                )
                rows = rows[~early]
            names = np.full(len(rows), self._pure[key]) if key in self._pure else given["label"]
            pores = given.get("pore", np.full(len(rows), f"{numbers[key]:06} {pore.channel}"))
            if unnamed := np.isin(names, ["", UNKNOWN]).sum():
                batch.tell(f"{pore}: left out {unnamed:,} events that have no label, or {UNKNOWN!r}.")
            for label, group in dict.fromkeys(zip(names.tolist(), pores.tolist(), strict=True)):
                if label not in ("", UNKNOWN):
                    own = rows[(names == label) & (pores == group)]
                    parts.append(label_all(Labelled(label, pore, group, source, own), batch.tell))
        if batch.failures:
            raise PoreloopError("No model was trained, since not every recording could be read.")
        batch.finish()
        return parts

    def _channels(self, pore: RecordedPore) -> list[RecordedPore]:
        """Of a file that has labels, the channels that they name."""
        if (key := _key(pore)) not in self._marked:
            return [pore]
        if pore.channel and "" in self._marked[key]:
            raise PoreloopError(f"The labels of {pore.path} name no channel: add that column, or choose one channel.")
        every = replace(pore.options, channel="all")
        return [replace(pore, channel=name, options=every) if name else pore for name in self._marked[key]]

    def _add(self, pore: RecordedPore) -> object:
        self.inputs.setdefault(key := _key(pore), pore.opened or pore.path)
        return key

    def _add_pure(self, label: str, recordings: Any) -> None:
        for pore in Batch.of(recordings).pores:
            if (other := self._pure.setdefault(self._add(pore), label)) != label:
                raise PoreloopError(f"{pore} is given as both {other!r} and {label!r}.")

    def _add_table(self, path: Path) -> None:
        from poreloop.analysis.labels import read_labels

        self.tables.append(path)
        table = read_labels(path)
        keys = {file: self._add(RecordedPore(Path(file))) for file in dict.fromkeys(table["file"])}
        for row in table.itertuples(index=False):
            self._marked[keys[row.file]][getattr(row, "channel", "")].append((row.start_s, row.dwell_s, row.label))


def _key(pore: RecordedPore) -> object:
    """The same for each spelling of a path."""
    return id(pore.opened) if pore.opened else pore.path.resolve()


def _events(detection: dict[str, Any], choice: EventChoice, recording: Recording) -> _Found:
    source, pieces = signal_of(recording, detection).source, list(events_in(recording, detection))
    kept = np.concatenate([choice.select(recording, columns) for _, columns in pieces])
    rows = np.concatenate([rows for rows, _ in pieces], dtype=pieces[0][0].dtype)[kept]
    given = recording.events if isinstance(recording, Snippets) else {}
    given = {name: given[name][kept] for name in ("label", "pore") if name in given}
    asked_s = recording.metadata.get("asked_s")
    return _Found(source, rows, given, asked_s if isinstance(asked_s, int | float) else 0.0)
