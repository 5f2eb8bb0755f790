"""How well a model that was just trained tells its classes apart."""

from msgspec import Struct
from PyQt5.QtCore import QRectF, Qt
from PyQt5.QtGui import QColor

from poreloop.gui.data.state import ViewState
from poreloop.gui.theme import DANGER, GOOD, INK, MUTED, translucent
from poreloop.gui.views.panel import Canvas, Layer, Panel
from poreloop.gui.wording import duration
from poreloop.records import UNKNOWN

_HEADER_PX = 32


class Trained(Struct):
    """The part of `poreloop train --json` that is shown."""

    model: str
    classes: list[str]
    confusion: list[list[int]]  # a row for each true class; the last column is `unknown`
    balanced_accuracy: float
    mean_decided_s: float
    notes: list[str] = []


class ConfusionView(Panel):
    title = "Training"
    hint = "The confusion matrix of the model that was last trained"

    def __init__(self, state: ViewState) -> None:
        super().__init__(state, caption_lines=2)
        self.trained: Trained | None = None
        self._layer = Layer(self.ci.addViewBox(row=1, col=0, enableMouse=False, enableMenu=False), self._paint)

    def show_result(self, trained: Trained) -> None:
        self.trained = trained

    def stamp(self) -> object:
        return [self.trained]

    def draw(self) -> None:
        self._layer.update()
        if (trained := self.trained) is None:
            return self.caption.set_lines("No model has been trained here")
        self.caption.set_lines(
            f"{trained.balanced_accuracy:.1%} right, after {duration(trained.mean_decided_s)} on average",
            f"On molecules left out of training. Guessing gives {1 / len(trained.classes):.0%}.",
        )

    def _paint(self, canvas: Canvas) -> None:
        if (trained := self.trained) is None:
            return
        painter, calls = canvas.painter, [*trained.classes, UNKNOWN]
        left = min(max(canvas.text_width(f"is {name}") for name in trained.classes) + 10, canvas.width / 3)
        width, height = (canvas.width - left) / len(calls), min((canvas.height - _HEADER_PX) / len(calls[:-1]), 44)

        def write(area: QRectF, text: str, colour: str) -> None:
            painter.setPen(QColor(colour))
            painter.drawText(area, Qt.AlignmentFlag.AlignCenter, canvas.shortened(text, area.width()))

        write(QRectF(left, 0, canvas.width - left, 16), "the model calls it", MUTED)
        for column, call in enumerate(calls):
            write(QRectF(left + column * width, 15, width, 16), call, INK)
        for row, (name, counts) in enumerate(zip(trained.classes, trained.confusion, strict=True)):
            top = _HEADER_PX + row * height
            write(QRectF(0, top, left, height), f"is {name}", INK)
            for column, count in enumerate(counts):
                cell, share = QRectF(left + column * width, top, width - 2, height - 2), count / max(sum(counts), 1)
                painter.fillRect(cell, translucent(GOOD if row == column else DANGER, round(8 + 130 * share)))
                both = f"{count:,} ({share:.0%})"
                write(cell, both if count and canvas.text_width(both) < width - 4 else f"{count:,}", INK)
