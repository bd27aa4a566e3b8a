"""MLflow: a run for each table that met the gate and for each neural fit, and a registry of the models that passed.

Only what is listed here is logged: settings, rounded scores and losses, and timings. There is no autolog, no input
example and no seed.
"""

import os
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Self

import mlflow.pyfunc
import requests
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import LifecycleStage, Metric, Param, RunTag
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.types import ColSpec, Schema

from rowloom.errors import PassingError, RowloomError
from rowloom.generators.registry import is_neural
from rowloom.generators.runner import Point
from rowloom.tasks.home import Pipeline

if TYPE_CHECKING:
    from rowloom.generators.model import Model
    from rowloom.generators.related.served import TableModel

PAGE = 1000
"""Versions that are asked for at once."""
_PASSING = ("INTERNAL_ERROR", "TEMPORARILY_UNAVAILABLE", "REQUEST_LIMIT_EXCEEDED")
"""The first is also what a connection that fails is reported as."""
Version = tuple[str, int]
"""The id of a model's run, and its number. A store that was lost and begun again gives out the same numbers."""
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
    """`artifacts` is the URI of the runs' files, unless a server chooses it."""

    client: MlflowClient
    experiment: str
    pipeline: Pipeline
    artifacts: str | None

    @classmethod
    @_explained()
    def open(cls, pipeline: Pipeline) -> Self:
        """On MLFLOW_TRACKING_URI if it is set, and otherwise on a SQLite store in the home."""
        # Its own retries take minutes, and would come on top of the step's.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
        uri = os.environ.get("MLFLOW_TRACKING_URI") or local_store(pipeline.home)
        client = MlflowClient(uri, registry_uri=os.environ.get("MLFLOW_REGISTRY_URI", uri))
        # A tracking server chooses where its artifacts go. A database would leave them in the working folder.
        artifacts = None if uri.startswith(("http:", "https:", "databricks")) else pipeline.artifacts.as_uri()
        known = client.get_experiment_by_name(pipeline.name)
        if known and known.lifecycle_stage == LifecycleStage.DELETED:
            # It keeps its name, and takes no run.
            client.restore_experiment(known.experiment_id)
        experiment = known.experiment_id if known else client.create_experiment(pipeline.name, artifacts)
        return cls(client, experiment, pipeline, artifacts)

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
    def register(self, table: str, run_id: str, model: "Model | TableModel") -> int:
        """Add `model` as the table's next version. Its files come last, as `align` would never find them without it."""
        name, extra = self.pipeline.model_name(table), "[neural]" if is_neural(model.generator) else ""
        if self._aliases(name) is None:
            self.client.create_registered_model(name)
        location = self._location(run_id)
        number = int(self.client.create_model_version(name, location, run_id, tags={"seal": self._seal}).version)
        with tempfile.TemporaryDirectory() as folder:
            model.save(Path(folder, "model"))
            mlflow.pyfunc.save_model(
                f"{folder}/pyfunc",
                python_model=str(Path(__file__).with_name("served_model.py")),
                artifacts={"model": f"{folder}/model"},
                signature=_REQUEST,
                pip_requirements=[f"rowloom{extra}>={version('rowloom')}"],
            )
            get_artifact_repository(location, self.client.tracking_uri).log_artifacts(f"{folder}/pyfunc")
        return number

    @_explained()
    def aliases(self, table: str) -> dict[str, int] | None:
        """None if no model of the table was ever registered here."""
        return self._aliases(self.pipeline.model_name(table))

    @_explained()
    def align(
        self, holders: Mapping[str, Collection[Version]], kept: Collection[Version], retired: Collection[Version]
    ) -> set[Version]:
        """Put each alias on its `holders`, and delete this pipeline's versions that are not `kept`.

        An alias of the user's own saves a version, unless it or a later one is `retired`. Returns those that are left.
        """
        models, left = defaultdict[str, list[Version]](list), set[Version]()
        for each in self._own_versions():
            models[each.name].append((each.run_id or "", int(each.version)))
        for name, found in models.items():
            aliases = self._aliases(name) or {}
            for alias, holding in holders.items():
                self._point(name, alias, aliases.pop(alias, None), next((v[1] for v in found if v in holding), None))
            last_retired = max((number for run_id, number in found if (run_id, number) in retired), default=0)
            saved = {number for number in aliases.values() if number > last_retired}
            staying = {each for each in found if each in kept or each[1] in saved}
            # Oldest first, so that `last_retired` is still found if this is cut short.
            for run_id, number in sorted(set(found) - staying, key=itemgetter(1)):
                # MLflow leaves a version's files. A registration that was tried twice shares them.
                if run_id not in dict(staying):
                    get_artifact_repository(self._location(run_id), self.client.tracking_uri).delete_artifacts()
                self.client.delete_model_version(name, str(number))
            left |= staying
        return left

    @property
    def _seal(self) -> str:
        """Marks this pipeline's versions, since a team's registry may have others under the same name."""
        return self.pipeline.keyed("registry")[:32]

    def _own_versions(self) -> Iterator[ModelVersion]:
        query, token = f"tags.seal = '{self._seal}'", None
        while True:
            yield from (page := self.client.search_model_versions(query, PAGE, page_token=token))
            if not (token := page.token):
                return

    def _aliases(self, name: str) -> dict[str, int] | None:
        try:
            return {alias: int(number) for alias, number in self.client.get_registered_model(name).aliases.items()}
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None

    def _point(self, name: str, alias: str, now: int | None, wanted: int | None) -> None:
        if wanted and wanted != now:
            self.client.set_registered_model_alias(name, alias, str(wanted))
        elif now and not wanted:
            self.client.delete_registered_model_alias(name, alias)

    def _location(self, run_id: str) -> str:
        """Of a run's model. The experiment remembers where the home was, which may have been moved or copied since."""
        if self.artifacts:
            return f"{self.artifacts}/{run_id}/artifacts/model"
        return f"{self.client.get_run(run_id).info.artifact_uri}/model"


def local_store(home: Path) -> str:
    """The URI of the home's store. A new one is built aside, since MLflow cannot resume a migration cut short."""
    store, draft = home / "mlflow.db", home / "mlflow.partial"
    with FileLock(home / "mlflow.lock", mode=0o600):
        if not store.exists():
            draft.unlink(missing_ok=True)
            MlflowClient(f"sqlite:///{draft}")
            shutil.move(draft, store)
    return f"sqlite:///{store}"
