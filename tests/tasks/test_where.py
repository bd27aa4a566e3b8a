"""The conditions of `rowloom sample`, on a made-up column of each type, in a table alone and in a related one."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

import rowloom
from rowloom.errors import InputError
from rowloom.generators.related.conditions import meeting
from rowloom.tasks import sources
from rowloom.tasks.releases.conditions import conditions
from rowloom.tasks.sources.tables import Joined
from rowloom.tasks.sources.typed import typed_rows

COLUMNS = {
    "zoned": pa.array([datetime(2021, 1, 1, hour) for hour in (0, 1, 2)], pa.timestamp("us", "Europe/Berlin")),
    "day": pa.array([date(2021, 1, day) for day in (1, 2, 3)]),
    "spelt": pa.array(["30/01/2021", "31/01/2021", "01/02/2021"]),
    "clock": pa.array([time(hour) for hour in (8, 12, 16)]),
    "wait": pa.array([timedelta(hours=hours) for hours in (1, 2, 3)]),
    "price": pa.array([Decimal(text) for text in ("9.99", "10.25", "20.00")]),
    "narrow": pa.array([0.1, 0.2, 0.3], pa.float32()),
    "small": pa.array([1, 2, 3], pa.int8()),
    "flag": pa.array([False, True, None]),
    "grade": pa.array([1, 2, 3]).dictionary_encode(),
}


@pytest.fixture(scope="module")
def learnt():
    rng = np.random.default_rng(0)
    rows = pa.table({name: cells.take(rng.integers(3, size=300)) for name, cells in COLUMNS.items()})
    rows = typed_rows("all", Joined(rows, ()), list(COLUMNS), {}, None, None)
    return rows.schema, rowloom.fit(sources.to_frame(rows), effort="quick")


@pytest.mark.parametrize(
    ("texts", "places"),
    [
        (["zoned=2021-01-01 02:00"], [1]),
        (["zoned>=2021-01-01T01:00Z"], [1, 2]),
        (["day=2021-01-02 .. 2021-01-09"], [1, 2]),
        (["spelt>=31/01/2021"], [1, 2]),
        (["spelt=2021-02-01"], [2]),
        (["clock<=12:00"], [0, 1]),
        (["wait=2h,03:00:00"], [1, 2]),
        (["price<=20", "price>=10.125"], [1, 2]),
        (["narrow>=0.2"], [1, 2]),
        (["narrow=0.1"], [0]),
        (["small=1.5..9999"], [1, 2]),
        (["flag=true,"], [1, 2]),
        (["grade=1, 3"], [0, 2]),
    ],
)
def test_each_type(learnt, texts, places):
    layout, model = learnt
    (name,) = where = conditions(texts, layout)
    for frame in model.sample(60, 0, where=where), meeting(model.sample(60, 0), model.schema, where):
        assert set(sources.to_arrow(frame, layout)[name].to_pylist()) == set(COLUMNS[name].take(places).to_pylist())


@pytest.mark.parametrize("texts", [["small>=1", "small>=2"], ["price=ten"], ["day=01/02/2021"], ["wait=soon"]])
def test_what_cannot_be_read_is_refused(learnt, texts):
    with pytest.raises(InputError):
        conditions(texts, learnt[0])
