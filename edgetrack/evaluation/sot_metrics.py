"""Single-object tracking metrics of one run, and their means over runs."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from edgetrack.evaluation.groundtruth import Boxes

Floats: TypeAlias = NDArray[np.float64]
Key = TypeVar("Key", bound=Hashable)

IOU_THRESHOLDS = np.linspace(0, 1, 21)
ERROR_THRESHOLDS = np.arange(51.0)  # centre error in pixels
ON_TARGET_IOU = 0.1
METRIC_NAMES = ("auc", "sr50", "p20", "cle", "false_lock", "held", "f")


@dataclass(frozen=True, eq=False)
class Metrics:
    """The metrics of one run, or the mean of several."""

    values: dict[str, float]  # keyed by METRIC_NAMES
    success: Floats  # the fraction of visible frames above each of IOU_THRESHOLDS
    precision: Floats  # the fraction of visible frames within each of ERROR_THRESHOLDS
    update_seconds: Floats = field(default_factory=lambda: np.empty(0))


@dataclass(frozen=True, eq=False)
class EvaluationRun:
    """One tracker on one sequence, from one start frame to the end."""

    method: str
    seed: int
    group: str
    sequence: str
    metrics: Metrics
    start_frame: int = 0  # an index into the sequence's video or images


def compute_ious(boxes: Boxes, other_boxes: Boxes) -> Floats:
    """Returns the intersection over union of (x, y, w, h) boxes of shape (..., 4), broadcast."""
    sizes, other_sizes = boxes[..., 2:], other_boxes[..., 2:]
    top_left = np.maximum(boxes[..., :2], other_boxes[..., :2])
    bottom_right = np.minimum(boxes[..., :2] + sizes, other_boxes[..., :2] + other_sizes)
    intersection = np.clip(bottom_right - top_left, 0, None).prod(axis=-1)
    union = sizes.prod(axis=-1) + other_sizes.prod(axis=-1) - intersection
    return np.asarray(intersection / union)


def compute_metrics(
    boxes: Boxes, is_tracking: NDArray[np.bool_], ground_truth: Boxes, update_seconds: Floats
) -> Metrics:
    """Scores one run.

    `boxes` and `ground_truth` have shape (frames, 4), in pixels. `is_tracking`, of shape (frames,),
    marks the frames whose state was `tracking`. `update_seconds` is stored as it is.
    """
    is_visible = np.isfinite(ground_truth[:, 0])
    boxes, visible_boxes = boxes[is_visible], ground_truth[is_visible]
    ious = compute_ious(boxes, visible_boxes)
    offsets = boxes[:, :2] + boxes[:, 2:] / 2 - visible_boxes[:, :2] - visible_boxes[:, 2:] / 2
    centre_errors = np.hypot(*offsets.T)
    success = (ious[:, None] > IOU_THRESHOLDS).mean(axis=0)
    precision = (centre_errors[:, None] <= ERROR_THRESHOLDS).mean(axis=0)
    true_positive_count = (is_tracking[is_visible] & (ious > ON_TARGET_IOU)).sum()
    values = {
        "auc": success.mean(),
        "sr50": (ious > 0.5).mean(),
        "p20": (centre_errors <= 20).mean(),
        "cle": centre_errors.mean(),
        "false_lock": (is_tracking.sum() - true_positive_count) / len(is_tracking),
        "held": true_positive_count / len(ious),
        "f": 2 * ious[is_tracking[is_visible]].sum() / (is_tracking.sum() + len(ious)),
    }
    return Metrics(
        {name: float(values[name]) for name in METRIC_NAMES}, success, precision, update_seconds
    )


def _average_metrics(samples: list[Metrics]) -> Metrics:
    return Metrics(
        {name: float(np.mean([item.values[name] for item in samples])) for name in METRIC_NAMES},
        np.mean([item.success for item in samples], axis=0),
        np.mean([item.precision for item in samples], axis=0),
        np.concatenate([item.update_seconds for item in samples]),
    )


def compute_sequence_means(
    runs: Iterable[EvaluationRun], get_key: Callable[[EvaluationRun], Key]
) -> dict[Key, dict[tuple[str, str], Metrics]]:
    """For each key, returns the mean over seeds and starts of each (group, sequence)."""
    grouped: dict[Key, dict[tuple[str, str], list[Metrics]]] = {}
    for run in runs:
        by_sequence = grouped.setdefault(get_key(run), {})
        by_sequence.setdefault((run.group, run.sequence), []).append(run.metrics)
    return {
        key: {sequence: _average_metrics(samples) for sequence, samples in by_sequence.items()}
        for key, by_sequence in grouped.items()
    }


def compute_grouped_means(
    runs: Iterable[EvaluationRun], get_key: Callable[[EvaluationRun], Key]
) -> dict[Key, Metrics]:
    """For each key, returns the mean over its sequences, equally weighted. Times are pooled."""
    return {
        key: _average_metrics(list(by_sequence.values()))
        for key, by_sequence in compute_sequence_means(runs, get_key).items()
    }


def compute_overall_metrics(runs: Iterable[EvaluationRun]) -> dict[str, Metrics]:
    """Returns each method's mean over all sequences."""
    return compute_grouped_means(runs, lambda run: run.method)
