"""The form for an amplifier on an NI card. It reads and writes an ordinary settings file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import tomlkit
from PyQt5.QtWidgets import QFileDialog, QHBoxLayout, QWidget
from tomlkit.exceptions import TOMLKitError

from poreloop.errors import PoreloopError
from poreloop.files import whole_file
from poreloop.gui.forms import Form, PathField, number
from poreloop.gui.job import Job
from poreloop.gui.theme import button, column, label, row
from poreloop.recordings.text.decoding import read_text
from poreloop.wire.messages import Parameter

_MOST_BYTES = 1 << 18
_OPTIONAL = "The card's input for it, such as ai2. Leave it blank if there is no such cable"
_CARD = {
    "Card": Parameter("rig.device", "text", "Dev1", "As NI MAX calls it"),
    "Sample rate, Hz": Parameter("rig.rate_hz", "number", 250_000, "Five times the filter's cutoff, or more"),
    "Current input": Parameter("rig.current_channel", "text", "ai0", "From the amplifier's SCALED OUTPUT"),
    "Command output": Parameter("rig.command_channel", "text", "ao0", "To the amplifier's EXT. COMMAND"),
    "Command, mV per V": Parameter(
        "rig.command_mv_per_v",
        "number",
        help="On an Axopatch 200B: 20 for the front-switched EXT. COMMAND input, 100 for the rear-switched one. "
        "The wrong one makes every voltage five times too large or too small",
        required=True,
    ),
    "Bias, mV": Parameter("bias_mv", "number", help="The voltage that the run begins with; it may be 0", required=True),
    "Membrane": Parameter(
        "limits.membrane", "choice", "bilayer", "No voltage passes 200 mV on a bilayer, or 500 mV on silicon nitride",
        choices=["bilayer", "sin"],
    ),
}  # fmt: skip
_AMPLIFIER = {
    "Amplifier": Parameter("rig.amplifier", "choice", "axopatch-200b", choices=["axopatch-200b", "plain"]),
    "Gain telegraph": Parameter("rig.gain_telegraph", "text", help=_OPTIONAL),
    "or gain, mV per pA": Parameter("rig.gain_mv_per_pa", "number", help="α times β, if there is no gain telegraph"),
    "Gain, pA per V": Parameter("rig.pa_per_v", "number", help="The current that one volt at the input stands for"),
    "Filter telegraph": Parameter("rig.filter_telegraph", "text", help=_OPTIONAL),
    "Filter, Hz": Parameter("rig.filter_hz", "number", 10_000, "As on the amplifier's front panel"),
    "Mode telegraph": Parameter("rig.mode_telegraph", "text", help=_OPTIONAL),
    "Voltage input (10 Vm)": Parameter("rig.voltage_channel", "text", help=_OPTIONAL),
    "Reset input": Parameter("rig.reset_channel", "text", help=f"From DATA NOT VALID. {_OPTIONAL}"),
}
_ONLY_FOR = {
    "plain": ["rig.pa_per_v"],
    "axopatch-200b": [
        f"rig.{name}" for name in ("gain_telegraph", "gain_mv_per_pa", "filter_telegraph", "mode_telegraph")
    ],
}


class Checked(msgspec.Struct):
    problems: list[str]
    facts: list[str] = []


class CardForm(QWidget):
    def __init__(self, path: Path, show_message: Callable[..., None]) -> None:
        super().__init__()
        self._show_message = show_message
        self._read_from: Path | None = None
        self.file = PathField("a settings file", ["Settings (*.toml)"], mode=QFileDialog.FileMode.AnyFile)
        self.file.field.setText(str(path))
        self.forms = [
            Form(fields.values(), {one.name: title for title, one in fields.items()}) for fields in (_CARD, _AMPLIFIER)
        ]
        self.fields = self.forms[0].fields | self.forms[1].fields
        self.check = button("Save and check", "Look at the settings, the driver and the card. It puts out no voltage")
        self.job = Job()
        both = QHBoxLayout()
        both.setSpacing(24)
        for form in self.forms:
            both.addWidget(form, 1)
        self.setLayout(column(row(label("Settings file"), self.file), both, row(self.check, self.job, 1)))
        self.fields["rig.amplifier"].currentTextChanged.connect(self._show_fields)
        self.file.chosen.connect(self.read)
        self.check.clicked.connect(lambda: self.save_and_check(lambda _: None))
        self._show_fields()

    def read(self) -> None:
        """Fill the form from the file, if there is one and it has not been read yet."""
        try:
            if (path := self.file.path()) != self._read_from and path.is_file():
                settings = _read(path).unwrap()
                for form in self.forms:
                    form.fill({name: _look_up(settings, one) for name, one in form.parameters.items()})
                self._read_from = path
        except (PoreloopError, OSError) as error:
            self._show_message(str(error), ok=False)

    def save_and_check(self, then: Callable[[Path], None]) -> None:
        """`then` gets the file if `poreloop check` finds no problem."""

        def done(printed: bytes) -> None:
            checked = msgspec.json.decode(printed, type=Checked)
            if checked.problems:
                return self._show_message("\n".join(f"• {problem}" for problem in checked.problems), ok=False)
            self._show_message(" ".join(["No problem found.", *checked.facts]))
            then(path)

        try:
            self._save(path := self.file.path())
        except (PoreloopError, OSError) as error:
            return self._show_message(str(error), ok=False)
        self._show_message("Checking the card…")
        self.job.run(["check", "--json", str(path)], done, lambda why: self._show_message(why, ok=False))

    def _hidden(self) -> list[str]:
        chosen = self.fields["rig.amplifier"].currentText()
        return [name for amplifier, names in _ONLY_FOR.items() if amplifier != chosen for name in names]

    def _show_fields(self) -> None:
        for name in self.forms[1].fields:
            self.forms[1].show_field(name, name not in self._hidden())

    def _save(self, path: Path) -> None:
        """Keys that the form lacks, and comments, stay as they are."""
        if path.suffix.lower() != ".toml":
            raise PoreloopError("End the name of the settings file in .toml.")
        settings = _read(path) if path.exists() else tomlkit.parse('[rig]\nkind = "ni"\n')
        typed = self.forms[0].values() | self.forms[1].values()
        for title, parameter in (_CARD | _AMPLIFIER).items():
            *tables, key = parameter.name.split(".")
            table: Any = settings.setdefault(tables[0], tomlkit.table()) if tables else settings
            value: Any = None if parameter.name in self._hidden() else typed.get(parameter.name)
            if value is None and parameter.required:
                raise PoreloopError(f"Fill in “{title}”. {parameter.help}.")
            if value is not None and parameter.type == "number":
                value = number(value, title)
            if value is None:
                table.pop(key, None)
            elif table.get(key) != value:
                table[key] = value
        path.parent.mkdir(parents=True, exist_ok=True)
        with whole_file(path) as scratch:
            scratch.write_text(tomlkit.dumps(settings), "utf-8", newline="")
        self._read_from = path


def _read(path: Path) -> tomlkit.TOMLDocument:
    if path.stat().st_size > _MOST_BYTES:
        raise PoreloopError(f"{path} is too large for a settings file.")
    try:
        settings = tomlkit.parse(read_text(path))
    except (TOMLKitError, RecursionError, ValueError) as error:
        raise PoreloopError(f"{path} is not valid TOML: {error}.") from None
    rig, limits = settings.get("rig"), settings.get("limits", {})
    if not (isinstance(rig, dict) and isinstance(limits, dict) and rig.get("kind") == "ni"):
        raise PoreloopError(f"{path} is not for an NI card. Start it under “Settings file”, or choose another name.")
    return settings


def _look_up(settings: dict[str, Any], parameter: Parameter) -> Any:
    table, _, key = parameter.name.rpartition(".")
    absent = None if key == "filter_hz" else parameter.default
    return (settings.get(table, {}) if table else settings).get(key, absent)
