"""`MultiTracker`: several targets, and a detector's delayed output."""

import itertools

import numpy as np
import pytest
from synthetic_scenes import (
    BACKGROUND,
    TARGET,
    compute_centre_error,
    create_box,
    create_texture,
    paste_image,
)

from edgetrack import MultiTracker, Tracker
from edgetrack.settings import FusionSettings
from edgetrack.tracking.boxes import compute_iou

TEXTURES = [TARGET, create_texture(7, 5, (96, 96), (1.1, 0.6, 0.5)), create_texture(8, 7, (96, 96))]
OBJECT_SIZE = 36
TIMESTAMPS = itertools.count(step=0.1)


def render_objects(centres, textures=TEXTURES):
    frame = BACKGROUND
    for texture, centre in zip(textures, centres, strict=False):
        frame = frame if centre is None else paste_image(frame, texture, centre, OBJECT_SIZE)
    return frame


def create_detections(centres, label="object"):
    return [(create_box(centre, OBJECT_SIZE), 0.9, label) for centre in centres if centre]


def track_path(targets, path, textures=TEXTURES, period=12, age=5):
    """Yields each frame's results, with a detector that is `age` frames late."""
    frames = [render_objects(centres, textures) for centres in path]
    for index, frame in enumerate(frames):
        yield targets.update(frame)
        if index % period == age:
            targets.observe(frames[index - age], create_detections(path[index - age]), age=age)


def test_targets_sharing_workspace_equal_separate_trackers():
    path = [[(50 + step, 60), (250 - 2 * step, 180)] for step in range(30)]
    targets, trackers = MultiTracker(3), {}
    for centre in path[0]:
        target_id = targets.add(render_objects(path[0]), create_box(centre, OBJECT_SIZE), label="a")
        trackers[target_id] = Tracker()
        trackers[target_id].init(render_objects(path[0]), create_box(centre, OBJECT_SIZE))
    for frame in map(render_objects, path[1:]):
        assert targets.update(frame) == {
            target_id: (*trackers[target_id].update(frame), "a") for target_id in trackers
        }


def test_memory_is_preallocated_and_under_256_kib_per_target():
    one, nine = MultiTracker(1), MultiTracker(9)
    before = nine.memory_bytes
    nine.observe(render_objects([(60, 60), (200, 99)]), create_detections([(60, 60), (200, 99)]))
    assert nine.memory_bytes == before <= one.memory_bytes + 8 * 256 * 1024


@pytest.mark.parametrize("textures", [TEXTURES, [TARGET] * 2])
def test_ids_survive_crossing_of_identical_objects(textures):
    path = [[(40 + 2 * step, 120), (280 - 2 * step, 124)] for step in range(115)]
    history = list(track_path(MultiTracker(4), path, textures))
    assert {target_id for results in history for target_id in results} == {1, 2}
    assert all(
        compute_centre_error(history[-1][target_id], centre) < 6
        for target_id, centre in zip((1, 2), path[-1], strict=True)
    )


def test_track_of_absent_object_does_not_lock_onto_another():
    targets, centres = MultiTracker(2), [(100, 120), (160, 120)]
    for centre in centres:
        targets.add(render_objects(centres, [TARGET] * 2), create_box(centre, OBJECT_SIZE))
    for _ in range(400):
        first, second = targets.update(render_objects([None, centres[1]], [TARGET] * 2)).values()
        assert first.state != "tracking" and second.state == "tracking"


def test_id_survives_short_occlusion_and_stale_track_is_removed():
    path = [[None if 40 <= step < 65 or step > 100 else (40 + step, 120)] for step in range(260)]
    history = list(track_path(MultiTracker(4), path))
    assert history[60][1].state != "tracking"
    assert list(history[100]) == [1] and compute_centre_error(history[100][1], path[100][0]) < 5
    assert history[140][1].state == "lost" and history[-1] == {}


def test_single_missed_detection_keeps_visible_track_tracking():
    targets, frame = MultiTracker(), render_objects([(100, 100)])
    targets.observe(frame, create_detections([(100, 100)]))
    for _ in range(15):
        targets.update(frame)
    assert targets.observe(frame, []) == []
    assert targets.update(frame)[1].state == "tracking"


def test_missed_detections_do_not_remove_user_added_track():
    targets, frame = MultiTracker(), render_objects([(100, 100)])
    target_id = targets.add(frame, create_box((100, 100), OBJECT_SIZE))
    for _ in range(200):
        targets.update(frame)
        targets.observe(frame, [])
    assert targets.results[target_id].state == "tracking"


