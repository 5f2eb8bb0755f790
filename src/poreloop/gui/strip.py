"""The strip along the top of a window: a state, a row of readings, and a banner for what must be read."""

from collections.abc import Iterable

from PyQt5.QtCore import Qt
from PyQt5.QtWidgets import QFrame, QHBoxLayout, QLabel, QSizePolicy, QVBoxLayout, QWidget

from poreloop.gui.theme import CAUTION, DANGER, GOOD, INK, MUTED, label, tip
from poreloop.gui.wording import NOTHING

_MOST_LINES = 4
_INK_ON = {CAUTION: INK, DANGER: "white", GOOD: "white", MUTED: "white"}


def _restyle(widget: QWidget, style: str) -> None:
    if widget.styleSheet() != style:  # setting it is slow, even to what it was
        widget.setStyleSheet(style)


def _unsized(widget: QLabel) -> QLabel:
    """Its text neither moves its neighbours nor widens the window."""
    widget.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
    return widget


class Strip(QFrame):
    """The window places `banner` beside the controls and not above them, so that an alarm never moves a button."""

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__()
        self.badge = label()
        self.badge.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.badge.setFixedSize(138, 40)
        self.banner = _unsized(label(wrap=True))
        self.banner.hide()
        self.readings = {name: _unsized(label(NOTHING, "reading")) for name in names}
        self._titles = {name: _unsized(label(name, "small")) for name in self.readings}
        self.setObjectName("card")
        row = QHBoxLayout(self)
        row.setContentsMargins(4, 4, 4, 4)
        row.addWidget(self.badge)
        row.addSpacing(8)
        for name, reading in self.readings.items():
            tile = QVBoxLayout()
            tile.setSpacing(0)
            tile.addWidget(self._titles[name])
            tile.addWidget(reading)
            row.addLayout(tile, max(len(name), 9))

    def retitle(self, name: str, title: str) -> None:
        self._titles[name].setText(title)

    def show_state(self, word: str, colour: str) -> None:
        self.badge.setText(word)
        look = "font-size: 16px; font-weight: bold; border-radius: 4px"
        _restyle(self.badge, f"background: {colour}; color: {_INK_ON[colour]}; {look}")

    def show_reading(self, name: str, text: str, *, warning: bool = False, current: bool = True) -> None:
        reading = self.readings[name]
        reading.setText(f"{text} !" if warning else text)
        reading.setEnabled(current)
        _restyle(reading, f"color: {DANGER}" if warning and current else "")

    def show_banner(self, lines: list[str], colour: str = CAUTION) -> None:
        more = [f"… and {len(lines) - _MOST_LINES} more: point here to read them."] if len(lines) > _MOST_LINES else []
        self.banner.setVisible(bool(lines))
        self.banner.setText("\n".join([line[:400] for line in lines[:_MOST_LINES]] + more))
        self.banner.setToolTip(tip("\n".join(lines)))
        _restyle(
            self.banner, f"QLabel {{ background: {colour}; color: {_INK_ON[colour]}; padding: 5px; font-weight: bold }}"
        )
