"""The default method under perturbations, on video that its networks were not trained on.

Every figure is a mean over several clips, starts and reflections, so that rounding cannot flip it.
"""

import itertools

import cv2
import numpy as np
import pytest

from edgetrack import Tracker
from tools.ablation import perturbations, robustness
from tools.ablation.perturbations import Clip
from tools.ablation.robustness import compute_on_target_mask, create_flipped_clips, track_clip

EASY_NAMES = (
    "Boy",
    "uav123_car10",
    "uav123_person11",
    "vot2017_traffic",
    "Twinnings",
    "Girl",
    "Singer1",
)
MAX_WIDTH = 480


def load_reduced_clip(sequence, frame_count, start=0):
    frames, boxes = perturbations.load_clip(sequence, frame_count, start)
    scale = min(MAX_WIDTH / frames[0].shape[1], 1)
    frames = [cv2.resize(frame, None, None, scale, scale, cv2.INTER_AREA) for frame in frames]
    return Clip(frames, boxes * scale)


@pytest.fixture(scope="module")
def easy_clips(sequences_by_name):
    """Two starts in each video, each with a reflection."""
    clips = [
        load_reduced_clip(sequence, robustness.CLIP_LENGTH, start)
        for sequence in sequences_by_name.get_available(EASY_NAMES, min_count=3)
        for start in (0, 30)
    ]
    clips = [
        clip
        for clip in clips
        if np.isfinite(clip.ground_truth[:, 0]).sum() == robustness.CLIP_LENGTH
    ]
    return [
        flipped for clip in clips for flipped in itertools.islice(create_flipped_clips(clip), 2)
    ]


def compute_mean_recall(clips):
    recalls = []
    for clip in itertools.chain.from_iterable(map(create_flipped_clips, clips)):
        is_on_target = compute_on_target_mask(track_clip(clip, Tracker()), clip.ground_truth)
        recalls.append(is_on_target[np.isfinite(clip.ground_truth[:, 0])].mean())
    return np.mean(recalls)


@pytest.mark.parametrize("name", robustness.PERTURBATIONS)
def test_target_after_perturbation_is_tracked(easy_clips, name):
    min_fraction = 0.45 if name == "a post moves slowly across" else 0.7  # the post's is about 0.65
    perturbed = map(robustness.PERTURBATIONS[name], easy_clips)
    assert np.mean(list(map(robustness.is_tracked_to_end, perturbed))) >= min_fraction


def test_target_that_changes_pose_is_tracked(sequences_by_name):
    sequences = sequences_by_name.get_available(["parkour", "DragonBaby", "dtb70_Surfing06"], 2)
    assert compute_mean_recall(perturbations.load_clip(s, 100) for s in sequences) > 0.85


def test_small_target_against_cloud_is_tracked(sequences_by_name):
    names = "v_bird_043", "v_drone_035", "ir_drone_074", "ir_bird_048"
    sequences = sequences_by_name.get_available(names, 4)
    assert compute_mean_recall(perturbations.load_clip(s, 150) for s in sequences) > 0.8


def test_ball_at_four_widths_a_frame_is_tracked(sequences_by_name):
    clips = (perturbations.load_clip(sequences_by_name["vot2017_ball1"], 40, n) for n in (0, 3, 6))
    assert compute_mean_recall(perturbations.add_camera_shake(clip, 4) for clip in clips) > 0.7


def test_slow_occluder_is_seldom_followed(easy_clips):
    false_lock_fractions = []
    for clip in map(perturbations.add_moving_occluder, easy_clips):
        results = track_clip(clip, Tracker())
        is_on_target = compute_on_target_mask(results, clip.ground_truth)
        false_lock_fractions.append(
            (robustness.compute_tracking_mask(results) & ~is_on_target)[-25:].mean()
        )
    assert np.mean(false_lock_fractions) < 0.27  # about 0.14, with a standard error of 0.05


def test_occluder_of_target_colours_is_seldom_tracked(easy_clips):
    fractions = [
        robustness.compute_tracking_mask(track_clip(clip, Tracker()))[20:40].mean()
        for clip in map(perturbations.add_same_colour_occluder, easy_clips)
    ]
    assert np.mean(fractions) < 0.35  # about 0.2, with a standard error of 0.07


@pytest.mark.parametrize("shift", [(2, 0), (-1, 1), (0.5, 0)])
def test_one_wrong_correction_does_not_corrupt_the_model(easy_clips, shift):
    recalls = []
    for frames, boxes in easy_clips:
        tracker = Tracker()
        track_clip(Clip(frames[:30], boxes[:30]), tracker)
        wrong_box = boxes[29] + np.pad(boxes[29, 2:] * shift, (0, 2))
        wrong_box[:2] = wrong_box[:2].clip(0, frames[0].shape[1::-1] - wrong_box[2:])
        tracker.correct(frames[29], wrong_box)
        recalls.append(
            compute_on_target_mask([*map(tracker.update, frames[30:])], boxes[30:]).mean()
        )
    assert np.mean(recalls) > 0.9


@pytest.mark.usefixtures("data_directory")  # the gain is small, and another encoding can halve it
def test_delayed_correction_with_age_raises_next_iou(sequences_by_name):
    def compute_mean_iou(clip, age):
        """Of the frames that follow a correction."""
        tracker = Tracker()
        results = [tracker.init(clip.frames[0], clip.ground_truth[0])]
        for index, frame in enumerate(clip.frames[1:], 1):
            results.append(tracker.update(frame))
            if age is not None and index % 15 == 6:
                tracker.correct(clip.frames[index - 6], clip.ground_truth[index - 6], age=age)
        return robustness.compute_result_ious(results, clip.ground_truth)[7::15].mean()

    clips = [
        flipped
        for name in ("parkour", "Bolt", "dog", "Tiger2", "Tiger1", "Boy", "DragonBaby", "Girl")
        for flipped in create_flipped_clips(load_reduced_clip(sequences_by_name[name], 100))
    ]
    uncorrected, without_age, with_age = (
        np.mean([compute_mean_iou(clip, age) for clip in clips]) for age in (None, 0, 6)
    )
    assert with_age > max(uncorrected, without_age) + 0.02
