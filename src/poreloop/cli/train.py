"""`poreloop train`."""

from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Parameter
from msgspec.structs import asdict

from poreloop.cli.batch import Batch
from poreloop.cli.detection import AS_THE_SIGNAL_SAYS, DetectionOptions
from poreloop.cli.options import ALL_EVENTS, AS_THE_FILE_SAYS, ChoiceOptions, FileOptions, JsonFlag
from poreloop.cli.output import print_json, progress, tell
from poreloop.cli.train_report import describe
from poreloop.errors import PoreloopError
from poreloop.files import check_output
from poreloop.units import parse_seconds

if TYPE_CHECKING:
    from numpy import ndarray

    from poreloop.analysis.choice import EventChoice
    from poreloop.analysis.training_set import Labelled
    from poreloop.recordings.recording import Recording
    from poreloop.records import Source

_Marks = list[tuple[float, float, str]]  # the start, dwell and label of events in one recording


@Parameter(name="*", group="The paper's method")
@dataclass(frozen=True)
class PaperOptions:
    look: str | None = None
    """How much signal to call from. The default is 100ms, or less if most blockades are shorter."""
    features: Literal[50, 150, 2600] | None = None
    """Level occupations alone (50); with variances and the main transitions (150, the default); or with all."""
    emissions: Literal["plain", "inverted", "both"] | None = None
    """The plain HMM (the default), emission inversion, or the features of both."""
    spikes: Annotated[bool | None, Parameter(negative="")] = None
    """Add the spike density as a weighted feature."""
    select: int | None = None
    """Keep this many features, chosen by AdaBoost."""
    kernel: Literal["gaussian", "absdiff", "entropic", "jensen-shannon"] | None = None
    """The SVM's kernel; jensen-shannon by default."""
    sigma: float | None = None
    """The kernel's width, which is otherwise tuned."""
    min_confidence: float | None = None
    """Call a molecule unknown under this confidence."""


_AS_TUNED = PaperOptions()


