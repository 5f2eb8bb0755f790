"""Write docs/reference/ from the code's docstrings.

python docs/scripts/reference.py
"""

import ast
import inspect
from collections import Counter
from importlib import import_module
from pathlib import Path
from textwrap import wrap
from typing import get_args

from markup import (
    choices,
    codes,
    described_in,
    descriptions,
    details,
    fields_table,
    first_line,
    keys_table,
    prose,
    section,
    table,
)

import poreloop
from poreloop import records
from poreloop.cli import build_app, ctl
from poreloop.daemon.catalog import Catalog
from poreloop.programs import EXPERIMENTS, MEASUREMENTS
from poreloop.wire import messages

FOLDER = Path(__file__).parents[1] / "reference"
PACKAGE = Path(poreloop.__file__).parent
NOTICE = "<!-- Made by docs/scripts/reference.py. Edit the docstrings in the code, and run that again. -->"

SETTINGS_TABLES = {
    "Top level": "daemon.settings:Settings",
    "`[rules]`": "engine.policy:Rules",
    "`[limits]`": "daemon.gate:Limits",
    "`[ejection]`": "daemon.settings:Ejection",
    "`[[schedule]]`": "daemon.settings:BiasStep",
    "`[unattended]`": "daemon.settings:Unattended",
    "`[detector]`": "engine.detector_settings:DetectorSettings",
    "`[proteins]`": "analysis.proteins.settings:ProteinSettings",
    "`[network]`": "daemon.settings:Network",
    "`[rig]` of kind `ni`": "drivers.settings:NiSettings",
    "`[rig]` of kind `replay`": "drivers.settings:ReplaySettings",
    "`[rig]` of kind `sim`": "drivers.settings:SimSettings",
    "`[rig.hairpins.NAME]`": "drivers.settings:HairpinSettings",
    "`[rig.barcodes]`": "drivers.settings:BarcodeSettings",
    "`[rig.proteins]`": "drivers.sim.protein_settings:SimProteinSettings",
    "`[[rig.troubles]]`": "drivers.settings:Trouble",
}
# Classes that a user is handed, and never makes.
HANDED_OUT = ("Client", "Run", "Pore", "Molecule", "Recording", "Rig", "MissedWarning", "PoreloopError", "Seconds")
# Classes whose members only poreloop itself calls.
ONLY_MADE = ("Channel", "Contents", "EarlyClassifier", "PaperClassifier")


def find(name):
    module, _, attribute = name.partition(":")
    found = import_module(f"poreloop.{module}")
    return getattr(found, attribute) if attribute else found


def source_files(folder=PACKAGE):
    for path in sorted(folder.rglob("*.py"), key=Path.as_posix):
        yield ".".join(path.relative_to(PACKAGE).with_suffix("").parts), ast.parse(path.read_bytes()).body


def commands_in(app, prefix="poreloop"):
    for name in app:
        if not name.startswith("-"):
            if app[name].default_command:
                yield f"{prefix} {name}", app[name]
            else:
                yield from commands_in(app[name], f"{prefix} {name}")


def options_by_group(command):
    groups = {}
    for argument in command.assemble_argument_collection(parse_docstring=True):
        if argument.show:
            default, group = argument.field_info.default, argument.parameter.group[0].name
            shown = f"`{default}`" if isinstance(default, str | int | float) and not isinstance(default, bool) else ""
            meaning = (argument.parameter.help or "") + choices(argument.hint)
            in_place = argument.field_info.kind is inspect.Parameter.POSITIONAL_OR_KEYWORD
            names = [argument.field_info.name.upper()] if in_place else argument.names
            names = [one for name in names for one in name.split(" | ")]
            row = codes(names), "required" if argument.required else shown, meaning
            groups.setdefault("Arguments" if group == "Parameters" else group, []).append(row)
    return groups


