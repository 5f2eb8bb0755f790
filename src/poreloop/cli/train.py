"""`poreloop train`."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter
from msgspec.structs import asdict

from poreloop.cli.batch import Batch
from poreloop.cli.detection import AS_THE_SIGNAL_SAYS, DetectionOptions
from poreloop.cli.options import ALL_EVENTS, AS_THE_FILE_SAYS, ChoiceOptions, FileOptions, JsonFlag
from poreloop.cli.output import print_json, tell
from poreloop.cli.train_report import describe
from poreloop.errors import PoreloopError
from poreloop.units import parse_seconds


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
    shortest: str | None = None,
    most: int = 500,
    labels: str = "label",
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
        A recording or snippets of a pure sample as LABEL=FILE (a label may repeat); a labels file that the monitor
        saved; or snippets (.npz) that hold their own labels.
    out
        The model to write, as .npz.
    method
        early decides as soon as it is sure; paper is the 2007 HMM and SVM on a look of fixed length.
    error_rate
        The share of wrong calls to aim at, such as 0.02. early then waits longer; paper calls weak ones unknown.
    longest
        The time by which early must make its first call; 300ms by default.
    shortest
        The same as --min-dwell.
    most
        Train on at most this many events of each class, spread over its recordings.
    labels
        The array in which a file of snippets names each event's class.
    """
    from poreloop.analysis.train import train_on

    if shortest is not None:
        if choice.min_dwell is not None:
            raise PoreloopError("--shortest is another name for --min-dwell: give one of the two.")
        choice = replace(choice, min_dwell=shortest)
    batch_of = partial(Batch, reading=reading, detection=detection, choice=choice)
    settings = _settings(method, longest, paper)
    _, report = train_on([*map(_source, sources)], batch_of, out, method, error_rate, most, labels, settings)
    if json:
        print_json(asdict(report) | {"model": out})
    else:
        print(describe(report))
    tell(f"Wrote the model to {out}.")


def _source(text: str) -> dict[str, Path] | str:
    label, equals, file = (part.strip() for part in text.partition("="))
    return {label: Path(file).expanduser()} if equals and file and not Path(text).exists() else text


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
