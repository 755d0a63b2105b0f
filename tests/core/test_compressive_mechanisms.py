"""Each mechanism of the compressive trackers, on a scene that exercises it."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from core_probes import compressive as probes
from synthetic_scenes import (
    BACKGROUND,
    COMPRESSIVE_METHODS,
    HEIGHT,
    START,
    TARGET,
    WIDTH,
    compute_centre_error,
    create_box,
    create_texture,
    create_tracker,
    create_warmed_up_tracker,
    paste_image,
    render_scene,
)

from edgetrack import Tracker
from edgetrack.settings import SETTINGS, MsctSettings, PlctSettings

OCCLUDER = create_texture(3, 7, (96, 96), (0.6, 1, 0.5))
GATE_DISABLED = {"response_low": -1000.0, "response_high": -1000.0}


def track_frames(tracker, frames):
    return [tracker.update(frame) for frame in frames]


def measure_model_change(tracker, frames):
    """The relative change of the positive class's feature means over `frames`."""
    before = probes.get_gaussians(tracker._core)[0][0]
    track_frames(tracker, frames)
    return np.linalg.norm(probes.get_gaussians(tracker._core)[0][0] - before) / np.linalg.norm(
        before
    )


@pytest.mark.parametrize("method", COMPRESSIVE_METHODS)
def test_tracker_with_moving_target_has_small_centre_error(method):
    tracker = create_tracker(method)
    for i in range(1, 25):
        centre = (120 + 4.3 * i, 120 + 30 * np.sin(i / 5))
        result = tracker.update(render_scene(centre))
        assert compute_centre_error(result, centre) < 2.5
        assert result.state == "tracking" and result.confidence > 0.5
    assert tracker.memory_bytes < 2**19


@pytest.mark.parametrize("size", [4, 12])
@pytest.mark.parametrize("method", COMPRESSIVE_METHODS)
def test_tracker_with_tiny_target_does_not_drift_to_background(method, size):
    tracker = Tracker(method)
    tracker.init(render_scene(size=size), create_box(START, size))
    final = track_frames(tracker, (render_scene((120 + i, 120), size) for i in range(1, 31)))[-1]
    assert compute_centre_error(final, (150, 120)) < 1.5


def test_coarse_to_fine_search_matches_dense_search():
    for centre in [(120.4, 119.3), (137, 104.5), (101.2, 126)]:
        dense, coarse = (
            create_tracker(method).update(render_scene(centre)) for method in ("ct", "fct")
        )
        assert compute_centre_error(dense, centre) < 0.7
        np.testing.assert_allclose(coarse.box, dense.box, atol=0.01)


