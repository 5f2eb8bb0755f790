"""Printing: results go to standard output, and everything else to standard error."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any

from poreloop.records import ENCODER


def print_json(result: Any) -> None:
    """Print one JSON object. NaN becomes null."""
    print(ENCODER.encode(result).decode())


def tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@contextmanager
def progress(title: str) -> Iterator[Callable[[float], None]]:
    """Show a bar on a terminal, and yield the function that moves it to a fraction from 0 to 1."""
    if os.environ.get("PORELOOP_PROGRESS"):  # the monitor runs this command, and draws the bar
        tell_percent = lru_cache(1)(lambda percent: tell(f"progress\t{percent / 100}\t{title}"))
        tell_percent(0)
        yield lambda fraction: tell_percent(round(100 * fraction))
        return
    if not sys.stderr.isatty():
        yield lambda fraction: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(escape(title), total=1.0)
        yield lambda fraction: bar.update(task, completed=fraction)
