import os

import numpy as np
import pandas as pd
import pytest
import servers
from distributed import Client

import rowloom
from rowloom.generators.runner import Runner
from rowloom.generators.training import train
from rowloom.tables.inference import infer_schema


def test_losing_one_of_two_workers_changes_no_row(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(3000, 4)).cumsum(axis=1), columns=list("abcd"))
    with servers.dask_cluster(n_workers=0) as cluster, Client(cluster) as client:
        workers = [servers.dask_worker(cluster, tmp_path) for _ in range(2)]

        def kill_during_the_levels(done, total):
            if (done, total) == (2, 8):
                workers[0].kill()

        try:
            client.wait_for_workers(2, timeout=120)
            runner = Runner(client=client, progress=kill_during_the_levels)
            model = train(frame, infer_schema(frame), generator="forest", effort="quick", runner=runner)
            assert workers[0].wait(timeout=10) != 0
        finally:
            for worker in workers:
                worker.kill()
                worker.wait()
    expected = rowloom.fit(frame, "forest", effort="quick").sample(500, seed=1)
    pd.testing.assert_frame_equal(model.sample(500, seed=1), expected, check_exact=True)


def test_a_failed_fit_raises_its_own_error_and_dask_logs_no_data(scheduler, capfd, caplog):
    def fail(shared, job):
        raise KeyError(len(shared))

    with Client(scheduler) as client:
        for runner in Runner(), Runner(client=client):
            with pytest.raises(KeyError, match="1"):
                runner.map(fail, ["Zorvik"], ["Quell"])
    logged = caplog.text + capfd.readouterr().err
    assert "Zorvik" not in logged
    assert "Quell" not in logged


def test_when_the_last_gpu_worker_dies_its_fit_runs_here(tmp_path, monkeypatch):
    def die_on_a_worker(home, job):
        return job if os.getpid() == home else os._exit(1)

    monkeypatch.setattr("rowloom.generators.runner.RESTART_SECONDS", 1)
    with servers.dask_cluster(n_workers=0) as cluster, Client(cluster) as client:
        worker = servers.dask_worker(cluster, tmp_path, "--resources=GPU=1")
        try:
            client.wait_for_workers(1, timeout=120)
            assert Runner(client=client).on_gpu(die_on_a_worker, os.getpid(), "done") == "done"
            assert worker.wait(timeout=10) == 1
        finally:
            worker.kill()
            worker.wait()
