"""Synthetic scenes with known ground truth, and helpers for the trackers' tests."""

import cv2
import numpy as np

from edgetrack import Tracker
from edgetrack.settings import SETTINGS

COMPRESSIVE_METHODS = ["ct", "fct", "msct", "plct", "oot"]
WIDTH, HEIGHT, TARGET_SIZE = 320, 240, 48
START = (120, 120)


def create_texture(seed, blob_count, size, tint=(1, 1, 1), colour=40):
    """Smooth random grey blobs with slight colour variation."""
    rng = np.random.default_rng(seed)
    coarse = (
        rng.uniform(30, 225, (blob_count, blob_count, 1))
        + rng.uniform(-1, 1, (blob_count, blob_count, 3)) * colour
    )
    fine = cv2.resize(coarse * tint, size, interpolation=cv2.INTER_CUBIC)
    return fine.clip(0, 255).astype(np.uint8)


BACKGROUND = create_texture(1, 24, (WIDTH, HEIGHT), (1, 0.9, 0.7), colour=10)
TARGET = create_texture(2, 6, (96, 96), (0.5, 0.7, 1.1))


def paste_image(frame, image, centre, size=TARGET_SIZE):
    """Returns a copy of `frame` with the square `image` pasted at a sub-pixel `centre`."""
    scale = size / len(image)
    left, top = np.subtract(centre, size / 2) + scale / 2 - 0.5
    affine = np.array([[scale, 0, left], [0, scale, top]])
    return cv2.warpAffine(
        image, affine, (WIDTH, HEIGHT), frame.copy(), cv2.INTER_LINEAR, cv2.BORDER_TRANSPARENT
    )


def create_distractor(fraction, seed=3):
    """Another object of the target's type, blended with `fraction` of the target."""
    return cv2.addWeighted(
        TARGET, fraction, create_texture(seed, 6, (96, 96), (0.5, 0.7, 1.1)), 1 - fraction, 0
    )


def render_scene(centre=START, size=TARGET_SIZE):
    return paste_image(BACKGROUND, TARGET, centre, size)


def create_box(centre, size=TARGET_SIZE):
    return centre[0] - size / 2, centre[1] - size / 2, size, size


def create_tracker(method, frame=None, seed=0, **settings):
    tracker = Tracker(method, seed, settings=SETTINGS[method](**settings))
    tracker.init(render_scene() if frame is None else frame, create_box(START))
    return tracker


def create_warmed_up_tracker(method, frame=None, seed=0, **settings):
    """Returns a tracker whose response baseline has converged on a static target."""
    frame = render_scene() if frame is None else frame
    tracker = create_tracker(method, frame, seed, **settings)
    for _ in range(25):
        tracker.update(frame)
    return tracker


def compute_centre_error(result, centre):
    x, y, w, h = result.box
    return np.hypot(x + w / 2 - centre[0], y + h / 2 - centre[1])


def compute_rect_mean(image, left, top, right, bottom):
    """The exact mean of a rectangle with sub-pixel edges."""

    def compute_coverage(start, stop, length):
        edges = np.arange(length + 1).clip(start, stop)
        return np.diff(edges) / (stop - start)

    return (
        compute_coverage(top, bottom, image.shape[0])
        @ image
        @ compute_coverage(left, right, image.shape[1])
    )


def compute_cells_mean(image, window, rect):
    x, y, w, h = window
    return compute_rect_mean(image, *(np.array([x, y, x, y]) + (rect / 16 - 0.5) * [w, h, w, h]))
