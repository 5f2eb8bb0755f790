"""Forms, made from a list of parameters. Values stay the text that was typed: whoever takes them checks them."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from PyQt5.QtCore import Qt, pyqtSignal
from PyQt5.QtWidgets import QCheckBox, QComboBox, QFileDialog, QFormLayout, QLineEdit, QWidget

from poreloop.errors import PoreloopError
from poreloop.gui.theme import button, label, row, tip
from poreloop.gui.wording import title_of
from poreloop.units import parse_seconds
from poreloop.wire.messages import Parameter

_TITLE_PX = 100  # at least, so that forms above one another line up


class Form(QWidget):
    submitted = pyqtSignal()  # by Enter

    def __init__(self, parameters: Iterable[Parameter], titles: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.parameters = {parameter.name: parameter for parameter in parameters}
        self.fields: dict[str, Any] = {}
        self._shown: dict[str, str | bool] = {}
        self.rows = QFormLayout(self)
        self.rows.setContentsMargins(0, 0, 0, 0)
        self.rows.setVerticalSpacing(3)
        self.rows.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        for name, parameter in self.parameters.items():
            field = self.fields[name] = self._field(parameter)
            title = label((titles or {}).get(name) or title_of(name))
            title.setMinimumWidth(_TITLE_PX)
            for widget in (title, field):
                widget.setToolTip(tip(parameter.help))
            self.rows.addRow(title, field)
        self.fill({name: parameter.default for name, parameter in self.parameters.items()})

    def values(self) -> dict[str, str | bool]:
        """Those that are not blank."""
        return {name: value for name in self.fields if (value := self._value(name)) != ""}

    def edited(self) -> dict[str, str | bool | None]:
        """Those that the user has changed. A blank one is None."""
        typed = {name: self._value(name) for name in self.fields}
        return {name: None if value == "" else value for name, value in typed.items() if value != self._shown[name]}

    def fill(self, values: Mapping[str, Any], *, keep_edits: bool = False) -> None:
        edited = self.edited() if keep_edits else {}
        for name in self.fields.keys() & values.keys():
            self._shown[name] = _as_typed(values[name], self.parameters[name])
            if name not in edited:
                self.enter(name, values[name])

    def enter(self, name: str, value: Any) -> None:
        """Change a field as the user would."""
        field, typed = self.fields[name], _as_typed(value, self.parameters[name])
        if typed == self._value(name):
            return
        if isinstance(field, QCheckBox):
            field.setChecked(bool(typed))
        elif isinstance(field, QComboBox):
            if field.findText(str(typed)) < 0:
                field.addItem(str(typed))
            field.setCurrentText(str(typed))
        else:
            field.setText(typed)

    def show_field(self, name: str, shown: bool) -> None:
        self.fields[name].setVisible(shown)
        if title := self.rows.labelForField(self.fields[name]):
            title.setVisible(shown)

    def _value(self, name: str) -> str | bool:
        field = self.fields[name]
        if isinstance(field, QCheckBox):
            return field.isChecked()
        return field.currentText() if isinstance(field, QComboBox) else field.text().strip()

    def _field(self, parameter: Parameter) -> QWidget:
        if parameter.type == "boolean":
            return QCheckBox()
        if parameter.choices:
            choices = Choices()
            choices.addItems(["", *parameter.choices] if parameter.default is None else parameter.choices)
            return choices
        field = QLineEdit()
        field.setPlaceholderText("required" if parameter.required else "")
        field.returnPressed.connect(self.submitted)
        return field


class Choices(QComboBox):
    def __init__(self) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)

    def wheelEvent(self, event: Any) -> None:
        """Scrolling past it must not change a setting."""
        event.ignore()


def _as_typed(value: Any, parameter: Parameter) -> str | bool:
    if parameter.type == "boolean":
        return bool(value)
    if isinstance(value, list | tuple):
        return ", ".join(str(_as_typed(one, parameter)) for one in value)
    if parameter.type in ("time", "times") and isinstance(value, str):
        seconds = parse_seconds(value)
        return f"{seconds * 1000:.10g}ms" if seconds < 1 else f"{seconds:.10g}s"
    return "" if value is None else f"{value:.10g}" if isinstance(value, float) else str(value)


def number(text: str | bool, title: str) -> float:
    """A whole one is an int."""
    try:
        return int(value) if (value := float(str(text).replace("−", "-"))).is_integer() and abs(value) < 1e15 else value
    except ValueError:
        raise PoreloopError(f"{title}: {text!r} is not a number. Type it with a point, as in 2.5.") from None


def file_dialog(parent: QWidget, title: str, kinds: Iterable[str] = (), folder: Path | None = None) -> QFileDialog:
    """Qt's own, and not modal: the system's would take F12 away, and a modal one the red button."""
    dialog = QFileDialog(parent, title, str(folder or ""))
    dialog.setOption(QFileDialog.Option.DontUseNativeDialog)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setNameFilters(list(kinds) or ["All files (*)"])
    dialog.setFileMode(QFileDialog.FileMode.ExistingFile)
    return dialog


class PathField(QWidget):
    """A path, typed or browsed for."""

    chosen = pyqtSignal()

    def __init__(self, title: str, kinds: Iterable[str] = (), *, mode: QFileDialog.FileMode | None = None) -> None:
        super().__init__()
        self._title, self._kinds, self._mode = title, list(kinds), mode
        self.folder: Path | None = None  # where browsing begins while the field is empty
        self.field = QLineEdit()
        self.field.editingFinished.connect(self.chosen)
        self.browse = button("Browse…")
        self.browse.clicked.connect(self._browse)
        self.setLayout(row(self.field, self.browse))

    def path(self) -> Path:
        if not (typed := self.field.text().strip().strip('"')):  # Windows' "Copy as path" adds quotes
            raise PoreloopError(f"Choose {self._title} first.")
        return Path(typed).expanduser().absolute()

    def _browse(self) -> None:
        folder = Path(self.field.text()).parent if self.field.text() else self.folder
        dialog = file_dialog(self, f"Choose {self._title}", self._kinds, folder)
        if self._mode is not None:
            dialog.setFileMode(self._mode)
        dialog.fileSelected.connect(self.field.setText)
        dialog.fileSelected.connect(self.chosen)
        dialog.show()
