"""Eq. 7 to 16 of Chen et al., against NumPy references."""

import numpy as np
import pytest
from core_probes import compressive as probes
from synthetic_scenes import (
    START,
    compute_cells_mean,
    compute_rect_mean,
    create_tracker,
    render_scene,
)

from edgetrack.settings import MsctSettings, PlctSettings


def compute_ious(boxes, box):
    sizes = (boxes[:, 2:] + box[2:]) / 2 - abs(boxes[:, :2] - box[:2])
    intersection = sizes.clip(0, np.minimum(boxes[:, 2:], box[2:])).prod(axis=1)
    return intersection / (boxes[:, 2:].prod(axis=1) + np.prod(box[2:]) - intersection)


def create_three_clusters():
    """Particles on the target, on a distractor and on the background."""
    rng = np.random.default_rng(0)
    boxes = np.repeat([[50.0, 50, 30, 30], [90, 50, 30, 30], [50, 90, 30, 30]], 20, axis=0)
    scores = np.repeat([1.0, 0.6, 0.0], 20) + rng.uniform(0, 0.1, 60)
    return (boxes + rng.uniform(-1, 1, boxes.shape)).astype(np.float32), scores


def test_eq_7_prediction_adds_shared_velocity_and_noise():
    tracker = create_tracker("msct", particles=1000, momentum=0.8)
    previous, velocity = np.array(START), np.zeros(2)
    for i in range(1, 7):
        x, y, w, h = tracker.update(render_scene((120 + 6 * i, 120 - 3 * i))).box
        centre = np.array([x + w / 2, y + h / 2])
        previous, velocity = centre, (velocity + 0.8 * (centre - previous)) / 2
    np.testing.assert_allclose(probes.get_velocity(tracker._core), velocity, atol=1e-3)
    np.testing.assert_allclose(velocity, (4.8, -2.4), atol=0.5)
    particles = probes.predict_particles(tracker._core, 10)
    np.testing.assert_allclose(particles.mean(axis=0), (*previous + velocity, w, h), atol=1)
    assert particles[::2, :2].std(axis=0) == pytest.approx(10, rel=0.15)
    assert particles[1::2, :2].std(axis=0) == pytest.approx(4, rel=0.15)


@pytest.mark.parametrize("sharpness", [0.0, 5.0, 1000.0])
def test_eq_8_and_9_particle_weights_equal_softmax_of_scores(sharpness):
    boxes, scores = create_three_clusters()
    settings = PlctSettings(sharpness=sharpness, particles=500)
    weights, _, estimate, resampled = probes.filter_particles(settings, boxes, scores)
    expected = np.exp(sharpness * (scores - scores.max()))
    expected /= expected.sum()
    np.testing.assert_allclose(weights, expected, atol=1e-4)
    np.testing.assert_allclose(estimate, np.average(boxes[:20], 0, expected[:20]), atol=1e-2)
    copies = (resampled[:, None] == boxes).all(axis=2).sum(axis=0)
    assert copies.sum() == 500 and abs(copies - 500 * expected).max() < 1.01


def test_eq_10_feature_weights_equal_normalised_rectangle_importance():
    core = create_tracker("plct", features=40)._core
    likelihood, window = (
        probes.get_likelihood_map(core)[1] / 255,
        probes.get_target_boxes(core)[1] / 2,
    )
    rows = [
        np.mean([compute_cells_mean(likelihood, window, rect) for rect in rects])
        for rects, _ in probes.get_matrix(core)
    ]
    np.testing.assert_allclose(probes.get_feature_weights(core), rows / np.mean(rows), atol=2e-3)


@pytest.mark.parametrize("box", [(48, 48, 30, 30), (30.3, 61.7, 9.1, 22.6), (63, 50, 1, 1)])
def test_eq_11_importance_equals_mean_likelihood(box):
    core = create_tracker("plct")._core
    likelihood = probes.get_likelihood_map(core)[1] / 255
    centre, half = np.array(box[:2]) / 2, np.array(box[2:]) / 4
    inside, with_border = (
        compute_rect_mean(likelihood, *centre - k * half, *centre + k * half) for k in (1, 1.3)
    )
    border = (with_border * 1.3**2 - inside) / (1.3**2 - 1)
    assert probes.compute_importance(core, box) == pytest.approx(
        (inside, inside - border), abs=2e-3
    )


