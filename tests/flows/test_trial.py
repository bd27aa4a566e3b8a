"""The quick trial before the contest's full fits."""

import numpy as np
import pytest
from flow_tables import Copier, Copies, members

from rowloom.generators.neural.encoding import values_of
from rowloom.generators.registry import GENERATORS
from rowloom.tasks import planning


class Shuffler:
    """Loses all that the columns say of each other."""

    def __init__(self):
        self.efforts = []

    def fit(self, rows, *, effort, seed, runner):
        self.efforts.append(effort)
        rng = np.random.default_rng(seed)
        return Copies(values_of(rows.marginals, rng.permuted(np.tile(rows.cells, 8), axis=1), {}, rng))


@pytest.fixture
def shuffler(project, monkeypatch):
    real = members(3_000)[["age", "spend", "joined"]]
    real.assign(saved=(real["age"] * 10 + real["spend"]).round()).to_parquet("members.parquet")
    monkeypatch.setitem(GENERATORS, "shuffler", Shuffler())
    return GENERATORS["shuffler"]


def test_a_candidate_that_is_clearly_behind_gets_no_full_fit(project, shuffler, monkeypatch):
    import mlflow

    monkeypatch.setattr(planning, "CONTESTANTS", ("shuffler", "cascade"))
    assert project.run("members.parquet", "--effort", "normal").status == 0
    entry = project.manifest["tables"]["members"]
    assert (entry["generator"], shuffler.efforts) == ("cascade", ["quick"])
    assert "shuffler fell clearly behind in a quick trial" in (project.latest / "report.html").read_text()
    tracked = mlflow.MlflowClient(project.mlflow_uri).get_run(entry["mlflow_run"]).data
    assert (tracked.params["candidates"], tracked.params["effort"]) == ("shuffler,cascade", "normal")
    assert tracked.metrics["trial.shuffler.detection"] > tracked.metrics["trial.cascade.detection"]


def test_it_gets_one_after_all_if_the_winner_memorises(project, shuffler, monkeypatch):
    monkeypatch.setitem(GENERATORS, "copier", Copier())
    monkeypatch.setattr(planning, "CONTESTANTS", ("copier", "shuffler"))
    assert project.run("members.parquet", "--effort", "normal").status == 0
    assert (project.manifest["tables"]["members"]["generator"], shuffler.efforts) == ("shuffler", ["quick", "normal"])
