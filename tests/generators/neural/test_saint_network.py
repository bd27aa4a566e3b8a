"""SAINT's attention, its pre-training and its distributions over cells. All data here is made up."""

import numpy as np
import pandas as pd
import pytest
import torch
from torch.nn import functional as F

import rowloom
from rowloom.generators.marginal import Marginal
from rowloom.generators.neural.saint import cells, pretraining
from rowloom.generators.neural.saint.network import Architecture, ColumnHalf, RowHalf


@pytest.fixture(autouse=True)
def fixed_weights():
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        yield


def test_column_attention_is_scaled_dot_product_attention():
    half, tokens = ColumnHalf(Architecture()), torch.randn(5, 4, 16)
    q, k, v = half.project(half.norm(tokens)).view(5, 4, 3, 2, 16).permute(2, 0, 3, 1, 4)
    mixed = F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2)
    torch.testing.assert_close(half(tokens)[0], half.feed_forward(tokens + half.out(mixed)))


def test_intersample_attention_runs_along_the_batch_and_the_context():
    half, tokens = RowHalf(Architecture(), 4), torch.randn(5, 4, 16)
    rows = tokens.flatten(1)
    q, k, v = half.project(half.norm(rows)).view(5, 3, 2, 32).permute(1, 2, 0, 3)
    mixed = F.scaled_dot_product_attention(q, torch.cat([k, half.context[0]], 1), torch.cat([v, half.context[1]], 1))
    expected = half.feed_forward(rows + half.out(mixed.transpose(0, 1).flatten(1))).view(5, 4, 16)
    torch.testing.assert_close(half(tokens, torch.ones(5, 5, dtype=torch.bool))[0], expected)
    alone = half(tokens, None)[0]
    torch.testing.assert_close(half(tokens, torch.eye(5, dtype=torch.bool))[0], alone)
    assert not torch.allclose(alone, expected, atol=1e-3)


def test_cutmix_swaps_cells_with_one_partner_and_mixup_blends_with_one():
    rng, rows = torch.Generator().manual_seed(0), torch.arange(500.0)[:, None, None].expand(500, 20, 3)
    mixed = pretraining.cutmix(rows, 0.3, rng)
    assert (mixed != rows).float().mean() == pytest.approx(0.3, abs=0.02)
    assert max(len(row.unique()) for row in mixed) == 2
    partners = (pretraining.mixup(rows, 0.2, rng) - 0.2 * rows) / 0.8
    torch.testing.assert_close(partners.sort(0).values, rows, atol=1e-3, rtol=0)
    assert (partners - rows).abs().mean() > 100


def test_info_nce_meets_its_closed_form():
    assert pretraining.info_nce(torch.eye(8), torch.eye(8), 0.7) == pytest.approx(np.log1p(7 * np.exp(-1 / 0.7)))


def test_the_chances_that_are_drawn_from_are_those_that_are_trained(monkeypatch):
    monkeypatch.setattr(cells, "LABEL_ATOMS", 20)
    rng = np.random.default_rng(0)
    x = np.select([rng.random(900) < 0.3, rng.random(900) < 0.1], [0, np.nan], rng.lognormal(size=900))
    numbers = Marginal.of_numbers(x, np.arange(900), spacing=0, phase=0, crowd=10)
    labels = [Marginal.of_labels(rng.integers(n, size=900) * 1.0, np.zeros(n, bool)) for n in (30, 3)]
    network = cells.CellNetwork((numbers, *labels), Architecture())
    for heads in network.heads:
        heads.second.normal_(std=0.03)
    for column, support in enumerate(network.supports):
        inputs = torch.tensor([-1.0, 0, 0]).expand(len(support.atoms), 3, 3)
        atoms, edges = torch.full((len(inputs), 3), -1), torch.zeros(len(inputs), 3, 2)
        atoms[:, column], edges[:, column] = torch.tensor(support.atoms), torch.tensor(support.edges)
        chances = network.chances(inputs[:1], column)[0]
        assert chances.sum() == pytest.approx(1, abs=1e-3)
        np.testing.assert_allclose((-network.surprise(inputs, atoms, edges)[:, column]).exp(), chances, rtol=2e-3)


@pytest.mark.parametrize("variant", ["saint", "saint-s", "saint-i"])
def test_the_generator_recovers_a_mixture_whose_mean_is_empty(variant):
    rng = np.random.default_rng(0)
    is_split = rng.random(1200) < 0.5
    x = rng.normal(is_split * rng.choice([-6, 6], 1200, p=[0.3, 0.7]), 1).round(2)
    real = pd.DataFrame({"is_split": is_split, "x": x})
    made = rowloom.fit(real, "saint", effort="quick", settings={"variant": variant}).sample(4000, seed=0)
    split, whole = made["x"][made["is_split"]], made["x"][~made["is_split"]]
    assert (split.abs() < 2.5).mean() < 0.1  # a half if the label is ignored, and all for a head that gives means
    assert (split > 0).mean() == pytest.approx((x[is_split] > 0).mean(), abs=0.05)
    assert (whole.abs() < 3).mean() > 0.9


def test_an_unknown_variant_is_named():
    with pytest.raises(rowloom.InputError, match="'saint-x'"):
        rowloom.fit(pd.DataFrame({"x": [1, 2] * 20}), "saint", settings={"variant": "saint-x"})
