import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

# On Windows, Qt 5 crashes if it shows a message box off the screen.
os.environ["QT_QPA_PLATFORM"] = "windows" if sys.platform == "win32" else "offscreen"
os.environ["WAKEPY_FAKE_SUCCESS"] = "1"  # tests leave the desktop's power manager alone
os.environ["PYTEST_QT_API"] = "pyqt5"
settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")

try:
    import PyQt5.QtWidgets  # noqa: F401
except ImportError as error:
    if os.environ.get("PORELOOP_TESTS_NEED_QT"):
        raise
    QT_PROBLEM = f"Qt cannot load ({error}), so the monitor's tests are skipped; see docs/guides/monitor.md"
    collect_ignore = ["gui", "cli/test_monitor.py"]
else:
    QT_PROBLEM = None
    pytest_plugins = ["pytestqt.plugin"]  # loaded here and not by itself, for it stops all tests where Qt cannot load


def pytest_report_header():
    return QT_PROBLEM


SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session", autouse=True)
def _never_the_real_home(tmp_path_factory):
    os.environ["PORELOOP_HOME"] = str(tmp_path_factory.mktemp("home"))


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Each test lists its daemons in a folder of its own, so it can never reach a real experiment."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("PORELOOP_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real recordings in ../shared/data are absent")
    return SHARED_DATA


class Result(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a command in this process. A traceback fails the test."""
    from poreloop.cli import main

    def run(*arguments):
        code = None
        try:
            main([str(argument) for argument in arguments])
        except SystemExit as stop:
            code = stop.code
        out, err = capsys.readouterr()
        return Result(1, out, err + code) if isinstance(code, str) else Result(code or 0, out, err)

    return run
