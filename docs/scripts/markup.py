"""Turning docstrings into Markdown.

A field or a constant is described by a string on the line under it. A section of a docstring that is laid out as
NumPy's `Parameters` becomes a table.
"""

import ast
import inspect
import re
import textwrap
from itertools import pairwise
from typing import Literal, get_args, get_origin

import msgspec

from poreloop.units import Seconds

_SECTION = re.compile(r"^(\w+)\n-+\n(.*)", re.MULTILINE | re.DOTALL)
_TIME_UNITS = {"min": 60, "s": 1, "ms": 1e-3, "us": 1e-6}


def table(headings, rows):
    lines = [[" ".join(str(cell).split()).replace("|", r"\|") for cell in row] for row in [headings, *rows]]
    lines.insert(1, ["---"] * len(headings))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines) if len(lines) > 2 else ""


def codes(words):
    return ", ".join(f"`{word}`" for word in words)


def docstring(thing):
    """Its own, and never a base class's."""
    return thing if isinstance(thing, str) else inspect.cleandoc(thing.__doc__ or "")


def prose(thing):
    """A docstring without its section."""
    return _SECTION.sub("", docstring(thing)).strip()


def first_line(thing):
    return docstring(thing).partition("\n")[0]


def details(thing):
    """The prose after the first line."""
    return prose(thing).partition("\n")[2].strip()


def section(thing):
    """A docstring's section, as a table."""
    if not (found := _SECTION.search(docstring(thing))):
        return ""
    entries = re.findall(r"^(\S.*)\n((?: +.*\n?)+)", found[2], re.MULTILINE)
    return table([found[1].removesuffix("s"), "Meaning"], [(codes(name.split(", ")), text) for name, text in entries])


def described_in(body):
    """The names that these statements assign, and that have a string under them."""
    described = {}
    for statement, following in pairwise(body):
        match statement, following:
            case (
                ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]),
                ast.Expr(value=ast.Constant(value=str(text))),
            ):
                described[name] = " ".join(text.split())
    return described


def descriptions(cls):
    """Of a class's fields, with those of its bases."""
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("poreloop")]
    bodies = [ast.parse(textwrap.dedent(inspect.getsource(base))).body[0].body for base in ours]
    return {name: text for body in bodies for name, text in described_in(body).items()}


def choices(kind):
    """The words that a `Literal` allows, as a sentence."""
    literals = [one for one in (kind, *get_args(kind)) if get_origin(one) is Literal]
    return f" One of {codes(get_args(literals[0]))}." if literals else ""


def as_toml(value):
    match value:
        case Seconds():
            unit = next((unit for unit, size in _TIME_UNITS.items() if value >= size), "s")
            return f'"{value / _TIME_UNITS[unit]:g}{unit}"'
        case bool():
            return str(value).lower()
        case float() | int():
            return f"{value:g}"
        case tuple():
            return f"[{', '.join(map(as_toml, value))}]"
        case dict():
            return "{" + ", ".join(f"{key} = {as_toml(one)}" for key, one in value.items()) + "}"
    return f'"{value}"'


def keys_table(cls, texts=None):
    """A table of a settings file: each key, its default and its meaning."""
    texts, rows = texts or descriptions(cls), []
    for field in msgspec.structs.fields(cls):
        default = field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()
        unset = default in (None, (), {}) or isinstance(default, msgspec.Struct)
        shown = "required" if field.required else "" if unset else f"`{as_toml(default)}`"
        rows.append((f"`{field.name}`", shown, texts.get(field.name, "") + choices(field.type)))
    return table(["Key", "Default", "Meaning"], rows)


def fields_table(cls, without=()):
    """The fields of a message or a result."""
    texts = descriptions(cls)
    fields = [field for field in msgspec.structs.fields(cls) if field.name not in without]
    return table(
        ["Field", "Meaning"], [(f"`{one.name}`", texts.get(one.name, "") + choices(one.type)) for one in fields]
    )
