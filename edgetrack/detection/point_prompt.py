"""Estimates a target's box from one point on it.

A network runs on crops of increasing size around the point, every other one flipped. Each crop
gives a proposal: a box, and the probability of an object of that size. The result is the weighted
mean of the proposals that agree best.
"""

import numpy as np

from edgetrack.tracking.pixel_formats import Planes, get_frame_size
from edgetrack.tracking.result import Box
from edgetrack.tracking.weights import load_bundled_weights
from edgetrack_core.fusion.point_prompt import predict_boxes_at_point

Point = tuple[float, float]

_MIN_CROP_SIZE = 24  # pixels
_MAX_CROP_SCALE = 2.5  # times the geometric mean of the frame's dimensions
_SCALE_STEP = 1.1
_PROBABILITY_EXPONENT = 2


def estimate_box_from_point(planes: Planes, point: Point) -> Box:
    """Returns the box of the object at `point`, (x, y) in pixels. ValueError if it is outside."""
    width, height = get_frame_size(planes)
    if not (0 <= point[0] <= width and 0 <= point[1] <= height):
        raise ValueError(
            f"the point ({point[0]:g}, {point[1]:g}) is outside the {width}x{height} frame"
        )
    max_crop_size = max(_MAX_CROP_SCALE * (width * height) ** 0.5, 2 * _MIN_CROP_SIZE)
    crop_sizes = np.exp(
        np.arange(np.log(_MIN_CROP_SIZE), np.log(max_crop_size), np.log(_SCALE_STEP))
    ).tolist()
    network, (x, y) = load_bundled_weights("pointing").network, point
    flipped_proposals = np.array(
        predict_boxes_at_point(
            network, tuple(p[:, ::-1] for p in planes), width - x, y, crop_sizes[1::2]
        )
    )
    flipped_proposals[:, 0] = width - flipped_proposals[:, 0]
    proposals = np.vstack(
        [predict_boxes_at_point(network, planes, x, y, crop_sizes[::2]), flipped_proposals]
    )
    top_left, bottom_right = (
        proposals[:, :2] - proposals[:, 2:4] / 2,
        proposals[:, :2] + proposals[:, 2:4] / 2,
    )
    probabilities = (1 / (1 + np.exp(-proposals[:, 4:].clip(-20, 20)))).prod(
        axis=1
    ) ** _PROBABILITY_EXPONENT
    intersections = (
        (np.minimum(bottom_right[:, None], bottom_right) - np.maximum(top_left[:, None], top_left))
        .clip(0)
        .prod(axis=2)
    )
    areas = (bottom_right - top_left).prod(axis=1)
    ious = intersections / (areas[:, None] + areas - intersections)
    weights = probabilities * ious[(ious @ probabilities).argmax()] ** 2
    start = np.average(top_left, 0, weights).clip(0, (width - 1, height - 1))
    end = np.average(bottom_right, 0, weights).clip(start + 1, (width, height))
    return Box(*start.tolist(), *(end - start).tolist())
