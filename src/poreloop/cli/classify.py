"""`poreloop classify`."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from poreloop.cli.batch import Batch, Scheduler
from poreloop.cli.detection import AS_THE_SIGNAL_SAYS, DetectionOptions
from poreloop.cli.options import ALL_EVENTS, AS_THE_FILE_SAYS, ChoiceOptions, FileOptions, JsonFlag
from poreloop.cli.output import print_json, tell

if TYPE_CHECKING:
    from poreloop.analysis.choice import EventChoice
    from poreloop.analysis.tables.writing import Columns
    from poreloop.models.classifier import Classifier
    from poreloop.recordings.recording import Recording


def classify(
    *files: Path,
    model: Path,
    out: Path,
    vote: int | None = None,
    json: JsonFlag = False,
    scheduler: Scheduler = None,
    choice: ChoiceOptions = ALL_EVENTS,
    detection: DetectionOptions = AS_THE_SIGNAL_SAYS,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Label the blockades in recordings with a model, as the live loop would have.

    Parameters
    ----------
    files
        Recordings in any format that poreloop reads, or folders of poreloop runs.
    model
        A file from `poreloop train`.
    out
        The table of events and calls to write: .csv or .parquet.
    vote
        For pure samples: add the running vote of this many molecules, as `vote_label` and `vote_share`.
    """
    from poreloop.analysis.tables.writing import check_table_output, table_writer
    from poreloop.models.store import load_model
    from poreloop.models.vote import Vote

    batch = Batch(files, reading, scheduler, detection, choice)
    check_table_output(out, [*batch.files, model])
    if vote is not None:
        Vote(vote)  # refuses a bad number before any work is done
    work = partial(_calls, load_model(model), detection, batch.choice, vote)
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    with table_writer(out) as append:
        for pore, columns in batch.stream(work, "Classifying"):
            append(columns)
            counts[str(pore)].update(columns["label"])
    labels = sum(counts.values(), Counter[str]())
    if json:
        print_json({"events": labels.total(), "labels": labels, "files": counts, "failures": batch.failures})
    else:
        for file, found in counts.items():
            print(f"{file}: {', '.join(f'{label} {count:,}' for label, count in found.most_common()) or 'no events'}")
    tell(f"Wrote {labels.total():,} event{'' if labels.total() == 1 else 's'} to {out}.")
    batch.finish()


def _calls(
    classifier: "Classifier",
    detection: DetectionOptions,
    choice: "EventChoice",
    molecules: int | None,
    recording: "Recording",
) -> Iterator["Columns"]:
    import numpy as np

    from poreloop.analysis.classify import classify_events
    from poreloop.analysis.events import prepared
    from poreloop.models.vote import Vote

    recording, settings = prepared(recording, **detection.as_keywords())
    vote = Vote(molecules) if molecules else None
    for columns in classify_events(recording, classifier, settings):
        kept = choice.select(recording, columns)
        columns = {name: values[kept] for name, values in columns.items()}
        if vote:
            leads = list(map(vote.add, columns["label"], columns["confidence"]))
            columns["vote_label"] = np.array([label for label, _ in leads], object)
            columns["vote_share"] = np.array([share for _, share in leads], float)
        yield columns
