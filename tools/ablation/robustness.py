"""Runs the tracker through perturbed clips, and the point prompt on real frames."""

import itertools
from collections.abc import Callable, Iterator
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from edgetrack import Box, Result, State, Tracker
from edgetrack.detection.point_prompt import estimate_box_from_point
from edgetrack.evaluation.sequence import Sequence
from edgetrack.evaluation.sot_metrics import Floats, compute_ious
from edgetrack.tracking.boxes import compute_iou
from tools.ablation import perturbations
from tools.ablation.perturbations import Clip

ON_TARGET_IOU = 0.3
CLIP_LENGTH = 90  # frames
SMALL_TARGET_SIZE = 24  # pixels
PERTURBATIONS: dict[str, Callable[[Clip], Clip]] = {
    "none": lambda clip: clip,
    "two stops darker": partial(perturbations.change_exposure, stops=-2),
    "two stops brighter": partial(perturbations.change_exposure, stops=2),
    "a switch to grey": perturbations.convert_to_grey,
    "a slow roll of 180 degrees": perturbations.add_camera_roll,
    "a sudden zoom in by 2": partial(perturbations.add_sudden_zoom, scale=2),
    "a sudden zoom out by 2": partial(perturbations.add_sudden_zoom, scale=0.5),
    "a post moves slowly across": perturbations.add_moving_occluder,
    "an occluder of its colours for 20 frames": perturbations.add_same_colour_occluder,
}


def create_flipped_clips(clip: Clip) -> Iterator[Clip]:
    """The clip, and its reflections in x, in y and in both."""
    yield clip
    size = np.array(clip.frames[0].shape[1::-1])
    for flip_code, axes in (1, [0]), (0, [1]), (-1, [0, 1]):
        boxes = clip.ground_truth.copy()
        boxes[:, axes] = (size - boxes[:, :2] - boxes[:, 2:])[:, axes]
        yield Clip([np.asarray(cv2.flip(frame, flip_code)) for frame in clip.frames], boxes)


def track_clip(clip: Clip, tracker: Tracker) -> list[Result]:
    first_result = tracker.init(clip.frames[0], clip.ground_truth[0])
    return [first_result, *map(tracker.update, clip.frames[1:])]


def compute_result_ious(results: list[Result], ground_truth: Floats) -> Floats:
    """0 where the target is absent."""
    return np.nan_to_num(compute_ious(np.array([result.box for result in results]), ground_truth))


def compute_tracking_mask(results: list[Result]) -> NDArray[np.bool_]:
    return np.array([result.state is State.TRACKING for result in results])


def compute_on_target_mask(results: list[Result], ground_truth: Floats) -> NDArray[np.bool_]:
    is_on_target = compute_result_ious(results, ground_truth) > ON_TARGET_IOU
    return np.asarray(compute_tracking_mask(results) & is_on_target)


def is_tracked_to_end(clip: Clip) -> bool:
    """Whether the tracker is on the target in most of the last frames."""
    results = track_clip(clip, Tracker())
    return bool(compute_on_target_mask(results, clip.ground_truth)[-9:].mean() > 0.5)


def evaluate_point_prompts(sequence: Sequence, count: int = 6) -> Iterator[tuple[float, bool]]:
    """For points up to 15% of the box off centre: the IoU, and whether the target is small."""
    rng = np.random.default_rng(0)
    pairs = zip(sequence.read_frames(), sequence.ground_truth, strict=True)
    for frame, box in itertools.islice(pairs, 0, None, -(-len(sequence.ground_truth) // count)):
        x, y = box[:2] + box[2:] * (0.5 + rng.uniform(-0.15, 0.15, 2))
        if 0 <= x <= frame.shape[1] and 0 <= y <= frame.shape[0]:
            iou = compute_iou(estimate_box_from_point((frame,), (x, y)), Box(*box))
            yield iou, box[2] * box[3] < SMALL_TARGET_SIZE**2
