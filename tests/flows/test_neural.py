"""Where a run trains its neural generators. The worker that declares a GPU has none, which Dask does not check."""

import dataclasses
import threading

import pytest
import servers
from distributed import get_worker
from flow_tables import members

from rowloom.generators import registry
from rowloom.generators.cascade.fitting import CascadeGenerator
from rowloom.generators.neural import loop
from rowloom.generators.neural.saint import estimators
from rowloom.generators.neural.tabdiff.fitting import WORK
from rowloom.generators.registry import GENERATORS, is_neural

ON_CPU = "tabdiff trained on the CPU, as no worker with a GPU was at hand."


@pytest.fixture(autouse=True)
def one_brief_network(monkeypatch):
    for name in [name for name in GENERATORS if is_neural(name) and name != "tabdiff"]:
        monkeypatch.delitem(GENERATORS, name)
    monkeypatch.setitem(WORK, "quick", dataclasses.replace(WORK["quick"], epochs=10, pilot=0))
    monkeypatch.setattr(loop, "LEG_SECONDS", 0)


@pytest.fixture
def gpu_cluster(tmp_path):
    """One plain worker, and one that declares a GPU."""
    options = {"threads_per_worker": 1, "processes": False, "protocol": "tcp://", "local_directory": str(tmp_path)}
    with servers.dask_cluster(n_workers=1, **options) as cluster:
        cluster.new_spec["options"] = cluster.new_spec["options"] | {"resources": {"GPU": 1}}
        cluster.scale(2)
        cluster.wait_for_workers(2, timeout=60)
        yield cluster.scheduler_address


def mlflow_runs(project):
    from mlflow import MlflowClient

    client = MlflowClient(project.mlflow_uri)
    runs = client.search_runs([client.get_experiment_by_name("shop").experiment_id])
    return client, {run.info.run_name: run for run in runs}


def test_with_a_gpu_worker_a_network_joins_and_trains_there_beside_the_trees(project, gpu_cluster, monkeypatch):
    both_began, resources, fit, advance = threading.Barrier(2), [], CascadeGenerator.fit, loop.Trainer.advance
    waited = set()

    def meet(side):
        if side not in waited:
            waited.add(side)
            both_began.wait(timeout=600)

    def watched(trainer):
        meet("network")
        resources.append(get_worker().state.total_resources)
        advance(trainer)

    monkeypatch.setattr(loop.Trainer, "advance", watched)
    monkeypatch.setattr(CascadeGenerator, "fit", lambda *given, **named: meet("trees") or fit(*given, **named))
    members().to_parquet("members.parquet")
    result = project.run("members.parquet", "--cluster", gpu_cluster, "--no-judge")
    assert result.status == 0, result.err
    assert resources == [{"GPU": 1}] * WORK["quick"].plan.checks
    record = mlflow_runs(project)[1]["members"].data
    assert record.params["candidates"] == "cascade,forest,tabdiff"
    assert "contest.tabdiff.detection" in record.metrics and "saint_detection" not in record.metrics


@pytest.mark.parametrize("has_gpu", [True, False])
def test_the_second_judge_scores_on_a_gpu_worker_or_on_request(project, request, monkeypatch, has_gpu):
    options = ["--cluster", request.getfixturevalue("gpu_cluster")] if has_gpu else ["--judge"]
    places, advance = set(), loop.Trainer.advance

    def watched(trainer):
        places.add(get_worker().state.total_resources["GPU"] if has_gpu else 0)
        advance(trainer)

    monkeypatch.setattr(loop.Trainer, "advance", watched)
    monkeypatch.setattr(estimators._Saint, "_plan", lambda self, steps: loop.Plan(2, 64, 0.01, checks=1))
    members().to_parquet("members.parquet")
    result = project.run("members.parquet", "--generator", "cascade", *options)
    assert (result.status, places) == (0, {has_gpu}), result.err
    assert {"saint_detection", "saint_utility_r2_real"} <= set(mlflow_runs(project)[1]["members"].data.metrics)
    report = " ".join((project.latest / "report.html").read_text().split())
    assert "Detection by SAINT" in report and "It learnt joined from synthetic rows" in report


def test_asked_for_by_name_with_no_gpu_it_trains_here_says_so_and_leaves_no_checkpoint(project, monkeypatch):
    written, save = [], loop._save
    monkeypatch.setattr(loop, "_save", lambda checkpoint, file: written.append(file) or save(checkpoint, file))
    members().to_parquet("members.parquet")
    result = project.run("members.parquet", "--generator", "tabdiff")
    assert result.status == 0, result.err
    assert ON_CPU in result.out
    assert project.manifest["tables"]["members"]["generator"] == "tabdiff"
    assert {file.parent for file in written} == {project.private / "checkpoints"}
    assert not (project.private / "checkpoints").exists()
    client, runs = mlflow_runs(project)
    fit = runs["members tabdiff"]
    assert (fit.info.status, fit.data.tags["device"]) == ("FINISHED", "cpu")
    for name in "loss.training", "loss.validation":
        curve = sorted(client.get_metric_history(fit.info.run_id, name), key=lambda point: point.step)
        assert len(curve) == WORK["quick"].plan.checks
        assert curve[-1].value < curve[0].value


def test_a_tree_fit_that_fails_stops_the_network_beside_it(project, gpu_cluster, monkeypatch):
    endless = dataclasses.replace(WORK["quick"].plan, steps=10**6, checks=10**6, patience=10**6)
    monkeypatch.setitem(WORK, "quick", dataclasses.replace(WORK["quick"], epochs=10**6, plan=endless))
    monkeypatch.setattr(CascadeGenerator, "fit", lambda *given, **named: 1 / 0)
    members().to_parquet("members.parquet")
    result = project.run("members.parquet", "--cluster", gpu_cluster)
    assert result.status == 1
    assert "Training cascade on members failed: ZeroDivisionError" in result.err
    assert mlflow_runs(project)[1]["members tabdiff"].info.status == "FAILED"
    assert not (project.private / "checkpoints").exists()


@pytest.mark.parametrize("option", ["--generator=tabdiff", "--judge"])
def test_a_missing_extra_gives_the_install_command_before_any_service_starts(offline, monkeypatch, option):
    monkeypatch.setattr(registry, "NEURAL_EXTRA", ("no_such_library",))
    members().to_parquet("members.parquet")
    result = offline.run("members.parquet", option)
    assert result.status == 2
    assert 'pip install ".[neural]"' in result.err
