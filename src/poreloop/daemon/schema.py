"""Fitting typed-in data to a settings struct.

msgspec converts and checks every value. It stops at the first problem, and knows neither letter case nor near misses,
so tables are handed to it key by key.
"""

import math
from contextlib import suppress
from typing import Any

import msgspec
from msgspec import inspect

from poreloop.errors import PoreloopError, suggest
from poreloop.units import from_text, to_text


def fit(value: Any, kind: Any, problems: list[str], where: str = "") -> Any:
    """Convert `value` to `kind`. What does not fit is added to `problems` and left at its default, if it has one."""
    value = _tidy(value, inspect.type_info(kind), problems, where)
    if value is UNFIT:
        return UNFIT
    try:
        return msgspec.convert(value, kind, dec_hook=from_text)
    except msgspec.ValidationError as error:
        shown = "" if isinstance(value, dict | list) else f" = {value!r}"
        problems.append(f"{where or 'settings'}{shown}: {str(error).replace('`', '').replace(' | null', '')}")
        return UNFIT


UNFIT = object()


def _tidy(value: Any, kind: inspect.Type, problems: list[str], where: str) -> Any:
    """Bring keys and choices to their right letter case, and convert the fields of tables one by one."""
    options = [one for one in getattr(kind, "types", [kind]) if not isinstance(one, inspect.NoneType)]
    match options[0], value:
        case inspect.StructType(), dict():
            return _tidy_table(value, options, problems, where)
        case inspect.LiteralType(values=choices), str():
            return _choose(value, [str(choice) for choice in choices], problems, f"{where} cannot be {value!r}.")
        case inspect.VarTupleType(item_type=item) | inspect.ListType(item_type=item), list():
            items = [_tidy(one, item, problems, f"{where}[{index}]") for index, one in enumerate(value)]
            return [one for one in items if one is not UNFIT]
        case inspect.VarTupleType(item_type=inspect.StrType()), str():
            return [value]
        case inspect.DictType(value_type=item), dict():
            tidied = {key: _tidy(one, item, problems, f"{where}.{key}") for key, one in value.items()}
            return {key: one for key, one in tidied.items() if one is not UNFIT}
        case inspect.FloatType() | inspect.IntType(), str() if len(options) == 1:
            return _number_in(value)
        case inspect.BoolType(), str():
            return {"true": True, "false": False}.get(value.strip().lower(), value)
    return value


def _number_in(text: str) -> float | str:
    """A number in quotes, perhaps pasted from a document. Other text is left for msgspec to refuse."""
    with suppress(ValueError):
        if math.isfinite(number := float(text.replace("−", "-"))):
            return int(number) if number.is_integer() and abs(number) < 2**53 else number
    return text


def _tidy_table(table: dict[str, Any], options: list[Any], problems: list[str], where: str) -> Any:
    prefix = f"{where}." if where else ""
    struct, tidied = options[0], {}
    if tag_field := struct.tag_field:
        by_tag = {option.tag: option for option in options}
        tag = next((str(one) for key, one in table.items() if key.casefold() == tag_field), "")
        tag = _choose(
            tag, list(by_tag), problems, f"{prefix}{tag_field} " + (f"cannot be {tag!r}." if tag else "is missing.")
        )
        if tag is UNFIT:
            return UNFIT
        struct, tidied = by_tag[tag], {tag_field: tag}
    kinds = {field.encode_name: field.type for field in msgspec.structs.fields(struct.cls)}
    complete = True
    for key, value in table.items():
        if key.casefold() == tag_field:
            continue
        name = _choose(key, list(kinds), problems, f"{prefix}{key} is not a setting.")
        if name in tidied:
            problems.append(f"{prefix}{name} is given twice.")
        elif name is not UNFIT and (fitted := fit(value, kinds[name], problems, prefix + name)) is not UNFIT:
            tidied[name] = msgspec.to_builtins(fitted, enc_hook=to_text)
        elif any(field.required and field.encode_name == name for field in struct.fields):
            complete = False  # its bad value has been named; do not call it missing as well
    return tidied if complete else UNFIT


def _choose(word: str, choices: list[str], problems: list[str], complaint: str) -> Any:
    for choice in choices:
        if choice.casefold() == word.strip().casefold():
            return choice
    problems.append(f"{complaint} {suggest(word, choices)}")
    return UNFIT


def refuse(problems: list[str], what: object) -> None:
    """Raise one error that lists the problems, if there are any."""
    if problems:
        raise PoreloopError(f"{what}: " + (problems[0] if len(problems) == 1 else "\n  ".join(["", *problems])))
