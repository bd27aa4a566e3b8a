import pytest
from flow_tables import Copier

from rowloom.generators.registry import GENERATORS


@pytest.fixture
def copier(monkeypatch):
    """The options that make a run use a generator that returns its training rows."""
    monkeypatch.setitem(GENERATORS, "copier", Copier())
    return "--generator", "copier"
