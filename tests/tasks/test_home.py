import stat
from pathlib import Path

import pytest

from rowloom.errors import InputError, RowloomError
from rowloom.tasks import home
from rowloom.tasks.state import State


def test_the_secret_is_private_lasts_and_is_each_pipelines_own(tmp_path):
    secrets = []
    for name in ("a", "a", "b"):
        with home.open_pipeline(tmp_path / "home", name) as pipeline:
            secrets.append(pipeline.secret)
    assert secrets[0] == secrets[1] != secrets[2]
    assert [stat.S_IMODE(path.stat().st_mode) for path in (pipeline.home, pipeline.folder / "secret")] == [0o700, 0o600]


def test_one_run_at_a_time_and_its_staged_data_is_left_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(home, "LOCK_PATIENCE", 0)
    with home.open_pipeline(tmp_path, "a") as running:
        with pytest.raises(RowloomError, match="already running"), home.open_pipeline(tmp_path, "a"):
            pass
        with home.open_pipeline(tmp_path, "b"):
            assert running.staging.exists()
    assert not running.staging.exists()


@pytest.mark.parametrize("next_run", ["killed", "other"])
def test_the_next_run_deletes_what_a_killed_run_staged(tmp_path, next_run):
    leftover = tmp_path / "pipelines/killed/staging/0/source.parquet"
    leftover.parent.mkdir(parents=True)
    leftover.touch()
    with home.open_pipeline(tmp_path, next_run):
        assert not leftover.exists()


def test_a_shared_folder_is_not_taken_over(tmp_path):
    (tmp_path / "theirs.txt").touch()
    tmp_path.chmod(0o755)
    with pytest.raises(InputError, match="open to other users"), home.open_pipeline(tmp_path, "a"):
        pass
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o755


def test_a_default_name_survives_moving_the_project():
    def name(project, source="My Shop.csv"):
        return home.default_name(Path(project, source), Path(project, "out"), Path(project, ".rowloom"))

    assert name("/old") == name("/new") != name("/old", "other/My Shop.csv")
    assert name("/old").startswith("my-shop-")


@pytest.mark.parametrize(
    ("text", "cause"), [('{"format": 2}', "format 2, and this rowloom reads 1"), ('{"format": 1, "se', "damaged")]
)
def test_a_future_or_damaged_state_is_refused(tmp_path, text, cause):
    (path := tmp_path / "state.json").write_text(text)
    with pytest.raises(InputError, match=cause):
        State.read(path)
