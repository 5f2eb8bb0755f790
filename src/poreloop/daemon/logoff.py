"""Hearing that Windows is logging off or shutting down. It sends no signal, and tells only windows."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from uuid import uuid4

REASON = "Stopped: Windows is logging off or shutting down."
FIRST, SECOND = 0x3FF, 0x3FE  # Windows ends processes from the highest level down, and others have 0x280

if sys.platform == "win32":
    import ctypes

    import win32con
    import win32gui

    @contextmanager
    def before_logoff(act: Callable[[], object], level: int) -> Iterator[None]:
        """Meanwhile, Windows calls `act` on another thread before it ends this process, and waits about 5 s for it."""
        made = threading.Event()
        windows = []

        def end_session(_window: int, _message: int, ending: int, _why: int) -> int:
            if ending:  # and not called off
                act()
            return 0

        def pump() -> None:
            try:
                kind = win32gui.WNDCLASS()
                kind.lpszClassName = f"poreloop-{uuid4()}"
                kind.lpfnWndProc = {
                    win32con.WM_ENDSESSION: end_session,
                    win32con.WM_CLOSE: lambda *_: 0,
                    win32con.WM_USER: lambda *_: win32gui.PostQuitMessage(0) or 0,
                }
                windows.append(win32gui.CreateWindow(win32gui.RegisterClass(kind), "poreloop", *[0] * 8, None))
            except win32gui.error as error:
                print(f"Logging off may leave a voltage on the output: {error.strerror}", file=sys.stderr)
                return
            finally:
                made.set()
            win32gui.PumpMessages()

        ctypes.windll.kernel32.SetProcessShutdownParameters(level, 0)
        threading.Thread(target=pump, daemon=True).start()
        made.wait()
        try:
            yield
        finally:
            for window in windows:
                win32gui.PostMessage(window, win32con.WM_USER, 0, 0)

else:

    @contextmanager
    def before_logoff(act: Callable[[], object], level: int) -> Iterator[None]:
        """Other systems send SIGTERM."""
        yield
