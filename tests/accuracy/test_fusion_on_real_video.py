"""Holds the default to its committed scores. After a deliberate change, run `make study`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edgetrack.evaluation.runner import create_batches, run_batches
from edgetrack.evaluation.tracker_specs import create_tracker_specs
from tools.ablation import robustness

MAX_FRAME_COUNT = 300  # a longer video may have been truncated in the project's copy


def test_mean_scores_have_not_fallen(test_sequences, scores, sampling_margin):
    sequences = [s for s in test_sequences if len(s.ground_truth) < MAX_FRAME_COUNT]
    if not sequences:
        pytest.skip("needs a test video of under 300 frames (see docs/development.md)")
    runs, errors = run_batches(
        create_batches(sequences, create_tracker_specs(["fusion"], 1), 1, 3), 1
    )
    assert not errors

    def compute_change(name):
        return np.mean([run.metrics.values[name] - scores[run.sequence][name] for run in runs])

    # Another compiler's rounding, or another encoding of the video, can flip a run or two.
    tolerance = 0.05 * sampling_margin
    assert compute_change("auc") > -0.02 - tolerance
    assert compute_change("f") > -0.02 - tolerance
    assert compute_change("held") > -0.03 - tolerance
    assert compute_change("false_lock") < 0.025 + tolerance


def test_box_from_point_fits_ground_truth(test_sequences, sampling_margin):
    sequences = [s for s in test_sequences if s.group not in ("davis17", "mot16")]
    with ThreadPoolExecutor(2) as pool:
        prompts = pool.map(lambda s: list(robustness.evaluate_point_prompts(s)), sequences)
    ious, is_small = np.concatenate(list(prompts)).T
    assert ious.mean() >= 0.58 - 0.2 * sampling_margin
    if not sampling_margin:  # most small targets are in videos that cannot be downloaded
        assert ious[is_small == 1].mean() >= 0.58
