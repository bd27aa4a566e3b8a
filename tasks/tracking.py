"""MLflow: a run for each table that met the gate and for each neural fit, and a registry of the models that passed.

Only what is listed here is logged: settings, rounded scores and losses, and timings. There is no autolog, no input
example and no seed.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import mlflow.pyfunc
import requests
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.types import ColSpec, Schema

from rowloom.errors import PassingError, RowloomError
from rowloom.generators.registry import is_neural
from rowloom.generators.runner import Point
from rowloom.tasks.home import Pipeline

_PASSING = ("INTERNAL_ERROR", "TEMPORARILY_UNAVAILABLE", "REQUEST_LIMIT_EXCEEDED")
"""The first is also what a connection that fails is reported as."""
Version = tuple[str, int]
"""A table, and the number of one of its models."""
_REQUEST = ModelSignature(inputs=Schema([ColSpec("long", "rows"), ColSpec("long", "seed", required=False)]))


@contextmanager
def _explained() -> Iterator[None]:
    """MLflow's text holds the URI, which may hold a password."""
    try:
        yield
    except (MlflowException, requests.RequestException) as error:
        code = getattr(error, "error_code", _PASSING[0])
        store = "at MLFLOW_TRACKING_URI" if os.environ.get("MLFLOW_TRACKING_URI") else "in the private state"
        raise (PassingError if code in _PASSING else RowloomError)(
            f"Cannot use the MLflow store {store} ({code})."
        ) from None


@dataclass(frozen=True)
class Tracker:
    client: MlflowClient
    experiment: str
    pipeline: Pipeline

    @classmethod
    @_explained()
    def open(cls, pipeline: Pipeline) -> Self:
        """On MLFLOW_TRACKING_URI if it is set, and otherwise on a SQLite store in the home."""
        # Its own retries take minutes, and would come on top of the step's.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
        uri = os.environ.get("MLFLOW_TRACKING_URI") or local_store(pipeline.home)
        # A tracking server chooses where its artifacts go. A database would leave them in the working folder.
        is_server = uri.startswith(("http:", "https:", "databricks"))
        artifacts = None if is_server else (pipeline.folder / "models").as_uri()
        client = MlflowClient(uri, registry_uri=os.environ.get("MLFLOW_REGISTRY_URI", uri))
        known = client.get_experiment_by_name(pipeline.name)
        return cls(
            client, known.experiment_id if known else client.create_experiment(pipeline.name, artifacts), pipeline
        )

    @_explained()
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
        with _explained():
            run_id, status = (
                self.client.create_run(self.experiment, run_name=f"{table} {generator}").info.run_id,
                "FAILED",
            )

        @_explained()
        def log(point: Point) -> None:
            now, losses = int(time.time() * 1000), {"training": point.training, "validation": point.validation}
            metrics = [Metric(f"{point.name}.{side}", round(loss, 3), now, point.step) for side, loss in losses.items()]
            self.client.log_batch(run_id, metrics=metrics, tags=[RunTag("device", point.device)])

        try:
            yield log
            status = "FINISHED"
        finally:
            with _explained():
                self.client.set_terminated(run_id, status)

    @_explained()
    def register(self, table: str, run_id: str, model: Any) -> int:
        """Add `model` as the table's next version."""
        name, extra = self.pipeline.model_name(table), "[neural]" if is_neural(model.generator) else ""
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model"))
            mlflow.pyfunc.save_model(
                f"{folder}/pyfunc",
                python_model=str(Path(__file__).with_name("served_model.py")),
                artifacts={"model": f"{folder}/model"},
                signature=_REQUEST,
                pip_requirements=[f"rowloom{extra}>={version('rowloom')}"],
            )
            self.client.log_artifacts(run_id, f"{folder}/pyfunc", "model")
        if self._aliases(name) is None:
            self.client.create_registered_model(name)
        location = f"{self.client.get_run(run_id).info.artifact_uri}/model"
        return int(self.client.create_model_version(name, location, run_id, tags={"seal": self._seal}).version)

    @_explained()
    def aliases(self, table: str) -> dict[str, int] | None:
        """None if no model of the table was ever registered here."""
        return self._aliases(self.pipeline.model_name(table))

    @_explained()
    def align(
        self, holders: Mapping[str, Mapping[str, int]], kept: Collection[Version], retired: Collection[Version]
    ) -> list[str]:
        """Put each alias on its `holders`, by table, and delete this pipeline's versions that are not `kept`.

        An alias of the user's own saves a version, unless it is `retired`. Returns the tables whose holder is missing.
        """
        found = {(v.name, int(v.version)): v for v in self.client.search_model_versions(f"tags.seal = '{self._seal}'")}
        name_of = self.pipeline.model_name
        wanted = {(name_of(table), alias): number for alias, each in holders.items() for table, number in each.items()}
        staying, doomed = ({(name_of(table), number) for table, number in each} for each in (kept, retired))
        for name in {name for name, _ in found}:
            aliases = self._aliases(name) or {}
            staying |= {(name, number) for alias, number in aliases.items() if alias not in holders} - doomed
            for alias in holders:
                if (name, number := wanted.get((name, alias), 0)) not in found and alias in aliases:
                    self.client.delete_registered_model_alias(name, alias)
                elif (name, number) in found and aliases.get(alias) != number:
                    self.client.set_registered_model_alias(name, alias, str(number))
        for name, number in found.keys() - staying:
            self._delete_files(found[name, number], [found[each].run_id for each in staying & found.keys()])
            self.client.delete_model_version(name, str(number))
        return sorted(
            {t for each in holders.values() for t, number in each.items() if (name_of(t), number) not in found}
        )

    @property
    def _seal(self) -> str:
        """Marks this pipeline's versions, since a team's registry may have others under the same name."""
        return self.pipeline.keyed("registry")[:32]

    def _aliases(self, name: str) -> dict[str, int] | None:
        try:
            return {alias: int(number) for alias, number in self.client.get_registered_model(name).aliases.items()}
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None

    def _delete_files(self, model: Any, runs_in_use: Collection[str | None]) -> None:
        """MLflow leaves them when a version is deleted. A registration that was tried twice shares them."""
        if model.run_id not in runs_in_use:
            get_artifact_repository(model.source, self.client.tracking_uri).delete_artifacts()


def local_store(home: Path) -> str:
    """The URI of the home's store. A new one is built aside, since MLflow cannot resume a migration cut short."""
    store, draft = home / "mlflow.db", home / "mlflow.partial"
    with FileLock(home / "mlflow.lock", mode=0o600):
        if not store.exists():
            draft.unlink(missing_ok=True)
            MlflowClient(f"sqlite:///{draft}")
            shutil.move(draft, store)
    return f"sqlite:///{store}"
