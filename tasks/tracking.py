"""MLflow: a run for each table that met the gate and for each neural fit, and a registry of the models that passed.

Only what is listed here is logged: settings, rounded scores and losses, and timings. There is no autolog, no input
example and no seed.
"""

import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Self

import mlflow.pyfunc
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, Schema

from rowloom.errors import RowloomError
from rowloom.generators.model import load
from rowloom.generators.registry import is_neural
from rowloom.generators.runner import Point
from rowloom.tasks import files
from rowloom.tasks.home import Pipeline

CHAMPION = "champion"
_REQUEST = ModelSignature(inputs=Schema([ColSpec("long", "rows"), ColSpec("long", "seed", required=False)]))


@dataclass(frozen=True)
class Tracker:
    client: MlflowClient
    experiment: str
    pipeline: Pipeline

    @classmethod
    def open(cls, pipeline: Pipeline) -> Self:
        """On MLFLOW_TRACKING_URI if it is set, and otherwise on a SQLite store in the home."""
        named = os.environ.get("MLFLOW_TRACKING_URI")
        uri = named or local_store(pipeline.home)
        # A tracking server chooses where its artifacts go. A database would leave them in the working folder.
        is_server = uri.startswith(("http:", "https:", "databricks"))
        artifacts = None if is_server else (pipeline.folder / "models").as_uri()
        try:
            client = MlflowClient(uri, registry_uri=os.environ.get("MLFLOW_REGISTRY_URI", uri))
            known = client.get_experiment_by_name(pipeline.name)
            experiment = known.experiment_id if known else client.create_experiment(pipeline.name, artifacts)
        except MlflowException as error:
            # Its text holds the URI, which may hold a password.
            store = "at MLFLOW_TRACKING_URI" if named else f"in {pipeline.home}"
            raise RowloomError(f"Cannot use the MLflow store {store} ({error.error_code}).") from None
        return cls(client, experiment, pipeline)

    def model_name(self, table: str) -> str:
        return f"{self.pipeline.name}.{files.file_name(table)}"

    def log(self, table: str, parameters: Mapping[str, object], metrics: Mapping[str, float], *, passed: bool) -> str:
        """Record how a table's model was made and judged, and return the run's id."""
        run_id: str = self.client.create_run(self.experiment, run_name=table).info.run_id
        now = int(time.time() * 1000)
        self.client.log_batch(
            run_id,
            metrics=[Metric(name, value, now, 0) for name, value in metrics.items()],
            params=[Param(name, str(value)) for name, value in parameters.items()],
        )
        self.client.set_terminated(run_id, "FINISHED" if passed else "FAILED")
        return run_id

    @contextmanager
    def curves(self, table: str, generator: str) -> Iterator[Callable[[Point], None]]:
        """A run that gets a neural fit's losses as they come."""
        run_id, status = self.client.create_run(self.experiment, run_name=f"{table} {generator}").info.run_id, "FAILED"

        def log(point: Point) -> None:
            now, losses = int(time.time() * 1000), {"training": point.training, "validation": point.validation}
            metrics = [Metric(f"{point.name}.{side}", round(loss, 3), now, point.step) for side, loss in losses.items()]
            self.client.log_batch(run_id, metrics=metrics, tags=[RunTag("device", point.device)])

        try:
            yield log
            status = "FINISHED"
        finally:
            self.client.set_terminated(run_id, status)

    def register(self, table: str, run_id: str, model: Path) -> int:
        """Add the model saved in the folder `model` as the table's next version."""
        package, name = model.with_name("pyfunc"), self.model_name(table)
        extra = "[neural]" if is_neural(load(model).generator) else ""
        mlflow.pyfunc.save_model(
            str(package),
            python_model=str(Path(__file__).with_name("served_model.py")),
            artifacts={"model": str(model)},
            signature=_REQUEST,
            pip_requirements=[f"rowloom{extra}>={version('rowloom')}"],
        )
        self.client.log_artifacts(run_id, str(package), "model")
        try:
            self.client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        location = f"{self.client.get_run(run_id).info.artifact_uri}/model"
        return int(self.client.create_model_version(name, location, run_id).version)

    def crown(self, table: str, model_version: int, snapshot: str) -> None:
        self.client.set_model_version_tag(self.model_name(table), str(model_version), "snapshot", snapshot)
        self.client.set_registered_model_alias(self.model_name(table), CHAMPION, str(model_version))


def local_store(home: Path) -> str:
    """The URI of the home's store. A new one is built aside, since MLflow cannot resume a migration cut short."""
    store, draft = home / "mlflow.db", home / "mlflow.partial"
    with FileLock(home / "mlflow.lock", mode=0o600):
        if not store.exists():
            draft.unlink(missing_ok=True)
            MlflowClient(f"sqlite:///{draft}")
            shutil.move(draft, store)
    return f"sqlite:///{store}"
