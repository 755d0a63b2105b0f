"""Synthetic perturbations of real video. Each function takes a clip and returns another."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from edgetrack.evaluation.groundtruth import Boxes
from edgetrack.evaluation.sequence import Sequence
from edgetrack.tracking.pixel_formats import Pixels

_INPAINTING_SIZE = 40  # pixels a side; inpainting is slow, and its result is smooth


class Clip(NamedTuple):
    frames: list[Pixels]  # BGR
    ground_truth: Boxes


def load_clip(sequence: Sequence, frame_count: int, start: int = 0) -> Clip:
    frames = itertools.islice(sequence.read_frames(), start, start + frame_count)
    return Clip(list(frames), sequence.ground_truth[start : start + frame_count])


def inpaint_target(frame: Pixels, box: Boxes) -> Pixels:
    """A copy of an image of any channel count, with `box` and a margin inpainted."""
    x, y, w, h = box
    margin = 0.2 * (w * h) ** 0.5 + 2
    left, top = max(int(x - margin), 0), max(int(y - margin), 0)
    hole = np.s_[top : max(int(y + h + margin), 0), left : max(int(x + w + margin), 0)]
    context = tuple(slice(max(axis.start - 6, 0), axis.stop + 6) for axis in hole)
    mask, result = np.zeros(frame.shape[:2], np.uint8), frame.copy()
    mask[hole] = 1
    if not mask[context].any():
        return result
    height, width = mask[context].shape
    size = [min(length, _INPAINTING_SIZE) for length in (width, height)]
    patch, patch_mask = (
        cv2.resize(image[context], size, interpolation=cv2.INTER_NEAREST) for image in (frame, mask)
    )
    filled = cv2.inpaint(patch, cv2.dilate(patch_mask, np.ones((2, 2))), 2, cv2.INPAINT_TELEA)
    cv2.copyTo(cv2.resize(filled, (width, height)), mask[context], result[context])
    return result


def add_moving_occluder(clip: Clip, start: int = 10, frame_count: int = 60) -> Clip:
    """A post, 1.5 times as wide as the target, moves slowly across it."""
    frames, ground_truth = list(clip.frames), clip.ground_truth.copy()
    height, width = frames[0].shape[:2]
    background = np.rot90(inpaint_target(frames[0], ground_truth[0]))
    texture = cv2.resize(background[:, : width // 4].copy(), (64, height))
    for index in range(start, min(start + frame_count, len(frames))):
        x, _, w, _ = clip.ground_truth[index]
        if np.isfinite(x):
            left = x + w * (-1.6 + 2.7 * (index - start) / frame_count)
            matrix = np.array([[1.5 * w / 64, 0, left], [0, 1, 0]])
            frames[index] = frames[index].copy()
            cv2.warpAffine(
                texture, matrix, (width, height), frames[index], borderMode=cv2.BORDER_TRANSPARENT
            )
            if min(x + w, left + 1.5 * w) - max(x, left) > 0.8 * w:
                ground_truth[index] = np.nan
    return Clip(frames, ground_truth)


def add_same_colour_occluder(
    clip: Clip, start: int = 20, frame_count: int = 20, seed: int = 0
) -> Clip:
    """For a while, a noise pattern in the target's own colours covers it."""
    frames, ground_truth = list(clip.frames), clip.ground_truth.copy()
    noise = np.random.default_rng(seed).random((7, 7), np.float32)
    for index in range(start, start + frame_count):
        x, y, w, h = clip.ground_truth[index]
        frames[index], ground_truth[index] = frames[index].copy(), np.nan
        occluder = frames[index][
            max(int(y - h / 5), 0) : int(y + 1.2 * h), max(int(x - w / 5), 0) : int(x + 1.2 * w)
        ]
        target = clip.frames[index][
            max(int(y), 0) : int(y + h) + 1, max(int(x), 0) : int(x + w) + 1
        ]
        palette = target.reshape(-1, 3)[target.sum(axis=2).argsort(axis=None)]
        ranks = cv2.resize(noise, occluder.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        occluder[:] = cv2.blur(palette[(ranks.clip(0, 0.999) * len(palette)).astype(int)], (2, 2))
    return Clip(frames, ground_truth)


def add_overlay(clip: Clip, overlay: Pixels) -> Clip:
    """Burns a BGRA image into every frame, centred where the target starts."""
    x, y, w, h = clip.ground_truth[0]
    matrix = np.column_stack([np.eye(2), (x, y) + ((w, h) - np.array(overlay.shape[1::-1])) / 2])
    layer = cv2.warpAffine(overlay, matrix, clip.frames[0].shape[1::-1])
    colours, mask = layer[..., :3].copy(), (layer[..., 3] > 127).view(np.uint8)
    return _map_frames(clip, lambda frame: cv2.copyTo(colours, mask, frame.copy()), 0)


def _map_frames(clip: Clip, function: Callable[[Pixels], cv2.typing.MatLike], start: int) -> Clip:
    changed = [np.asarray(function(frame), np.uint8) for frame in clip.frames[start:]]
    return Clip(clip.frames[:start] + changed, clip.ground_truth)


def change_exposure(clip: Clip, stops: float, start: int = 20) -> Clip:
    gain = 2 ** (stops / 2.2)  # video levels are gamma-encoded
    return _map_frames(clip, lambda frame: cv2.convertScaleAbs(frame, alpha=gain), start)


def convert_to_grey(clip: Clip, start: int = 20) -> Clip:
    return _map_frames(clip, lambda frame: cv2.transform(frame, np.full((3, 3), 1 / 3)), start)


def warp_clip(clip: Clip, matrices: list[cv2.typing.MatLike]) -> Clip:
    """Applies a 2x3 matrix to each frame and box."""
    size = clip.frames[0].shape[1::-1]
    frames: list[Pixels] = []
    boxes = []
    for frame, (x, y, w, h), matrix in zip(clip.frames, clip.ground_truth, matrices, strict=True):
        frames.append(
            np.asarray(cv2.warpAffine(frame, matrix, size, None, 1, cv2.BORDER_REPLICATE))
        )
        bounds = np.hypot(*(matrix[:, :2] * (w, h)).T)  # of the ellipse in the box
        boxes.append([*(matrix @ (x + w / 2, y + h / 2, 1) - bounds / 2), *bounds])
    return Clip(frames, np.array(boxes))


def _get_similarity(box: Boxes, degrees: float, scale: float) -> cv2.typing.MatLike:
    x, y, w, h = box
    return cv2.getRotationMatrix2D((x + w / 2, y + h / 2), degrees, scale)


def add_sudden_zoom(clip: Clip, scale: float, start: int = 20) -> Clip:
    scales = [1 if index < start else scale for index in range(len(clip.frames))]
    return warp_clip(clip, [_get_similarity(clip.ground_truth[start], 0, s) for s in scales])


def add_camera_shake(clip: Clip, widths: float) -> Clip:
    """Horizontal, by `widths` of the target a frame."""
    offsets = (
        (2 - abs((np.arange(len(clip.frames)) + 2) % 8 - 4)) * widths * clip.ground_truth[0, 2]
    )
    return warp_clip(clip, [np.array([[1, 0, x], [0, 1, 0]]) for x in offsets])


def add_camera_roll(clip: Clip) -> Clip:
    """Through 180 degrees, over the whole clip."""
    angles = np.linspace(0, 180, len(clip.frames))
    return warp_clip(
        clip, list(map(_get_similarity, clip.ground_truth, angles, itertools.repeat(1)))
    )
