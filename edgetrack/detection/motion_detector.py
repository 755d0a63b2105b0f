"""A motion detector for a fixed camera, by background subtraction.

A downscaled grey image is compared with a running-average background. A foreground blob is
reported once it has moved far enough, nearly straight and as a whole, while the camera is static.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edgetrack.camera.pose import CameraPose
from edgetrack.tracking.boxes import compute_iou, get_centre
from edgetrack.tracking.pixel_formats import Pixels
from edgetrack.tracking.result import Box
from edgetrack.utils.opencv import cv2

GreyImage = NDArray[Any]

# Lengths are in pixels of the downscaled image, and times in seconds.
_WORKING_SIZE = 320  # the longer dimension
_STEP_INTERVAL, _MAX_STEP_INTERVAL = 0.09, 2.5
# In log intensity, an illumination change adds the same offset to every pixel.
_LOG_TABLE = np.log(np.arange(256, dtype=np.float32) + 24)
_THERMAL_LEVELS = 200  # 16-bit levels per unit of contrast; their drift is already additive
_MIN_CONTRAST, _NOISE_MULTIPLIER = 0.09, 6.0
_BACKGROUND_TIME_CONSTANT, _ACTIVITY_TIME_CONSTANT = 0.7, 3.0
_MIN_STABLE_STEPS, _MAX_STABLE_STEPS = 2, 60  # without change, for a pixel to become background
_DYNAMIC_ACTIVITY = 1.1  # recent transitions to foreground per pixel, on a dynamic background
_MAX_FOREGROUND_FRACTION = 0.3
_MIN_AREA, _MAX_BLOB_COUNT = 12, 32
_MIN_TRIMMED_FRACTION = 0.3  # of a blob's area; less means that the object has paused
_MIN_DURATION, _MAX_DURATION = 0.45, 4.0  # of the motion
_MIN_DISPLACEMENT, _MIN_STRAIGHTNESS = 10.0, 0.65
_RELATIVE_DISPLACEMENT, _DYNAMIC_RELATIVE_DISPLACEMENT = 0.65, 2.0  # in blob sizes
_MIN_GRADIENT = 0.008
_SHADOW_GRADIENT_FRACTION = 0.55  # of the background's gradients, which a shadow preserves
_MIN_CONTOUR_GRADIENT_RATIO = 1.1  # of the image to the background
_MAX_CAMERA_SHIFT = 2.0  # by the known attitude
_MIN_SHIFT_CORRELATION = 0.15  # that indicates an unknown camera motion
_KERNEL = np.ones((5, 5), np.uint8)


@dataclass
class _BlobObservation:
    box: Box
    time: float
    image: GreyImage
    blobs: list[Box]


class MotionDetector:
    """Keeps the background model, and one tracklet for each foreground blob."""

    def __init__(self) -> None:
        self._background: GreyImage | None = None
        self._tracklets: list[list[_BlobObservation]] = []
        self._last_step_time = -math.inf

    def detect(self, plane: Pixels, time: float, pose: CameraPose | None = None) -> list[Box]:
        """Returns the boxes, in pixels, of the objects whose motion has just been confirmed.

        `plane` is a frame's luma (h, w) or colours (h, w, 3), `time` its timestamp in seconds and
        `pose` the camera's, if known. About ten frames a second are processed.
        """
        if 0 <= (elapsed := time - self._last_step_time) < _STEP_INTERVAL:
            return []
        self._last_step_time = time
        image = _preprocess_plane(plane)
        scale = plane.shape[1] / image.shape[1]
        if (
            self._background is None
            or self._background.shape != image.shape
            or not 0 < elapsed < _MAX_STEP_INTERVAL
            or self._has_camera_rotated(pose, scale)
        ):
            return self._reset_background(image, pose)
        foreground = self._subtract_background(image, self._background, elapsed)
        if cv2.countNonZero(foreground) > _MAX_FOREGROUND_FRACTION * foreground.size:
            return self._reset_background(image, pose)
        self._extend_tracklets(_find_blobs(foreground, self._stable_steps), time, image)
        boxes: list[Box] = []
        for tracklet in self._tracklets:
            start = _find_motion_start(tracklet, _RELATIVE_DISPLACEMENT)
            if start is not None and self._is_dynamic_background(start, tracklet[-1], foreground):
                start = _find_motion_start(tracklet, _DYNAMIC_RELATIVE_DISPLACEMENT)
            if start is not None and _is_solid_object(tracklet[-1], self._background, foreground):
                if not boxes and _has_global_motion(start, tracklet[-1]):
                    return self._reset_background(image, pose)
                boxes.append(Box(*(scale * value for value in tracklet[-1].box)))
                del tracklet[:-1]
        return boxes

    def _reset_background(self, image: GreyImage, pose: CameraPose | None) -> list[Box]:
        self._background, self._pose, self._tracklets = image.copy(), pose, []
        self._activity: GreyImage = np.zeros_like(image)
        self._foreground, self._stable_steps, self._background_steps = np.zeros(
            (3, *image.shape), np.uint8
        )
        self._background_steps += _MIN_STABLE_STEPS
        self._previous = image
        return []

    def _has_camera_rotated(self, pose: CameraPose | None, scale: float) -> bool:
        if pose is None or self._pose is None:
            return False
        corner = pose.camera_model.size[0] / 4, pose.camera_model.size[1] / 4
        if (motion := pose.compute_motion_since(self._pose, near=corner)) is None:
            return False
        return math.dist(np.dot(motion, (*corner, 1)), corner) > _MAX_CAMERA_SHIFT * scale

    def _subtract_background(
        self, image: GreyImage, background: GreyImage, elapsed: float
    ) -> GreyImage:
        """Returns the foreground mask, of 0 and 1, and updates `background`."""
        sample = np.sort((image[::7, ::7] - background[::7, ::7]).ravel())
        low, illumination, high = sample[[len(sample) // 4, len(sample) // 2, 3 * len(sample) // 4]]
        background += illumination
        threshold = max(_MIN_CONTRAST, _NOISE_MULTIPLIER * float(high - low) / 2)
        is_different = (cv2.absdiff(image, background) > threshold).view(np.uint8)
        foreground: GreyImage = cv2.morphologyEx(is_different, cv2.MORPH_CLOSE, _KERNEL)
        cv2.accumulateWeighted(
            image, background, -math.expm1(-elapsed / _BACKGROUND_TIME_CONSTANT), 1 - foreground
        )
        self._absorb_static_foreground(image, background, foreground, threshold)
        self._activity *= math.exp(-elapsed / _ACTIVITY_TIME_CONSTANT)
        cv2.accumulate(cv2.subtract(foreground, self._foreground), self._activity)
        self._foreground = foreground
        return foreground

    def _absorb_static_foreground(
        self, image: GreyImage, background: GreyImage, foreground: GreyImage, threshold: float
    ) -> None:
        """Makes a pixel background once it has been stable for longer than the background was.

        This removes the ghost of an object that was present in the first image.
        """
        self._stable_steps += self._stable_steps <= _MAX_STABLE_STEPS
        self._stable_steps *= cv2.absdiff(image, self._previous) < threshold / 2
        self._previous = image
        self._background_steps += (self._background_steps < _MAX_STABLE_STEPS) > foreground
        is_static = (self._stable_steps > self._background_steps) & foreground
        if is_static.any():
            cv2.copyTo(image, is_static, background)
            cv2.copyTo(self._stable_steps - 1, is_static, self._background_steps)

    def _extend_tracklets(self, blobs: list[Box], time: float, image: GreyImage) -> None:
        previous, self._tracklets = self._tracklets, []
        for box in blobs:
            affinities = [_compute_affinity(tracklet[-1].box, box) for tracklet in previous]
            tracklet = (
                previous.pop(affinities.index(max(affinities)))
                if affinities and max(affinities) > 0
                else []
            )
            recent = [
                observation for observation in tracklet if time - observation.time < _MAX_DURATION
            ]
            self._tracklets.append([*recent, _BlobObservation(box, time, image, blobs)])

    def _is_dynamic_background(
        self, start: _BlobObservation, current: _BlobObservation, foreground: GreyImage
    ) -> bool:
        """Foliage revisits the same pixels. So does traffic, but its displacement is larger."""
        entered = foreground > 0
        entered[_get_slices(start.box)] = False
        activity = self._activity[_get_slices(current.box)][entered[_get_slices(current.box)]]
        return bool(activity.sum() >= _DYNAMIC_ACTIVITY * len(activity))


def _is_solid_object(
    observation: _BlobObservation, background: GreyImage, foreground: GreyImage
) -> bool:
    """Rejects a ghost, whose contour is in `background`, and a shadow, which keeps its texture."""
    region = _get_slices(_pad_box(observation.box, 2))
    current, reference = (
        np.array(np.gradient(source[region])) for source in (observation.image, background)
    )
    inside = foreground[region] > 0
    contour = inside > cv2.erode(foreground[region], _KERNEL)
    if (
        np.abs(current[:, contour]).sum()
        <= _MIN_CONTOUR_GRADIENT_RATIO * np.abs(reference[:, contour]).sum()
    ):
        return False
    current, reference = current[:, inside], reference[:, inside]
    textured = np.abs(reference) > _MIN_GRADIENT
    is_preserved = np.abs(current - reference)[textured] < 0.7 * np.abs(reference[textured])
    return bool(textured.mean() < 0.1 or is_preserved.mean() < _SHADOW_GRADIENT_FRACTION)


def _pad_box(box: Box, margin: int) -> Box:
    return Box(
        max(box.x - margin, 0), max(box.y - margin, 0), box.w + 2 * margin, box.h + 2 * margin
    )


def _preprocess_plane(plane: Pixels) -> GreyImage:
    height, width = plane.shape[:2]
    scale = min(_WORKING_SIZE / max(width, height), 1)
    if not plane.flags.c_contiguous:  # OpenCV would copy all of it.
        step = max(int(0.5 / scale), 1)
        plane = np.ascontiguousarray(plane[::step, ::step])
    small = cv2.resize(plane, (max(round(width * scale), 1), max(round(height * scale), 1)))
    grey = small if small.ndim == 2 else cv2.cvtColor(small, cv2.COLOR_BGR2GRAY)
    smooth = cv2.GaussianBlur(grey, (3, 3), 0)
    if smooth.itemsize > 1:
        return smooth.astype(np.float32) / _THERMAL_LEVELS
    return np.asarray(cv2.LUT(smooth, _LOG_TABLE))


def _find_blobs(foreground: GreyImage, stable_steps: GreyImage) -> list[Box]:
    """Returns the largest blobs, trimmed to the pixels that changed in the last step.

    Trimming separates an object from its own ghost, which is foreground too but is static.
    """
    contours, _ = cv2.findContours(foreground, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    boxes = (Box(*cv2.boundingRect(contour)) for contour in contours)
    blobs = []
    for box in sorted(filter(_is_large_enough, boxes), key=lambda box: -box.w * box.h)[
        :_MAX_BLOB_COUNT
    ]:
        region = _get_slices(box)
        x, y, w, h = cv2.boundingRect(foreground[region] & (stable_steps[region] == 0))
        trimmed = Box(box.x + x, box.y + y, w, h)
        blobs.append(trimmed if w * h >= _MIN_TRIMMED_FRACTION * box.w * box.h else box)
    return blobs


def _is_large_enough(box: Box) -> bool:
    return box.w * box.h >= _MIN_AREA and min(box.w, box.h) > 2


def _get_slices(box: Box) -> tuple[slice, slice]:
    return slice(box.y, box.y + box.h), slice(box.x, box.x + box.w)


def _compute_affinity(previous: Box, box: Box) -> float:
    """Positive if the two blobs are close and similar enough in size to be one object."""
    if abs(previous.x - box.x) > 3 * max(box.w, box.h):
        return 0
    size_iou = compute_iou(previous._replace(x=box.x, y=box.y), box)
    return (
        size_iou - 0.4 - 0.2 * math.dist(get_centre(previous), get_centre(box)) / max(box.w, box.h)
    )


def _find_motion_start(
    tracklet: list[_BlobObservation], relative_displacement: float
) -> _BlobObservation | None:
    """Returns the latest observation since which both edges have moved far and nearly straight."""
    current, path, max_step = tracklet[-1], 0.0, 0.0
    for observation, following in zip(tracklet[-2::-1], tracklet[::-1], strict=False):
        step = math.dist(get_centre(observation.box), get_centre(following.box))
        path, max_step = path + step, max(max_step, step)
        # A single long step is a jump to another blob.
        if current.time - observation.time < _MIN_DURATION or path < max(
            _MIN_DISPLACEMENT, 3 * max_step
        ):
            continue
        if (
            math.dist(get_centre(observation.box), get_centre(current.box))
            < _MIN_STRAIGHTNESS * path
        ):
            continue
        for axis in (0, 1):
            start_shift = current.box[axis] - observation.box[axis]
            end_shift = start_shift + current.box[axis + 2] - observation.box[axis + 2]
            min_shift = max(
                _MIN_DISPLACEMENT,
                relative_displacement * max(current.box[axis + 2], observation.box[axis + 2]),
            )
            if (
                min(start_shift, end_shift) >= min_shift
                or max(start_shift, end_shift) <= -min_shift
            ):
                return observation
    return None


def _has_global_motion(start: _BlobObservation, current: _BlobObservation) -> bool:
    """Whether the image outside the blobs has shifted, as it does when the camera rotates."""
    high_passes = []
    for observation in (start, current):
        high_pass = observation.image - cv2.blur(observation.image, (9, 9))
        for box in (*start.blobs, *current.blobs):
            high_pass[_get_slices(_pad_box(box, 4))] = 0
        high_passes.append(high_pass)
    if (
        len(current.blobs) > 8
        and np.count_nonzero(high_passes[0]) < _MAX_FOREGROUND_FRACTION * high_passes[0].size
    ):
        return True  # Too little is left to tell margin.
    first, last = map(cv2.dft, high_passes)
    correlation = cv2.idft(cv2.mulSpectrums(first, last, 0, conjB=True), flags=cv2.DFT_SCALE)
    zero_shift_peak = correlation[np.ix_([-1, 0, 1], [-1, 0, 1])].max()
    return bool(
        correlation.max()
        > max(zero_shift_peak, _MIN_SHIFT_CORRELATION * math.prod(map(cv2.norm, high_passes)))
    )