def train(
    *sources: Annotated[str, Parameter(name="LABEL=FILE")],
    out: Path,
    method: Literal["early", "paper"] = "early",
    error_rate: float | None = None,
    longest: str | None = None,
    shortest: str = "0s",
    most: int = 500,
    json: JsonFlag = False,
    paper: PaperOptions = _AS_TUNED,
    choice: ChoiceOptions = ALL_EVENTS,
    detection: DetectionOptions = AS_THE_SIGNAL_SAYS,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Train a classifier on recordings of known molecules, and cross-validate it.

    Parameters
    ----------
    sources
        A recording of a pure sample as LABEL=FILE (a label may repeat), or a labels file that the monitor saved.
    out
        The model to write, as .npz.
    method
        early decides as soon as it is sure; paper is the 2007 HMM and SVM on a look of fixed length.
    error_rate
        The share of wrong calls to aim at, such as 0.02. early then waits longer; paper calls weak ones unknown.
    longest
        The time by which early must make its first call; 300ms by default.
    shortest
        Leave out events that are briefer than this, such as collisions with the pore.
    most
        Train on at most this many events of each class, spread over its recordings.
    """
    from poreloop.analysis.events import prepared
    from poreloop.analysis.training_set import cut_out, narrowed, shared_conditions
    from poreloop.models import training
    from poreloop.models.store import check_classes, save_model

    settings = _settings(method, longest, paper)
    train_s = training.new_classifier(method, error_rate, **settings).train_s
    shortest_s = parse_seconds(shortest)
    if most < training.MIN_EVENTS:
        raise PoreloopError(f"--most must be at least {training.MIN_EVENTS}.")
    pure, marked, tables = _read_sources(sources, reading)
    classes = sorted({*pure.values(), *(label for marks in marked.values() for *_, label in marks)})
    check_classes(classes)
    check_output(out, [*pure, *marked, *tables])
    if out.suffix.lower() != ".npz":
        raise PoreloopError(f"A model is saved as .npz: end the name of {out} in that.")

    notes: list[str] = []
    parts = _labelled_events(pure, marked, detection, choice, reading, notes)
    try:
        training.check_counts({name: sum(len(part.rows) for part in parts if part.label == name) for name in classes})
        conditions = shared_conditions(parts)
        parts = narrowed(parts, conditions.bias_mv, shortest_s, most, notes)
        training.check_counts({name: sum(len(part.rows) for part in parts if part.label == name) for name in classes})
    finally:
        for note in notes:
            tell(note)
    found = cut_out(parts, lambda pore: prepared(pore.open(), **detection.as_keywords())[0], train_s)
    tell(f"Training on {len(found.labels):,} events of {len(classes)} classes.")
    with progress("Training") as advance:
        classifier, report = training.train(
            found.blockades,
            found.labels,
            method=method,
            conditions=conditions,
            groups=found.groups,
            error_rate=error_rate,
            progress=advance,
            **settings,
        )
    save_model(out, classifier)
    if json:
        print_json(asdict(report) | {"model": out, "notes": notes})
    else:
        print(describe(report))
    tell(f"Wrote the model to {out}.")


def _settings(method: str, longest: str | None, paper: PaperOptions) -> dict[str, Any]:
    given = {name: value for name, value in vars(paper).items() if value is not None}
    if method == "early":
        if given:
            raise PoreloopError(f"--{next(iter(given)).replace('_', '-')} is an option of --method paper.")
        return {} if longest is None else {"longest_s": parse_seconds(longest)}
    if longest is not None:
        raise PoreloopError("--longest is an option of --method early; the paper's method has --look.")
    if "look" in given:
        given["look_s"] = parse_seconds(given.pop("look"))
    return given


def _read_sources(
    sources: tuple[str, ...], reading: FileOptions
) -> tuple[dict[Path, str], dict[Path, _Marks], list[Path]]:
    """The label of each pure recording, the marks on each other one, and the labels files that those came from."""
    if not sources:
        raise PoreloopError("Give a recording of each class as LABEL=FILE, or a labels file from the monitor.")
    pure: dict[Path, str] = {}
    marked: defaultdict[Path, _Marks] = defaultdict(list)
    tables = []
    first_spelling: dict[Path, Path] = {}

    def once(path: Path) -> Path:
        return first_spelling.setdefault(path.resolve(), path)

    for source in sources:
        label, equals, file = (part.strip() for part in source.partition("="))
        if equals and file and not Path(source).exists():
            for path in map(once, Batch([Path(file).expanduser()], reading).files):
                if pure.setdefault(path, label) != label:
                    raise PoreloopError(f"{path} is given as both {pure[path]!r} and {label!r}.")
        elif Path(source).suffix.lower() in (".csv", ".tsv", ".txt"):
            from poreloop.analysis.labels import read_labels

            tables.append(Path(source))
            for file, start_s, dwell_s, label in read_labels(source).itertuples(index=False):
                marked[once(Path(file))].append((start_s, dwell_s, label))
        else:
            raise PoreloopError(f"{source!r} is neither LABEL=FILE, as in 9GC=monday.abf, nor a labels file (.csv).")
    if both := pure.keys() & marked.keys():
        raise PoreloopError(f"{min(both)} is given as a pure sample and is also in a labels file; use one of the two.")
    return pure, marked, tables


def _labelled_events(
    pure: dict[Path, str],
    marked: dict[Path, _Marks],
    detection: DetectionOptions,
    choice: ChoiceOptions,
    reading: FileOptions,
    notes: list[str],
) -> list["Labelled"]:
    from poreloop.analysis.training_set import label_all, label_some

    for path in (*pure, *marked):
        if not path.exists():
            raise PoreloopError(f"{path} does not exist.")
    batch = Batch([*pure, *marked], reading, None, detection, choice)
    parts = []
    for pore, (source, rows) in batch.run(partial(_events, detection, batch.choice), "Detecting"):
        if pore.path in pure:
            parts.append(label_all(pure[pore.path], pore, source, rows, notes))
        else:
            parts += label_some(marked[pore.path], pore, source, rows, notes)
    if batch.failures:
        raise PoreloopError("No model was trained, since not every recording could be read.")
    notes += batch.summary()
    return parts


def _events(detection: DetectionOptions, choice: "EventChoice", recording: "Recording") -> tuple["Source", "ndarray"]:
    from poreloop.analysis.events import find_events, prepared

    recording, settings = prepared(recording, **detection.as_keywords())
    rows = find_events(recording, settings)
    return recording.source, rows[choice.select(recording, rows)]
