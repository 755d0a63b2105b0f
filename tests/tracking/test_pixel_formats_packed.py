"""Each packed format is equivalent to one that has the same samples in another byte order."""

import numpy as np
import pytest

from edgetrack import METHODS, Tracker
from edgetrack.cli.bench import convert_pixel_format
from edgetrack.tracking.pixel_formats import get_planes, to_bgr
from support.synthetic_video import BOX, render_frame

# The reference format, and the order of its channels in the tested one. Index 3 is alpha.
FORMATS = {
    "bgra": ("bgrx", [0, 1, 2, 3]),
    "rgba": ("bgrx", [2, 1, 0, 3]),
    "rgbx": ("bgrx", [2, 1, 0, 3]),
    "uyvy": ("yuy2", [1, 0]),
}


def render_frame_pair(index, pixel_format):
    reference_format, channel_order = FORMATS[pixel_format]
    reference = convert_pixel_format(render_frame(index), reference_format)
    frame = np.ascontiguousarray(reference[..., channel_order])
    frame[..., 3:] = np.random.default_rng(index).integers(0, 256, frame[..., 3:].shape)
    return frame, reference


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("pixel_format", FORMATS)
def test_tracker_result_equals_that_of_reference_format(pixel_format, method):
    (frame, reference), tracker, reference_tracker = (
        render_frame_pair(0, pixel_format),
        Tracker(method),
        Tracker(method),
    )
    tracker.init(frame, BOX, pixel_format)
    reference_tracker.init(reference, BOX, FORMATS[pixel_format][0])
    for index in range(1, 5):
        frame, reference = render_frame_pair(index, pixel_format)
        assert tracker.update(frame) == reference_tracker.update(reference)


@pytest.mark.parametrize("pixel_format", FORMATS)
def test_planes_are_views_and_bgr_conversion_matches_reference(pixel_format):
    frame, reference = render_frame_pair(0, pixel_format)
    assert all(np.shares_memory(plane, frame) for plane in get_planes(frame, pixel_format))
    expected = to_bgr(reference, FORMATS[pixel_format][0])
    np.testing.assert_array_equal(to_bgr(frame, pixel_format), expected)


@pytest.mark.parametrize("pixel_format", FORMATS)
def test_frame_with_wrong_channel_count_is_rejected(pixel_format):
    with pytest.raises(ValueError, match=r"expected \(h, w, [24]\)"):
        get_planes(render_frame(0), pixel_format)
