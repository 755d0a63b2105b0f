"""The background's motion, in each pixel format and orientation that a source gives."""

import cv2
import numpy as np
import pytest

from edgetrack.control.image_motion import ImageMotionEstimator
from edgetrack.sources.frame import Orientation, create_frame
from edgetrack.tracking.result import Box
from support.synthetic_video import create_texture

SCENE = cv2.resize(create_texture(0, (200, 150), (20,) * 3, (230,) * 3), (800, 600))
GREY_CHROMA = np.full((240, 320, 2), 128, np.uint8)
CONVERTERS = {
    "bgr": lambda image: create_frame((image,), "bgr", 30),
    "nv12": lambda image: create_frame((image[..., 1], GREY_CHROMA), "nv12", 30),
    "yuy2": lambda image: create_frame((image[..., :2].copy(),), "yuy2", 30),
    "thermal": lambda image: create_frame((image[..., 1].astype(np.uint16) + 0x7400,), "grey", 30),
    "rotated": lambda image: Orientation(mirrored=True, flipped=True).apply(
        create_frame((image[::-1, ::-1].copy(),), "bgr", 30)
    ),
}


@pytest.mark.parametrize("name", CONVERTERS)
def test_estimate_motion_finds_shift_and_zoom_despite_a_large_static_target(name):
    matrix = np.array([[1.03, 0, -30], [0, 1.03, 5]])
    images = SCENE[:480, :640].copy(), cv2.warpAffine(SCENE, matrix, (640, 480))
    images[1][:, 100:500] = images[0][:, 100:500]
    estimator, box = ImageMotionEstimator(), Box(100, 0, 400, 480)
    first, second = (estimator.estimate_motion(CONVERTERS[name](image), box) for image in images)
    assert first is None
    affine = np.reshape(second.convert_to_affine((640, 480)), (2, 3))
    assert affine @ [320, 240, 1] == pytest.approx(matrix @ [320, 240, 1], abs=1.5)
    assert abs(second.scale) == pytest.approx(1.03, abs=0.005)


@pytest.mark.parametrize("shape", [(480, 640), (16, 16), (16, 4000)])
def test_estimate_motion_of_sensor_noise_is_unknown(shape):
    estimator, random = ImageMotionEstimator(), np.random.default_rng(0)
    for _ in range(5):
        frame = create_frame((random.normal(110, 3, shape).astype(np.uint8),), "grey", 30)
        assert estimator.estimate_motion(frame, None) is None
