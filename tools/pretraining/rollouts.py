"""Runs the tracker through a scenario, and records each evaluation of its presence classifier."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgetrack.evaluation.sot_metrics import Floats, compute_ious, compute_metrics
from edgetrack.settings import FusionSettings
from edgetrack_core.fusion.tracker import Fusion
from edgetrack_core.fusion.workspace import Workspace
from tools.pretraining.scenarios import Scenario

FEATURE_COUNT = 44
_SAMPLE_SIZE = FEATURE_COUNT + 5  # floats: the features, the box and the logit


class Rollout(NamedTuple):
    metrics: dict[str, float]
    is_tracking: NDArray[np.bool_]  # for each frame
    ious: Floats
    confidence_features: Floats  # the last accepted logit, and the log of the surprisal
    # For each evaluation of the classifier.
    features: NDArray[np.float32]
    logits: NDArray[np.float32]
    sample_ious: Floats
    frame_indices: NDArray[np.int_]


def run_rollout(scenario: Scenario, workspace: Workspace) -> Rollout:
    core, ground_truth = Fusion(FusionSettings(), 0, workspace), scenario.ground_truth
    estimates, records = [core.init(scenario.frames[0], tuple(ground_truth[0]), None)], [b""]
    confidence_features = [(core.logit, math.log(core.surprisal))]
    for planes in scenario.frames[1:]:
        estimates.append(core.update(planes, None, None))
        records.append(core.get_classifier_samples())
        confidence_features.append((core.logit, math.log(core.surprisal)))
    boxes = np.array([box for box, _, _ in estimates])
    is_tracking = np.array([state == 0 for _, _, state in estimates])
    samples = np.frombuffer(b"".join(records), np.float32).reshape(-1, _SAMPLE_SIZE)
    indices = np.repeat(np.arange(len(records)), [len(r) // (4 * _SAMPLE_SIZE) for r in records])
    sample_boxes = samples[:, FEATURE_COUNT:-1].astype(float)
    sample_boxes[:, :2] -= sample_boxes[:, 2:] / 2
    return Rollout(
        compute_metrics(boxes, is_tracking, ground_truth, np.empty(0)).values,
        is_tracking,
        np.nan_to_num(compute_ious(boxes, ground_truth)),
        np.array(confidence_features),
        samples[:, :FEATURE_COUNT],
        samples[:, -1],
        np.nan_to_num(compute_ious(sample_boxes, ground_truth[indices])),
        indices,
    )
