import pytest
from standin.fixtures import card_time, new_card  # noqa: F401

from poreloop.drivers.rigs import open_rig


@pytest.fixture
def started():
    """Open and start a rig, and close it when the test ends."""
    rigs = []

    def start(settings, **options):
        rigs.append(open_rig(settings, **options))
        rigs[-1].start()
        return rigs[-1]

    yield start
    for rig in rigs:
        rig.close()
