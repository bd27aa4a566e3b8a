"""TabDiff's maths against closed forms. All data here is made up."""

import dataclasses
import math

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats
from scipy.special import expit

import rowloom
from rowloom.generators.neural.tabdiff.diffusion import Denoiser, Design, corrupt, loss
from rowloom.generators.neural.tabdiff.fitting import WORK
from rowloom.generators.neural.tabdiff.networks import PAPER_SIGMAS, States
from rowloom.generators.neural.tabdiff.schedules import Schedules
from rowloom.generators.neural.tabdiff.solver import Known, Solver, reveal

N = 20_000
WEIGHTS, MEANS, SPREAD = torch.tensor([0.3, 0.7]), torch.tensor([-1.5, 1.0]), 0.3


def rng(seed=0):
    return torch.Generator().manual_seed(seed)


def schedules(n_numbers=1, n_labels=1, learnt=True):
    return Schedules(n_numbers, n_labels, sigmas=PAPER_SIGMAS, learnt=learnt, pace=1).requires_grad_(False)


class Exact:
    """The true denoiser of a label with `WEIGHTS`, and a number that is normal about that label's mean."""

    def __init__(self):
        self.schedules, self.network, self.states = schedules(), self, States((2,))

    def __call__(self, row):
        variance = SPREAD**2 + row.sigma**2
        logits = WEIGHTS.log() - (row.numbers - MEANS) ** 2 / (2 * variance)
        chances = torch.where(row.masked > 0, logits.softmax(1), (row.states == torch.arange(2)).float())
        return (chances * (MEANS + SPREAD**2 / variance * (row.numbers - MEANS))).sum(1, keepdim=True), logits


def known(number=None, state=None, n=N):
    def cells(value, dtype):
        return torch.full((n, 1), value or 0, dtype=dtype), torch.full((n, 1), value is not None)

    return Known(*cells(number, torch.float32), *cells(state, torch.int64), torch.zeros(2))


@pytest.mark.parametrize("t", [0.1, 0.5, 0.9])
def test_the_forward_processes_follow_their_closed_forms(t):
    forward = schedules(2, 2)
    forward.r.copy_(torch.tensor([0.0, -5.0]))
    forward.s.copy_(torch.tensor([0.0, 7.0]))
    rho, k = 5 + np.log1p(np.exp([7, 2])), 1 + np.log1p(np.exp([-6, 1]))
    sigma = (0.002 ** (1 / rho) + t * (80 ** (1 / rho) - 0.002 ** (1 / rho))) ** rho
    times = torch.full((N, 1), t)
    row = corrupt(forward, torch.full((N, 2), 3.0), torch.zeros(N, 2, dtype=torch.int64), times, rng())
    for noisy, scale in zip(row.numbers.T, sigma, strict=True):
        assert stats.kstest(noisy.numpy(), stats.norm(3, scale).cdf).pvalue > 0.001
    assert set(row.masked.unique().tolist()) == {0, 1}
    assert row.masked.mean(0).numpy() == pytest.approx(1e-5 + 0.99899 * t**k, abs=0.01)
    assert forward.time_of(row.sigma[:1])[0].numpy() == pytest.approx([t, t], abs=1e-4)
    slope = (forward.mask_chance(times[:1] + 1e-3).log() - forward.mask_chance(times[:1] - 1e-3).log()) / 2e-3
    assert forward.mask_weight(times[:1]).numpy() == pytest.approx(slope.numpy(), rel=0.01)


def test_fixed_schedules_are_the_papers_baseline():
    fixed, t = schedules(learnt=False), torch.tensor([[0.0], [0.5], [1.0]])
    assert fixed.sigma(t)[:, 0].tolist() == pytest.approx([0.002, 2.5152, 80], rel=1e-3)
    assert fixed.mask_chance(t)[:, 0].tolist() == pytest.approx([1e-5, 0.4995, 0.999], rel=1e-3)


def test_the_gradient_through_the_mask_is_that_of_its_chance():
    forward, t = schedules().requires_grad_(), torch.full((400_000, 1), 0.4)
    (drawn,) = torch.autograd.grad(forward.draw_mask(t, rng()).mean(), forward.s)
    (exact,) = torch.autograd.grad(forward.mask_chance(t[:1]).sum(), forward.s)
    assert drawn.item() == pytest.approx(exact.item(), rel=0.05)


@pytest.mark.parametrize("network", ["compact", "paper"])
@pytest.mark.parametrize("learnt", [True, False])
def test_gradients_reach_each_columns_schedule_unless_it_is_fixed(network, learnt):
    denoiser = Denoiser(Design(network, 16, 2, PAPER_SIGMAS, 1, learnt), 3, (2, 4))
    batch = {"numbers": torch.randn(256, 1, 3, generator=rng()), "states": torch.randint(2, (256, 2), generator=rng())}
    loss(denoiser, batch, rng(1), 0).backward()
    for parameter in denoiser.schedules.r, denoiser.schedules.s:
        assert (parameter.grad.abs() > 0).all() if learnt else parameter.grad is None


