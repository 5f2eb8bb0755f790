"""Run with `python -m pytest` in this folder."""

import pytest
from toy_amplifier import ToySettings

from poreloop.testing import RigContract


class TestToyAmplifier(RigContract):
    @pytest.fixture
    def rig_settings(self, tmp_path):
        return ToySettings(port=str(tmp_path / "output.txt"))
