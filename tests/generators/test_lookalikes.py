import numpy as np
import pytest

from rowloom.generators.lookalikes import lookalikes


@pytest.mark.parametrize("n_labels", [0, 2])
def test_an_asked_row_gets_the_target_of_rows_like_it_even_of_a_rare_class(n_labels):
    rng = np.random.default_rng(0)
    features = rng.integers(0, 1000, (6, 5200), np.int32)
    features[2] = np.arange(5200) % 130 == 0
    truth = features[2].astype(np.int64) if n_labels else features[0].astype(np.int64)
    votes = lookalikes(features, truth[:5000], n_labels, 3, 32, rng)
    assert votes.shape == (32, 200) and np.isin(votes, truth[:5000]).all()
    assert np.abs(np.median(votes, axis=0) - truth[5000:]).max() <= (0 if n_labels else 20)


def test_rows_that_nothing_tells_apart_vote_in_their_shares():
    targets = (np.arange(1000) < 300).astype(np.int64)
    votes = lookalikes(np.zeros((3, 1100), np.int32), targets, 2, 2, 32, np.random.default_rng(0))
    assert votes.mean() == pytest.approx(0.3, abs=0.03)
