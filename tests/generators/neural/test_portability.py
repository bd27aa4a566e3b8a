"""The neural generators on machines other than the one that the project was installed or trained on."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch

import rowloom
from rowloom.generators import registry
from rowloom.generators.neural.weights import Weights
from rowloom.generators.registry import GENERATORS, is_neural

NEURAL = list(filter(is_neural, GENERATORS))
FRAME = pd.DataFrame({"size": np.random.default_rng(0).normal(size=60).round(2), "kind": ["made", "up"] * 30})
BARE = """
import sys
sys.modules.update(dict.fromkeys(["xgboost", "dask", "distributed", "pydantic", "faker", "prefect", "mlflow"]))
import pandas, rowloom
fit, frame = rowloom.fit, pandas.read_parquet("frame")
assert "torch" not in sys.modules
for name in sys.argv[1:]:
    fit(frame, name, effort="quick", critic=False).save(name)
    assert rowloom.load(name).sample(5).dtypes.equals(frame.dtypes)
"""


def test_they_fit_and_load_on_a_bare_gpu_image_and_nothing_else_loads_torch(tmp_path):
    FRAME.to_parquet(tmp_path / "frame")
    subprocess.run([sys.executable, "-c", BARE, *NEURAL], cwd=tmp_path, check=True)


def test_without_the_extra_fitting_and_loading_give_the_install_command(tmp_path, monkeypatch):
    rowloom.fit(FRAME, "tabdiff", effort="quick").save(tmp_path)
    monkeypatch.setattr(registry, "NEURAL_EXTRA", ("no_such_library",))
    monkeypatch.delitem(rowloom.tables.storage._CLASSES, "tabdiff")
    for call in lambda: rowloom.fit(FRAME, "tabdiff"), lambda: rowloom.load(tmp_path):
        with pytest.raises(rowloom.InputError, match=r'pip install "\.\[neural\]"'):
            call()


def test_stored_weights_name_no_device_and_may_be_tied():
    layer = torch.nn.Linear(3, 3)
    stored = Weights.of(torch.nn.Sequential(layer, layer))
    data = stored.safetensors.tobytes()
    header = json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])
    assert {key for entry in header.values() for key in entry} == {"dtype", "shape", "data_offsets"}
    loaded = stored.into(lambda: torch.nn.Sequential(torch.nn.Linear(3, 3), torch.nn.Linear(3, 3)))
    assert torch.equal(loaded[1].weight, layer.weight)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU to train on")
@pytest.mark.parametrize("generator", NEURAL)
def test_a_model_trained_on_a_gpu_samples_where_there_is_none(generator, tmp_path):
    rowloom.fit(FRAME, generator, effort="quick").save(tmp_path / "model")
    script = "import rowloom; rowloom.load('model').sample(20).to_parquet('rows')"
    subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}, check=True
    )
    assert pd.read_parquet(tmp_path / "rows").dtypes.equals(FRAME.dtypes)
