"""Reading a settings file's TOML, within limits of size, nesting and range."""

import math
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from poreloop.errors import PoreloopError
from poreloop.recordings.text.decoding import read_text

MAX_BYTES = 1 << 18
"""A settings file."""
MAX_DEPTH = 16
"""Levels of nesting in a settings file."""

_STRING_OR_COMMENT = re.compile(r"""  "(?:[^"\\\n]|\\.)*+"?  |  '[^'\n]*+'?  |  \#.*  """, re.VERBOSE)
_DEEP_KEY = re.compile(rf"(?:\.[\w \t-]++){{{MAX_DEPTH}}}")  # the parser's memory grows with its parts squared


def read_toml(path: Path, problems: list[str]) -> dict[str, Any]:
    """The file's table, less the numbers that no setting can hold, which are added to `problems`."""
    text = read_text(path, MAX_BYTES)
    syntax = _STRING_OR_COMMENT.sub("_", text)
    if deep := _DEEP_KEY.search(syntax):
        line = syntax.count("\n", 0, deep.start()) + 1
        raise PoreloopError(f"{path}, line {line}: a key is nested more than {MAX_DEPTH} deep.")
    try:
        table = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise PoreloopError(f"{path} is not valid TOML: {error}.{_hint(str(error), syntax)}") from None
    except ValueError:
        raise PoreloopError(f"{path} has a number that is too long. If it is a name, put it in quotes.") from None
    return {key: value for key, value in table.items() if _is_in_range(value, key, 1, problems)}


def _hint(error: str, syntax: str) -> str:
    if "\\" in error or "hex value" in error:
        return " Put a Windows path in single quotes."
    at = re.search(r"line (\d+)", error)
    pasted = at and re.search(r"[^\0-\x7f]", syntax.split("\n")[int(at[1]) - 1])
    return f" That line has a {unicodedata.name(pasted[0], 'symbol').lower()}: type it afresh." if pasted else ""


def _is_in_range(value: Any, where: str, depth: int, problems: list[str]) -> bool:
    """Whether a value can be kept. Those inside it that cannot are removed."""
    match value:
        case dict() | list() if depth > MAX_DEPTH:
            problems.append(f"{where} is nested more than {MAX_DEPTH} deep.")
        case dict():
            for key in [
                key for key, one in value.items() if not _is_in_range(one, f"{where}.{key}", depth + 1, problems)
            ]:
                del value[key]
            return True
        case list():
            value[:] = [one for one in value if _is_in_range(one, where, depth + 1, problems)]
            return True
        case float() if not math.isfinite(value):
            problems.append(f"{where} = {value}: Expected a finite number")
        case int() if abs(value) >= 2**63:
            problems.append(f"{where}: Too long for a number; put it in quotes")
        case _:
            return True
    return False
