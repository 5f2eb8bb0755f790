import pytest
from gui.screen import User


@pytest.fixture
def user(qtbot):
    user = User(qtbot)
    yield user
    user.leave()
