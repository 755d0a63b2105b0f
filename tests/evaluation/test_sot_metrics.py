import numpy as np
import pytest

from edgetrack.evaluation.sot_metrics import EvaluationRun, compute_metrics, compute_overall_metrics


def test_compute_metrics_matches_manual_calculation():
    ground_truth = np.array([[0, 0, 10, 10]] * 3 + [[np.nan] * 4] * 2)
    boxes = np.array([[0, 0, 10, 10], [5, 0, 10, 10], [30, 40, 10, 10], *[[0, 0, 10, 10]] * 2])
    is_tracking = np.array([True, False, True, True, False])
    metrics = compute_metrics(boxes, is_tracking, ground_truth, np.empty(0))
    # The IoUs are 1, 1/3 and 0, which exceed 20, 7 and 0 of the 21 thresholds.
    assert metrics.values == pytest.approx(
        {
            "auc": 27 / 63,
            "sr50": 1 / 3,
            "p20": 2 / 3,
            "cle": 55 / 3,
            "false_lock": 0.4,
            "held": 1 / 3,
            "f": 1 / 3,
        }
    )
    assert metrics.precision[[0, 4, 5, 49, 50]] == pytest.approx([1 / 3, 1 / 3, 2 / 3, 2 / 3, 1])


def test_overall_metrics_weight_sequences_equally():
    def create_run(frame_count, offset):
        ground_truth = np.tile([0.0, 0, 10, 10], (frame_count, 1))
        boxes = ground_truth + np.array([offset, 0, 0, 0])
        return EvaluationRun(
            "m",
            0,
            "",
            str(frame_count),
            compute_metrics(boxes, np.ones(frame_count, bool), ground_truth, np.ones(frame_count)),
        )

    mean = compute_overall_metrics([create_run(100, 0), create_run(2, 50)])["m"]
    assert mean.values["sr50"] == 0.5
    assert len(mean.update_seconds) == 102
