"""The one loader of a user's own code: programs, rigs, readers and classifiers.

A name must come from the command line or a settings file, never from the wire, a model file or a recording.
"""

import sys
import traceback
from contextlib import redirect_stdout
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from sysconfig import get_path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal
from zlib import crc32

from poreloop.errors import PoreloopError, describe, suggest

if TYPE_CHECKING:
    from importlib.metadata import EntryPoints

Group = Literal["programs", "rigs", "readers", "models"]


def names_code(name: str) -> bool:
    """Whether this has the form `file.py:name` or `module:name`, and so is neither a plain word nor a file's path."""
    place, _, attribute = name.rpartition(":")
    is_module = len(place) > 1 and all(part.isidentifier() for part in place.split("."))  # not a drive's letter
    return attribute.isidentifier() and (_is_file(place) or is_module)


def beside(name: str, folder: Path) -> str:
    """The same name, with a `file.py` taken to lie in that folder, so that any process can load it."""
    place, _, attribute = name.rpartition(":")
    return f"{(folder / Path(place).expanduser()).absolute()}:{attribute}" if _is_file(place) else name


def names_model(name: str) -> bool:
    """Whether this names a classifier's code, a user's or an installed package's, and not a model file."""
    return names_code(name) or (name.isidentifier() and name in installed("models"))


def model_beside(name: str, folder: Path) -> str:
    """A model's name or path, in a form that holds in any working folder."""
    return beside(name, folder) if names_model(name) else str((folder / Path(name).expanduser()).absolute())


def installed(group: Group) -> list[str]:
    """The names that installed packages offer under the entry point group `poreloop.GROUP`. None is loaded."""
    return sorted(_entry_points(group).names)


def load(name: str, group: Group) -> Any:
    """The object that `file.py:name`, `module:name` or an entry point's name stands for."""
    if not names_code(name):
        offered = _entry_points(group)
        if name not in offered.names:
            others = f" {suggest(name, sorted(offered.names))}" if offered else ""
            raise PoreloopError(f"{name!r} is not among the installed {group}. Name your own as file.py:name.{others}")
        name = offered[name].value
    place, _, attribute = name.rpartition(":")
    try:
        with redirect_stdout(sys.stderr):  # standard output is for results
            module = _run_file(Path(place).expanduser().absolute()) if _is_file(place) else import_module(place)
    except (Exception, SystemExit) as error:
        raise PoreloopError(f"Cannot load {name}: {explain(error)}") from None
    if not hasattr(module, attribute):
        own = [key for key, value in vars(module).items() if not key.startswith("_") and type(value) is not ModuleType]
        raise PoreloopError(f"{place} has no {attribute!r}. {suggest(attribute, own) if own else ''}".strip())
    return getattr(module, attribute)


def explain(error: BaseException) -> str:
    """An error in one line, with the file and line of the user's own code that led to it."""
    what = f"{type(error).__name__}: {error.msg if isinstance(error, SyntaxError) else error}".removesuffix(": ")
    if isinstance(error, PoreloopError | FileNotFoundError):
        what = describe(error)
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}: {what}"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not _is_ours(frame.filename)]
    # The last line outside installed libraries. An installed plug-in has none, so there it is the first line run.
    own = [frame for frame in frames if "site-packages" not in frame.filename][-1:] or frames[:1]
    return "".join(f"{frame.filename}, line {frame.lineno}: " for frame in own) + what


def _is_ours(filename: str) -> bool:
    in_python = Path(filename).is_relative_to(get_path("stdlib")) and "site-packages" not in filename
    return filename.startswith("<") or in_python or Path(filename).is_relative_to(Path(__file__).parent)


def _is_file(place: str) -> bool:
    return place.lower().endswith(".py")


def _entry_points(group: Group) -> "EntryPoints":
    from importlib.metadata import entry_points

    return entry_points(group=f"poreloop.{group}")


def _run_file(path: Path) -> ModuleType:
    """Run a file once for each content that it has. Its neighbours can be imported, but never hide a library."""
    source = path.read_bytes()
    name = f"_poreloop_plugin_{crc32(bytes(path) + source):08x}"
    if name not in sys.modules:
        spec = spec_from_file_location(name, path.with_suffix(".py"))
        assert spec
        if str(path.parent) not in sys.path:
            sys.path.append(str(path.parent))
        module = sys.modules[name] = module_from_spec(spec)
        try:
            exec(compile(source, path, "exec"), vars(module))  # cached bytecode would miss an edit within a second
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
