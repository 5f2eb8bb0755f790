"""poreloop demo"""

import subprocess
import sys
import tempfile
import threading
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from poreloop.cli.loop_options import LoopOptions
from poreloop.cli.options import JsonFlag
from poreloop.cli.output import tell
from poreloop.cli.terminal import attend, conclude
from poreloop.gui.display import has_display

if TYPE_CHECKING:
    from poreloop.daemon.daemon import Daemon

_WANTED = "9GC"
_HOLD_S = 0.5  # far shorter than an experiment's, so that a short run sees many molecules

Flag = Annotated[bool, Parameter(negative="")]


def demo(
    *,
    headless: Flag = False,
    duration: Annotated[str | None, Parameter(name="--for")] = None,
    proteins: Flag = False,
    method: Literal["early", "paper"] = "early",
    fast: Flag = False,
    seed: int | None = None,
    out: Path | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Train on simulated hairpins, then watch the loop keep one kind and eject the other.

    Parameters
    ----------
    headless
        Stay in the terminal, even where there is a display.
    duration
        How long to run. By default 20s, or with a window until it is closed, at most 10min.
    proteins
        Identify simulated proteins in a sub-nanopore instead.
    method
        The classifier to train.
    fast
        Do not keep real time. Implies --headless.
    seed
        Make the simulation repeatable.
    out
        The recording's folder. By default, one among the system's temporary files.
    """
    from msgspec.structs import asdict, replace

    from poreloop.daemon.demo import (
        TRAINING_MOLECULES,
        TRAINING_PROTEINS,
        score_run,
        train_on_proteins,
        train_on_simulation,
    )
    from poreloop.daemon.settings import load_settings
    from poreloop.drivers.settings import SimSettings
    from poreloop.engine.policy import Rules
    from poreloop.recordings.native.folder import check_unused
    from poreloop.shipped import shipped_config
    from poreloop.units import Seconds

    windowed = has_display() and not (headless or fast)
    settings = load_settings(shipped_config("sim-proteins.toml" if proteins else "sim-hairpins.toml"))
    plan = LoopOptions(duration or ("10min" if windowed else "20s"), fast=fast, seed=seed).plan(settings)
    if out:
        check_unused(out)
    scratch = Path(tempfile.mkdtemp(prefix="poreloop-demo-"))
    assert isinstance(settings.rig, SimSettings)
    if settings.proteins:
        tell(f"Training on simulated {', '.join(TRAINING_PROTEINS)}.")
        train_on_proteins(settings.rig, model := scratch / "model.npz")
        plan = replace(plan, settings=replace(settings, proteins=replace(settings.proteins, model=str(model))))
    else:
        tell(f"Training on {TRAINING_MOLECULES} simulated hairpins each of {' and '.join(settings.rig.mixture)}.")
        train_on_simulation(settings.rig, method, seed, model := scratch / "model.npz")
        rules = Rules(keep=(_WANTED,), hold=Seconds(_HOLD_S))
        plan = replace(plan, settings=replace(settings, model=str(model), rules=rules))
        tell(f"The loop keeps {_WANTED} for {_HOLD_S:g} s and ejects all else.")
    with ExitStack() as windows:
        daemon = attend(plan, out or scratch / "run", partial(_open_window, windows) if windowed else None)
    if proteins:
        return conclude(daemon, as_json, {"simulated": True})
    score = score_run(daemon.recordings[0], daemon.truth, _WANTED)
    conclude(daemon, as_json, {"simulated": True} | asdict(score))
    if not as_json and score.accuracy is not None and score.mean_decided_s is not None:
        for verb, counts in (("kept", score.kept), ("ejected", score.ejected)):
            print(f"{verb:<11}{', '.join(f'{count} true {species}' for species, count in counts.items()) or 'none'}")
        print(
            f"{'right':<11}{score.accuracy:.0%} of simulated molecules, after {score.mean_decided_s * 1000:.0f} ms each"
        )


def _open_window(windows: ExitStack, daemon: "Daemon") -> None:
    """Closing the window ends the demonstration. If it cannot open, the terminal goes on alone."""
    window = subprocess.Popen(
        [sys.executable, "-m", "poreloop", "monitor", "--name", daemon.name], stdout=subprocess.DEVNULL
    )
    windows.callback(window.terminate)

    def stop_with_window() -> None:
        if window.wait() == 0:
            daemon.stop()

    threading.Thread(target=stop_with_window, daemon=True).start()
