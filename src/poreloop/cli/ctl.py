"""poreloop ctl"""

import math
from collections.abc import Callable
from operator import methodcaller
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter
from msgspec.structs import asdict

from poreloop.cli.options import JsonFlag
from poreloop.cli.output import print_json
from poreloop.cli.terminal import status_line, summary_lines
from poreloop.errors import PoreloopError, suggest
from poreloop.units import parse_pairs
from poreloop.wire.client import Client
from poreloop.wire.keys import load_key
from poreloop.wire.messages import Status

# Each is a method of the client.
ARGUMENTS = dict.fromkeys(("status", "zero", "eject", "arm", "disarm", "stop"), "") | {
    "resume": "[MV]",
    "bias": "MV",
    "offset": "MV",
    "gain": "MV_PER_PA",
    "program": "NAME [KEY=VALUE...]",
    "set": "KEY=VALUE...",
    "keep": "LABEL...",
    "model": "FILE [--keep LABEL]...",
    "record": "[DIR] [--meta KEY=VALUE]... | --off",
    "note": "TEXT",
}


def ctl(
    command: str,
    /,
    *words: Annotated[str, Parameter(show=False)],
    keep: Annotated[tuple[str, ...], Parameter(negative="")] = (),
    meta: Annotated[tuple[str, ...], Parameter(negative="")] = (),
    off: Annotated[bool, Parameter(negative="")] = False,
    name: str | None = None,
    address: str | None = None,
    key: Path | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Ask or tell a running daemon something.

    Parameters
    ----------
    command
        status | zero | resume [MV] | bias MV | offset MV | eject | arm | disarm | program NAME [KEY=VALUE...] |
        set KEY=VALUE... | keep LABEL... | model FILE | gain MV_PER_PA | record [DIR] | note TEXT | stop
    keep
        With `model`: a label of the new model to keep from then on. May be repeated.
    meta
        With `record`: KEY=VALUE, to describe the sample. May be repeated.
    off
        With `record`: end the recording, and go on watching.
    name
        Which daemon, when several are running.
    address
        The control address of a daemon on another machine.
    key
        A copy of that machine's key file.
    """
    command = command.lower()
    if keep and command != "model":
        raise PoreloopError("--keep goes with `ctl model`. To change only the labels, use `ctl keep LABEL...`.")
    if (meta or off) and command != "record":
        raise PoreloopError("--meta and --off go with `ctl record`.")
    call = _call(command, words, keep, meta, off)
    client = Client(address, name=name, key=load_key(key))
    answer, status = call(client), client.last_status
    if as_json:
        facts = asdict(status.summary) | asdict(status) if status else {}
        print_json({"message": answer if isinstance(answer, str) else ""} | facts)
    elif isinstance(answer, Status):
        _print_status(answer)
    else:
        print(answer)


def _print_status(status: Status) -> None:
    print(f"{status.name}: {status_line(status)}", *summary_lines(status), sep="\n")
    if status.model:
        print(f"{'keeping':<11}{', '.join(status.keep) or 'nothing'}\n{'model':<11}{status.model}")
    for alarm in status.alarms:
        print(f"ALARM: {alarm.text}")


def _call(
    command: str, words: tuple[str, ...], keep: tuple[str, ...], meta: tuple[str, ...], off: bool
) -> Callable[[Client], str | Status]:
    match command, words:
        case _, () if command == "resume" or ARGUMENTS.get(command) == "":
            return methodcaller(command)
        case "bias" | "offset" | "resume", (mv,):
            return methodcaller(command, _number(mv, "mV"))
        case "gain", (mv_per_pa,):
            return methodcaller(command, _number(mv_per_pa, "mV/pA"))
        case "program", (program, *pairs):
            return methodcaller(command, program, **parse_pairs(pairs))
        case "set", (_, *_):
            return methodcaller(command, **parse_pairs(words))
        case "keep", (_, *_):
            return methodcaller(command, words)
        case "model", (path,):
            return methodcaller(command, path, keep or None)
        case "record", () | (_,):
            return methodcaller(command, *words, meta=parse_pairs(meta), off=off)
        case "note", (_, *_):
            return methodcaller(command, " ".join(words))
    if command in ARGUMENTS:
        raise PoreloopError(f"Usage: poreloop ctl {command} {ARGUMENTS[command]}")
    raise PoreloopError(f"{command!r} is not a command. {suggest(command, ARGUMENTS)}")


def _number(text: str, unit: str) -> float:
    try:
        number = float(text.lower().removesuffix(unit.lower()))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise PoreloopError(f"{text!r} is not a finite number of {unit}.")
    return number
