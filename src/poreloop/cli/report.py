"""`poreloop report`."""

from functools import partial
from pathlib import Path

from poreloop.cli.batch import Batch, Scheduler
from poreloop.cli.detection import AS_THE_SIGNAL_SAYS, DetectionOptions
from poreloop.cli.options import ALL_EVENTS, AS_THE_FILE_SAYS, ChoiceOptions, FileOptions
from poreloop.cli.output import tell
from poreloop.errors import PoreloopError
from poreloop.files import check_output

MOST_FILES = 100


def report(
    *files: Path,
    out: Path,
    scheduler: Scheduler = None,
    choice: ChoiceOptions = ALL_EVENTS,
    detection: DetectionOptions = AS_THE_SIGNAL_SAYS,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Write one HTML page about one or several recordings.

    Parameters
    ----------
    files
        Recordings in any format that poreloop reads, or folders of poreloop runs. Several are compared.
    out
        The page to write. It holds its own figures, so it can be sent on as it is.
    """
    batch = Batch(files, reading, scheduler, detection, choice)
    check_output(out, batch.files)
    if out.suffix.lower() not in (".html", ".htm"):
        raise PoreloopError(f"A report is a web page: end the name of {out} in .html.")
    if len(batch.files) > MOST_FILES:
        raise PoreloopError(f"One page compares at most {MOST_FILES} recordings, not {len(batch.files):,}.")

    from poreloop.analysis.report.page import write_report
    from poreloop.analysis.report.survey import survey

    surveys = [each for _, each in batch.run(partial(survey, choice=batch.choice, **batch.detection), "Surveying")]
    write_report(surveys, out, batch.failures)
    tell(f"Wrote {out}.")
    batch.finish()
