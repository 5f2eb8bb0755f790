"""Import `new_card` into a conftest.py or a test module to use it."""

import itertools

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
