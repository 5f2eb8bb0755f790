"""The programs that a run may start, and their parameters, which come from each function's signature."""

import ast
import inspect
import textwrap
import tomllib
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace
from typing import Any, get_type_hints

import docstring_parser
import msgspec
from msgspec import Struct
from msgspec import inspect as types

from poreloop import plugins
from poreloop.daemon import schema
from poreloop.daemon.gate import Limits
from poreloop.engine.policy import Rules
from poreloop.errors import PoreloopError, suggest
from poreloop.models.classifier import Classifier
from poreloop.programs import EXPERIMENTS, MEASUREMENTS, Pore
from poreloop.units import Seconds, parse_seconds, to_text
from poreloop.wire.messages import Offer, Parameter

MAX_PROGRAM_BYTES = 100_000
"""The file of a program, whose text is one line of the journal."""

_KINDS: dict[type, str] = {
    types.FloatType: "number",
    types.IntType: "integer",
    types.BoolType: "boolean",
    types.StrType: "text",
    types.CustomType: "time",
    types.LiteralType: "choice",
}
_LISTS = {"number": "numbers", "integer": "numbers", "time": "times", "text": "texts", "choice": "texts"}
_AWAITED = {name for name, member in vars(Pore).items() if inspect.iscoroutinefunction(member)}


class Program:
    def __init__(self, name: str, function: Callable[..., Any], check: Callable[..., None] | None = None) -> None:
        if not inspect.iscoroutinefunction(function) or not inspect.signature(function).parameters:
            raise PoreloopError(f"{name} is not a program: it must be written `async def name(pore, ...)`.")
        self.name, self.function = name, function
        self.shipped = name in EXPERIMENTS + MEASUREMENTS
        self.measurement = name in MEASUREMENTS
        self.parameters: type[Struct] = Rules if name == "sort" else _parameters_of(name, function)
        self.text = _text_of(name, function)
        self._check = check

    def fit(self, values: Mapping[str, Any], limits: Limits, over: Struct | None = None) -> Any:
        """Its parameters, from the values that a user gave and those in `over`."""
        fitted = fit_values(self.parameters, values, self.name, over)
        named = msgspec.structs.asdict(fitted)
        try:
            for key, value in named.items():
                if self.shipped and key.endswith("mv"):
                    for mv in value if isinstance(value, tuple) else [value or 0.0]:
                        limits.check_voltage(mv)
            if self._check:
                self._check(**named)
        except PoreloopError as error:
            raise PoreloopError(f"{self.name}: {error}") from None
        return fitted

    def check_labels(self, parameters: Any, classifier: Classifier | None) -> None:
        """Refuse a label that no call of this model can have."""
        classes = None if classifier is None else map(str, classifier.classes_)
        if isinstance(parameters, Rules):
            parameters.check_labels(classes)
        elif self.shipped and getattr(parameters, "keep", None):
            Rules(keep=parameters.keep).check_labels(classes)

    def bound(self, parameters: Struct) -> Callable[[Pore], Any]:
        """The function of the pore alone. Each start gets values of its own, which it may change."""
        return lambda pore: self.function(pore, **deepcopy(msgspec.structs.asdict(parameters)))

    def offer(self) -> Offer:
        text = docstring_parser.parse(self.function.__doc__ or "")
        helps = {one.arg_name: " ".join((one.description or "").split()) for one in text.params}
        parameters = []
        for field, described in zip(msgspec.structs.fields(self.parameters), _fields(self.parameters), strict=True):
            default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
            kind, choices, optional = _describe(described.type)
            own_help = getattr(described.type, "extra_json_schema", None) or {}
            help_text = helps.get(field.name) or own_help.get("description", "")
            shown = None if field.required else as_typed(default)
            parameters.append(Parameter(field.name, kind, shown, help_text, field.required, optional, choices))
        return Offer(self.name, text.short_description or "", parameters, self.measurement)


class Catalog:
    """The shipped programs, and those that the settings name. Nothing is loaded once it has been made."""

    def __init__(self, named: Iterable[str] = ()) -> None:
        self._programs: dict[str, Program] = {}
        self._by_setting: dict[str, Program] = {}
        for name in EXPERIMENTS + MEASUREMENTS:
            module = import_module(f"poreloop.programs.{name}")
            self._programs[name] = Program(name, getattr(module, name), getattr(module, "check", None))
        for setting in dict.fromkeys(named):
            if not plugins.names_code(setting) and setting not in plugins.installed("programs"):
                self.find(setting, " Name your own as file.py:name.")
            elif setting not in self._programs:
                name = Path(setting).name if Path(setting).name not in self._programs else setting
                self._programs[name] = self._by_setting[setting] = Program(name, plugins.load(setting, "programs"))

    def find(self, name: str, advice: str = " A file of your own must be named when the run starts.") -> Program:
        """By its name, by the setting that named it, or by its function's name alone."""
        by_function = {key.rpartition(":")[2]: program for key, program in self._programs.items()}
        for known in (self._by_setting, self._programs, by_function):
            if program := known.get(name) or known.get(name.lower()):
                return program
        raise PoreloopError(f"{name!r} is not a program of this run. {suggest(name, self._programs)}{advice}")

    def offers(self) -> list[Offer]:
        return [program.offer() for program in self._programs.values()]


def as_typed(value: Any) -> Any:
    """As JSON that `fit_values` reads back."""
    return msgspec.to_builtins(value, enc_hook=to_text)


