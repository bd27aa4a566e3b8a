import shlex

import pytest
from flow_tables import countries, members

from rowloom.generators.registry import GENERATORS


def champion(project):
    import mlflow

    return mlflow.MlflowClient(project.mlflow_uri).get_registered_model("shop.members").aliases["champion"]


def test_a_generator_that_returns_its_training_rows_is_refused(project, copier):
    import mlflow

    (source := project.folder / "source").mkdir()
    members().to_parquet(source / "members.parquet")
    countries().to_parquet(source / "countries.parquet")
    result = project.run("source", "--public", "countries", *copier)
    assert result.status == 4
    assert "The privacy gate refused it" in result.err and "exact" in result.err
    assert not (project.folder / "out").exists() and not (project.private / "staging").exists()
    assert not mlflow.MlflowClient(project.mlflow_uri).search_registered_models()
    assert not (project.private / "models").exists()
    (report,) = (project.private / "reports").iterdir()
    assert str(report) in result.err


def test_a_candidate_that_memorises_loses_the_contest(project, copier):
    members(3_000).to_parquet("members.parquet")
    assert project.run("members.parquet", *copier, "--generator", "cascade").status == 0
    assert project.manifest["tables"]["members"]["generator"] == "cascade"


def test_a_refusal_holds_until_an_operator_clears_it(project, copier, monkeypatch):
    members().to_parquet("members.parquet")
    project.run("members.parquet", *copier)

    monkeypatch.setitem(GENERATORS, "copier", GENERATORS["cascade"])
    members(seed=1).to_parquet("members.parquet")
    held = project.run("members.parquet", *copier, "--scale", "2")
    assert held.status == 4 and "holds" in held.err and "exact" in held.err

    command = shlex.split(held.err.splitlines()[-1])
    assert command[:2] == ["rowloom", "clear"] and project(*command[1:]).status == 0
    assert project(*command[1:]).status == 2
    assert project.run("members.parquet", *copier).status == 0
    (lifted,) = project.manifest["tables"]["members"]["lifted_refusals"]
    assert lifted["lifted_by"] == "operator" and lifted["cleared_at"] > lifted["refused_at"]


def test_a_refusal_leaves_the_snapshot_and_the_champion_and_holds_for_its_configuration(project, copier):
    members().to_parquet("members.parquet")
    project.run("members.parquet", "--generator", "cascade")
    before = project.manifest
    members(seed=1).to_parquet("members.parquet")
    assert project.run("members.parquet", *copier).status == 4
    assert (project.manifest, champion(project)) == (before, 1)

    assert project.run("members.parquet", "--generator", "cascade").status == 0
    assert champion(project) == 2
    assert [lifted["lifted_by"] for lifted in project.manifest["tables"]["members"]["lifted_refusals"]] == [
        "configuration"
    ]
    assert "UTC holds" in project.run("members.parquet", *copier).err


@pytest.mark.parametrize("step", ["shutil.copyfile", "pathlib.Path.symlink_to"])
def test_a_failure_to_publish_leaves_the_snapshot_and_the_champion(project, monkeypatch, step):
    from rowloom.tasks.destinations.folder import Folder

    def full_disk(*arguments, **options):
        raise OSError(28, "No space left on device")

    def publish_on_a_full_disk(*arguments, publish=Folder.publish):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(step, full_disk)
            publish(*arguments)

    members(700).to_parquet("members.parquet")
    project.run("members.parquet", "--generator", "cascade")
    before = project.manifest
    members(700, seed=1).to_parquet("members.parquet")
    with monkeypatch.context() as patch:
        patch.setattr(Folder, "publish", publish_on_a_full_disk)
        failed = project.run("members.parquet", "--generator", "cascade")
    assert failed.status == 1 and "No space left on device" in failed.err
    assert (project.manifest, champion(project)) == (before, 1)

    assert project.run("members.parquet", "--generator", "cascade").status == 0
    assert champion(project) == project.manifest["tables"]["members"]["model_version"] == 2
    assert not list(project.folder.glob("out/**/*.partial"))
