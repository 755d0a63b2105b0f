"""The keyframe aligner, against known motions and a NumPy version."""

import itertools

import cv2
import numpy as np
import pytest
from core_probes.imaging import align_frames
from synthetic_scenes import create_texture

SIZE, MARGIN, MAX_SHIFT = 32, 8, 6
IMAGE = create_texture(3, 24, (320, 240))
TARGET = (160, 120, 64, 48)


def warp_image(dx, dy, scale):
    matrix = cv2.getRotationMatrix2D((TARGET[0] - 0.5, TARGET[1] - 0.5), 0, scale)
    return cv2.warpAffine(IMAGE, matrix + np.array([[0, 0, dx], [0, 0, dy]]), IMAGE.shape[1::-1])


def crop_window(patch, dx, dy):
    return patch[MARGIN + dy :, MARGIN + dx :][:SIZE, :SIZE]


def align_patches(first, second):
    """Returns the shift and the change of size in patch pixels, and the residual."""
    kernel = np.outer([1, 2, 1], [1, 2, 1]) / 16
    first, second = (np.floor(cv2.filter2D(p / 1, -1, kernel) + 0.5) for p in (first, second))
    keyframe = crop_window(first, 0, 0)
    dy, dx = min(
        itertools.product(range(-MAX_SHIFT, MAX_SHIFT + 1), repeat=2),
        key=lambda d: abs(crop_window(second, *d[::-1]) - keyframe)[4:-4:2].sum() + np.dot(d, d),
    )
    gradient_y, gradient_x = (crop_window(gradient, dx, dy) for gradient in np.gradient(second))
    y, x = (np.mgrid[:SIZE, :SIZE] + 0.5) / SIZE
    weights = (np.sin(np.pi * x) * np.sin(np.pi * y)).ravel()
    radial = (2 * x - 1) * gradient_x + (2 * y - 1) * gradient_y
    columns = np.reshape([np.ones_like(x), gradient_x, gradient_y, radial], (4, -1))
    difference, noise = (keyframe - crop_window(second, dx, dy)).ravel(), weights.sum()
    gram = columns * weights @ columns.T + np.diag([0, 1, 1, 1]) * noise / 4
    products = columns * weights @ difference
    step = np.linalg.solve(gram, products)
    variance = np.cov(keyframe.ravel(), aweights=weights, ddof=0) * noise
    residual = (weights @ difference**2 - step @ products + noise) / (variance + noise)
    return dx + step[1], dy + step[2], 2 * step[3], residual


@pytest.mark.parametrize("motion", [(0, 0, 1), (0.6, -0.3, 1), (-9.2, 7.4, 1.03), (5, 1.1, 0.96)])
def test_alignment_recovers_motion_and_matches_numpy(motion):
    (x, y, w, h), residual, patches = align_frames((IMAGE,), (warp_image(*motion),), TARGET)
    dx, dy, scale = x - TARGET[0], y - TARGET[1], w / TARGET[2]
    assert (dx, dy) == pytest.approx(motion[:2], abs=0.2) and residual < 0.03
    assert (scale, h / TARGET[3]) == pytest.approx([motion[2]] * 2, abs=0.01)
    actual = dx * SIZE / TARGET[2], dy * SIZE / TARGET[3], (scale - 1) * SIZE, residual
    assert actual == pytest.approx(align_patches(*patches), abs=1e-3)


def test_change_of_brightness_leaves_a_small_residual():
    assert align_frames((IMAGE // 2,), (IMAGE // 2 + 6,), TARGET)[1] < 0.03


@pytest.mark.parametrize(
    "frames",
    [(IMAGE, IMAGE[::-1]), (IMAGE, warp_image(30, 0, 1)), (IMAGE, 0 * IMAGE), (0 * IMAGE,) * 2],
    ids=["other texture", "shift beyond the search", "blank frame", "blank keyframe"],
)
def test_frame_without_a_match_leaves_a_large_residual(frames):
    assert align_frames(frames[:1], frames[1:], TARGET)[1] > 0.4