def fit_values(kind: Any, values: Mapping[str, Any], where: str, over: Struct | None = None) -> Any:
    """A struct from values that are JSON, TOML or the text that a user typed. The others come from `over`."""
    fields = {field.name.casefold(): field for field in _fields(kind)}
    table = as_typed(over) if over else {}
    for key, value in values.items():
        field = fields.get(key.casefold())
        if field is None:
            known = suggest(key, [field.name for field in fields.values()]) if fields else "It takes none."
            raise PoreloopError(f"{where} has no parameter {key!r}. {known}")
        table[field.name] = _from_typed(value, field.type)
    problems: list[str] = []
    fitted = schema.fit(table, kind, problems, where)
    if problems:
        raise PoreloopError("\n  ".join(problems).replace("Object missing required field", "give a value for"))
    return fitted


def _fields(kind: type) -> tuple[types.Field, ...]:
    described: Any = types.type_info(kind)
    return described.fields


def _options(kind: types.Type) -> list[types.Type]:
    if isinstance(kind, types.Metadata):
        return _options(kind.type)
    return [option for one in kind.types for option in _options(one)] if isinstance(kind, types.UnionType) else [kind]


def _describe(described: types.Type) -> tuple[Any, list[str], bool]:
    """What a form needs: the kind of field, its choices, and whether it may be empty."""
    options = _options(described)
    first = next((one for one in options if not isinstance(one, types.NoneType)), described)
    optional = any(isinstance(one, types.NoneType) for one in options)
    if isinstance(first, types.VarTupleType | types.ListType):
        return _LISTS.get(_describe(first.item_type)[0], "other"), [], optional
    return _KINDS.get(type(first), "other"), [str(choice) for choice in getattr(first, "values", ())], optional


def _from_typed(value: Any, described: types.Type) -> Any:
    kind, _, optional = _describe(described)
    if optional and isinstance(value, str) and value.strip().lower() in ("", "none", "null"):
        return None
    if kind in _LISTS.values() and value is not None:
        if isinstance(value, str):
            value = [word.strip(" \"'") for word in value.strip().strip("[]").split(",") if word.strip()]
        items = value if isinstance(value, list | tuple) else [value]
        return [_from_toml(item) if kind == "numbers" else item for item in items]
    return value if kind in ("text", "time", "choice") else _from_toml(value)


def _from_toml(value: Any) -> Any:
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            return tomllib.loads(f"value = {value}")["value"] if len(value) < 1000 else value
    return value


def _parameters_of(name: str, function: Callable[..., Any]) -> type[Struct]:
    fields: list[Any] = []
    for one in list(inspect.signature(function).parameters.values())[1:]:
        if one.kind in (one.VAR_POSITIONAL, one.VAR_KEYWORD):
            continue
        try:
            kind = _type_of(one, getattr(inspect.unwrap(function), "__globals__", {}))
            default = one.default
            described = _describe(types.type_info(kind))[0]
            if described == "time" and default not in (None, one.empty):
                default = Seconds(parse_seconds(default) if isinstance(default, str) else default)
            if described == "time" and Seconds not in [getattr(it, "cls", 0) for it in _options(types.type_info(kind))]:
                raise TypeError("settings cannot hold that type")
            if default is not one.empty:
                as_typed(default)
        except Exception as error:
            raise PoreloopError(
                f"The parameter {one.name} of {name} must be a number, text, bool, Seconds, or a list of them: {error}."
            ) from None
        factory = () if default is one.empty else (msgspec.field(default_factory=partial(deepcopy, default)),)
        fields.append((one.name, kind, *factory))
    return msgspec.defstruct("Parameters", fields, kw_only=True, forbid_unknown_fields=True)


def _type_of(parameter: inspect.Parameter, names: dict[str, Any]) -> Any:
    default = parameter.default
    if parameter.annotation is not parameter.empty:
        holder = SimpleNamespace(__annotations__={"it": parameter.annotation})
        kind = get_type_hints(holder, names, include_extras=True)["it"]
        return kind | None if default is None else kind
    if type(default) is int:
        return float | int  # `hold_mv=40` must take 40.5, and `rounds=3` must stay whole
    if type(default) in (list, tuple) and default and all(type(item) in (int, float) for item in default):
        return list[float | int]
    return type(default) if type(default) in (bool, float, str, Seconds) else Any


def _text_of(name: str, function: Callable[..., Any]) -> str:
    """Of its file, after a search for the one slip that would otherwise pass in silence."""
    try:
        text = "".join(inspect.findsource(inspect.unwrap(function))[0])
        lines, first = inspect.getsourcelines(function)
        nodes = list(ast.walk(ast.parse(textwrap.dedent("".join(lines)))))
    except (OSError, TypeError, SyntaxError):
        return ""
    if len(text.encode()) > MAX_PROGRAM_BYTES:
        raise PoreloopError(f"The file of {name} is too large to store with a recording ({MAX_PROGRAM_BYTES:,} bytes).")
    pore = next(iter(inspect.signature(function).parameters))
    for node in nodes:
        match node:
            case ast.Expr(value=ast.Call(func=ast.Attribute(value=ast.Name(id=owner), attr=method))):
                if owner == pore and method in _AWAITED:
                    place = f"{inspect.getsourcefile(function)}, line {first + node.lineno - 1}"
                    raise PoreloopError(f"{place}: {pore}.{method}() does nothing without `await` before it.")
    return text
