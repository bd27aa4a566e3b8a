"""The private state and the destination of each format, as a release left them after two runs on made-up members."""

import shutil
from pathlib import Path

import pandas as pd
import pytest
from flow_tables import countries, members

FORMATS = sorted(Path(__file__).with_name("stored").iterdir())


@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
def test_a_stored_pipeline_goes_on(shop, stored):
    shutil.copytree(stored / "pipeline", shop.private)
    shutil.copytree(stored / "out", "out", symlinks=True)
    second = shop.manifest
    assert "members: 700 rows, version 2 by cascade" in shop("status").out
    assert shop("sample", "members", "--rows", 50, "-o", "more.parquet").status == 0
    assert pd.read_parquet("more.parquet").dtypes.equals(members().dtypes)

    shop.configure(max_age="99999d", tables={"countries": {"public": True}})
    assert shop.night(members=members(700), countries=countries()).startswith("Unchanged")
    assert shop.night("--scheduled", members=members(700)[:-5]).startswith("Kept")
    assert "'age' is gone" in shop.night(members=members(700).drop(columns="age"), status=3)
    assert "has none of the pipeline's models" in shop("prune").err
    shop.registry.create_registered_model("shop.members")
    assert "MLflow has lost the model of members" in shop("rollback").out
    assert len(pd.read_parquet(shop.latest / "members.parquet")) == 650
    assert shop("promote").status == 0 and shop.manifest == second
    assert "releases of members passed the pooled audit" in shop.night("--contest", members=members(700))
