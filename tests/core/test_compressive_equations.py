"""Eq. 1 to 6 of Chen et al., which all five methods share, against NumPy references."""

import numpy as np
import pytest
from core_probes import compressive as probes
from synthetic_scenes import COMPRESSIVE_METHODS, compute_cells_mean, create_tracker, render_scene

WINDOWS = [(40, 40, 32, 32), (37.3, 44.6, 32, 32), (41.1, 38.9, 37.7, 27.2), (16, 64, 32, 32)]
NEGATIVE_WINDOWS = [(40 + 12 * np.cos(a), 40 + 15 * np.sin(a), 32, 32) for a in range(11)]


def compute_reference_features(core, windows):
    luma, rows = probes.get_patch_planes(core)[0], probes.get_matrix(core)
    return np.array(
        [
            [
                weights @ [compute_cells_mean(luma, position, r) for r in rects]
                for rects, weights in rows
            ]
            for position in windows
        ]
    )


def compute_log_gaussian(values, mean, variance):
    return -((values - mean) ** 2) / (2 * variance) - np.log(2 * np.pi * variance) / 2


def test_eq_1_negative_samples_cover_the_annulus_uniformly():
    core = create_tracker("msct", negatives=50, negative_inner=0.2, negative_outer=0.7)._core
    offsets = (probes.sample_negatives(core) - probes.get_target_boxes(core)[1])[:, :2] / 32
    radii = np.hypot(*offsets.T)
    assert len(radii) == 50 and 0.2 < radii.min() < 0.25 and 0.65 < radii.max() < 0.7
    assert np.bincount((offsets > 0) @ [1, 2]).min() >= 10


@pytest.mark.parametrize("method", ["ct", "oot"])
def test_eq_2_features_at_any_position_and_scale_equal_weighted_rectangle_means(method):
    core = create_tracker(method, features=30)._core
    expected = compute_reference_features(core, WINDOWS)
    assert expected.std() > 5
    np.testing.assert_allclose(probes.compute_features(core, WINDOWS), expected, atol=0.2)


@pytest.mark.parametrize("step", [1, 2])
def test_eq_2_window_row_features_equal_gathered_window_features(step):
    core = create_tracker("ct")._core
    windows = [((5 + lane) * step + 16, 7 * step + 16, 32, 32) for lane in range(16)]
    row = probes.compute_row_features(core, 5, 7, step == 2)
    np.testing.assert_allclose(row, probes.compute_features(core, windows), atol=0.2)


def test_eq_3_matrix_rows_have_two_to_four_signed_entries():
    rows = probes.get_matrix(create_tracker("ct", features=400, local_rows=False)._core)
    assert {len(weights) for _, weights in rows} == {2, 3, 4}
    entries = np.concatenate([weights * np.sqrt(len(weights)) for _, weights in rows])
    np.testing.assert_allclose(abs(entries), 1, rtol=1e-5)
    assert abs(entries.mean()) < 0.1
    rects = np.concatenate([rects for rects, _ in rows])
    assert rects.min() == 0 and rects.max() == 16 and (rects[:, 2:] > rects[:, :2]).all()


def test_eq_3_local_rows_are_compact_and_sum_to_zero():
    for rects, weights in probes.get_matrix(create_tracker("ct", features=400)._core):
        assert abs(weights.sum()) < 1e-5 < abs(weights).max()
        assert rects.min() >= 0 and rects.max() <= 16
        assert (rects[:, 2:].max(axis=0) - rects[:, :2].min(axis=0)).max() <= 10


@pytest.mark.parametrize("limit", [1.5, 1000.0])
@pytest.mark.parametrize("method", COMPRESSIVE_METHODS)
def test_eq_4_response_equals_mean_log_likelihood_ratio(method, limit):
    tracker = create_tracker(method, vote_limit=limit, variance_floor=0.2)
    tracker.update(render_scene((123, 118)))
    core = tracker._core
    (positive_mean, positive_variance), (negative_mean, negative_variance) = probes.get_gaussians(
        core
    )
    negative_variance = negative_variance + 9
    positive_variance = positive_variance + 9 + 0.2 * negative_variance
    values = probes.compute_features(core, WINDOWS + NEGATIVE_WINDOWS).astype(float)
    log_ratios = compute_log_gaussian(values, positive_mean, positive_variance)
    log_ratios -= compute_log_gaussian(values, negative_mean, negative_variance)
    weights = probes.get_feature_weights(core) if method == "plct" else 1
    expected = (log_ratios.clip(-limit, limit) * weights).mean(axis=1)
    rounding = len(positive_mean) / 2**15  # half a fixed-point unit for each feature
    np.testing.assert_allclose(
        probes.compute_responses(core, WINDOWS + NEGATIVE_WINDOWS), expected, atol=rounding
    )


@pytest.mark.parametrize("retention", [0.0, 0.85, 1.0])
def test_eq_5_update_blends_both_gaussians(retention):
    core = create_tracker("ct")._core
    before = probes.get_gaussians(core)
    probes.update_classifier(core, WINDOWS, NEGATIVE_WINDOWS, 1 - retention)
    classes = zip(before, probes.get_gaussians(core), (WINDOWS, NEGATIVE_WINDOWS), strict=True)
    for (mean, variance), (new_mean, new_variance), windows in classes:
        values = probes.compute_features(core, windows).astype(float)
        expected_mean = retention * mean + (1 - retention) * values.mean(axis=0)
        expected_variance = retention * variance + (1 - retention) * values.var(axis=0)
        expected_variance += retention * (1 - retention) * (mean - values.mean(axis=0)) ** 2
        np.testing.assert_allclose(new_mean, expected_mean, atol=1e-3)
        np.testing.assert_allclose(new_variance, expected_variance, rtol=1e-3, atol=1e-2)


@pytest.mark.parametrize(("step", "distance_weight"), [(1, 0), (2, 0), (2, 3)])
def test_eq_6_peak_with_distance_penalty_is_the_maximum_score(step, distance_weight):
    core = create_tracker("ct")._core
    origin = (43, 38, 32, 32)
    scores, (left, top), peak = probes.score_windows(core, origin, 7, step == 2, distance_weight)
    xs, ys = left + 16 + step * np.arange(16), top + 16 + step * np.arange(7)
    expected = np.array([probes.compute_responses(core, [(x, y, 32, 32) for x in xs]) for y in ys])
    expected -= distance_weight * ((xs - 43) ** 2 + (ys[:, None] - 38) ** 2) / 32**2
    np.testing.assert_allclose(scores, expected, atol=5e-3)
    row, column = np.unravel_index(expected.argmax(), expected.shape)
    np.testing.assert_allclose(peak, (xs[column], ys[row]), atol=step / 2)
    np.testing.assert_allclose(peak, (40, 40), atol=0.5)
