"""The ways to 0 V that are left when a part of the daemon stands still."""

import sys

import pytest
from daemon.harness import PATIENT, daemon
from standin.fixtures import new_card  # noqa: F401

import poreloop
from poreloop.daemon import logoff
from poreloop.drivers.settings import SimSettings
from poreloop.records import Note
from poreloop.wire.messages import GetStatus


@pytest.fixture
def card(new_card):  # noqa: F811
    return new_card(pore=SimSettings(capture_rate_hz=20))


def test_zero_gets_past_a_suspended_main_process_and_stays_latched(tmp_path, card):
    settings = card.settings_text(top="bias_mv = 120\narmed = true") + PATIENT + '[rules]\nhold = "20ms"\n'
    with daemon(tmp_path, settings) as run:
        run.until(lambda status: status.summary.pulses)
        run.processes["main"].suspend()
        try:
            assert "did not answer" in run.client.zero()
            history = card.history()
        finally:
            run.processes["main"].resume()
        run.until(lambda status: status.zeroed)
        with pytest.raises(poreloop.PoreloopError, match="resume"):
            run.client.bias(100)
        run.play(0.3)
        assert card.history() == history and card.output_mv == 0
        run.client.stop()
        assert run.end() == 0


def test_a_frozen_supervisor_ends_the_run_at_zero(tmp_path, card):
    with daemon(tmp_path, card.settings_text() + '[limits]\nhang_after = "3s"\n') as run:
        card.wait_for_output(120)
        run.processes["supervisor"].suspend()
        assert run.end() != 0
    assert card.output_mv == 0 and "supervisor's process is frozen" in run.log


_FAILING_SOCKET = """
import pathlib, sys
from poreloop.cli import main
from poreloop.daemon.control import ControlSocket

check_key = ControlSocket._check_key
ControlSocket._check_key = lambda self: 1 / 0 if pathlib.Path("fail").exists() else check_key(self)
main(sys.argv[1:])
"""


@pytest.mark.parametrize("from_the_start", [True, False])
def test_no_output_is_driven_without_a_control_socket(tmp_path, card, from_the_start):
    if from_the_start:
        (tmp_path / "fail").touch()
    settings = card.settings_text() + PATIENT
    with daemon(tmp_path, settings, program=("-c", _FAILING_SOCKET), connect=not from_the_start) as run:
        if not from_the_start:
            card.wait_for_output(120)
            (tmp_path / "fail").touch()
            with pytest.raises(poreloop.PoreloopError, match="No answer"):
                run.client.ask(GetStatus(), 1.0)
        assert run.end() != 0
    assert "control socket has failed" in run.log and card.output_mv == 0
    assert any(mv for _, mv in card.history()) != from_the_start


def test_the_zeroer_calls_the_cards_library_before_it_is_needed(card, monkeypatch):
    asked = []
    monkeypatch.setattr(card.library, "_check_device", asked.append)
    card.settings().zeroer()
    assert asked and len(card.history()) == 1


@pytest.mark.skipif(sys.platform != "win32", reason="other systems send SIGTERM")
@pytest.mark.parametrize("frozen", [None, "loop"])
def test_logging_off_leaves_zero_and_a_whole_recording(tmp_path, card, frozen):
    import win32con
    import win32gui
    import win32process

    def end_session(process, ending):
        windows = []
        win32gui.EnumWindows(lambda window, _: windows.append(window) or True, None)
        (window,) = (
            window
            for window in windows
            if win32process.GetWindowThreadProcessId(window)[1] == process.pid
            and win32gui.GetWindowText(window) == "poreloop"
        )
        assert win32gui.SendMessage(window, win32con.WM_QUERYENDSESSION, 0, 0)
        win32gui.SendMessage(window, win32con.WM_ENDSESSION, ending, 0)

    with daemon(tmp_path, card.settings_text() + PATIENT) as run:
        end_session(run.processes["supervisor"], False)
        assert run.play(0.3).running and card.output_mv == pytest.approx(120)
        if frozen:
            run.processes[frozen].suspend()
        end_session(run.processes["supervisor"], True)
        assert card.output_mv == 0
        assert bool(run.end()) == bool(frozen)
    notes = [entry.text for entry in poreloop.open(run.out).journal() if isinstance(entry, Note)]
    assert (run.out / "events.csv").exists() and (frozen or logoff.REASON in notes)
    assert "Error" not in run.log
