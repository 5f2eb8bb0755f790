"""`poreloop protein`: identify proteins, train a model, split a mixture, plot a fit, and check a sample."""

from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from cyclopts import App
from msgspec.structs import asdict

from poreloop.cli.batch import Batch, Scheduler
from poreloop.cli.molecules import ALL_USABLE, MoleculeOptions
from poreloop.cli.options import ALL_EVENTS, AS_THE_FILE_SAYS, ChoiceOptions, FileOptions, JsonFlag
from poreloop.cli.output import print_json, progress, tell
from poreloop.errors import PoreloopError
from poreloop.files import check_output

if TYPE_CHECKING:
    from poreloop.analysis.proteins.results import Identification

protein = App(name="protein", help="Identify proteins from sub-nanopore blockades.")


@protein.command(sort_key=0)
def identify(
    *files: Path,
    database: Path | None = None,
    model: Path | None = None,
    method: Literal["best", "consensus"] = "best",
    decoys: int | None = None,
    min_length: int | None = None,
    max_length: int | None = None,
    top: int = 10,
    json: JsonFlag = False,
    scheduler: Scheduler = None,
    usable: MoleculeOptions = ALL_USABLE,
    choice: ChoiceOptions = ALL_EVENTS,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Search a database for the proteins in a sample.

    Parameters
    ----------
    files
        Recordings of one sample, or .mat files in Nano-Align's layout.
    database
        Protein sequences: FASTA, plain or gzipped. A .mat file that gives its peptide needs none.
    model
        From `poreloop protein train`. Without one, proteins are scored by mean volume.
    method
        `best` sorts and aligns the molecules first. `consensus` is the paper's plain average, for a pure sample.
    decoys
        Shuffles to count a p-value from. At least 1,000 are drawn; unless told, up to 100,000.
    min_length
        Search only proteins with at least this many residues.
    max_length
        And at most this many.
    top
        How many hits to list.
    """
    from poreloop.analysis.proteins import search
    from poreloop.analysis.proteins.nanospectra import describe_count

    with ExitStack() as bars:
        searching = cache(lambda: bars.enter_context(progress("Searching")))  # once the files' own bar has gone
        found = search.identify(
            Batch(files, reading, scheduler, choice=choice),
            database,
            model,
            method=method,
            decoys=decoys,
            top=top,
            min_length=min_length,
            max_length=max_length,
            workers=search.Workers(scheduler),
            progress=lambda share: searching()(share),
            **usable.as_keywords(),
        )
    if json:
        print_json(asdict(found))
        return
    print(f"{describe_count(found.molecules, found.set_aside)}; {found.proteins:,} proteins searched.")
    if found.resemblance:
        print(found.resemblance.describe())
    if length := found.length:
        print(f"If it is pure, its length is about {length.likeliest} ({length.least} to {length.most}).")
    if found.labels:
        print(f"The files label their molecules as {', '.join(found.labels)}.")
    print()
    _print_hits(found)
    print(f"\n{found.verdict}")


@protein.command(sort_key=1)
def train(
    *recordings: str,
    sequences: Path | None = None,
    out: Path,
    regressor: Literal["additive", "rf", "svr", "mv"] = "additive",
    json: JsonFlag = False,
    usable: MoleculeOptions = ALL_USABLE,
    choice: ChoiceOptions = ALL_EVENTS,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Fit a model of the signal to recordings of known proteins.

    Parameters
    ----------
    recordings
        NAME=FILE, where NAME is an id among the sequences. A name may come several times. A .mat file that gives its
        peptide needs no name.
    sequences
        A FASTA file that holds the proteins.
    out
        The model file to write.
    regressor
        A size for each residue; or the paper's random forest, support vector regression, or mean volume.
    """
    from poreloop.analysis.proteins import training
    from poreloop.analysis.proteins.nanospectra import describe_count
    from poreloop.models.proteins.fasta import find_name, read_fasta

    known = read_fasta(sequences) if sequences else {}
    files: dict[str, list[Path]] = {}  # by name; under "" are those that give their own peptide
    for pair in recordings or [""]:
        name, _, file = pair.partition("=") if "=" in pair else ("", "", pair)
        if not file or not (name or file.lower().endswith(".mat")):
            raise PoreloopError(f"Give each recording as NAME=FILE, such as H4=h4.abf{pair and f', not {pair!r}'}.")
        if name and not known:
            raise PoreloopError(f"Give a FASTA file that holds {name}, with --sequences.")
        paths = Batch([Path(file).expanduser()], reading).files
        files.setdefault(name and find_name(name, known), []).extend(paths)
    check_output(out, [*filter(None, [sequences]), *(path for paths in files.values() for path in paths)])
    samples = {name: usable.read(paths, reading, choice) for name, paths in files.items()}
    molecules, chains = training.by_protein(samples, known, tell)
    model, fits = training.train(molecules, chains, regressor)
    model.save(out)
    for each in (each for each in fits if each.doubtful):
        tell(f"The molecules of {each.name} look little like it (p = {each.p_value:.2g}); check name and file.")
    if json:
        print_json({"model": out, "regressor": regressor, "proteins": fits})
        return
    for each in fits:
        count = describe_count(each.molecules, samples[each.name].set_aside if each.name in samples else {})
        print(f"{each.name}: {count}; on stretches left out of the fit, r = {each.correlation:.2f}.")
    print(f"Wrote {out}.")


@protein.command(sort_key=4)
def check(
    *files: Path,
    json: JsonFlag = False,
    usable: MoleculeOptions = ALL_USABLE,
    choice: ChoiceOptions = ALL_EVENTS,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Test whether a sample's molecules resemble each other more than stretches of open pore do.

    Parameters
    ----------
    files
        Recordings of one sample, or .mat files in Nano-Align's layout.
    """
    from poreloop.analysis.proteins.resemblance import resemblance

    sample = usable.read(files, reading, choice)
    if not (found := resemblance(sample.molecules, sample.open_pore)):
        raise PoreloopError(f"The test needs at least two molecules, and there is {sample.describe()}.")
    if json:
        print_json({"molecules": len(sample.molecules), "set_aside": dict(sample.set_aside), "resemblance": found})
    else:
        print(f"{sample.describe()}.\n{found.describe()}")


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
    usable: MoleculeOptions = ALL_USABLE,
    choice: ChoiceOptions = ALL_EVENTS,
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
    sample = usable.read(files, reading, choice)
    labels = clusters.split(sample.molecules, by)
    columns = clusters.molecule_table(sample, labels)
    if out:
        write_table(columns, out)
    if plot:
        from poreloop.analysis.proteins.plots import plot_clusters

        plot_clusters(columns, plot)

    inside = [labels == cluster for cluster in range(labels.max() + 1)]
    members = [[sample.molecules[index] for index in np.flatnonzero(each)] for each in inside]
    with progress("Searching") as advance:
        found = search.identify_each(members, sequences, table, method=method, progress=advance) if sequences else []
    summaries, lines = [], [f"{sample.describe()}."]
    for cluster, each in enumerate(inside):
        hz, control_hz = (np.median(columns[name][each]) for name in ("fluctuation_hz", "control_hz"))
        count, hits = len(members[cluster]), found[cluster].hits if found else []
        summaries.append({"molecules": count, "fluctuation_hz": hz, "control_hz": control_hz, "hits": hits})
        lines.append(
            f"Cluster {cluster}: {count} molecules, {hz / 1000:.1f} peaks per ms "
            f"({control_hz / 1000:.1f} when shuffled). {found[cluster].verdict if found else ''}".rstrip()
        )
    if json:
        print_json({"clusters": summaries, "molecules": len(labels), "set_aside": dict(sample.set_aside)})
    else:
        print("\n".join(lines))


@protein.command(name="plot", sort_key=3)
def plot_known(
    *files: Path,
    name: str | None = None,
    sequences: Path | None = None,
    out: Path,
    model: Path | None = None,
    usable: MoleculeOptions = ALL_USABLE,
    choice: ChoiceOptions = ALL_EVENTS,
    reading: FileOptions = AS_THE_FILE_SAYS,
) -> None:
    """Draw how well a model fits a known protein: its nanospectrum, p-values and errors.

    Parameters
    ----------
    files
        Recordings of the protein, or .mat files in Nano-Align's layout.
    name
        The protein's id among the sequences. A .mat file that gives its peptide needs neither.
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
    known, table = read_fasta(sequences) if sequences else {}, load_or_mean_volume(model)
    named = [(name := find_name(name, known), known[name])] if name and known else []
    sample = usable.read(files, reading, choice)
    if len(proteins := named or list(sample.labels(known).values())) != 1:
        raise PoreloopError("Say which one protein this is, with --name and --sequences.")
    plot_fit(sample.molecules, *proteins[0], table, out)
    print(f"{sample.describe()}. Wrote {out}.")


def _print_hits(found: "Identification") -> None:
    width = max(len("protein"), *(len(hit.name) for hit in found.hits))
    consensus = found.hits[0].r_squared is not None
    print(f"{'protein':{width}}  length   score   p-value  corrected{'     R²' * consensus}  group")
    for hit in found.hits:
        fit = f"{hit.r_squared:7.2f}" if consensus else ""
        numbers = f"{hit.length:6}  {hit.score:6.1f}  {hit.p_value:8.2g}  {hit.p_corrected:9.2g}{fit}"
        print(f"{hit.name:{width}}  {numbers}  {hit.group}{' (confident)' * hit.confident}")
