"""`rowloom init`, on made-up tables."""

from pathlib import Path

import pytest
import yaml
from flow_tables import countries, members

from rowloom import config
from rowloom.tasks.drafting import _location

ODD = ["net total", 'a"b', "no", "3", "x: #y", "two\nlines", "Größe, [kg]"]


def test_the_file_has_what_was_found_and_no_cell(offline):
    Path("shop").mkdir()
    rows = members().assign(**dict.fromkeys(ODD, 1))
    rows["net total"], rows.loc[:3, "plan"] = (rows["spend"] * rows["age"]).round(2), "Zorvik"
    rows.to_parquet("shop/members.parquet")
    countries().to_csv("shop/countries.csv", index=False)
    result = offline("init", "shop", "--exclude", "members.visits")
    assert result.status == 0, result.err
    assert "DECIDE, for 'countries'" in result.out

    text, settings = Path("rowloom.yaml").read_text(), config.parse(config.read(Path("rowloom.yaml")))
    table = settings.tables["members"]
    assert (settings.source, settings.destination, settings.exclude) == ("shop", "snapshots", ("members.visits",))
    assert table.key == table.person == ("member_id",)
    assert table.rules == ('"net total" == age * spend',)
    assert [table.columns[name].kind for name in ("email", "plan", "joined")] == ["email", "label", "date"]
    assert list(yaml.safe_load(text)["tables"]["members"]["columns"]) == list(rows.columns.drop("visits"))
    assert "# public: true" in text and not settings.tables["countries"].public
    assert not any(cell in text for cell in ("Zorvik", "quellmail", "gold", "Arland"))
    assert {path.name for path in Path().iterdir()} == {"shop", "rowloom.yaml"}


def test_a_file_is_never_overwritten_and_bad_input_leaves_none(offline):
    assert offline("init", "missing.csv").status == 2
    assert not Path("rowloom.yaml").exists()
    members().to_parquet("members.parquet")
    Path("rowloom.yaml").write_text("mine")
    result = offline("init", "members.parquet")
    assert (result.status, Path("rowloom.yaml").read_text()) == (2, "mine")
    assert "never overwritten" in result.err


def test_snapshots_go_beside_a_source_that_is_the_working_folder(offline):
    members().to_parquet("members.parquet")
    assert offline("init", ".").status == 0
    assert config.read(Path("rowloom.yaml"))["destination"] == f"../{offline.folder.name}-snapshots"


@pytest.mark.parametrize("is_variable", [False, True])
def test_a_password_is_not_written(monkeypatch, is_variable):
    url = "postgresql://ann:hunter2@127.0.0.1/shop"
    monkeypatch.setenv("SHOP_URL", url if is_variable else "other")
    written = yaml.safe_load(line := _location("source", url, "PASSWORD"))["source"]
    assert written == ("${SHOP_URL}" if is_variable else "postgresql://ann@127.0.0.1/shop")
    assert "hunter2" not in line