def test_the_loss_of_a_network_that_knows_only_the_marginals_is_one_plus_the_entropy():
    class Marginals(torch.nn.Module):
        states = States((2,))

        def forward(self, row):
            return torch.zeros_like(row.numbers), WEIGHTS.log().expand(len(row.numbers), 2)

    n, denoiser = 200_000, Denoiser(Design("compact", 4, 0, PAPER_SIGMAS, 1), 1, (2,))
    denoiser.network = Marginals()
    states = (torch.rand(n, 1, generator=rng()) < WEIGHTS[1]).long()
    batch = {"numbers": torch.randn(n, 1, 1, generator=rng(1)), "states": states}
    scored, entropy = 1 - 0.25 / 2, stats.entropy(WEIGHTS.numpy())  # given and hidden cells have no loss
    assert loss(denoiser, batch, rng(2), 0).item() == pytest.approx(scored * (1 + entropy), rel=0.02)
    assert loss(denoiser, batch, rng(2), 1, fade=1).item() == pytest.approx(scored * entropy, rel=0.03)


def test_the_papers_network_has_its_size():
    denoiser = Denoiser(WORK["best"].design, 6, (9, 16, 7, 15, 6, 5, 2, 42, 2))
    assert sum(p.numel() for p in denoiser.parameters()) == pytest.approx(10.6e6, rel=0.01)


@pytest.mark.parametrize("churn", [0, 1 / 50, 0.3])
def test_with_the_true_denoiser_each_sampler_recovers_the_mixture(churn):
    states, numbers = Solver(50, churn, 0).solve(Exact(), known(), rng())
    assert states.float().mean() == pytest.approx(0.7, abs=0.015)
    for state in 0, 1:
        assert stats.kstest(numbers[states == state].numpy(), stats.norm(MEANS[state], SPREAD).cdf).statistic < 0.03


def test_given_cells_are_kept_and_guidance_sharpens_the_odds_by_its_formula():
    evidence = (0.2 + MEANS[0]) ** 2 / (2 * SPREAD**2) - (0.2 + MEANS[1]) ** 2 / (2 * SPREAD**2)
    for w in 0, 0.6:
        states, numbers = Solver(10, 0.1, w).solve(Exact(), known(number=-0.2), rng())
        assert (numbers == -0.2).all()
        assert states.float().mean() == pytest.approx(expit(math.log(7 / 3) + (1 + w) * evidence.item()), abs=0.01)
    states, numbers = Solver(50, 0.1, 0).solve(Exact(), known(state=0), rng())
    assert not states.any()
    assert (numbers.mean().item(), numbers.std().item()) == pytest.approx((-1.5, SPREAD), abs=0.015)


def test_churn_moves_a_row_up_the_forward_process():
    forward, t = schedules(), torch.tensor([[0.4]])
    row = corrupt(forward, torch.zeros(N, 1), torch.zeros(N, 1, dtype=torch.int64), t.expand(N, 1), rng())
    moved = Solver(50, 1.0, 0)._churn(forward, dataclasses.replace(row, t=t), rng(1))
    assert moved.numbers.std() == pytest.approx(2 * forward.sigma(t).item(), rel=0.02)
    assert moved.masked.mean() == pytest.approx(forward.mask_chance(moved.t).item(), abs=0.01)
    assert (moved.masked >= row.masked).all()


def test_labels_are_revealed_with_their_chances_and_one_at_a_time():
    chance = torch.tensor([0.1, 0.0, 0.3, 0.5])
    picked = reveal(chance.expand(N, 4), rng())
    assert picked.float().mean(0).numpy() == pytest.approx(chance.numpy(), abs=0.01)
    assert picked.sum(1).max() == 1


def test_a_ruled_out_state_is_never_drawn():
    logits = torch.tensor([0.0, -torch.inf, 1.0, -torch.inf, 50.0, -torch.inf]).expand(N, 6)
    drawn = States((3, 3)).draw(logits, rng())
    assert [set(column.tolist()) for column in drawn.T] == [{0, 2}, {1}]
    assert (drawn[:, 0] == 2).float().mean() == pytest.approx(1 / (1 + math.exp(-1)), abs=0.01)


@pytest.mark.parametrize(("effort", "rate", "least", "slack"), [("quick", 8e-3, 0.85, 0.25), ("best", 3e-3, 0.5, 0.6)])
def test_training_recovers_a_known_mixture(effort, rate, least, slack, monkeypatch):
    """`best` has the paper's network, here made narrow. It needs ten times these steps to come as close."""
    work = WORK[effort]
    plan = dataclasses.replace(WORK["quick"].plan, steps=400, rate=rate)
    changes = {"design": dataclasses.replace(work.design, width=48), "plan": plan, "pilot": 0}
    monkeypatch.setitem(WORK, effort, dataclasses.replace(work, solver=WORK["quick"].solver, **changes))
    source = np.random.default_rng(0)
    part = source.choice(3, 4000, p=[0.2, 0.3, 0.5])
    centres = np.array([[-6.0, 0], [0, 6], [6, -6]])
    real = pd.DataFrame(centres[part] + source.normal(size=(4000, 2)), columns=["x", "y"]).assign(part=part)
    made = rowloom.fit(real.astype({"part": "category"}), "tabdiff", effort=effort, critic=False).sample(2000, seed=0)
    assert np.bincount(made["part"]) / 2000 == pytest.approx([0.2, 0.3, 0.5], abs=0.04)
    offsets = made[["x", "y"]].to_numpy() - centres[made["part"].to_numpy(int)]
    assert (np.abs(offsets) < 3.5).all(axis=1).mean() > least  # with unrelated columns, 0.16
    assert stats.iqr(offsets, axis=0, scale="normal") == pytest.approx([1, 1], abs=slack)


@pytest.mark.parametrize(
    "settings", [{"schedules": "linear"}, {"sampler": "ddim"}, {"guidance": -1}, {"guidance": "1"}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(rowloom.InputError, match="TabDiff's"):
        rowloom.fit(pd.DataFrame({"x": range(50)}), "tabdiff", settings=settings)
