"""Fits XGBoost on byte-sized features, stops on held-out rows, and compiles the trees."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from rowloom.generators.trees import Bins, Margins, Trees


@dataclass(frozen=True)
class Boosting:
    """Boosting stops after `rounds`, or once `patience` rounds lower the held-out loss by under `tolerance` each."""

    rounds: int
    rate: float
    depth: int
    patience: int = 4
    tolerance: float = 0.0
    min_weight: float = 3.0
    shrinkage: float = 10.0
    min_gain: float = 0.0
    column_share: float = 1.0


class Problem:
    """Features that are binned once, for any number of fits. Rows from `n_train` on are held out."""

    def __init__(self, bins: Bins, is_label: np.ndarray, n_train: int) -> None:
        import xgboost  # slow to import, and sampling does not need it

        options = {"feature_types": np.where(is_label, "c", "q").tolist(), "enable_categorical": True, "nthread": 1}
        # A reference with every byte value spares XGBoost from sorting the rows to find its own bins.
        every_value = np.minimum(np.arange(256, dtype=np.uint8)[:, None], bins.max(axis=1))
        reference = xgboost.QuantileDMatrix(every_value, **options)
        self.train = xgboost.QuantileDMatrix(bins[:, :n_train].T, ref=reference, **options)
        self.held = xgboost.DMatrix(bins[:, n_train:].T, **options) if n_train < bins.shape[1] else None
        self.n_train = n_train

    def fit(
        self,
        loss: Literal["binary:logistic", "reg:squarederror"],
        target: np.ndarray,
        start: Margins,
        settings: Boosting,
        weight: np.ndarray | None = None,
    ) -> Trees:
        """Trees whose sum improves on the margins `start`; none, if the held-out rows gain nothing."""
        import xgboost

        matrices = [self.train] if self.held is None else [self.train, self.held]
        for matrix, rows in zip(matrices, (slice(self.n_train), slice(self.n_train, None)), strict=False):
            matrix.set_info(
                label=target[rows], base_margin=start[rows], weight=None if weight is None else weight[rows]
            )
        parameters = {
            "objective": loss,
            "eta": settings.rate,
            "max_depth": settings.depth,
            "min_child_weight": settings.min_weight,
            "lambda": settings.shrinkage,
            "gamma": settings.min_gain,
            "colsample_bynode": settings.column_share,
            "base_score": 0.5,
            "nthread": 1,
        }
        booster = xgboost.Booster(parameters, matrices)
        held = slice(self.n_train, None)
        truth, share = target[held], None if weight is None else weight[held]
        losses = [_loss(loss, truth, start[held], share)]
        for done in range(settings.rounds):
            booster.update(self.train, done)
            if self.held is None:
                continue
            losses.append(_loss(loss, truth, booster.predict(self.held, output_margin=True), share))
            if has_stalled(losses, settings.patience, settings.tolerance):
                break
        kept = settings.rounds if self.held is None else int(np.argmin(losses))
        return Trees.from_xgboost(booster[:kept].save_raw("json")) if kept else Trees.none()


def _loss(loss: str, truth: np.ndarray, margins: Margins, weight: np.ndarray | None) -> float:
    errors = (margins - truth) ** 2 if loss == "reg:squarederror" else surprise(margins, truth)
    total = len(errors) if weight is None else weight.sum()
    return float((errors if weight is None else errors * weight).sum(dtype=np.float64) / max(total, 1))


def has_stalled(losses: list[float], patience: int, tolerance: float) -> bool:
    """Whether the last `patience` of `losses` improved on the earlier ones by no more than `tolerance` each."""
    return len(losses) > patience and min(losses[:-patience]) - min(losses[-patience:]) <= patience * tolerance


def chance(margins: np.ndarray) -> Margins:
    return np.asarray(0.5 + 0.5 * np.tanh(margins / 2), np.float32)


def surprise(margins: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Each row's negative log-likelihood."""
    return np.maximum(margins, 0) - margins * truth + np.log1p(np.exp(-np.abs(margins)))


def calibrate(
    start: Margins, score: Margins, truth: np.ndarray, *, prior: float, strength: float
) -> tuple[float, float]:
    """The factor under which `start + factor * score` best predicts `truth`, drawn towards `prior` with `strength`,
    and its gain in log-likelihood over `start`."""
    factor = prior
    for _ in range(8):
        p = chance(start + np.float32(factor) * score)
        slope = float(np.dot(truth - p, score)) - strength * (factor - prior)
        step = float(np.clip(slope / (float(np.dot(p * (1 - p), score * score)) + strength), -0.5, 0.5))
        factor = max(0.0, factor + step)
        if abs(step) < 0.01:
            break
    return factor, float((surprise(start, truth) - surprise(start + factor * score, truth)).sum(dtype=np.float64))
