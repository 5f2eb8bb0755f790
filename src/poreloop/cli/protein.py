"""`poreloop protein`: identify proteins, train a model, split a mixture, and plot a known protein's fit."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import App
from msgspec.structs import asdict

from poreloop.cli.batch import Batch, Scheduler
from poreloop.cli.molecules import ALL_USABLE, MoleculeOptions
from poreloop.cli.options import AS_THE_FILE_SAYS, FileOptions, JsonFlag
from poreloop.cli.output import print_json, progress, tell
from poreloop.errors import PoreloopError
from poreloop.files import check_output

if TYPE_CHECKING:
    from poreloop.analysis.proteins.search import Identification

protein = App(name="protein", help="Identify proteins from sub-nanopore blockades.")


@protein.command(sort_key=0)
def identify(
    *files: Path,
    database: Path,
    model: Path | None = None,
    method: Literal["best", "consensus"] = "best",
    decoys: int | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    top: int = 10,
    json: JsonFlag = False,
    scheduler: Scheduler = None,
    choice: MoleculeOptions = ALL_USABLE,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Search a database for the proteins in a sample.

    Parameters
    ----------
    files
        Recordings of one sample, or .mat files in Nano-Align's layout.
    database
        Protein sequences: FASTA, plain or gzipped.
    model
        From `poreloop protein train`. Without one, proteins are scored by mean volume.
    method
        `best` weighs each molecule, at uneven speed. `consensus` is the paper's average, for a pure sample.
    decoys
        Shuffles to count a p-value from. At least 1,000 are drawn; the consensus draws 100,000 unless told.
    min_length
        Search only proteins with at least this many residues.
    max_length
        And at most this many.
    top
        How many hits to list.
    """
    from poreloop.analysis.proteins import search
    from poreloop.analysis.proteins.decoys import Workers
    from poreloop.models.proteins.fasta import read_fasta, within_lengths
    from poreloop.models.proteins.quadromers import load_or_mean_volume

    search.check_sizes(decoys, top)
    sequences = within_lengths(read_fasta(database), min_length, max_length)
    table = load_or_mean_volume(model)
    sample = choice.read(files, reading, scheduler)
    with progress("Searching") as advance:
        found = search.identify(
            sample.molecules,
            sequences,
            table,
            method=method,
            decoys=decoys,
            top=top,
            workers=Workers(scheduler),
            progress=advance,
        )
    if json:
        print_json(asdict(found) | {"set_aside": dict(sample.set_aside), "method": method, "model": table.regressor})
        return
    print(f"{sample.describe()}; {found.proteins:,} proteins searched.\n")
    _print_hits(found)
    print(f"\n{_verdict(found)}")


