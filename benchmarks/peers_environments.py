"""Each peer's own Python environment, made on first use. PORELOOP_PEERS names the folder that keeps them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from platformdirs import user_cache_path

VERSIONS = {"poriscope": "2.0.2", "ionique": "0.4.0", "nanotrace": "1.0.3", "nano-ext": "1.2.0"}
FOLDER = Path(os.environ.get("PORELOOP_PEERS") or user_cache_path("poreloop") / "peers")


def python_of(name, version=None):
    """The interpreter that has this peer installed. ionique needs a C compiler."""
    version = version or VERSIONS[name]
    python, ready = FOLDER / name / "bin" / "python", FOLDER / name / f"has-{version}"
    if not ready.exists():
        print(f"Installing {name} in {FOLDER / name}", file=sys.stderr)
        wanted = f"{name}=={version}"
        if shutil.which("uv"):
            _run("uv", "venv", "--quiet", "--allow-existing", "--python", _new_python(), FOLDER / name)
            _run("uv", "pip", "install", "--quiet", "--python", python, wanted)
        else:
            _run(_new_python(), "-m", "venv", FOLDER / name)
            _run(python, "-m", "pip", "install", "--quiet", wanted)
        ready.touch()
    return python


def _new_python():
    """One that poriscope accepts."""
    if sys.version_info >= (3, 12, 10):
        return sys.executable
    python = FOLDER / "python" / "bin" / "python"
    if not python.exists():
        if not shutil.which("micromamba"):
            sys.exit("The peers need Python 3.12.10 or later: run this with one, or install micromamba to fetch it.")
        _run("micromamba", "create", "--quiet", "--yes", "-p", FOLDER / "python", "-c", "conda-forge", "python=3.12")
    return python


def _run(*command):
    subprocess.run(command, check=True, stdout=sys.stderr)
