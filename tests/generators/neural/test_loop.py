"""The training loop that the neural generators share, on a made-up regression."""

import dataclasses
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch import nn

from rowloom.errors import RowloomError
from rowloom.generators.neural import device, loop
from rowloom.generators.neural.loop import Plan, train
from rowloom.generators.runner import Runner

X = torch.randn(400, 6, generator=torch.Generator().manual_seed(0))
DATA = {"x": X, "y": X[:, :1] - 2 * X[:, 1:2]}
IS_HELD = np.arange(400) < 80
PLAN = Plan(steps=120, batch=64, rate=0.02, checks=6)


def network(dropout=0.1):
    return nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Dropout(dropout), nn.Linear(32, 1))


def noisy_error(network, batch, rng, progress):
    x = batch["x"] + 0.01 * torch.randn(batch["x"].shape, generator=rng, device=rng.device)
    return (network(x) - batch["y"]).square().mean()


def fit(build=network, plan=PLAN, data=DATA, seed=0, **runner):
    return train(build, noisy_error, data, IS_HELD, plan, seed=seed, runner=Runner(**runner))


def same(first, second):
    return np.array_equal(first.weights.safetensors, second.weights.safetensors)


def test_it_learns_and_reports_its_curve():
    heard = []
    trained = fit(curve=heard.append)
    assert tuple(heard) == trained.curve
    assert [point.step for point in heard] == [20, 40, 60, 80, 100, 120]
    assert (trained.weights.into(network)(X) - DATA["y"]).square().mean() < 0.1 < heard[0].training


def test_a_seed_repeats_beside_other_fits_and_nothing_global_changes():
    def threads_of_a_new_thread():
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(torch.get_num_threads).result()

    before = torch.get_num_threads()
    torch.set_num_threads(3)
    try:
        state, expected = torch.get_rng_state(), fit()
        with ThreadPoolExecutor(3) as pool:
            results = list(pool.map(lambda seed: fit(seed=seed), [0, 0, 1]))
        assert [same(result, expected) for result in results] == [True, True, False]
        assert torch.equal(torch.get_rng_state(), state)
        assert torch.get_num_threads() == threads_of_a_new_thread() == 3
    finally:
        torch.set_num_threads(before)


def test_shards_use_the_threads_given_and_give_the_same_weights():
    seen = set()

    def watched(*arguments):
        seen.add((threading.get_ident(), torch.get_num_threads()))
        return noisy_error(*arguments)

    def sharded(threads):
        seen.clear()
        plan, runner = dataclasses.replace(PLAN, shard=16), Runner(threads)
        return train(lambda: network(0), watched, DATA, IS_HELD, plan, seed=0, runner=runner, validation=noisy_error)

    alone = sharded(1)
    assert [threads for _, threads in seen] == [1]
    assert same(sharded(2), alone)
    assert [threads for _, threads in seen] == [1, 1]


def test_overfitting_ends_training_and_the_best_check_is_kept():
    labels = torch.randn(400, 1, generator=torch.Generator().manual_seed(1))
    trained = fit(plan=Plan(steps=4000, batch=64, rate=0.02, checks=200, patience=3), data={"x": X, "y": labels})
    losses = [point.validation for point in trained.curve]
    assert np.argmin(losses) == len(losses) - 4
    error = (trained.weights.into(network)(X[:80]) - labels[:80]).square().mean()
    assert error.item() == pytest.approx(min(losses), abs=0.005)


def test_a_crash_resumes_from_a_private_checkpoint_to_the_same_weights(tmp_path, monkeypatch):
    def crash(point):
        if point.step == 60:
            raise KeyboardInterrupt

    expected, folder, legs, run_leg = fit(), tmp_path / "checkpoints", [], loop.run_leg
    monkeypatch.setattr(loop, "LEG_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        fit(curve=crash, checkpoints=folder)
    (file,) = folder.iterdir()
    assert not (file.stat().st_mode | folder.stat().st_mode) & 0o077
    assert same(fit(data=DATA | {"y": -X[:, :1]}, checkpoints=folder), fit(data=DATA | {"y": -X[:, :1]}))
    monkeypatch.setattr(loop, "run_leg", lambda *arguments: legs.append(1) or run_leg(*arguments))
    resumed = fit(checkpoints=folder)
    assert len(legs) == 3
    assert same(resumed, expected)
    assert resumed.curve == expected.curve
    assert not any(folder.iterdir())


def test_bf16_is_used_where_the_device_has_it_and_the_weights_stay_in_32_bits(monkeypatch):
    exact = fit()
    monkeypatch.setattr(device, "has_bf16", lambda where: True)
    mixed = fit()
    assert not same(mixed, exact)
    assert mixed.curve[-1].validation == pytest.approx(exact.curve[-1].validation, abs=0.02)
    assert {tensor.dtype for tensor in mixed.weights.tensors().values()} == {torch.float32}


def test_a_loss_that_is_never_finite_is_an_error():
    with pytest.raises(RowloomError, match="diverged"):
        fit(data=DATA | {"y": DATA["y"] * torch.inf})
