"""Box validation and geometry. Boxes are (x, y, w, h) in pixels."""

import math
from collections.abc import Iterable, Sequence
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from edgetrack.tracking.result import Box

FloatArray: TypeAlias = NDArray[np.float64]

# In a frame smaller than this, a box within the first pixel may be intentional.
_MIN_FRAME_SIZE_FOR_NORMALISATION_CHECK = 80


class UnusableBoxError(ValueError):
    """A well-formed box that is not finite, is empty, or does not fit the frame."""


def reject_normalised_box(values: Sequence[float]) -> None:
    """Raises ValueError if `values`, a box or a point, look like fractions of the frame size."""
    is_integer_point = len(values) == 2 and all(value % 1 == 0 for value in values)
    if not is_integer_point and all(-0.5 < value < 1.5 for value in values):
        raise ValueError(
            f"{_format_values(values)} looks normalised to 0..1, "
            "but pixels are expected: multiply by the frame's width and height"
        )


def validate_box(box: Iterable[float], width: int, height: int) -> Box:
    """Returns `box` as floats, or raises TypeError or ValueError if it is invalid.

    `width` and `height` are the frame's, in pixels.
    """
    try:
        values = list(box)
        is_finite = sum(map(math.isfinite, values)) == len(values)
    except (TypeError, OverflowError):
        raise TypeError(f"a box must be four numbers (x, y, w, h), not {box!r}") from None
    if len(values) != 4 or isinstance(box, bytes):
        raise ValueError(f"a box must be four numbers (x, y, w, h), not {box!r}")
    x, y, w, h = validated = Box(*map(float, values))
    if not is_finite:
        cause = "is not finite: it contains NaN or infinity"
    elif w <= 0 or h <= 0:
        cause = "is empty: its width and height must be above 0"
    elif x >= width or y >= height or x + w <= 0 or y + h <= 0:
        cause = f"is entirely outside the {width}x{height} frame"
    elif w > 2 * width or h > 2 * height:
        cause = f"is more than twice the size of the {width}x{height} frame"
    else:
        if max(width, height) >= _MIN_FRAME_SIZE_FOR_NORMALISATION_CHECK:
            reject_normalised_box(validated)
        return validated
    raise UnusableBoxError(f"the box {_format_values(validated)} {cause}")


def get_centre(box: Box) -> tuple[float, float]:
    """Returns the (x, y) of the centre of `box`."""
    return box.x + box.w / 2, box.y + box.h / 2


def interpolate_boxes(start: Box, end: Box, fraction: float) -> Box:
    """Returns the box at `fraction`, from 0 to 1, of the way from `start` to `end`."""
    return Box(*(a + fraction * (b - a) for a, b in zip(start, end, strict=True)))


def compute_iou(a: Box, b: Box) -> float:
    """Returns the intersection over union of two boxes."""
    (ax, ay, aw, ah), (bx, by, bw, bh) = a, b
    if ax >= bx + bw or bx >= ax + aw or ay >= by + bh or by >= ay + ah:
        return 0.0
    width = min(ax + aw, bx + bw) - max(ax, bx)
    intersection = width * (min(ay + ah, by + bh) - max(ay, by))
    return intersection / (aw * ah + bw * bh - intersection)


def stack_boxes(boxes: Iterable[Box]) -> FloatArray:
    """Returns `boxes` as an array of shape (n, 4)."""
    return np.array([value for box in boxes for value in box], float).reshape(-1, 4)


def compute_iou_matrix(a: FloatArray, b: FloatArray) -> FloatArray:
    """Returns the (m, n) intersections over union of the boxes `a` (m, 4) and `b` (n, 4)."""
    intersection = _compute_intersections(a, b)
    union = a[:, 2:3] * a[:, 3:] + b[:, 2] * b[:, 3] - intersection
    return np.asarray(intersection / np.maximum(union, 1e-12))


def estimate_visibilities(boxes: FloatArray) -> FloatArray:
    """Returns the unoccluded fraction of each of `boxes` (n, 4). A lower box is in front."""
    if len(boxes) < 2:
        return np.ones(len(boxes))
    bottoms = boxes[:, 1] + boxes[:, 3]
    occluded = _compute_intersections(boxes, boxes) * (bottoms > bottoms[:, None])
    areas = np.maximum(boxes[:, 2] * boxes[:, 3], 1e-12)
    return np.asarray(np.maximum(1 - occluded.sum(axis=1) / areas, 0))


def _compute_intersections(a: FloatArray, b: FloatArray) -> FloatArray:
    (ax, ay, aw, ah), (bx, by, bw, bh) = a.T[..., None], b.T
    width = np.maximum(np.minimum(ax + aw, bx + bw) - np.maximum(ax, bx), 0)
    height = np.maximum(np.minimum(ay + ah, by + bh) - np.maximum(ay, by), 0)
    return np.asarray(width * height)


def _format_values(values: Sequence[float]) -> str:
    return f"({', '.join(f'{value:g}' for value in values)})"
