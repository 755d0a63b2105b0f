"""Geometric operations on training patches: warping, pasting, deformation and truncation."""

import math
from random import Random
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edgetrack.training.dataset import Image, TargetCrop

Matrix = NDArray[np.float64]

PATCH_SIZE = 128
_DEFORMED_SIZE = 104  # pixels a side of the canvas of a deformed object
CONTROL_POINT_SHAPE = (5, 5, 2)
_CONTROL_POINTS = np.dstack(np.meshgrid(*[(np.arange(5) - 2.0) / 5] * 2))


class CentreBox(NamedTuple):
    """A centre and a size, in patch pixels."""

    x: float
    y: float
    w: float
    h: float

    def perturb(self, dx: float, dy: float, log_w: float = 0, log_h: float = 0) -> "CentreBox":
        """Shifts it by fractions of its size, and scales it by logarithms of factors."""
        x, y, w, h = self
        return CentreBox(x + dx * w, y + dy * h, w * math.exp(log_w), h * math.exp(log_h))

    def to_slices(self) -> tuple[slice, slice]:
        """Its rows and columns."""
        x, y, w, h = self
        return (
            slice(max(round(y - h / 2), 0), max(round(y + h / 2), 0)),
            slice(max(round(x - w / 2), 0), max(round(x + w / 2), 0)),
        )


def create_rotation(angle: float, shear: float = 0) -> Matrix:
    cos, sin = math.cos(angle), math.sin(angle)
    return np.array([[cos, shear * cos - sin], [sin, shear * sin + cos]])


def compute_transformed_size(crop: TargetCrop, transform: Matrix) -> tuple[float, float]:
    """The bounds, after a 2x2 `transform`, of a shape between the box and its inscribed ellipse."""
    (xx, xy), (yx, yy) = transform.tolist()
    a, b, c, d = abs(xx * crop.w), abs(xy * crop.h), abs(yx * crop.w), abs(yy * crop.h)
    return 0.7 * math.hypot(a, b) + 0.3 * (a + b), 0.7 * math.hypot(c, d) + 0.3 * (c + d)


def warp_crop(
    crop: TargetCrop, transform: Matrix, box: CentreBox, border: int = cv2.BORDER_REPLICATE
) -> Image:
    """The patch in which the crop's target, after the 2x2 `transform`, fills `box`."""
    width, height = compute_transformed_size(crop, transform)
    (xx, xy), (yx, yy) = transform.tolist()
    scale_x, scale_y, x, y = box.w / width, box.h / height, crop.x - 0.5, crop.y - 0.5
    matrix = np.array(
        [
            [scale_x * xx, scale_x * xy, box.x - 0.5 - scale_x * (xx * x + xy * y)],
            [scale_y * yx, scale_y * yy, box.y - 0.5 - scale_y * (yx * x + yy * y)],
        ]
    )
    return np.asarray(
        cv2.warpAffine(crop.image, matrix, (PATCH_SIZE, PATCH_SIZE), borderMode=border)
    )


def paste_object(patch: Image, crop: TargetCrop, box: CentreBox) -> Image:
    """Blends a BGRA crop into `patch` so that its target fills `box`. Returns the alpha mask."""
    layer = warp_crop(crop, np.eye(2), box, cv2.BORDER_CONSTANT)
    alpha = np.asarray(cv2.extractChannel(layer, 3), np.uint8)
    x, y, w, h = cv2.boundingRect(alpha)
    if w:
        region = np.s_[y : y + h, x : x + w]
        opacity = alpha[region].astype(np.float32) * (1 / 255)
        colours = cv2.cvtColor(layer[region], cv2.COLOR_BGRA2BGR)
        patch[region] = cv2.blendLinear(colours, patch[region], opacity, 1 - opacity)
    return alpha


def create_full_crop(image: Image) -> TargetCrop:
    """A crop whose target is the entire image."""
    height, width = image.shape[:2]
    return TargetCrop(image, width / 2, height / 2, width, height)


def trim_transparent_border(image: Image) -> Image:
    x, y, w, h = cv2.boundingRect(cv2.extractChannel(image, 3))
    return image[y : y + h, x : x + w] if w else image


def deform_object(
    image: Image, part_mask: Image | None, transform: Matrix, displacements: Matrix
) -> TargetCrop | None:
    """A BGRA object after `transform` and a piecewise-bilinear warp, or None if it collapses.

    `displacements` has `CONTROL_POINT_SHAPE`, in object sizes. The box bounds `part_mask`, or
    without one the whole object.
    """
    height, width = image.shape[:2]
    points = (_CONTROL_POINTS @ np.linalg.inv(transform).T) * 1.7 * max(width, height)
    points += displacements * (width * height) ** 0.5 + (width / 2, height / 2)
    coordinates = cv2.resize(points.astype(np.float32), (_DEFORMED_SIZE, _DEFORMED_SIZE))
    deformed = np.asarray(cv2.remap(image, coordinates, None, cv2.INTER_LINEAR), np.uint8)
    if part_mask is None:
        mask = cv2.extractChannel(deformed, 3)
    else:
        mask = cv2.remap(part_mask, coordinates, None, cv2.INTER_LINEAR)
    x, y, w, h = cv2.boundingRect((mask > 127).view(np.uint8))
    return TargetCrop(deformed, x + w / 2, y + h / 2, w, h) if min(w, h) > 4 else None


def truncate_at_border(patch: Image, box: CentreBox, random: Random) -> CentreBox:
    """Puts a frame edge near or through `box`, and returns its visible part.

    Beyond the edge, pixels repeat as they do in the tracker's patch sampler.
    """
    axis, sign = random.randrange(2), random.choice((-1, 1))
    centre, size = box[axis::2]
    edge = min(max(round(centre + sign * size * random.uniform(-0.1, 1.0)), 1), PATCH_SIZE - 2)
    low, high = centre - size / 2, centre + size / 2
    low, high = (low, min(high, edge)) if sign > 0 else (max(low, edge), high)
    if high - low < 0.3 * size:
        return box
    lines = patch if axis else patch.swapaxes(0, 1)
    lines[np.s_[edge:] if sign > 0 else np.s_[:edge]] = lines[edge].copy()
    values = list(box)
    values[axis::2] = (low + high) / 2, high - low
    return CentreBox(*values)
