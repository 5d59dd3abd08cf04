from pathlib import Path

import pytest


@pytest.fixture
def everything():
    """The file of a contract that uses every kind of setting."""
    return Path(__file__).with_name("data") / "everything.yaml"