def commands():
    found = dict(commands_in(build_app()))
    groups = {name: options_by_group(command) for name, command in found.items()}
    uses = Counter((title, *rows) for each in groups.values() for title, rows in each.items() if title != "Arguments")
    shared = {title: rows for (title, *rows), count in uses.items() if count > 1}
    headings = ["Option", "Default", "Meaning"]
    yield "# Commands"
    yield "`poreloop COMMAND --help` prints the same. A time takes a unit, as in `100ms`, `60s`, `10min` or `8h`."
    yield "A mistake gives one message, and an exit code that is not 0."
    yield table(
        ["Command", "Does"],
        [(f"[`{name}`](#{name.replace(' ', '-')})", first_line(one.default_command)) for name, one in found.items()],
    )
    for name, command in found.items():
        yield f"## `{name}`"
        yield prose(command.default_command)
        if command.default_command is ctl.ctl:
            usages = {f"`{f'{word} {rest}'.strip()}`": word for word, rest in ctl.ARGUMENTS.items()}
            rows = [(usage, prose(getattr(poreloop.Client, word))) for usage, word in usages.items()]
            yield table(["Command", "Does"], [(usage.replace(" | ", "` or `"), text) for usage, text in rows])
        links = []
        for title, rows in groups[name].items():
            if shared.get(title) == rows:
                short = title.partition(" (")[0].lower()
                links.append(f"[{short}](#options-{short.replace(' ', '-')})")
            else:
                yield from ("" if title == "Arguments" else f"**{title}**", table(headings, rows))
        yield f"More options: {', '.join(links)}." if links else ""
    for title, rows in shared.items():
        short, _, remark = title.partition(" (")
        yield from (f"## Options: {short.lower()}", remark.replace(")", ".").capitalize(), table(headings, rows))


def settings():
    yield from ("# Settings", details(find("daemon.settings")))
    for title, name in SETTINGS_TABLES.items():
        yield from (f"## {title}", prose(find(name)), keys_table(find(name)))


def programs():
    yield "# Shipped programs"
    yield (
        "These programs come with poreloop. Give their parameters under `[program]`, or as `--set KEY=VALUE`. "
        "`poreloop run sim-NAME` shows each on the simulator. "
        "[Writing a program](../guides/programs.md) says how to run one."
    )
    catalog = Catalog()
    for title, names in (("Experiments", EXPERIMENTS), ("Measurements", MEASUREMENTS)):
        yield f"## {title}"
        for program in map(catalog.find, names):
            texts = {one.name: one.help for one in program.offer().parameters}
            yield from (f"### `{program.name}`", prose(program.function), details(find(f"programs.{program.name}")))
            yield keys_table(program.parameters, texts)


def call_of(name, function):
    """Its signature, without types, and with `...` for a default that is no plain value."""
    parameters = []
    for one in inspect.signature(function).parameters.values():
        plain = one.default is one.empty or isinstance(one.default, str | int | float | tuple | None)
        parameters.append(one.replace(annotation=one.empty, default=one.default if plain else ...))
    signature = str(inspect.Signature([one for one in parameters if one.name != "self"])).replace("Ellipsis", "...")
    return f"{'await ' * inspect.iscoroutinefunction(function)}{name}{signature}"


def python_entry(name, thing):
    yield f"### `{name}`"
    short = name.rpartition(".")[2]
    if short not in HANDED_OUT and inspect.signature(thing).parameters:
        yield "\n".join(["```text", *wrap(call_of(short, thing), 88, subsequent_indent="    "), "```"])
    yield from (prose(thing), section(thing))
    if inspect.isclass(thing) and short not in ONLY_MADE:
        rows = [(f"`{field}`", text) for field, text in descriptions(thing).items()]
        for member_name, member in vars(thing).items():
            member = getattr(member, "__func__", member)
            routine = inspect.isfunction(member)
            if not member_name.startswith("_") and (routine or isinstance(member, property)) and member.__doc__:
                method = getattr(thing, member_name)
                rows.append((f"`{call_of(member_name, method) if routine else member_name}`", prose(member)))
        yield table(["Member", "Meaning"], rows)


def python():
    yield "# Python"
    yield "Every mistake and refusal raises `poreloop.PoreloopError`. Your editor shows the types."
    public = {f"poreloop.{name}": getattr(poreloop, name) for name in poreloop.__all__}
    handed = {name.partition(":")[2]: find(name) for name in ("wire.launch:Run", "programs:Molecule")}
    simulator = find("drivers.sim")
    parts = {
        "Functions": {name: thing for name, thing in public.items() if inspect.isfunction(thing)},
        "Classes": {name: thing for name, thing in public.items() if inspect.isclass(thing)} | handed,
        "In `poreloop.models`": {name: getattr(poreloop.models, name) for name in poreloop.models.__all__},
        "In `poreloop.drivers.sim`": {name: getattr(simulator, name) for name in simulator.__all__},
        "In `poreloop.engine.detector`": {"Detector": find("engine.detector:Detector")},
    }
    for title, things in parts.items():
        yield f"## {title}"
        for name, thing in things.items():
            yield from python_entry(name, thing)


