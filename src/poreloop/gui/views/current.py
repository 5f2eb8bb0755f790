"""Drawing current against time, for the long trace and for a single capture."""

import numpy as np
from PyQt5.QtCore import QPointF
from PyQt5.QtGui import QColor

from poreloop.gui.data.signal import Outline
from poreloop.gui.views.panel import Canvas

_DOTS_FROM_PX = 6  # between samples


def draw_outline(canvas: Canvas, outline: Outline, x_of_steps: np.ndarray, colour: str) -> None:
    """A line through each step's least and greatest value, so that not even a spike of one sample is left out."""
    x_px = canvas.x(x_of_steps)
    if outline.step > 1:
        ends = np.column_stack([outline.low, outline.high])
        ends[1::2] = ends[1::2, ::-1]  # up, then down: each step is joined to the next by a short line
        return canvas.line(x_px.repeat(2), canvas.y(ends.ravel().astype(float)), colour)
    y_px = canvas.y(outline.low.astype(float))
    canvas.line(x_px, y_px, colour)
    if len(x_px) > 1 and x_px[1] - x_px[0] >= _DOTS_FROM_PX:
        canvas.painter.setBrush(QColor(colour))
        for x, y in zip(x_px.tolist(), y_px.tolist(), strict=True):
            if 0 <= y <= canvas.height:
                canvas.painter.drawEllipse(QPointF(x, y), 1.5, 1.5)


def pore_range(open_pa: float, noise_pa: float) -> tuple[float, float]:
    """From no current to the open pore's, with room for noise."""
    room = 0.05 * abs(open_pa) + 5 * float(np.nan_to_num(noise_pa))
    return min(open_pa, 0) - room, max(open_pa, 0) + room
