"""The proteins that a run's evidence so far points to."""

from PyQt5.QtWidgets import QHeaderView, QSizePolicy, QTreeWidget, QTreeWidgetItem, QVBoxLayout, QWidget

from poreloop.gui.theme import label, tip
from poreloop.gui.wording import counted
from poreloop.wire.messages import Candidate, Status


class Candidates(QWidget):
    """Hidden while there are none."""

    def __init__(self) -> None:
        super().__init__()
        self.verdict = label(style="small", wrap=True)
        self.list = QTreeWidget()
        self.list.setHeaderLabels(["Name", "Score", "p"])
        self.list.setRootIsDecorated(False)
        self.list.setMinimumHeight(60)
        self.list.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Ignored)
        header = self.list.header()
        assert header
        header.setStretchLastSection(False)
        header.setSectionResizeMode(QHeaderView.ResizeMode.ResizeToContents)
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(2)
        column.addWidget(label("Leading proteins", "heading"))
        column.addWidget(self.verdict)
        column.addWidget(self.list, 1)
        self._shown: list[Candidate] = []
        self.hide()

    def refresh(self, status: Status | None) -> None:
        candidates = status.candidates if status else []
        self.setVisible(bool(candidates))
        if not status or not candidates:
            return
        verdict = "✓ is present, or a relative" if any(hit.confident for hit in candidates) else "no confident match"
        self.verdict.setText(f"From {counted(status.molecules, 'molecule')}; {verdict}.")
        if candidates != self._shown:
            self._shown = candidates
            self.list.clear()
            for hit in candidates:
                name = f"✓ {hit.name}" if hit.confident else hit.name
                item = QTreeWidgetItem(self.list, [name, f"{hit.score:.3g}", f"{hit.p_value:.1g}"])
                item.setToolTip(0, tip(hit.name))