def compute_eq_12(inside, around):
    background = around * np.sqrt(inside.sum() / around.sum())
    return np.where(inside + around > 0, inside / np.maximum(inside + background, 1e-9), 0.5)


def test_eq_12_likelihood_equals_object_fraction_of_colour_bin():
    core = create_tracker("plct")._core
    inside, around, probability = probes.get_colour_model(core)
    np.testing.assert_allclose(probability, compute_eq_12(inside, around), atol=1e-5)
    bins, likelihood = probes.get_likelihood_map(core)
    np.testing.assert_allclose(likelihood, 255 * probability[bins], atol=0.51)
    assert likelihood[18:30, 18:30].mean() > 200 and likelihood[6:14].mean() < 30


def test_eq_13_update_blends_observed_colours_and_keeps_absent_ones():
    tracker = create_tracker("plct", colour_rate=0.3, feedback=False)
    before = probes.get_colour_model(tracker._core)[2]
    tracker.update((render_scene() * 0.8).astype(np.uint8))
    inside, around, after = probes.get_colour_model(tracker._core)
    expected = np.where(
        inside + around > 0, 0.3 * compute_eq_12(inside, around) + 0.7 * before, before
    )
    np.testing.assert_allclose(after, expected, atol=1e-5)
    assert abs(after - before).max() > 0.1


@pytest.mark.parametrize(
    ("fraction", "clusters"), [(0.9, []), (0.5, [1]), (0.1, [1, 2]), (0.0, [1, 2])]
)
def test_eq_14_distractors_are_high_weight_particles_far_from_the_best(fraction, clusters):
    boxes, scores = create_three_clusters()
    distractors = probes.filter_particles(PlctSettings(distractor_share=fraction), boxes, scores)[1]
    is_high_weight = np.exp(scores) >= fraction * np.exp(scores.max())
    assert [c for c in (1, 2) if is_high_weight[20 * c : 20 * c + 20].any()] == clusters
    assert [compute_ious(boxes, box).argmax() // 20 for box in distractors] == clusters


def test_eq_15_scale_gate_with_growing_deviation_slows_then_stops_updates():
    ratios = 1 + np.random.default_rng(0).normal(0.01, 0.04, 200)
    means = np.r_[1, np.cumsum(ratios)[:-1] / np.arange(1, 200)]
    deviation = abs(ratios - means) / (3 * 0.025)
    expected = np.select([deviation < 0.5, deviation < 0.8], [1, (0.8 - deviation) / 0.8], 0)
    fractions = probes.run_scale_gate(PlctSettings(scale_noise=0.025), ratios)
    np.testing.assert_allclose(fractions, expected, atol=1e-3)
    assert {0, 1} < set(fractions)


def test_eq_16_negative_samples_exclude_distractor():
    distractor = (62, 48, 32, 32)
    all_negatives = probes.sample_negatives(create_tracker("plct")._core)
    filtered = probes.sample_negatives(create_tracker("plct")._core, distractor)
    np.testing.assert_array_equal(
        filtered, all_negatives[compute_ious(all_negatives, np.array(distractor)) <= 0.5]
    )
    assert 0 < len(filtered) < len(all_negatives)


@pytest.mark.parametrize(
    ("final_responses", "is_allowed"),
    [([0.8], True), ([0.5], False), ([0.85, 0.7, 0.55, 0.4], True), ([0.3, 0.2, 0.1], False)],
    ids=["high", "falling fast", "falling slowly", "low"],
)
def test_response_gate_with_low_or_dropping_response_blocks_update(final_responses, is_allowed):
    settings = MsctSettings(response_high=0.7, response_low=0.3, response_fall=0.2)
    assert probes.run_response_gate(settings, [1.0] * 100 + final_responses)[-1] == is_allowed
