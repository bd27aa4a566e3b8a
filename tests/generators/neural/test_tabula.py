"""Tabula's tokens, its decoding against the exact distribution of its network, and foundations. All data is made up."""

import functools
import itertools

import numpy as np
import pandas as pd
import pytest
import torch

import rowloom
from rowloom.generators.marginal import Marginal, locate
from rowloom.generators.neural.device import seeded
from rowloom.generators.neural.tabula.model import Tabula
from rowloom.generators.neural.tabula.network import Network, Size, shuffled, surprise
from rowloom.generators.neural.tabula.pretraining import pretrain
from rowloom.generators.neural.tabula.vocabulary import PAD, Vocabulary
from rowloom.generators.neural.weights import Weights

SIZE = Size(16, 2)
PLAN, FEE, FLAG = range(3)


@functools.cache
def vocabulary():
    """A label that nobody holds, and a number of two tokens with a spike at 0 and nulls."""
    rng, n = np.random.default_rng(0), 2000
    fee = np.select([rng.random(n) < 0.2, rng.random(n) < 0.2], [0, np.nan], rng.lognormal(size=n))
    plan = Marginal.of_labels(rng.choice([0.0, 1, 3], n), np.zeros(4, bool))
    flag = Marginal.of_labels(rng.choice([0.0, 1], n), np.zeros(2, bool))
    return Vocabulary.of((plan, Marginal.of_numbers(fee, np.arange(n), spacing=0, phase=0, crowd=10), flag))


@functools.cache
def every_row():
    return np.array(list(itertools.product(*(range(len(m)) for m in vocabulary().marginals)))).T


@functools.cache
def scrambled(is_permuted=True):
    """Random weights, large enough that each column depends on the others."""
    with seeded(0):
        network = Network(vocabulary(), SIZE)
        for weight in *network.heads, network.mixture:
            torch.nn.init.normal_(weight, std=0.3)
    return Tabula(vocabulary(), SIZE, Weights.of(network), is_permuted)


def exact_chances(first):
    """The chance of each of `every_row` by the training loss, which has no cache, with the columns `first` leading."""
    order = torch.tensor(np.argsort(~np.isin(vocabulary().slots.column, first), kind="stable"))
    tokens = torch.from_numpy(vocabulary().encode(every_row()))
    with torch.no_grad():
        return np.exp(-surprise(scrambled().network, tokens, order.expand_as(tokens)).numpy())


