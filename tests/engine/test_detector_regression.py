"""Every difference from the first release's events is a choice, and is stated here."""

from pathlib import Path

import numpy as np
import pytest
from engine.detecting import detect, spans
from engine.regression import REAL, SIMULATED
from engine.traces import match

# The most rows that may be gone, and new. Noise now sets the least depth, so the faintest events differ.
CHANGED = {
    "hard": (4, 0),  # the thresholds fall less among faint events, for fewer false rows
    "protein": (75, 35),  # and a molecule that enters on a tail has a row
    "minion 1": (2, 2),
    "minion 3": (1, 4),
    "deep-channel 10": (20, 880),  # bursts are split
    "deep-channel 78": (0, 770),  # hum is taken out
}


@pytest.mark.parametrize("name", [*SIMULATED, *REAL])
def test_the_first_releases_events_are_still_found(name, request):
    found = spans(detect(*(SIMULATED[name]() if name in SIMULATED else REAL[name](request.getfixturevalue("data")))))
    with np.load(Path(__file__).with_name("first_release.npz")) as stored:
        before = stored[name]
    ours, theirs = match(found.tolist(), before.tolist()).T
    gone, new = CHANGED.get(name, (0, 0))
    assert len(before) - len(ours) <= gone
    assert len(found) - len(ours) <= new
    if not name.startswith("deep-channel"):
        assert np.mean(np.abs(found[ours] - before[theirs]).max(axis=1) <= 2) >= 0.9
