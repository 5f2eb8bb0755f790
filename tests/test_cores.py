from itertools import count, islice

import pytest

from poreloop import cores


@pytest.fixture(params=[1, 4], autouse=True)
def _cores(request, monkeypatch):
    monkeypatch.setattr(cores, "usable_cores", lambda: request.param)


@pytest.mark.parametrize("items", [0, 1, 2, 100])
def test_results_come_in_order(items):
    assert list(cores.in_threads(str, range(items))) == list(map(str, range(items)))


def test_only_a_few_items_are_taken_ahead():
    endless = count()
    assert list(islice(cores.in_threads(abs, endless), 5)) == [0, 1, 2, 3, 4]
    assert next(endless) < 20


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        list(cores.in_threads(lambda number: 1 / number, range(-20, 20)))