def assert_follows(values, weights, chances):
    """Each pair of columns has the shares that `chances` give it, with the number in six bins."""
    coarse = np.array([[1], [len(vocabulary().marginals[FEE]) // 5], [1]])
    drawn, every = locate(vocabulary().marginals, values) // coarse, every_row() // coarse
    for a, b in itertools.combinations(range(3), 2):
        found = np.bincount(drawn[a] * 8 + drawn[b], weights / weights.sum(), 64)
        assert found == pytest.approx(np.bincount(every[a] * 8 + every[b], chances / chances.sum(), 64), abs=0.015)


def test_a_label_is_one_token_and_a_short_number_is_padded_in_its_own_column():
    words, cells = vocabulary(), every_row()
    tokens, fee = words.encode(cells), words.marginals[FEE]
    assert words.slots.column.tolist() == [FLAG, PLAN, FEE, FEE]
    assert len(set(words.slots.name) - set(tokens.flat)) == 3
    assert (words.decode(tokens) == cells).all()
    assert (tokens[:, -1] == PAD)[(fee.low[cells[FEE]] == 0) & (fee.high[cells[FEE]] == 0)].all()
    assert (tokens[:, -1] == PAD)[fee.is_null[cells[FEE]]].all()
    assert (tokens[:, -1] == PAD).mean() < 0.05


def test_permuted_rows_take_every_order_and_keep_a_numbers_tokens_together():
    lead, rng = torch.tensor([0, 1, 1, 3]), torch.Generator().manual_seed(0)
    orders = {tuple(order) for order in shuffled(lead, 500, 1, rng).tolist()}
    assert orders == {sum(columns, ()) for columns in itertools.permutations([(0,), (1, 2), (3,)])}
    assert (shuffled(lead, 500, 0, rng) == torch.arange(4)).all()


def test_all_chance_lies_on_valid_rows_and_draws_and_weighted_conditions_follow_it():
    chances, rng, fee = exact_chances([]), np.random.default_rng(0), vocabulary().marginals[FEE]
    assert chances.sum() == pytest.approx(1, abs=1e-4)
    drawn = scrambled().draw(10_000, rng)
    assert_follows(drawn, np.ones(10_000), chances)
    assert not (drawn[:, PLAN] == 2).any()
    region = fee.within(np.array([0.8]), np.array([3.0]))
    values, log_weights = scrambled(is_permuted=False).steer({FEE: region}, rng)(10_000, rng)
    within = chances * region.shares(len(fee))[every_row()[FEE]]
    assert region.holds(values[:, FEE]).all()
    assert np.exp(log_weights).mean() == pytest.approx(within.sum(), rel=0.05)
    assert_follows(values, np.exp(log_weights), within)


def test_gaps_follow_the_known_cells_of_their_own_row():
    fee, cells = vocabulary().marginals[FEE], every_row()
    rows = np.array([[0, (fee.low[40] + fee.high[40]) / 2, 0], [3, 0, 1], [1, 0, 1]])
    missing = np.array([[True, False, True], [False, True, False], [True, False, True]])
    draws = scrambled().complete(rows, missing, 20_000, np.random.default_rng(0))
    by_fee, by_labels = exact_chances([FEE]), exact_chances([])
    assert_follows(draws[:, 0], np.ones(20_000), by_fee * (cells[FEE] == 40))
    assert_follows(
        draws[:, 1], np.ones(20_000), by_labels * (cells[PLAN] == 3) * cells[FLAG] * ~fee.is_null[cells[FEE]]
    )
    assert_follows(draws[:, 2], np.ones(20_000), by_fee * (cells[FEE] == 0))


@functools.cache
def awkward():
    rng = np.random.default_rng(0)
    return pd.DataFrame({"plan, of sorts": rng.choice(["a, b", "a is b", "1 2"], 200), "fee paid": rng.random(200)})


def test_commas_and_spaces_survive_and_no_ones_number_is_repeated():
    made = rowloom.fit(awkward(), "tabula", effort="quick", critic=False).sample(2000, seed=0)
    assert set(made["plan, of sorts"]) == {"a, b", "a is b", "1 2"}
    assert not made["fee paid"].isin(awkward()["fee paid"]).any()


def test_middle_padding_alone_meets_conditions_and_says_that_it_cannot_impute():
    model = rowloom.fit(awkward(), "tabula", effort="quick", critic=False, settings={"permuted": 0})
    assert model.sample(50, seed=0, where={"fee paid": (0.2, 0.8)})["fee paid"].between(0.2, 0.8).all()
    with pytest.raises(rowloom.InputError, match="permuted above 0"):
        model.impute(awkward().assign(**{"fee paid": np.nan}))


@pytest.mark.parametrize("share", [-0.1, 2, "half", None, float("nan")])
def test_a_bad_share_of_permuted_rows_is_refused(share):
    with pytest.raises(rowloom.InputError, match="share from 0 to 1"):
        rowloom.fit(awkward(), "tabula", settings={"permuted": share})


def test_a_foundation_rolls_from_table_to_table_and_starts_a_fit_from_its_folder(tmp_path):
    other = pd.DataFrame({"x": np.arange(100) % 7, "y": np.arange(100) % 7 > 2, "z": np.arange(100) % 3})
    first = pretrain(public=[awkward()], effort="quick")
    both = pretrain(public=[awkward()], synthetic=[other], effort="quick")
    rolled = pretrain(synthetic=[other], foundation=first, effort="quick")
    assert both.layers.safetensors.tobytes() == rolled.layers.safetensors.tobytes()
    assert both.layers.safetensors.tobytes() != pretrain(public=[other], effort="quick").layers.safetensors.tobytes()
    both.save(tmp_path)
    model = rowloom.fit(awkward()[:40], "tabula", critic=False, seed=1, settings={"foundation": tmp_path})
    name = "gpt2.h.0.mlp.c_fc.weight"
    assert (
        np.corrcoef(model.sampler.weights.tensors()[name].flatten(), both.layers.tensors()[name].flatten())[0, 1] > 0.5
    )


def test_a_fitted_model_in_any_form_is_refused_as_a_start(tmp_path):
    model = rowloom.fit(awkward(), "tabula", effort="quick", critic=False)
    model.save(tmp_path)
    for start in model, model.sampler, model.sampler.weights, tmp_path, str(tmp_path):
        with pytest.raises(rowloom.InputError, match="private rows"):
            rowloom.fit(awkward(), "tabula", settings={"foundation": start})
        with pytest.raises(rowloom.InputError, match="private rows"):
            pretrain(public=[awkward()], foundation=start)


@pytest.mark.parametrize("tables", [{}, {"public": pd.DataFrame({"x": [1]})}])
def test_pretraining_needs_lists_of_tables(tables):
    with pytest.raises(rowloom.InputError, match="as lists"):
        pretrain(**tables)
