"""SAINT as scikit-learn estimators. X is an array of numbers, or a DataFrame that may also hold labels and dates."""

import math
from dataclasses import dataclass, fields
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, NamedTuple, Self, get_args

import numpy as np
import pandas as pd
import torch
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_consistent_length, check_random_state, check_scalar
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from rowloom.errors import InputError
from rowloom.generators.neural.device import inference
from rowloom.generators.neural.loop import Plan, train
from rowloom.generators.neural.saint.features import Feature, read
from rowloom.generators.neural.saint.network import Architecture, ColumnHalf, RowHalf, Variant, chunk_rows
from rowloom.generators.neural.saint.predictor import Predictor, supervised_loss
from rowloom.generators.neural.saint.pretraining import Pretext, pretraining_loss
from rowloom.generators.neural.weights import Weights
from rowloom.generators.runner import Runner
from rowloom.tables.arrays import Floats

MIN_STEPS = 40, 250
"""A small table takes a step for every four rows, within these bounds, though that is more than its `epochs`."""
MIN_HELD_OUT = 50
"""Fewer rows would choose a checkpoint by chance, so then all rows train."""
PRETRAIN_STEPS = 600


class Attention(NamedTuple):
    """Weights that add up to 1 along the last axis, or None where the variant has no such attention.

    `columns` is (n_rows, stages, heads, 1 + n_columns, 1 + n_columns), with CLS first. `rows` is
    (n_rows, stages, heads, 1 + context), with the row itself first, or (…, n_rows + context) among the rows given.
    """

    columns: Floats | None
    rows: Floats | None


@dataclass(frozen=True, eq=False, repr=False)
class Pretrained:
    columns: list[Any]
    features: list[Feature]
    architecture: Architecture
    weights: Weights


