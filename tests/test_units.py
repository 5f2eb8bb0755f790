import pytest

from poreloop.errors import PoreloopError
from poreloop.units import parse_seconds


@pytest.mark.parametrize(
    ("text", "seconds"), [("100ms", 0.1), (" 60 S", 60), ("8h", 28_800), ("1.5min", 90), ("40µs", 4e-5)]
)
def test_times_as_people_type_them(text, seconds):
    assert parse_seconds(text) == pytest.approx(seconds)


@pytest.mark.parametrize("text", ["60", "s", "-1s", "nans", "1e308s", "1e999s", "1,5s", "5 parsecs", ""])
def test_what_is_no_time_is_refused(text):
    with pytest.raises(PoreloopError, match="time"):
        parse_seconds(text)
