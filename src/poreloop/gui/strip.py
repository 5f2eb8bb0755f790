"""The strip along the top of a window: a state, a row of readings, and a banner for what must be read."""

from collections.abc import Mapping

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


class Badge(QLabel):
    def __init__(self, width_px: int) -> None:
        super().__init__()
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setFixedSize(width_px, 40)

    def show_state(self, words: str, colour: str, hint: str = "") -> None:
        self.setText(words)
        self.setToolTip(tip(hint))
        look = f"font-size: {13 if len(words) > 12 else 16}px; font-weight: bold; border-radius: 4px"
        _restyle(self, f"Badge {{ background: {colour}; color: {_INK_ON[colour]}; {look} }}")


class Strip(QFrame):
    """The window places `banner` beside the controls and not above them, so that an alarm never moves a button.
    It places `footer`, with the readings that matter only when they are bad, at its foot."""

    def __init__(self, hints: Mapping[str, str], footer_hints: Mapping[str, str] | None = None) -> None:
        """Each reading comes with its explanation."""
        super().__init__()
        self.badge = Badge(128)
        self.banner = _unsized(label(wrap=True))
        self.banner.hide()
        self.readings = {name: _unsized(label(NOTHING, "reading")) for name in hints}
        self._titles = {name: _unsized(label(name, "small")) for name in hints}
        self.setObjectName("card")
        self.row = QHBoxLayout(self)
        self.row.setContentsMargins(4, 4, 4, 4)
        self.row.addWidget(self.badge)
        self.row.addSpacing(8)
        for name, reading in self.readings.items():
            tile = QVBoxLayout()
            tile.setSpacing(0)
            tile.addWidget(self._titles[name])
            tile.addWidget(reading)
            self.row.addLayout(tile, max(len(name), 10))
        self.footer = QWidget()
        foot = QHBoxLayout(self.footer)
        foot.setContentsMargins(0, 0, 0, 0)
        foot.setSpacing(4)
        for name in footer_hints or ():
            self._titles[name], self.readings[name] = label(name, "small"), label(NOTHING)
            foot.addSpacing(8)
            foot.addWidget(self._titles[name])
            foot.addWidget(self.readings[name])
        for name, hint in {**hints, **(footer_hints or {})}.items():
            for widget in (self._titles[name], self.readings[name]):
                widget.setToolTip(tip(hint))

    def retitle(self, name: str, title: str) -> None:
        self._titles[name].setText(title)

    def show_reading(self, name: str, text: str, *, warning: bool = False, current: bool = True) -> None:
        reading = self.readings[name]
        reading.setText(f"{text} !" if warning else text)
        reading.setEnabled(current)
        _restyle(reading, f"QLabel {{ color: {DANGER}; font-weight: bold }}" if warning and current else "")

    def show_banner(self, lines: list[str], colour: str = CAUTION) -> None:
        more = [f"… and {len(lines) - _MOST_LINES} more: point here to read them."] if len(lines) > _MOST_LINES else []
        self.banner.setVisible(bool(lines))
        self.banner.setText("\n".join([line[:400] for line in lines[:_MOST_LINES]] + more))
        self.banner.setToolTip(tip("\n".join(lines)))
        _restyle(
            self.banner, f"QLabel {{ background: {colour}; color: {_INK_ON[colour]}; padding: 5px; font-weight: bold }}"
        )