def test_highest_scores_get_capacity_and_duplicates_are_suppressed():
    centres, targets = [(60, 60), (160, 160), (260, 60)], MultiTracker(2)
    boxes = [create_box(centre, OBJECT_SIZE) for centre in [*centres, (261, 61)]]
    detections = zip(boxes, (0.86, 0.88, 0.99, 0.9), "abcc", strict=True)
    assert targets.observe(render_objects(centres), detections) == [None, 2, 1, None]
    assert [result.label for result in targets.results.values()] == ["c", "b"]
    with pytest.raises(ValueError, match="already 2 targets"):
        targets.add(render_objects(centres), boxes[0])
    targets.remove(1)
    assert targets.add(render_objects(centres), boxes[0]) == 3
    results = targets.update(render_objects(centres))
    assert all(
        compute_iou(a.box, b.box) == 0 for a, b in itertools.combinations(results.values(), 2)
    )


def test_exceeded_limit_reports_cause():
    with pytest.raises(ValueError, match="from 1 to 256"):
        MultiTracker(0)
    with pytest.raises(ValueError, match="1024 detections at most"):
        MultiTracker().observe(BACKGROUND, itertools.repeat(create_detections([(99, 99)])[0]))
    with pytest.raises(ValueError, match="no target 5"):
        MultiTracker().remove(5)


VALID_DETECTION = (create_box((100, 100), OBJECT_SIZE), 0.9, "car")
MALFORMED_DETECTIONS = [
    ((1, 2, 30, 40), ValueError, "detection 0 must be"),
    (((0.1, 0.2, 0.3, 0.4), 1, "a"), ValueError, "normalised"),
    (((1, 2, 30, 40), "high", "a"), TypeError, "detection 0 must be"),
    (((1, 2, 30, 40), 1, 0.5), TypeError, "label must be text"),
    (((1, 2, 30, 40), 1, "a" * 65), ValueError, "64 characters"),
]
UNUSABLE_DETECTIONS = [
    ((1, 2, 0, 4), 1, "a"),
    ((900, 2, 30, 40), 1, "a"),
    ((float("nan"), 2, 30, 40), 1, "a"),
    ((1, 2, 30, 40), float("nan"), "a"),
]


@pytest.mark.parametrize("invalid", [row for row, *_ in MALFORMED_DETECTIONS] + UNUSABLE_DETECTIONS)
def test_invalid_detection_is_skipped_and_others_are_used(invalid):
    assert MultiTracker(2).observe(BACKGROUND, [invalid, VALID_DETECTION]) == [None, 1]


@pytest.mark.parametrize(("malformed", "error", "cause"), MALFORMED_DETECTIONS)
def test_output_with_only_malformed_detections_reports_cause(malformed, error, cause):
    targets = MultiTracker(1)
    with pytest.raises(error, match=cause):
        targets.observe(BACKGROUND, [malformed])
    assert targets.observe(BACKGROUND, UNUSABLE_DETECTIONS) == [None] * 4


def test_observe_accepts_n_by_6_array_and_integer_class_ids():
    targets = MultiTracker(2)
    assert targets.observe(BACKGROUND, np.empty((0, 6))) == []
    assert targets.observe(BACKGROUND, np.float32([[20, 30, 60, 90, 0.9, 2]])) == [1]
    assert targets.observe(BACKGROUND, [((200, 30, 40, 40), 0.9, np.int64(0))]) == [2]
    assert [(result.box, result.label) for result in targets.results.values()] == [
        ((20, 30, 40, 60), "2"),
        ((200, 30, 40, 40), "0"),
    ]


@pytest.mark.parametrize("coast_frames", [0, 5, 30])
def test_detected_track_coasts_for_coast_frames(coast_frames):
    targets = MultiTracker(1, settings=FusionSettings(coast_frames=coast_frames))
    for step in range(10):
        targets.update(frame := render_objects([(100 + step, 100)]))
        targets.observe(frame, create_detections([(100 + step, 100)]))
    states = [targets.update(0 * BACKGROUND)[1].state for _ in range(60)]
    assert states == ["coasting"] * coast_frames + ["lost"] * (60 - coast_frames)


def run_static_scene(targets, seconds, detections, period=3):
    """Runs at 10 frames a second. The detector reports `detections` every `period` frames."""
    frame = render_objects([(100, 100)])
    for index in range(round(seconds * 10)):
        targets.update(frame, time=next(TIMESTAMPS))
        if index % period == 0:
            targets.observe(frame, detections)
    return targets.results


