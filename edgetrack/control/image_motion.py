"""Measures the background's motion between frames, by sparse optical flow."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edgetrack.sources.frame import Frame
from edgetrack.tracking.pixel_formats import Pixels, get_planes
from edgetrack.tracking.result import Box
from edgetrack.utils.opencv import cv2

# Lengths are in pixels of the downscaled image.
_WORKING_SIZE = 160  # The longer dimension.
# The distance keeps a burnt-in clock or caption to a minority of the corners.
_MAX_CORNERS, _MIN_CORNER_QUALITY, _MIN_CORNER_DISTANCE = 48, 0.002, 12
_WINDOW_SIZE, _PYRAMID_LEVELS = (11, 11), 3
_MAX_RESIDUAL = 0.7
_MIN_INLIERS = 6
_MIN_EIGENVALUE = 2e-5
# Sensor noise gives corners too, but its patches differ between frames as much as within one.
_MAX_ERROR_TO_CONTRAST = 0.5
_MAX_LOG_SCALE = 0.25
_HISTORY_FRAMES = 600


class ImageMotion(NamedTuple):
    """Maps a point p to `scale * p + shift`.

    A point is x + iy from the frame's centre, in frame widths. The argument of `scale` is a roll.
    """

    shift: complex = 0j
    scale: complex = 1 + 0j

    def convert_to_affine(self, size: tuple[int, int]) -> list[float]:
        """Return the six values of the 2x3 matrix for pixels, in frames of `size`."""
        centre, (a, b) = complex(*size) / 2, (self.scale.real, self.scale.imag)
        shift = self.shift * size[0] + centre - self.scale * centre
        return [a, -b, shift.real, b, a, shift.imag]


class MotionHistory:
    """The motion into each recent frame, for commands that replay them."""

    def __init__(self) -> None:
        self._steps: deque[tuple[int, ImageMotion]] = deque(maxlen=_HISTORY_FRAMES)

    def add_motion(self, frame_index: int, motion: ImageMotion) -> None:
        """Record the `motion` from the previous frame to the frame `frame_index`."""
        self._steps.append((frame_index, motion))

    def get_motion(self, first_index: int, last_index: int) -> ImageMotion:
        """Return the motion from the frame `first_index` to the later frame `last_index`."""
        shift, scale = ImageMotion()
        for index, step in reversed(self._steps):
            if index <= first_index:
                break
            if index <= last_index:
                shift, scale = scale * step.shift + shift, scale * step.scale
        return ImageMotion(shift, scale)


def _downscale_frame(frame: Frame) -> Pixels:
    plane = get_planes(frame.pixels, frame.pixel_format)[0]
    width, height = (max(round(n * _WORKING_SIZE / max(frame.size)), 1) for n in frame.size)
    # Sampling first bounds the cost. The average of 2x2 samples then limits aliasing.
    image = cv2.resize(cv2.resize(plane, (2 * width, 2 * height)), (width, height))
    if image.ndim == 3:
        image = cv2.extractChannel(image, 1)
    if image.dtype != np.uint8:
        image = cv2.normalize(image, image, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return np.asarray(image)


def _compute_contrasts(image: Pixels, points: NDArray[Any]) -> NDArray[Any]:
    """Return the standard deviation of the window round each of `points`, of shape (N, 1, 2)."""
    columns, rows = points.reshape(-1, 2).astype(int).T
    means = cv2.boxFilter(image, cv2.CV_32F, _WINDOW_SIZE)[rows, columns]
    mean_squares = cv2.sqrBoxFilter(image, cv2.CV_32F, _WINDOW_SIZE)[rows, columns]
    return np.asarray(np.sqrt(np.maximum(mean_squares - means**2, 0)))


class ImageMotionEstimator:
    """Fits a similarity transform to the flow at corners."""

    def __init__(self) -> None:
        self._previous_image: Pixels | None = None

    def estimate_motion(self, frame: Frame, target_box: Box | None) -> ImageMotion | None:
        """Return the motion since the previous frame, or None if there is too little texture.

        `target_box` is the region of the previous frame to ignore, in pixels.
        """
        previous, image = self._previous_image, _downscale_frame(frame)
        self._previous_image = image
        if previous is None or previous.shape != image.shape:
            return None
        size, mask = image.shape[::-1], np.full_like(image, 255)
        if target_box is not None:
            x, y, w, h = (round(value * size[0] / frame.size[0]) for value in target_box)
            cv2.rectangle(mask, (x - 1, y - 1, w + 2, h + 2), 0, cv2.FILLED)
        starts = cv2.goodFeaturesToTrack(
            previous, _MAX_CORNERS, _MIN_CORNER_QUALITY, _MIN_CORNER_DISTANCE, mask=mask
        )
        if starts is None:
            return None
        ends, status, errors = cv2.calcOpticalFlowPyrLK(
            previous,
            image,
            starts,
            starts.copy(),
            winSize=_WINDOW_SIZE,
            maxLevel=_PYRAMID_LEVELS,
            minEigThreshold=_MIN_EIGENVALUE,
        )
        max_errors = _MAX_ERROR_TO_CONTRAST * _compute_contrasts(previous, starts)
        is_found = (status.ravel() == 1) & (errors.ravel() < max_errors)
        if np.count_nonzero(is_found) < _MIN_INLIERS:
            return None
        centre = np.subtract(size, 1, dtype=np.float32) / 2
        matrix, inliers = cv2.estimateAffinePartial2D(
            starts[is_found] - centre,
            ends[is_found] - centre,
            ransacReprojThreshold=_MAX_RESIDUAL,
            maxIters=100,
        )
        if matrix is None or np.count_nonzero(inliers) < _MIN_INLIERS:
            return None
        scale = complex(*matrix[:, 0])
        if not math.exp(-_MAX_LOG_SCALE) < abs(scale) < math.exp(_MAX_LOG_SCALE):
            return None
        return ImageMotion(complex(*matrix[:, 2]) / size[0], scale)
