"""`poreloop export`."""

from pathlib import Path

from poreloop.analysis import export as exporting
from poreloop.cli.batch import Batch
from poreloop.cli.detection import AS_THE_SIGNAL_SAYS, DetectionOptions
from poreloop.cli.options import ALL_EVENTS, AS_THE_FILE_SAYS, ChoiceOptions, FileOptions
from poreloop.cli.output import tell


def export(
    file: Path,
    *,
    out: Path,
    pad: str | None = None,
    choice: ChoiceOptions = ALL_EVENTS,
    detection: DetectionOptions = AS_THE_SIGNAL_SAYS,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Write a recording as ABF or CSV, or its events as cut-outs.

    Parameters
    ----------
    file
        A recording in any format that poreloop reads, or the folder of a poreloop run.
    out
        The file to write: .abf or .csv for the signal, or .npz for the samples of each event.
    pad
        For .npz: also keep this much signal on each side of an event, such as 1ms.
    """
    batch = Batch([file], reading, None, detection, choice)
    count = exporting.export(batch, out, pad_s=pad)
    tell(
        f"Wrote {count:,} {'event' if out.suffix.lower() == '.npz' else 'sample'}{'' if count == 1 else 's'} to {out}."
    )
    batch.finish()
