"""The settings files that come with poreloop."""

from pathlib import Path

_PACKAGE = Path(__file__).parent


def shipped_config(name: str) -> Path:
    """The path of a file from `config/`: inside the package once installed, or at the top of a checkout."""
    installed = _PACKAGE / "config"
    return (installed if installed.is_dir() else _PACKAGE.parents[1] / "config") / name