class _Saint(BaseEstimator):  # type: ignore[misc]  # scikit-learn has no type information
    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "variant": [StrOptions(set(get_args(Variant)))],
        **{
            name: [Interval(Integral, 1, None, closed="left")]
            for name in ("stages", "heads", "context", "epochs", "max_steps", "batch_size")
        },
        **{name: [Interval(Integral, 2, None, closed="left")] for name in ("d_token", "d_row")},
        **{name: [Interval(Real, 0, 1, closed="left")] for name in ("dropout", "masking", "validation_fraction")},
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "weight_decay": [Interval(Real, 0, None, closed="left")],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        variant: Variant = "saint",
        *,
        stages: int = 1,
        d_token: int = 16,
        heads: int = 2,
        d_row: int = 128,
        context: int = 32,
        dropout: float = 0.3,
        masking: float = 0.1,
        epochs: int = 12,
        max_steps: int = 5000,
        batch_size: int = 256,
        learning_rate: float = 4e-3,
        weight_decay: float = 0.1,
        validation_fraction: float = 0.1,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.variant, self.stages, self.d_token, self.heads, self.d_row = variant, stages, d_token, heads, d_row
        self.context, self.dropout, self.masking = context, dropout, masking
        self.epochs, self.max_steps, self.batch_size = epochs, max_steps, batch_size
        self.learning_rate, self.weight_decay = learning_rate, weight_decay
        self.validation_fraction, self.random_state = validation_fraction, random_state

    def pretrain(self, X: Any, *, steps: int = PRETRAIN_STEPS, runner: Runner | None = None) -> Pretrained:
        """A start for any number of calls to `fit`, learnt from rows without labels. The estimator is unchanged."""
        self._validate_params()
        frame, shape = clone(self)._frame(X, reset=True), self._architecture()
        features = [Feature.of(series) for _, series in frame.items()]
        build = partial(Pretext, _n_knots(features), [f.reader.marginal.is_label for f in features], shape)
        data, nobody = {"inputs": read(features, frame)}, np.zeros(len(frame), bool)
        plan = self._plan(check_scalar(steps, "steps", Integral, min_val=1))
        trained = train(
            build, pretraining_loss, data, nobody, plan, seed=self._seed(), runner=runner, name="pretraining"
        )
        return Pretrained(frame.columns.tolist(), features, shape, trained.weights)

    def fit(self, X: Any, y: Any, *, pretrained: Pretrained | None = None, runner: Runner | None = None) -> Self:
        """`runner` can send the work to a Dask worker with a GPU."""
        self._validate_params()
        y = validate_data(self, y=y)
        frame, shape, seed = self._frame(X, reset=True), self._architecture(), self._seed()
        check_consistent_length(frame, y)
        if pretrained and (pretrained.columns, pretrained.architecture) != (frame.columns.tolist(), shape):
            raise InputError("`pretrained` was learnt with other columns, or by a network with other parameters.")
        target, n_outputs = self._target(y)
        self.features_ = pretrained.features if pretrained else [Feature.of(series) for _, series in frame.items()]
        self._build = partial(Predictor, _n_knots(self.features_), shape, n_outputs)
        steps = max(int(np.clip(len(y) // 4, *MIN_STEPS)), self.epochs * math.ceil(len(y) / self.batch_size))
        n_held = int(self.validation_fraction * len(y))
        trained = train(
            partial(self._build, pretrained.weights if pretrained else None),
            partial(supervised_loss, masking=self.masking),
            {"inputs": read(self.features_, frame), "target": target},
            np.random.default_rng(seed).permutation(len(y)) < (n_held if n_held >= MIN_HELD_OUT else 0),
            self._plan(min(self.max_steps, steps)),
            seed=seed,
            runner=runner,
        )
        self.weights_, self.curve_ = trained.weights, trained.curve
        return self

    def attention(self, X: Any, *, among_rows: bool = False) -> Attention:
        """The attention behind each row's prediction. With `among_rows`, rows see each other, as in the paper."""
        network, inputs = self._prepare(X)
        mates = torch.ones(len(inputs), len(inputs), dtype=torch.bool) if among_rows else None
        with inference():
            trace = list(network.encoder.trace(network.encoder.embed(inputs), mates))
        maps = ([w.numpy() for half, _, w in trace if isinstance(half, kind)] for kind in (ColumnHalf, RowHalf))
        return Attention(*(np.stack(stages, 1) if stages else None for stages in maps))

    def _architecture(self) -> Architecture:
        return Architecture(**{field.name: getattr(self, field.name) for field in fields(Architecture)})

    def _plan(self, steps: int) -> Plan:
        return Plan(steps, self.batch_size, self.learning_rate, self.weight_decay, checks=12)

    def _seed(self) -> int:
        return int(check_random_state(self.random_state).randint(2**31))

    def _outputs(self, X: Any) -> Floats:
        network, inputs = self._prepare(X)
        with inference():
            return torch.cat([network(part) for part in inputs.split(chunk_rows(inputs.shape[1]))]).numpy()

    def _prepare(self, X: Any) -> tuple[Predictor, Tensor]:
        """In double precision, since products of single floats round differently in each size of batch."""
        check_is_fitted(self, "weights_")
        return self.weights_.into(self._build).double(), read(self.features_, self._frame(X)).double()

    def _frame(self, X: Any, reset: bool = False) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            return pd.DataFrame(validate_data(self, X, reset=reset, dtype=np.float64, ensure_all_finite="allow-nan"))
        if X.empty:
            raise InputError(f"X has {len(X)} rows and {X.shape[1]} columns, and needs at least one of each.")
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class SaintClassifier(ClassifierMixin, _Saint):  # type: ignore[misc]  # as above
    """Predicts a label from each row alone. docs/generators.md lists the parameters."""

    def predict_proba(self, X: Any) -> Floats:
        return softmax(self._outputs(X), axis=1)

    def predict(self, X: Any) -> np.ndarray:
        likeliest = self._outputs(X).argmax(axis=1)
        return self.classes_[likeliest]

    def _target(self, y: np.ndarray) -> tuple[Tensor, int]:
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        return torch.tensor(codes), len(self.classes_)


class SaintRegressor(RegressorMixin, _Saint):  # type: ignore[misc]  # as above
    """Predicts a number from each row alone. docs/generators.md lists the parameters."""

    def predict(self, X: Any) -> Floats:
        outputs = self._outputs(X)
        return self.scaler_.inverse_transform(outputs)[:, 0]

    def _target(self, y: np.ndarray) -> tuple[Tensor, int]:
        self.scaler_ = StandardScaler().set_output(transform="default")
        return torch.tensor(self.scaler_.fit_transform(y[:, None])[:, 0], dtype=torch.float32), 1


def _n_knots(features: list[Feature]) -> list[int]:
    return [feature.reader.view.n_knots for feature in features]
