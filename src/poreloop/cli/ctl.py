"""poreloop ctl"""

import math
from pathlib import Path
from typing import Annotated

import msgspec
from cyclopts import Parameter

from poreloop.cli.options import JsonFlag
from poreloop.cli.output import print_json
from poreloop.cli.terminal import status_line, summary_lines
from poreloop.errors import PoreloopError, suggest
from poreloop.wire import messages
from poreloop.wire.client import Client
from poreloop.wire.keys import load_key

_BARE: dict[str, type[messages.Command]] = {
    "status": messages.GetStatus,
    "eject": messages.Eject,
    "zero": messages.Zero,
    "arm": messages.Arm,
    "disarm": messages.Disarm,
    "stop": messages.Stop,
}
_ARGUMENTS = {"bias": "MV", "gain": "MV_PER_PA", "keep": "LABEL...", "model": "FILE", "record": "[DIR]", "note": "TEXT"}
_SLOW_S = 120.0  # for a model's kernels to compile, or a stalled disk to catch up


def ctl(
    command: str,
    /,
    *words: Annotated[str, Parameter(show=False)],
    keep: Annotated[tuple[str, ...], Parameter(negative="")] = (),
    name: str | None = None,
    address: str | None = None,
    key: Path | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Ask or tell a running daemon something.

    Parameters
    ----------
    command
        status | eject | bias MV | zero | arm | disarm | keep LABEL... | model FILE | gain MV_PER_PA | record [DIR] |
        note TEXT | stop
    keep
        With `model`: a label of the new model to keep from then on. May be repeated.
    name
        Which daemon, when several are running.
    address
        The control address of a daemon on another machine.
    key
        A copy of that machine's key file.
    """
    request = _request(command.lower(), words)
    if keep:
        if not isinstance(request, messages.Model):
            raise PoreloopError("--keep goes with `ctl model`. To change only the labels, use `ctl keep LABEL...`.")
        request.keep = list(keep)
    client = Client(address, name=name, key=load_key(key))
    reply = (
        client.ask(request, _SLOW_S)
        if isinstance(request, messages.Model | messages.Record | messages.Stop)
        else client.ask(request)
    )
    if not (reply.ok and reply.status):
        raise PoreloopError(reply.message)
    status = reply.status
    if as_json:
        print_json({"message": reply.message} | msgspec.structs.asdict(status.summary) | msgspec.structs.asdict(status))
    elif isinstance(request, messages.GetStatus):
        print(f"{status.name}: {status_line(status)}", *summary_lines(status), sep="\n")
        if status.model:
            print(f"{'keeping':<11}{', '.join(status.keep) or 'nothing'}\n{'model':<11}{status.model}")
        for alarm in status.alarms:
            print(f"ALARM: {alarm.text}")
    else:
        print(reply.message)


def _request(command: str, words: tuple[str, ...]) -> messages.Command:
    match command, words:
        case _, () if command in _BARE:
            return _BARE[command]()
        case "bias", (mv,):
            return messages.Bias(_number(mv, "mV"))
        case "gain", (mv_per_pa,):
            return messages.Gain(_number(mv_per_pa, "mV/pA"))
        case "keep", (_, *_):
            return messages.Keep(list(words))
        case "model", (path,):
            return messages.Model(str(Path(path).absolute()))
        case "record", ():
            return messages.Record()
        case "record", (path,):
            return messages.Record(str(Path(path).absolute()))
        case "note", (_, *_):
            return messages.AddNote(" ".join(words))
    if command in _BARE or command in _ARGUMENTS:
        raise PoreloopError(f"Usage: poreloop ctl {command} {_ARGUMENTS.get(command, '')}")
    raise PoreloopError(f"{command!r} is not a command. {suggest(command, [*_BARE, *_ARGUMENTS])}")


def _number(text: str, unit: str) -> float:
    try:
        number = float(text.lower().removesuffix(unit.lower()))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise PoreloopError(f"{text!r} is not a finite number of {unit}.")
    return number