@protein.command(sort_key=1)
def train(
    *recordings: str,
    sequences: Path,
    out: Path,
    regressor: Literal["additive", "rf", "svr", "mv"] = "additive",
    json: JsonFlag = False,
    choice: MoleculeOptions = ALL_USABLE,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Fit a model of the signal to recordings of known proteins.

    Parameters
    ----------
    recordings
        NAME=FILE, where NAME is an id among the sequences. A name may come several times.
    sequences
        A FASTA file that holds the proteins.
    out
        The model file to write.
    regressor
        A size for each residue; or the paper's random forest, support vector regression, or mean volume.
    """
    from poreloop.analysis.proteins import training
    from poreloop.analysis.proteins.naming import FALSE_MATCH_RATE
    from poreloop.models.proteins.fasta import find_name, read_fasta

    known = read_fasta(sequences)
    files: dict[str, list[Path]] = {}
    for pair in recordings or [""]:
        name, _, file = pair.partition("=")
        if not name or not file:
            raise PoreloopError(f"Give each recording as NAME=FILE, such as H4=h4.abf{pair and f', not {pair!r}'}.")
        files.setdefault(find_name(name, known), []).extend(Batch([Path(file).expanduser()], reading).files)
    check_output(out, [sequences, *(path for paths in files.values() for path in paths)])
    samples = {name: choice.read(paths, reading) for name, paths in files.items()}
    model, taught = training.train({name: sample.molecules for name, sample in samples.items()}, known, regressor)
    model.save(out)
    for each in taught:
        if each.p_value > FALSE_MATCH_RATE:
            tell(f"The molecules of {each.name} look little like it (p = {each.p_value:.2g}); check name and file.")
    if json:
        print_json({"model": out, "regressor": regressor, "proteins": taught})
        return
    for each in taught:
        print(f"{each.name}: {samples[each.name].describe()}; the fit has r = {each.correlation:.2f}.")
    print(f"Wrote {out}.")


@protein.command(sort_key=2)
def split(
    *files: Path,
    by: Literal["shape", "frequency", "both"] = "shape",
    database: Path | None = None,
    model: Path | None = None,
    method: Literal["best", "consensus"] = "best",
    out: Path | None = None,
    plot: Path | None = None,
    json: JsonFlag = False,
    choice: MoleculeOptions = ALL_USABLE,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Split a mixture into clusters as the paper does, and identify each. `identify` needs no such step.

    Parameters
    ----------
    files
        Recordings of one sample, or .mat files in Nano-Align's layout.
    by
        Shape (affinity propagation), fluctuation frequency (a Gaussian mixture), or frequency and then shape.
    database
        Search these sequences for each cluster.
    model
        From `poreloop protein train`.
    method
        As for `identify`.
    out
        Write each molecule's cluster to this CSV or Parquet file.
    plot
        Draw the frequencies in this PNG, SVG or PDF file.
    """
    import numpy as np

    from poreloop.analysis.proteins import clusters, search
    from poreloop.analysis.tables.writing import check_table_output, write_table
    from poreloop.models.proteins.fasta import read_fasta
    from poreloop.models.proteins.quadromers import load_or_mean_volume

    inputs = [*Batch(files, reading).files, *filter(None, [database, model])]
    if out:
        check_table_output(out, inputs)
    if plot:
        from poreloop.analysis.plots import check_figure_output

        check_figure_output(plot, inputs)
    sequences, table = read_fasta(database) if database else None, load_or_mean_volume(model)
    sample = choice.read(files, reading)
    labels = clusters.split(sample.molecules, by)
    columns = clusters.molecule_table(sample, labels)
    if out:
        write_table(columns, out)
    if plot:
        from poreloop.analysis.proteins.plots import plot_clusters

        plot_clusters(columns, plot)

    summaries, lines = [], [f"{sample.describe()}."]
    with progress("Searching") as advance:
        for cluster in range(labels.max() + 1):
            members = [sample.molecules[index] for index in np.flatnonzero(labels == cluster)]
            hz, control_hz = (np.median(columns[name][labels == cluster]) for name in ("fluctuation_hz", "control_hz"))
            found = search.identify(members, sequences, table, method=method) if sequences else None
            hits = found.hits if found else []
            summaries.append({"molecules": len(members), "fluctuation_hz": hz, "control_hz": control_hz, "hits": hits})
            lines.append(
                f"Cluster {cluster}: {len(members)} molecules, {hz / 1000:.1f} peaks per ms "
                f"({control_hz / 1000:.1f} when shuffled). {_verdict(found) if found else ''}".rstrip()
            )
            advance(np.mean(labels <= cluster).item())
    if json:
        print_json({"clusters": summaries, "molecules": len(labels), "set_aside": dict(sample.set_aside)})
    else:
        print("\n".join(lines))


@protein.command(name="plot", sort_key=3)
def plot_known(
    *files: Path,
    name: str,
    sequences: Path,
    out: Path,
    model: Path | None = None,
    choice: MoleculeOptions = ALL_USABLE,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Draw how well a model fits a known protein: its nanospectrum, p-values and errors.

    Parameters
    ----------
    files
        Recordings of the protein, or .mat files in Nano-Align's layout.
    name
        The protein's id among the sequences.
    sequences
        A FASTA file that holds it.
    out
        The PNG, SVG or PDF file to write.
    model
        From `poreloop protein train`. Without one, mean volume is drawn.
    """
    from poreloop.analysis.plots import check_figure_output
    from poreloop.analysis.proteins.plots import plot_fit
    from poreloop.models.proteins.fasta import find_name, read_fasta
    from poreloop.models.proteins.quadromers import load_or_mean_volume

    check_figure_output(out, [*Batch(files, reading).files, *filter(None, [sequences, model])])
    known, table = read_fasta(sequences), load_or_mean_volume(model)
    name = find_name(name, known)
    sample = choice.read(files, reading)
    plot_fit(sample.molecules, name, known[name], table, out)
    print(f"{sample.describe()}. Wrote {out}.")


def _print_hits(found: "Identification") -> None:
    width = max(len("protein"), *(len(hit.name) for hit in found.hits))
    consensus = found.hits[0].r_squared is not None
    print(f"{'protein':{width}}  length   score   p-value  corrected{'     R²' * consensus}  group")
    for hit in found.hits:
        fit = f"{hit.r_squared:7.2f}" if consensus else ""
        numbers = f"{hit.length:6}  {hit.score:6.1f}  {hit.p_value:8.2g}  {hit.p_corrected:9.2g}{fit}"
        print(f"{hit.name:{width}}  {numbers}  {hit.group}{' (confident)' * hit.confident}")


def _verdict(found: "Identification") -> str:
    groups = []
    for leader in (hit for hit in found.hits if hit.confident and hit.name == hit.group):
        names = " or ".join(hit.name for hit in found.hits if hit.group == leader.name)
        groups.append(names if leader.share is None else f"{names} ({leader.share:.0%} of the molecules)")
    return f"Found {'; '.join(groups)}." if groups else "No confident match."
