"""A rowloom model as MLflow loads it. MLflow keeps this file with each model, in place of a pickle.

Those copies must work with every later release, so it uses the public interface alone.
"""

from typing import Any

import pandas as pd
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel, PythonModelContext

import rowloom


class Sampler(PythonModel):
    """Each row of the input asks for `rows` rows, and may give a `seed`."""

    def load_context(self, context: PythonModelContext) -> None:
        self.model = rowloom.load(context.artifacts["model"])

    def predict(self, context: PythonModelContext, model_input: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        samples = [self.model.sample(ask["rows"], seed=ask.get("seed")) for ask in model_input.to_dict("records")]
        return pd.concat(samples, ignore_index=True)


set_model(Sampler())
