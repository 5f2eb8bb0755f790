"""The options that `run` and `replay` share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from poreloop import plugins
from poreloop.errors import PoreloopError
from poreloop.plugins import beside
from poreloop.units import parse_pairs, parse_seconds

if TYPE_CHECKING:
    from poreloop.daemon.link import Plan
    from poreloop.daemon.settings import Settings


@Parameter(name="*", group="Loop", negative="")
@dataclass(frozen=True)
class LoopOptions:
    duration: Annotated[str | None, Parameter(name="--for")] = None
    """Stop after this much signal, such as 60s or 8h."""
    out: Path | None = None
    """The new recording's folder. By default, a dated one here. An existing recording is never overwritten."""
    no_record: bool = False
    """Only watch, until `ctl record`."""
    model: str | None = None
    """A model from `poreloop train`, or your own as mine.py:model."""
    keep: tuple[str, ...] = ()
    """A label to keep; all others are ejected. May be repeated."""
    program: str | None = None
    """A shipped program, such as threshold, or your own as file.py:name."""
    values: Annotated[tuple[str, ...], Parameter(name="--set")] = ()
    """One of the program's parameters, as KEY=VALUE. May be repeated."""
    dry_run: bool = False
    """Decide and record, but put out nothing besides the bias."""
    fast: bool = False
    """Do not keep real time. This is for the simulator and for replays."""
    seed: int | None = None
    """Make a simulation repeatable."""
    name: str | None = None
    """The name by which `ctl` and `monitor` find this daemon."""
    wait_for_starter: Annotated[bool, Parameter(show=False)] = False
    """For `poreloop.start`: print the daemon's addresses, and start at a line on standard input."""

    def plan(self, settings: "Settings") -> "Plan":
        from msgspec.structs import replace

        from poreloop.daemon.link import Plan
        from poreloop.engine.policy import Rules

        if self.seed is not None and not 0 <= self.seed < 2**63:
            raise PoreloopError("--seed must be a whole number from 0 to 2^63.")
        program = settings.program
        if self.program and (name := beside(self.program, Path())) != (program or {}).get("name"):
            program = {"name": name}
        if self.values:
            program = (program or {"name": "sort"}) | parse_pairs(self.values)
        settings = replace(
            settings,
            program=program,
            name=self.name or settings.name,
            model=plugins.model_beside(self.model, Path.cwd()) if self.model else settings.model,
            rules=replace(settings.rules or Rules(), keep=self.keep) if self.keep else settings.rules,
        )
        duration_s = None if self.duration is None else parse_seconds(self.duration)
        if duration_s == 0:
            raise PoreloopError("--for must be longer than 0.")
        return Plan(settings, duration_s, self.dry_run, self.fast, self.seed, not self.no_record)


AS_THE_SETTINGS_SAY = LoopOptions()
