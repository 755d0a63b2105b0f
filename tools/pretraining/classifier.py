"""Fits the presence classifier and the confidence on the tracker's own rollouts."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from edgetrack.evaluation.sot_metrics import Floats
from tools.ablation.robustness import ON_TARGET_IOU
from tools.pretraining.rollouts import FEATURE_COUNT, Rollout

Table = NDArray[np.float32]

_HIDDEN_COUNT = 16
_HIDDEN_SIZE = _HIDDEN_COUNT * (FEATURE_COUNT + 2)
_WEIGHT_DECAY = 1e-3
_EASY_LOGIT = 4  # on the correct side
_EASY_FRACTION, _HARD_FRACTION = 0.08, 0.6  # of the samples, which are kept
_FALSE_LOCK_IOU = 0.25
_EXCLUDED_LOGIT = -20  # of a candidate that a rule rejected
_CONFIDENCE_PARAMETERS = "confidence_logit_weight", "confidence_surprisal_weight", "confidence_bias"


def create_initial_classifier() -> list[float]:
    """Linear: both networks' presence and the filter's response, less time and distance."""
    weights = np.zeros(FEATURE_COUNT + 1 + _HIDDEN_SIZE)
    weights[[0, 6, 18, 19, 34, FEATURE_COUNT]] = 2, 1.2, -1, -1, 2, 1
    return list(weights.tolist())


def create_table(rollout: Rollout, weight: float) -> Table:
    """Rows of the features, a soft label from 0 to 1, and a weight."""
    is_false_lock = rollout.is_tracking & (rollout.ious < _FALSE_LOCK_IOU)
    labels = np.clip((rollout.sample_ious - 0.1) / 0.3, 0, 1)
    # The longer a false lock has lasted, the more the models have learnt it, and the less it shows.
    totals = np.cumsum(is_false_lock)
    durations: Floats = totals - np.maximum.accumulate(totals * (rollout.ious >= _FALSE_LOCK_IOU))
    discounts = np.maximum(durations[rollout.frame_indices - 1], 1) ** 0.5
    is_easy = rollout.logits * np.sign(labels - 0.5) > _EASY_LOGIT
    fractions = np.where(is_easy, _EASY_FRACTION, _HARD_FRACTION)
    weights = weight / discounts / fractions / len(is_false_lock) ** 0.5
    is_kept = np.random.default_rng(len(labels)).random(len(labels)) < fractions
    table = np.column_stack([rollout.features, labels, weights]).astype(np.float32)
    return np.compress(is_kept & (rollout.logits > _EXCLUDED_LOGIT), table, 0)


def fit_classifier(tables: Iterable[Table]) -> list[float]:
    table = torch.from_numpy(np.vstack(list(tables)))
    features = functional.pad(table[:, :FEATURE_COUNT], (0, 1), value=1)
    labels, sample_weights = table[:, FEATURE_COUNT].clone(), table[:, -1] / table[:, -1].sum()
    initial = np.pad(np.random.default_rng(0).normal(0, 0.2, _HIDDEN_SIZE), (FEATURE_COUNT + 1, 0))

    def compute_loss(weights: Tensor) -> Tensor:
        skip, hidden = weights[: FEATURE_COUNT + 1], weights[FEATURE_COUNT + 1 :]
        hidden = hidden.view(_HIDDEN_COUNT, -1)
        logits = features @ skip + (features @ hidden[:, :-1].T).relu() @ hidden[:, -1]
        loss = functional.binary_cross_entropy_with_logits(
            logits, labels, sample_weights, reduction="sum"
        )
        return loss + _WEIGHT_DECAY * weights.square().sum() / 2

    return _minimise_loss(compute_loss, initial)


def fit_confidence(rollouts: Sequence[Rollout]) -> dict[str, float]:
    """A logistic regression over the frames reported as tracked. Returns hyperparameters."""
    rows = np.vstack(
        [np.column_stack([r.confidence_features, r.ious])[r.is_tracking] for r in rollouts]
    )
    features = functional.pad(torch.tensor(rows[:, :-1], dtype=torch.float32), (0, 1), value=1)
    labels = torch.tensor(rows[:, -1] > ON_TARGET_IOU, dtype=torch.float32)
    weights = _minimise_loss(
        lambda weights: functional.binary_cross_entropy_with_logits(features @ weights, labels),
        np.zeros(len(_CONFIDENCE_PARAMETERS)),
    )
    return dict(zip(_CONFIDENCE_PARAMETERS, weights, strict=True))


def _minimise_loss(compute_loss: Callable[[Tensor], Tensor], initial: Floats) -> list[float]:
    weights = torch.tensor(initial, dtype=torch.float32, requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=150, line_search_fn="strong_wolfe")

    def evaluate_gradient() -> float:
        loss = compute_loss(weights)
        [weights.grad] = torch.autograd.grad(loss, weights)
        return float(loss.detach())

    optimiser.step(evaluate_gradient)  # type: ignore[no-untyped-call]
    return [round(weight, 4) for weight in weights.tolist()]
