"""The in-memory training set: target crops, background images and segmented objects."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

Image = NDArray[np.uint8]

MAX_TARGET_SIZE = 64  # pixels, as the square root of the area; larger targets are downscaled
MAX_CROP_COUNT = 300  # for each track
CONTEXT_RADIUS = 3.6  # target sizes
_BACKGROUND_WIDTH = 640


class TargetCrop(NamedTuple):
    """An image, and the centre and size of a target in it, in pixels."""

    image: Image
    x: float
    y: float
    w: float
    h: float


@dataclass
class Track:
    """One object: its crops in time order, or a single crop from a still image."""

    crops: list[TargetCrop]
    source: str  # tracks of different sources are never the same object
    label: str  # tracks of one label are hard negatives for each other
    sampling_weight: float = 1
    box_weight: float = 1  # of the box loss; lower for loose labels


@dataclass
class TrainingDataset:
    tracks: list[Track] = field(default_factory=list)
    backgrounds: list[Image] = field(default_factory=list)
    segmented_objects: dict[str, list[Image]] = field(default_factory=dict)  # BGRA, by class


def read_frames(video_path: Path) -> Iterator[Image]:
    """The BGR frames of a video file."""
    capture = cv2.VideoCapture(str(video_path), cv2.CAP_FFMPEG, (cv2.CAP_PROP_N_THREADS, 1))
    while (result := capture.read())[0]:
        yield np.asarray(result[1])


def scale_image(image: Image, scale: float) -> Image:
    """A copy, downscaled with an area filter."""
    return np.asarray(cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))


def crop_target(frame: Image, box: Iterable[float]) -> TargetCrop:
    """The context round `box` (x, y, w, h), with the target at most `MAX_TARGET_SIZE`."""
    x, y, w, h = map(float, box)
    x, y, size, skew = x + w / 2, y + h / 2, (w * h) ** 0.5, (w / h) ** 0.25
    radius_x, radius_y = CONTEXT_RADIUS * size * skew, CONTEXT_RADIUS * size / skew
    left, top = max(int(x - radius_x), 0), max(int(y - radius_y), 0)
    scale = min(MAX_TARGET_SIZE / size, 1)
    image = scale_image(frame[top : int(y + radius_y) + 1, left : int(x + radius_x) + 1], scale)
    return TargetCrop(image, (x - left) * scale, (y - top) * scale, w * scale, h * scale)


def crop_video(
    frames: Iterable[Image], boxes: NDArray[np.float64], background_count: int
) -> tuple[list[list[TargetCrop]], list[Image]]:
    """The crops of each track, and `background_count` whole frames.

    `boxes` has the shape (frames, tracks, 4): x, y, w, h, or NaN where the target is absent.
    """
    stride, background_stride = (-(-len(boxes) // n) for n in (MAX_CROP_COUNT, background_count))
    tracks: list[list[TargetCrop]] = [[] for _ in boxes[0]]
    backgrounds = []
    for index, (frame, frame_boxes) in enumerate(zip(frames, boxes, strict=True)):
        for crops, box in zip(tracks, frame_boxes, strict=True):
            x, y = box[:2] + box[2:] / 2
            is_inside = 0 <= x < frame.shape[1] and 0 <= y < frame.shape[0]
            if index % stride == 0 and is_inside and min(box[2:]) >= 2:
                crops.append(crop_target(frame, box))
        if index % background_stride == 0:
            backgrounds.append(scale_image(frame, min(_BACKGROUND_WIDTH / frame.shape[1], 1)))
    return [crops for crops in tracks if crops], backgrounds


def compute_video_weight(crop_count: int) -> float:
    """A track's sampling weight, which grows sublinearly with its length."""
    return float((crop_count / 100) ** 0.4)
