"""Every command and Python call, on 6 s and on 10 min of simulated signal: the clock time of a second run."""

from live import daemon, fresh_folder, model, python_seconds, table

from poreloop.shipped import shipped_config

SIZES = ("6s", "10min")  # a usual recording lasts a minute
FASTA = shipped_config("sim-proteins.fasta")

COMMANDS = [
    "--help",
    "info gc",
    "detect gc --out events.csv",
    "detect gc --out events.parquet --levels levels.parquet",
    "train 9GC=gc 9TA=ta --out early.npz",
    "train 9GC=gc 9TA=ta --out paper.npz --method paper",
    "classify gc --model {early} --out calls.csv",
    "classify gc --model {paper} --out calls.csv",
    "kinetics gc",
    "report gc --out report.html",
    "export gc --out gc.abf",
    "export gc --out gc.npz",
    "replay ta --fast --model {early} --keep 9GC",
    "run sim-hairpins --fast --for {size}",
    "demo --fast --for {size} --out demo{serial}",
    "check sim-hairpins",
    "protein train H4=h4 --sequences {fasta} --out h4.npz",
    "protein identify h4 --database {fasta}",
]
CALLS = [
    "for block in poreloop.open('gc').blocks(): pass",
    "poreloop.detect(poreloop.open('gc'))",
    "r = poreloop.open('gc'); e = poreloop.detect(r); at = (e.start_s * r.rate_hz).round().astype(int); "
    "poreloop.models.HmmFeatures().fit_transform([r.read(i, i + 25_000)[::5] / 120 for i in at])",
]


def record(folder, size):
    hairpins = '[rig]\nkind = "sim"\ncapture_rate_hz = 10\nmixture = {{{} = 1}}\n[rules]\nhold = "200ms"\n'
    protein = shipped_config("sim-proteins.toml").read_text(encoding="utf-8").partition("\n[proteins]")[0]
    protein = protein.replace('"H3.3" = 0.5', "").replace("CCL5 = 0.2", "")
    for seed, (name, settings) in enumerate(
        {"gc": hairpins.format("9GC"), "ta": hairpins.format("9TA"), "h4": protein}.items()
    ):
        with daemon(fresh_folder(), settings, "--fast", "--for", size, "--seed", seed, connect=False) as run:
            assert run.process.wait() == 0, run.log
        run.out.rename(folder / name)


def rows():
    folders = {size: fresh_folder() for size in SIZES}
    for size, folder in folders.items():
        record(folder, size)
    places = {"early": model("early"), "paper": model("paper"), "fasta": FASTA}
    imports_s = min(python_seconds(["-c", "import numpy, numba, pandas"], fresh_folder()) for _ in range(3))
    yield "importing numpy, numba and pandas", imports_s, 1.0, ""
    for job in COMMANDS + CALLS:
        times_s = []
        for serial, size in enumerate((SIZES[0], *SIZES)):  # the first fills the caches
            words = [word.format(size=size, serial=serial, **places) for word in job.split()]
            arguments = ["-m", "poreloop", *words] if job in COMMANDS else ["-c", f"import poreloop\n{job}"]
            times_s.append(python_seconds(arguments, folders[size]))
        yield f"`{job}`", times_s[1], times_s[1] / imports_s, times_s[2]


if __name__ == "__main__":
    table(["job", "small, s", "÷ the imports", "large, s"], rows())
