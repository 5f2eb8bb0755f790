"""`poreloop classify`."""

from collections import Counter, defaultdict
from pathlib import Path

from poreloop.cli.batch import Batch, Scheduler
from poreloop.cli.detection import AS_THE_SIGNAL_SAYS, DetectionOptions
from poreloop.cli.options import ALL_EVENTS, AS_THE_FILE_SAYS, ChoiceOptions, FileOptions, JsonFlag
from poreloop.cli.output import print_json, tell


def classify(
    *files: Path,
    model: str,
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
        Recordings in any format that poreloop reads, folders of poreloop runs, or snippets (.npz).
    model
        A file from `poreloop train`, or your own model as mine.py:model.
    out
        The table of events and calls to write: .csv or .parquet.
    vote
        For pure samples: add the running vote of this many molecules, as `vote_label` and `vote_share`.
    """
    from poreloop.analysis.classify import classified, make_up_of
    from poreloop.analysis.tables.writing import check_table_output, table_writer
    from poreloop.models.store import open_model

    batch = Batch(files, reading, scheduler, detection, choice)
    check_table_output(out, [*batch.files, Path(model)])
    classifier = open_model(model)
    by_pore: defaultdict[str, Counter[str]] = defaultdict(Counter)
    by_file: defaultdict[str, Counter[str]] = defaultdict(Counter)
    with table_writer(out) as append:
        for pore, columns in classified(batch, classifier, vote):
            append(columns)
            by_pore[str(pore)].update(found := Counter(columns["label"]))
            by_file[str(pore.path)].update(found)
    labels = sum(by_file.values(), Counter[str]())
    make_up = {file: make_up_of(classifier, found) for file, found in by_file.items()}
    corrected = getattr(classifier, "confusion_", None) is not None
    if json:
        counts = {"events": labels.total(), "labels": labels, "files": by_pore, "failures": batch.failures}
        print_json(counts | {"make_up": make_up, "make_up_corrected": corrected, "notes": batch.notes})
    else:
        for name, found in by_pore.items():
            print(f"{name}: {', '.join(f'{label} {count:,}' for label, count in found.most_common()) or 'no events'}")
        if any(make_up.values()):
            print(f"\nMake-up with 95% intervals, {'' if corrected else 'not '}corrected for the model's errors")
        for file, shares in make_up.items():
            if each := ["{} {share:.1%} ({low:.1%} to {high:.1%})".format(name, **shares[name]) for name in shares]:
                print(f"{file}: {', '.join(each)}")
    tell(f"Wrote {labels.total():,} event{'' if labels.total() == 1 else 's'} to {out}.")
    batch.finish()
