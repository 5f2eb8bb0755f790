"""Starting the monitor."""

import os
import signal
import sys
import traceback
from collections.abc import Callable
from types import TracebackType

from PyQt5.QtCore import QMessageLogContext, Qt, QtMsgType, qInstallMessageHandler
from PyQt5.QtWidgets import QApplication

from poreloop.gui.files.pores import PoresWindow
from poreloop.gui.theme import apply_theme
from poreloop.gui.window import Window

_SWITCH_INTERVAL_S = 0.0005  # a frame takes the interpreter lock many times, and waits this long for a busy worker


def show(make_window: Callable[[], Window | PoresWindow]) -> None:
    """Open a window, and return when it is closed."""
    app = application()
    window = make_window()

    def report(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        """PyQt would abort, and take the 0 V button with it."""
        traceback.print_exception(kind, error, trace)
        window.show_message(f"Internal error: {error!r}", ok=False)

    sys.excepthook = report
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: app.closeAllWindows())
    window.show()
    app.exec()


def application() -> QApplication:
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_EnableHighDpiScaling)
    QApplication.setHighDpiScaleFactorRoundingPolicy(Qt.HighDpiScaleFactorRoundingPolicy.PassThrough)
    QApplication.setAttribute(Qt.ApplicationAttribute.AA_DontUseNativeDialogs)  # the system's would take F12 away
    sys.setswitchinterval(_SWITCH_INTERVAL_S)
    printed: list[str] = []

    def explain(kind: QtMsgType, _: QMessageLogContext, text: str | None) -> None:
        printed.append(text or "")
        if kind == QtMsgType.QtFatalMsg:  # Qt aborts as soon as this returns
            advice = "Check the display and, on Linux, Qt's system libraries (docs/guides/monitor.md lists them)."
            print(f"poreloop: Cannot open a window: {printed[0].strip()}\n{advice}", file=sys.stderr, flush=True)
            os._exit(1)

    qInstallMessageHandler(explain)
    QApplication.setApplicationName("poreloop")
    app = QApplication(["poreloop", "-name", "poreloop"])  # the name by which X11 desktops group its windows
    qInstallMessageHandler(None)
    apply_theme(app)
    return app