def test_low_score_detection_is_reported_only_when_repeated():
    targets, detection = MultiTracker(2), (VALID_DETECTION[0], 0.6, "car")
    assert run_static_scene(targets, 0.1, [detection]) == {}
    assert run_static_scene(targets, 1, []) == {}
    assert run_static_scene(targets, 0.1, [detection]) == {}
    assert list(run_static_scene(targets, 0.5, [detection], period=1)) == [1]


@pytest.mark.parametrize(("period", "expected_ids"), [(1, []), (5, [1])])
def test_single_medium_score_starts_target_only_with_slow_detector(period, expected_ids):
    targets = MultiTracker(1)
    run_static_scene(targets, period / 10, [], period)
    assert list(run_static_scene(targets, 0.1, [(VALID_DETECTION[0], 0.77, "car")])) == expected_ids


@pytest.mark.parametrize("period", [1, 5])
def test_established_visible_track_keeps_id_while_detector_misses_it(period):
    targets = MultiTracker(1)
    run_static_scene(targets, 3, [VALID_DETECTION], period)
    assert run_static_scene(targets, 20, [], period)[1].state == "tracking"
    assert list(run_static_scene(targets, 1, [VALID_DETECTION], period)) == [1]


@pytest.mark.parametrize("period", [1, 2, 5])
def test_false_detection_on_background_ends_after_same_time_at_any_detector_rate(period):
    targets = MultiTracker(1)
    run_static_scene(targets, 0.1, [(create_box((220, 150)), 0.9, "person")])
    assert run_static_scene(targets, 3.5, [], period)[1].state == "lost"
    assert run_static_scene(targets, 1.2, [], period) == {}


def test_missed_track_is_reported_for_as_long_as_it_was_detected():
    for detected_seconds, expected_state in ((0.3, "lost"), (1.0, "tracking")):
        targets = MultiTracker(1)
        run_static_scene(targets, detected_seconds, [VALID_DETECTION], period=1)
        assert run_static_scene(targets, 0.6, [], period=1)[1].state == expected_state


@pytest.mark.parametrize(("other_x", "expected_state"), [(126, "coasting"), (200, "lost")])
def test_missed_invisible_track_coasts_longer_behind_another_track(other_x, expected_state):
    targets = MultiTracker(2)
    for centre in [(100, 100)] * 15 + [None] * 4:
        centres = [centre, (other_x, 100)]
        targets.update(frame := render_objects(centres), time=next(TIMESTAMPS))
        targets.observe(frame, create_detections(centres))
    assert targets.results[1].state == expected_state


def test_label_follows_majority_of_detections_under_one_id():
    targets = MultiTracker(2)
    for label in ["truck", *["car"] * 5, "truck", "car", "bus"]:
        results = run_static_scene(targets, 0.1, [(VALID_DETECTION[0], 0.9, label)])
        assert list(results) == [1]
    assert results[1].label == "car"


def test_id_survives_sudden_illumination_change():
    targets, dark = MultiTracker(2), render_objects([(100, 100)]) // 5
    run_static_scene(targets, 1, [VALID_DETECTION])
    for _ in range(5):
        targets.update(dark, time=next(TIMESTAMPS))
        assert targets.observe(dark, [VALID_DETECTION]) == [1]


def test_noisy_detections_are_filtered():
    targets, rng, errors = MultiTracker(2), np.random.default_rng(0), []
    for _ in range(40):
        box = create_box(rng.normal(100, 3, 2), OBJECT_SIZE)
        results = run_static_scene(targets, 0.1, [(box, 0.7, "car")])
        errors += [compute_centre_error(result, (100, 100)) for result in results.values()]
    assert list(results) == [1]
    assert np.mean(errors[5:]) < 2.5  # The detections' mean error is 3.8 pixels.


def test_parked_object_keeps_id_through_darkness_and_occlusion_without_detections():
    targets, parked = MultiTracker(1), render_objects([(100, 100)])
    run_static_scene(targets, 3, [VALID_DETECTION])
    dusk = [(parked * gain).astype(np.uint8) for gain in np.linspace(1, 0.4, 60)]
    for frame in [*[BACKGROUND] * 10, *[parked] * 10, *dusk]:
        targets.update(frame, time=next(TIMESTAMPS))
        targets.observe(frame, [])
    assert targets.results[1].state == "tracking"
