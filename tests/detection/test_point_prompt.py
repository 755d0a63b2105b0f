import numpy as np
import pytest

from edgetrack.detection.point_prompt import estimate_box_from_point
from support.synthetic_video import is_near


@pytest.mark.parametrize("size", [(20, 20), (36, 80), (110, 60)])
@pytest.mark.parametrize("grey", [False, True])
def test_point_on_object_gives_its_box(size, grey):
    image = np.random.default_rng(0).integers(50, 90, (360, 640, 3), np.uint8)
    image[150 : 150 + size[1], 400 : 400 + size[0]] += np.array([20, 90, 150], np.uint8)
    planes = (image[..., 1] if grey else image,)
    box = estimate_box_from_point(planes, (400 + 0.45 * size[0], 150 + 0.55 * size[1]))
    assert is_near(box, (400, 150, *size), 0.25)


@pytest.mark.parametrize("point", [(0, 0), (320, 240), (160, 120)])
def test_point_on_blank_frame_or_border_gives_box_inside_frame(point):
    x, y, w, h = estimate_box_from_point((np.zeros((240, 320), np.uint8),), point)
    assert 0 <= x < x + w <= 320 and 0 <= y < y + h <= 240