def test_local_rows_with_brightness_offset_give_same_response():
    def compute_response(brightness_offset, **settings):
        tracker = create_tracker("ct", render_scene() // 2, retention=1.0, **settings)
        tracker.update(render_scene() // 2 + brightness_offset)
        return probes.compute_responses(tracker._core, [(40, 40, 32, 32)])[0]

    assert compute_response(100) == pytest.approx(compute_response(0), abs=0.01)
    assert compute_response(100, local_rows=False) < compute_response(0, local_rows=False) / 2


@pytest.mark.parametrize("scale_rate", [0.995, 1.005])
@pytest.mark.parametrize("method", ["msct", "plct", "oot"])
def test_box_size_with_scaling_target_follows_scale(method, scale_rate):
    final = track_frames(
        create_tracker(method), (render_scene(size=48 * scale_rate**i) for i in range(1, 61))
    )[-1]
    assert final.box.w == pytest.approx(48 * scale_rate**60, rel=0.12)


def test_momentum_with_accelerating_target_keeps_track():
    path = [(120 + 0.75 * i * i, 120) for i in range(1, 16)]

    def compute_final_error(momentum):
        tracker = create_tracker("msct", momentum=momentum, position_noise=0.05)
        return compute_centre_error(track_frames(tracker, map(render_scene, path))[-1], path[-1])

    assert compute_final_error(1.0) < 3 and compute_final_error(0.0) > 20


@pytest.mark.parametrize(
    ("method", "disabled"), [("msct", GATE_DISABLED), ("plct", {"feedback": False})]
)
def test_update_gate_during_occlusion_freezes_model(method, disabled):
    occluded = [paste_image(render_scene(), OCCLUDER, START, 150)] * 20
    assert measure_model_change(create_warmed_up_tracker(method), occluded) < 0.05
    assert measure_model_change(create_warmed_up_tracker(method, **disabled), occluded) > 0.4


def test_update_gate_after_lasting_appearance_change_resumes_updates():
    assert (
        measure_model_change(
            create_warmed_up_tracker("msct"),
            [paste_image(render_scene(), OCCLUDER, START, 150)] * 500,
        )
        > 0.4
    )


def test_pixel_weighting_with_changing_texture_keeps_track():
    def compute_final_error(**settings):
        tracker = create_tracker("plct", **settings)
        for i in range(1, 30):
            image = create_texture(100 + i, 6, (96, 96), (0.5, 0.7, 1.1))
            result = tracker.update(paste_image(BACKGROUND, image, (120 + 4 * i, 120)))
        return compute_centre_error(result, (120 + 4 * 29, 120))

    assert compute_final_error() < 12 and compute_final_error(pixel_weighting=False) > 30


def test_feature_weights_on_target_exceed_those_on_background():
    frame = render_scene()
    frame[:, 126:] = BACKGROUND[:, 126:]
    core = create_tracker("plct", frame)._core
    weights, rows = probes.get_feature_weights(core), probes.get_matrix(core)
    on_target = weights[[rects[:, 2].max() <= 10 for rects, _ in rows]]
    off_target = weights[[rects[:, 0].min() >= 11 for rects, _ in rows]]
    assert on_target.mean() > 2 * off_target.mean()


def test_plct_marks_distractor_only_when_one_is_present():
    with_distractor = paste_image(render_scene(), TARGET, (166, 120))
    for frame, expected in [(render_scene(), False), (with_distractor, True)]:
        tracker = create_tracker("plct", frame, particles=2000, position_noise=0.6)
        marked = []
        for _ in range(12):
            assert compute_centre_error(tracker.update(frame), START) < 2
            marked += list(probes.get_distractors(tracker._core))
        assert any(np.hypot(x - 166, y - 120) < 8 for x, y, *_ in marked) == expected


def test_plct_with_all_contributions_disabled_equals_msct():
    frames = [render_scene((120 + 3 * i, 120), 48 + i) for i in range(8)]
    ablated = create_tracker("plct", pixel_weighting=False, distractors=False, feedback=False)
    assert track_frames(ablated, frames) == track_frames(
        create_tracker("msct", **GATE_DISABLED), frames
    )


def test_oot_wide_search_after_jump_beyond_root_range_finds_target():
    centre = (162, 85)
    assert (
        compute_centre_error(create_warmed_up_tracker("oot").update(render_scene(centre)), centre)
        < 2
    )
    assert (
        compute_centre_error(
            create_warmed_up_tracker("oot", wide_search=False).update(render_scene(centre)), centre
        )
        > 15
    )


def test_distance_penalty_with_two_identical_objects_selects_nearer():
    for sign in (-1, 1):
        near, far = (120 - 20 * sign, 110), (120 + 24 * sign, 142)
        frame = paste_image(render_scene(near), TARGET, far)
        assert compute_centre_error(create_tracker("oot").update(frame), near) < 3


def test_occluded_part_loses_weight_and_is_replaced():
    tracker = create_warmed_up_tracker("oot", part_rate=0.0)
    occluded_part = max(
        probes.get_parts(tracker._core), key=lambda part: np.abs(part["anchor"]).sum()
    )
    x, y = np.add(START, np.multiply(occluded_part["anchor"], 3.15)).astype(int)
    occluded, occluded_region = render_scene(), np.s_[y - 12 : y + 12, x - 12 : x + 12]
    occluded[occluded_region] = 60, 255, 60
    counts, weights = [], []
    for _ in range(80):
        assert compute_centre_error(tracker.update(occluded), START) < 4
        parts = probes.get_parts(tracker._core)
        counts.append(len(parts))
        weights += [
            p["weight"] for p in parts if (p["template"] == occluded_part["template"]).all()
        ]
    assert len(weights) < 80 and weights[-1] < occluded_part["weight"] / 2
    assert 3 <= min(counts) < 5 and 5 in counts[counts.index(min(counts)) :]


@pytest.mark.parametrize("method", COMPRESSIVE_METHODS)
def test_state_with_absent_target_coasts_then_is_lost_until_corrected(method):
    tracker = create_warmed_up_tracker(method)
    absent_results = track_frames(tracker, [create_texture(4, 80, (WIDTH, HEIGHT))] * 40)
    assert [result.state for result in absent_results] == ["coasting"] * 15 + ["lost"] * 25
    assert max(result.confidence for result in absent_results) < 0.5
    tracker.correct(render_scene((240, 70), 64), create_box((240, 70), 64))
    for i in range(1, 6):
        result = tracker.update(render_scene((240 - 4 * i, 70), 64))
        assert result.state == "tracking" and compute_centre_error(result, (240 - 4 * i, 70)) < 4
    assert result.box.w == pytest.approx(64, rel=0.1)


@pytest.mark.parametrize("method", COMPRESSIVE_METHODS)
def test_correction_preserves_learnt_model(method):
    tracker = create_warmed_up_tracker(method)
    before = probes.get_gaussians(tracker._core)[0][0]
    tracker.correct(paste_image(BACKGROUND, OCCLUDER, START), create_box(START))
    assert np.corrcoef(before, probes.get_gaussians(tracker._core)[0][0])[0, 1] > 0.8


@pytest.mark.parametrize("method", COMPRESSIVE_METHODS)
def test_tracker_with_extreme_settings_gives_finite_boxes_within_1_mib(method):
    fields = SETTINGS[method].__dataclass_fields__
    ranges = {name: field.metadata.get("range", (False, True)) for name, field in fields.items()}
    for end in (0, 1):
        tracker = create_tracker(method, **{name: ends[end] for name, ends in ranges.items()})
        results = track_frames(
            tracker, [render_scene((124, 118)), BACKGROUND, np.zeros_like(BACKGROUND)]
        )
        assert np.isfinite([(*result.box, result.confidence) for result in results]).all()
        assert tracker.memory_bytes <= 2**20


def test_settings_with_contradictory_values_raise_value_error():
    with pytest.raises(ValueError, match=r"negative_inner \(0.7\).*negative_outer \(0.6\)"):
        MsctSettings(negative_inner=0.7)
    with pytest.raises(ValueError, match=r"response_low.*response_high"):
        MsctSettings(response_low=0.9)
    with pytest.raises(ValueError, match=r"deviation_low.*deviation_high"):
        PlctSettings(deviation_high=0.1)


def test_trackers_other_than_oot_do_not_import_scikit_image():
    program = (
        "import sys, edgetrack\n"
        "for method in edgetrack.METHODS:\n"
        "    method == 'oot' or edgetrack.Tracker(method)\n"
        "print('skimage' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "False\n"


def test_plct_switches_on_real_video_each_change_the_track(sequences_by_name):
    video = sequences_by_name["Subway"]
    frames = list(itertools.islice(video.read_frames(), 60))
    tracks = []
    for switch in ({}, {"pixel_weighting": False}, {"distractors": False}, {"feedback": False}):
        tracker = Tracker("plct", settings=PlctSettings(**switch))
        tracker.init(frames[0], video.ground_truth[0])
        tracks.append(np.array([result.box for result in track_frames(tracker, frames[1:])]))
    for one, other in itertools.combinations(tracks, 2):
        assert abs(one - other).max() > 0.2
