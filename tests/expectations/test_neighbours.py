import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowloom.expectations.arrays import row_codes
from rowloom.expectations.neighbours import Index
from rowloom.expectations.space import Points, embed
from rowloom.tables.codec import TableCodec
from rowloom.tables.inference import infer_schema


def brute_force(queries, rows):
    gaps = queries.values[:, None] - rows.values[None]
    return np.sqrt(np.where(rows.is_label, gaps != 0, gaps**2).sum(axis=2))


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.integers(2, 900), st.lists(st.booleans(), min_size=1, max_size=7), st.sampled_from([2, 5, 100]))
def test_the_search_is_exact(n, is_label, levels):
    rng, is_label = np.random.default_rng(n), np.array(is_label)
    values = rng.integers(-1, levels, (n + 70, len(is_label))) * np.where(is_label, 1, 3 / levels)
    points = Points(values.astype(np.float32), is_label, np.arange(len(is_label)))
    rows, queries = points[:n], points[n:]
    index, truth = Index.build(rows), brute_force(queries, rows)
    assert index.distance(queries) == pytest.approx(truth.min(axis=1), abs=1e-5)
    assert truth[np.arange(70), index.nearest(queries, rng)] == pytest.approx(truth.min(axis=1), abs=1e-5)
    others = brute_force(rows, rows) + np.diag(np.full(n, np.inf))
    assert index.distance(rows, own=np.arange(n)) == pytest.approx(others.min(axis=1), abs=1e-5)


def test_identical_rows_are_drawn_evenly():
    twins = Points(np.ones((4, 1), np.float32), np.array([False]), np.array([0]))
    drawn = Index.build(twins).nearest(twins[np.zeros(4_000, int)], np.random.default_rng(0))
    assert np.bincount(drawn) == pytest.approx([1_000] * 4, rel=0.1)


def test_the_distance_scales_numbers_and_counts_labels_and_nulls():
    rows = pd.DataFrame({"x": [-1.5, 1.5, None] * 20, "kind": ["a", "a", "b"] * 20, "same": 7.5})
    codec = TableCodec.fit(rows, infer_schema(rows), np.arange(60))
    points, _ = embed(codec, codec.encode(rows), codec.encode(rows))
    assert points.columns == [0, 1]
    assert brute_force(points[:1], points[:3])[0] ** 2 == pytest.approx([0, 4 / 3, 1 / 3 + 2])


def test_row_codes_see_through_the_spellings_of_nan_and_zero():
    rows = np.array([[np.nan, 0.0], [-np.nan, -0.0], [0.0, np.nan], [1, 2], [2, 1]])
    assert row_codes(rows).tolist() == [0, 0, 1, 2, 3]
