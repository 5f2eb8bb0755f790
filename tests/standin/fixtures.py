"""Import these fixtures into a conftest.py or a test module to use them."""

import itertools
from types import SimpleNamespace

import pytest
from standin.card import StandInCard


@pytest.fixture
def new_card(tmp_path, monkeypatch):
    """Make a stand-in card from fields of `Spec`, and put it under nidaqmx here and in child processes."""
    numbers = itertools.count()
    cards = []

    def make(**spec):
        cards.append(StandInCard.create(tmp_path / f"card{next(numbers)}", **spec).install(monkeypatch))
        return cards[-1]

    yield make
    for card in cards:
        card.library.bench.close()


@pytest.fixture
def card_time(monkeypatch):
    """For the card and its driver in this process, time passes only when someone sleeps."""
    clock = SimpleNamespace(now_s=1.0, perf_counter=lambda: clock.now_s)
    clock.sleep = lambda seconds: setattr(clock, "now_s", clock.now_s + seconds + 1e-9)
    for module in ("card", "library", "tasks"):
        monkeypatch.setattr(f"standin.{module}.time", clock)
    for module in ("pacing", "ni.output", "ni.stream"):
        monkeypatch.setattr(f"poreloop.drivers.{module}.time", clock)
    return clock
