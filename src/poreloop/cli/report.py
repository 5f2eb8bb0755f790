"""`poreloop report`."""

from pathlib import Path

from poreloop.cli.batch import Batch, Scheduler
from poreloop.cli.detection import AS_THE_SIGNAL_SAYS, DetectionOptions
from poreloop.cli.options import ALL_EVENTS, AS_THE_FILE_SAYS, ChoiceOptions, FileOptions
from poreloop.cli.output import tell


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
        Recordings in any format that poreloop reads, or folders of poreloop runs. Several are compared, and so are
        the pores of --channel all.
    out
        The page to write. It holds its own figures, so it can be sent on as it is.
    """
    from poreloop.analysis.report.page import report

    batch = Batch(files, reading, scheduler, detection, choice)
    tell(f"Wrote {report(batch, out)}.")
    batch.finish()