def results():
    columns = find("analysis.tables.columns")
    yield from ("# Tables and results", details(find("analysis.tables.writing")))
    yield from ("## Events", "Every table of events has these columns.", section(columns.detector_columns))
    yield from ("`poreloop detect` adds these.", section(columns.level_columns))
    yield "A run's `events.csv` has these instead. `poreloop classify` has the first four."
    yield from (section(columns.outcome_columns), f"Further columns: {prose(columns.note_columns)}")
    yield from (
        "## Sub-levels",
        "`poreloop detect --levels` writes this table. An event's levels fill it without gaps.",
    )
    yield section(find("analysis.tables.events:_tables"))
    for title, names in {
        "A run's summary": ["wire.messages:Summary"],
        "Training": ["models.scores:Report"],
        "Kinetics": ["analysis.kinetics.results:Kinetics", "analysis.kinetics.results:Level"],
        "Proteins": ["analysis.proteins.results:Identification", "analysis.proteins.results:Hit"],
    }.items():
        yield f"## {title}"
        for cls in map(find, names):
            yield from (prose(cls), fields_table(cls))


def formats():
    yield from ("# File formats", "\n\n".join(prose(find("recordings.formats")).split("\n\n")[1:]))
    yield "## Recordings"
    yield "A poreloop run opens by its folder. It has [a specification](../specs/recording.md) of its own."
    for _, body in source_files(PACKAGE / "recordings"):
        for node in body:
            if getattr(node, "name", None) == "read_contents" and (text := ast.get_docstring(node)):
                yield from (f"### {first_line(text)}", details(text))
    for title, name in {
        "A recorded voltage": "recordings.voltage",
        "Parts of one acquisition": "recordings.parts",
        "Dead channels": "analysis.dead_channels",
    }.items():
        yield from (f"## {title}", details(find(name)))
    yield from ("## What `export` writes", prose(poreloop.export).split("\n\n")[-1])
    for title, name in {
        "Snippets": "recordings.snippets",
        "Labels": "analysis.labels",
        "Models": "models.archive",
        "FASTA": "models.proteins.fasta",
        "Nano-Align's `.mat` files": "analysis.proteins.matlab",
    }.items():
        yield from (f"## {title}", prose(find(name)), section(find(name)))


def alarms():
    yield from ("# Alarms", details(find("daemon.alarms")), section(find("daemon.alarms")))


def journal():
    yield "# Journal entries"
    yield (
        "These are the lines of a [recording's](../specs/recording.md) journal, and the `entries` on the "
        "[stream](../specs/protocol.md). Each has its `kind` and a `sample`, beside the fields below."
    )
    for entry in get_args(records.JournalEntry):
        yield from (f"## `{entry.__struct_config__.tag}`", prose(entry), fields_table(entry, ["sample"]))


def wire():
    yield from ("# Wire messages", "[The protocol](../specs/protocol.md) says how these are sent.")
    yield from ("## The stream", prose(messages.Published), fields_table(messages.Published))
    for body in dict.fromkeys(messages.TOPICS.values()):
        yield f"### {codes(topic for topic, one in messages.TOPICS.items() if one is body)}"
        yield from (prose(body), fields_table(body, messages.Published.__struct_fields__))
    yield from ("## Commands", 'A command is a JSON object, such as `{"command": "bias", "mv": 100}`.')
    rows = []
    for command in get_args(messages.AnyCommand):
        texts, fields = descriptions(command), inspect.signature(command).parameters.values()
        each = [f"`{one.name}`{' (optional)' * (one.default is not one.empty)}: {texts[one.name]}" for one in fields]
        rows.append((f"`{command.__struct_config__.tag}`", prose(command), " ".join(each) or "None."))
    yield table(["`command`", "Does", "Fields"], rows)
    yield "## Replies"
    for body in (messages.Reply, messages.Snapshot):
        yield from (prose(body), fields_table(body))


def size(name, value):
    if name.endswith("BYTES"):
        for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
            if not value % (1 << shift):
                return f"{value >> shift} {unit}"
        return f"{value:,} bytes"
    return f"{value:,.0f}" if 1 <= value < 1e12 else f"{value:.3g}"


def limits():
    yield from ("# Size limits", "Past these, an input is refused with a message, unless the table says otherwise.")
    rows = [
        (size(name, find(f"{module}:{name}")), text)
        for module, body in source_files()
        for name, text in described_in(body).items()
        if name.startswith(("MAX_", "MOST_", "LARGEST"))
    ]
    yield table(["At most", "Of"], rows)


def pages():
    """The text of each page, by its file's name."""
    makers = commands, settings, programs, python, results, formats, alarms, journal, wire, limits
    return {f"{make.__name__}.md": "\n\n".join([*filter(None, make()), NOTICE]) + "\n" for make in makers}


if __name__ == "__main__":
    for file_name, page in pages().items():
        (FOLDER / file_name).write_text(page, encoding="utf-8", newline="\n")
