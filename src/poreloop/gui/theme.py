"""How the monitor looks. No state is told by colour alone: each also has a word or a shape."""

from html import escape

from PyQt5.QtCore import Qt
from PyQt5.QtGui import QColor, QIcon, QPalette, QPixmap
from PyQt5.QtWidgets import (
    QApplication,
    QBoxLayout,
    QHBoxLayout,
    QLabel,
    QLayout,
    QPushButton,
    QScrollArea,
    QVBoxLayout,
    QWidget,
)

INK = "#22282e"
MUTED = "#5c6670"
RULE = "#d3d8dd"
PAPER = "#ffffff"
DESK = "#f1f3f5"
ACCENT = "#0072B2"
DANGER = "#B3400A"
CAUTION = "#F5C451"
GOOD = "#00795a"
SECOND_PORE = "#d9c7b0"
CURSOR = "#8a2d8c"

_STYLE = f"""
QTabWidget::pane {{ border: 1px solid {RULE}; background: {PAPER}; top: -1px; }}
QTabBar::tab {{ padding: 4px 7px; color: {MUTED}; border: 1px solid transparent; }}
QTabBar::tab:selected {{ color: {INK}; background: {PAPER}; border-color: {RULE}; border-bottom-color: {PAPER}; }}
QSplitter::handle {{ background: {DESK}; }}
#card {{ background: {PAPER}; border: 1px solid {RULE}; }}
#small {{ color: {MUTED}; font-size: 11px; }}
#heading {{ font-weight: bold; padding-top: 6px; qproperty-indent: 0; }}
#reading {{ font-size: 15px; font-weight: bold; }}
#reading:disabled {{ color: #a9b0b7; }}
#zero {{ background: {DANGER}; color: white; font-size: 19px; font-weight: bold; border-radius: 6px; height: 44px; }}
#title {{ font-size: 20px; font-weight: bold; }}
#go {{ font-size: 15px; font-weight: bold; padding: 6px 40px; }}
#steps QTabBar::tab {{ padding: 4px 11px; }}
#zero:pressed {{ background: #7d2c06; }}
#zero:disabled {{ background: #c3c8cd; }}
QPushButton:checked {{ background: {ACCENT}; color: white; }}
QPushButton:checked:disabled {{ background: #c3c8cd; }}
"""


def apply_theme(app: QApplication) -> None:
    """Give the program one look on every system, whatever the desktop's theme."""
    app.setStyle("Fusion")
    palette = QPalette(QColor(DESK), QColor(DESK))
    palette.setColor(QPalette.ColorRole.Highlight, QColor(ACCENT))
    app.setPalette(palette)
    font = app.font()
    font.setPixelSize(12)
    app.setFont(font)
    app.setStyleSheet(_STYLE)


def translucent(colour: str, alpha: int) -> QColor:
    tint = QColor(colour)
    tint.setAlpha(alpha)
    return tint


def swatch(colour: str) -> QIcon:
    square = QPixmap(11, 11)
    square.fill(QColor(colour))
    return QIcon(square)


def label(text: str = "", style: str = "", *, wrap: bool = False) -> QLabel:
    """A label whose text stays text. Qt would take whatever looks like HTML for HTML."""
    widget = QLabel()
    widget.setTextFormat(Qt.TextFormat.PlainText)
    widget.setText(text)
    widget.setObjectName(style)
    widget.setWordWrap(wrap)
    return widget


def tip(text: str) -> str:
    """Text for a tool tip, which is always taken for HTML if it can be."""
    return f"<p style='white-space: pre-wrap'>{escape(text)}</p>" if text else ""


def button(text: str, hint: str = "", kind: type[QPushButton] = QPushButton) -> QPushButton:
    """A button that never has the focus, so that Space and Enter cannot press it by accident."""
    widget = kind(text)
    widget.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    widget.setToolTip(tip(hint))
    return widget


def row(*parts: QWidget | QLayout | int) -> QBoxLayout:
    """Side by side. A number stands for empty space that stretches."""
    return _filled(QHBoxLayout(), parts, 0)


def column(*parts: QWidget | QLayout | int, margin: int = 0) -> QBoxLayout:
    return _filled(QVBoxLayout(), parts, margin)


def _filled(layout: QBoxLayout, parts: tuple[QWidget | QLayout | int, ...], margin: int) -> QBoxLayout:
    layout.setContentsMargins(margin, margin, margin, margin)
    layout.setSpacing(4)
    for part in parts:
        if isinstance(part, int):
            layout.addStretch(part)
        elif isinstance(part, QLayout):
            layout.addLayout(part)
        else:
            layout.addWidget(part)
    return layout


def scrolling(widget: QWidget) -> QScrollArea:
    area = QScrollArea()
    area.setWidget(widget)
    area.setWidgetResizable(True)
    area.setFrameShape(QScrollArea.Shape.NoFrame)
    area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    area.setStyleSheet("QScrollArea { background: transparent }")
    for part in (widget, area.viewport()):
        assert part
        part.setAutoFillBackground(False)
    return area
