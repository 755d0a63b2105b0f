"""Fusion's life cycle, each mechanism on a synthetic scene that needs it."""

import cv2
import numpy as np
import pytest
from synthetic_scenes import (
    BACKGROUND,
    HEIGHT,
    START,
    TARGET,
    WIDTH,
    compute_centre_error,
    create_box,
    create_distractor,
    create_texture,
    create_warmed_up_tracker,
    paste_image,
    render_scene,
)

from edgetrack import Box, Tracker
from edgetrack.tracking.boxes import compute_iou

FAR = (270, 190)


def create_fusion(frame=None, **settings):
    return create_warmed_up_tracker("fusion", frame, **settings)


def track_states(tracker, frames):
    return [tracker.update(frame).state for frame in frames]


def is_tracking_box(result, box, min_iou=0.7):
    return result.state == "tracking" and compute_iou(result.box, Box(*box)) > min_iou


def count_frames_to_reacquire(tracker, frame, centre):
    indices = (
        n for n in range(1, 31) if is_tracking_box(tracker.update(frame), create_box(centre), 0.5)
    )
    return next(indices, None)


def render_stretched_target(width, height):
    frame, (x, y) = BACKGROUND.copy(), (WIDTH // 2 - width // 2, HEIGHT // 2 - height // 2)
    frame[y : y + height, x : x + width] = cv2.resize(
        TARGET, (width, height), None, 0, 0, cv2.INTER_AREA
    )
    return frame, (x, y, width, height)


def test_absent_target_coasts_is_lost_and_is_reacquired_far_away():
    tracker = create_fusion(coast_frames=5)
    results = [tracker.update(BACKGROUND) for _ in range(60)]
    assert [result.state for result in results] == ["coasting"] * 5 + ["lost"] * 55
    assert max(result.confidence for result in results) < 0.5
    assert count_frames_to_reacquire(tracker, render_scene(FAR), FAR)


def test_target_without_redetection_stays_lost():
    tracker = create_fusion(search=False)
    track_states(tracker, [BACKGROUND] * 30)
    assert count_frames_to_reacquire(tracker, render_scene(FAR), FAR) is None


def test_coasting_box_follows_velocity_and_ignores_occluder():
    wall = create_texture(5, 8, (100, 100), (1, 1, 0.4))
    path = [(40 + 5 * step, 120) for step in range(50)]
    tracker = Tracker()
    tracker.init(render_scene(path[0]), create_box(path[0]))
    for step, centre in enumerate(path[1:]):
        hidden = 20 <= step < 27
        result = tracker.update(
            paste_image(render_scene(centre), wall, centre, 70) if hidden else render_scene(centre)
        )
        assert result.state == ("coasting" if hidden else "tracking")
        assert compute_iou(result.box, Box(*create_box(centre))) > 0.5


def test_other_scenes_during_long_absence_are_not_tracked():
    tracker = create_fusion()
    scenes = [create_texture(seed, 8 + seed, (WIDTH, HEIGHT)) for seed in range(10, 30)]
    scenes += [0 * BACKGROUND, 0 * BACKGROUND + 128]
    assert "tracking" not in track_states(tracker, [frame for frame in scenes for _ in range(20)])
    assert count_frames_to_reacquire(tracker, render_scene(FAR), FAR)


@pytest.mark.parametrize("suppresses_distractors", [True, False])
def test_duplicate_seen_beside_target_is_rejected(suppresses_distractors):
    def render_with_duplicate(step):
        return paste_image(BACKGROUND, TARGET, (200 + step / 2, 110))

    tracker = create_fusion(
        paste_image(render_with_duplicate(0), TARGET, START), look_alikes=suppresses_distractors
    )
    results = [tracker.update(render_with_duplicate(step)) for step in range(80)]
    assert ("tracking" in [result.state for result in results]) != suppresses_distractors
    if suppresses_distractors:
        assert all(
            compute_centre_error(result, START) < 5
            for result in results
            if result.state == "coasting"
        )
        assert count_frames_to_reacquire(
            tracker, paste_image(render_with_duplicate(80), TARGET, (60, 190)), (60, 190)
        )


def test_distractor_record_expires():
    centre = (200, 110)
    tracker = create_fusion(paste_image(render_scene(), TARGET, centre))
    track_states(tracker, [BACKGROUND] * 20)
    assert is_tracking_box(
        [tracker.update(render_scene(centre)) for _ in range(330)][-1], create_box(centre)
    )


def test_small_faint_target_in_large_frame_is_reacquired():
    cloud = (create_texture(4, 12, (1280, 720), colour=0) // 6 + 170).astype(np.uint8)

    def render_sky(centre):
        return cloud - cv2.ellipse(0 * cloud, centre, (6, 3), 0, 0, 360, (20, 20, 20), -1)

    tracker = Tracker()
    tracker.init(render_sky((200, 200)), create_box((200, 200), 18))
    assert set(track_states(tracker, [render_sky((200, 200))] * 20)) == {"tracking"}
    assert "tracking" not in track_states(tracker, [cloud] * 40)
    far = render_sky((1000, 560))
    assert any(
        is_tracking_box(tracker.update(far), create_box((1000, 560), 18), 0.3) for _ in range(45)
    )


def update_and_check_networks(tracker, frame):
    """Returns the result, and whether the networks ran."""
    return tracker.update(frame), bool(tracker._core.get_classifier_samples())


@pytest.mark.parametrize("uses_keyframes", [True, False])
def test_rigid_motion_is_followed_with_few_network_runs(uses_keyframes):
    tracker = create_fusion(keyframes=uses_keyframes)
    centres = [(START[0] + 2 * step, START[1] + step) for step in range(1, 37)]
    results, ran_networks = zip(
        *(update_and_check_networks(tracker, render_scene(centre)) for centre in centres),
        strict=True,
    )
    assert all(map(is_tracking_box, results, map(create_box, centres), [0.85] * len(centres)))
    assert 3 <= sum(ran_networks) <= 9 if uses_keyframes else all(ran_networks)


def test_networks_run_on_every_frame_at_two_frames_a_second():
    tracker, frame = Tracker(), render_scene()
    tracker.init(frame, create_box(START), time=0)
    for index in range(1, 10):
        tracker.update(frame, time=index / 2)
        assert tracker._core.get_classifier_samples()


@pytest.mark.parametrize("keyframe_age", range(12))
def test_disappearance_is_reported_at_once_at_any_keyframe_age(keyframe_age):
    tracker = create_fusion()
    track_states(tracker, [render_scene()] * keyframe_age)
    assert tracker.update(BACKGROUND).state == "coasting"


def test_confidence_stays_lower_after_uncertain_frames_until_a_correction():
    steady, disturbed, frame = create_fusion(), create_fusion(), render_scene()
    for fraction in np.linspace(0, 0.9, 40):
        disturbed.update(cv2.addWeighted(frame, 1 - fraction, BACKGROUND, fraction, 0))
    for tracker in (steady, disturbed):
        assert track_states(tracker, [frame] * 60)[-1] == "tracking"
    assert disturbed._core.surprisal > 5 * steady._core.surprisal
    assert disturbed.update(frame).confidence < steady.update(frame).confidence
    disturbed.correct(frame, create_box(START))
    assert disturbed._core.surprisal <= steady._core.surprisal


def test_object_of_same_type_is_not_tracked():
    tracker = create_fusion()
    track_states(tracker, [BACKGROUND] * 40)
    assert "tracking" not in track_states(
        tracker, [paste_image(BACKGROUND, create_distractor(0.25), FAR)] * 60
    )


@pytest.mark.parametrize("frames", [10, 100])
def test_target_slowly_leaving_occlusion_is_reacquired(frames):
    tracker, frame = create_fusion(), render_scene(FAR)
    track_states(tracker, [BACKGROUND] * 40)
    for edge in np.linspace(FAR[0] - 24, FAR[0] + 24, frames).astype(int):
        tracker.update(np.hstack([frame[:, :edge], BACKGROUND[:, edge:]]))
    assert count_frames_to_reacquire(tracker, frame, FAR)


def test_occluder_of_same_colours_is_not_tracked():
    occluded = paste_image(BACKGROUND, create_distractor(0), START, 70)
    assert "tracking" not in track_states(create_fusion(), [occluded] * 100)


def test_unrecognised_candidate_is_reported_as_lost_best_guess():
    tracker = create_fusion()
    track_states(tracker, [BACKGROUND] * 40)
    for step in range(80):
        centre = (FAR[0] - step, FAR[1])
        result = tracker.update(paste_image(BACKGROUND, create_distractor(0.3), centre))
    assert result.state == "lost" and compute_iou(result.box, Box(*create_box(centre))) > 0.3


@pytest.mark.parametrize(("width", "height"), [(110, 110), (22, 22), (90, 48), (48, 26)])
def test_box_follows_size_and_aspect_ratio(width, height):
    tracker = Tracker()
    tracker.init(*render_stretched_target(48, 48))
    for fraction in np.linspace(0, 1, 60):
        frame, box = render_stretched_target(
            *(round(48 * (size / 48) ** fraction) for size in (width, height))
        )
        result = tracker.update(frame)
    assert is_tracking_box(result, box, 0.75)


def test_grown_target_coasts_at_last_size():
    tracker = Tracker()
    tracker.init(*render_stretched_target(48, 48))
    for size in [*range(48, 96), *[96] * 20]:
        last = tracker.update(render_stretched_target(size, size)[0])
    results = [tracker.update(BACKGROUND) for _ in range(20)]
    assert all(
        result.state == "coasting" and compute_iou(result.box, last.box) > 0.8 for result in results
    )


@pytest.mark.parametrize("grey", [False, True])
def test_box_of_static_target_does_not_drift(grey):
    frame = render_scene()[..., 1] if grey else render_scene()
    tracker = create_fusion(frame)
    assert all(is_tracking_box(tracker.update(frame), create_box(START), 0.85) for _ in range(300))


@pytest.mark.parametrize("size", [36, 64])
def test_tight_or_loose_initial_box_keeps_its_size(size):
    tracker = Tracker()
    tracker.init(render_scene(), create_box(START, size))
    assert all(
        is_tracking_box(tracker.update(render_scene()), create_box(START, size), 0.85)
        for _ in range(100)
    )


def test_loose_box_round_small_deforming_target_keeps_its_size():
    def render_sky(step):
        frame = np.full((HEIGHT, WIDTH, 3), 200, np.uint8)
        return cv2.ellipse(frame, (100 + step, 120), (3 + step // 12, 2), 0, 0, 360, 0, -1)

    tracker = Tracker()
    tracker.init(render_sky(0), create_box((100, 120), 40))
    for step in range(60):
        assert is_tracking_box(tracker.update(render_sky(step)), create_box((100 + step, 120), 40))


@pytest.mark.parametrize("box", [(100, 80, 60, 50), (0, 0, WIDTH, HEIGHT), (-20, -20, 70, 70)])
def test_region_of_plain_texture_is_tracked(box):
    tracker = Tracker()
    tracker.init(BACKGROUND[..., 0], box)
    assert all(is_tracking_box(tracker.update(BACKGROUND[..., 0]), box, 0.8) for _ in range(100))


@pytest.mark.parametrize("shift", [(96, 0), (-70, 70)])
def test_shift_of_two_box_widths_is_followed_at_once(shift):
    frame = np.roll(render_scene(), shift[::-1], (0, 1))
    assert count_frames_to_reacquire(create_fusion(), frame, np.add(START, shift)) == 1


def test_blurred_target_is_tracked():
    tracker = create_fusion()
    for length in (5, 11, 15, 11, 1):
        assert is_tracking_box(
            tracker.update(cv2.blur(render_scene(), (length, 1))), create_box(START)
        )


@pytest.mark.parametrize("zoom", [0.7, 1.4])
def test_box_after_sudden_zoom_converges(zoom):
    frame = cv2.warpAffine(render_scene(), cv2.getRotationMatrix2D(START, 0, zoom), (WIDTH, HEIGHT))
    tracker = create_fusion()
    track_states(tracker, [frame] * 30)
    assert is_tracking_box(tracker.update(frame), create_box(START, 48 * zoom))


@pytest.mark.parametrize("gain", [0.4, 1.7])
def test_target_after_exposure_change_is_tracked(gain):
    frame = cv2.convertScaleAbs(render_scene(), alpha=gain)
    assert set(track_states(create_fusion(), [frame] * 20)) == {"tracking"}


def test_large_target_under_fine_noise_is_tracked():
    noise = np.random.default_rng(0).integers(0, 120, (1920, 2560), dtype=np.uint8)
    frame = cv2.resize(render_scene()[..., 1] // 2, (2560, 1920)) + noise
    box = np.multiply(create_box(START), 8)
    tracker = Tracker()
    tracker.init(frame, box)
    for shift in range(37, 300, 37):
        assert is_tracking_box(
            tracker.update(np.roll(frame, shift, 1)), np.add(box, (shift, 0, 0, 0)), 0.8
        )


def test_correction_after_loss_resumes_tracking_and_keeps_model():
    tracker, flipped = create_fusion(), paste_image(BACKGROUND, cv2.flip(TARGET, -1), FAR)
    track_states(tracker, [BACKGROUND] * 30)
    tracker.correct(flipped, create_box(FAR))
    assert is_tracking_box(tracker.update(flipped), create_box(FAR))
    assert count_frames_to_reacquire(tracker, render_scene(), START)


def test_inconsistent_correction_is_rejected_until_repeated():
    tracker, background_box = create_fusion(), create_box(FAR)
    assert is_tracking_box(tracker.correct(render_scene(), background_box), create_box(START))
    assert all(
        is_tracking_box(tracker.update(render_scene()), create_box(START)) for _ in range(20)
    )
    assert is_tracking_box(tracker.correct(render_scene(), background_box), background_box)
    assert all(is_tracking_box(tracker.update(render_scene()), background_box) for _ in range(20))


def test_forced_correction_replaces_wrong_selection():
    tracker = Tracker()
    tracker.init(render_scene(), create_box(FAR))
    track_states(tracker, [render_scene()] * 20)
    tracker.correct(render_scene(), create_box(START), force=True)
    path = [(START[0] + step, START[1]) for step in range(40)]
    assert all(
        is_tracking_box(tracker.update(render_scene(centre)), create_box(centre)) for centre in path
    )


def test_corrected_size_persists():
    tracker = create_fusion()
    tracker.correct(render_scene(), create_box(START, 64))
    track_states(tracker, [render_scene()] * 30)
    assert is_tracking_box(tracker.update(render_scene()), create_box(START, 64), 0.8)


def test_static_target_of_one_colour_keeps_high_confidence():
    frame = cv2.rectangle(BACKGROUND.copy(), (100, 90, 26, 42), (30, 30, 220), -1)
    tracker = Tracker()
    tracker.init(frame, (100, 90, 26, 42))
    assert min(tracker.update(frame).confidence for _ in range(150)) > 0.95
