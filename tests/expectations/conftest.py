import privacy_tables as tables
import pytest
from privacy_stand_ins import HONEST, Trial

from rowloom.tables.inference import infer_schema


@pytest.fixture(scope="session")
def trial():
    """A made-up table of 2,000 customers, split, with as many to spare."""
    rows = tables.customers(4_000)
    return Trial(rows[:2_000], infer_schema(rows, "customers"), spare=rows[2_000:])


@pytest.fixture
def honest(trial):
    return trial.output(HONEST["Fresh real rows"])
