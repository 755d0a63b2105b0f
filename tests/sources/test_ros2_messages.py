"""The conversion of ROS 2 messages, which needs no ROS. tests/ros2 runs them over DDS."""

import array
import math
import sys
import time
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from edgetrack import Tracker
from edgetrack.camera.camera_model import CameraModel
from edgetrack.runtime.config import load_config
from edgetrack.sinks.ros2.geometry import StampIndex, compute_bounding_box, compute_direction
from edgetrack.sources.frame import create_frame_from_image
from edgetrack.sources.readers import Source
from edgetrack.sources.ros2.camera_info import create_camera_model, get_camera_info_topic
from edgetrack.sources.ros2.images import convert_image, decode_compressed_image
from edgetrack.sources.ros2.timing import FrameClock
from edgetrack.sources.trim_rotate import SourceTransform
from edgetrack.video.scaling import resize_to_i420
from support.ros_images import COLOUR_ENCODINGS, GREY_ENCODINGS, create_image_fields
from support.synthetic_video import BOX, get_box, is_near, render_frame


def create_image(encoding, index=0, padding=0, **overrides):
    fields = create_image_fields(render_frame(index), encoding, padding)
    return SimpleNamespace(**fields | overrides)


@pytest.mark.parametrize("padding", [0, 7])
@pytest.mark.parametrize("encoding", [*COLOUR_ENCODINGS, *GREY_ENCODINGS])
def test_convert_image_is_tracked_with_true_colours_and_no_copy(encoding, padding):
    messages = [create_image(encoding, index, padding) for index in range(4)]
    frames = [convert_image(message, 30) for message in messages]
    if encoding in COLOUR_ENCODINGS:
        error = np.abs(frames[0].convert_to_bgr().astype(int) - render_frame(0))
        assert error.mean() < 4
    is_misaligned = "16" in encoding and padding % 2
    if not (encoding.startswith("bayer") or is_misaligned):
        data = np.frombuffer(messages[0].data, np.uint8)
        assert all(np.shares_memory(plane, data) for plane in frames[0].planes)
    tracker = Tracker()
    tracker.init(frames[0].pixels, BOX, pixel_format=frames[0].pixel_format)
    for frame in frames[1:]:
        result = tracker.update(frame.pixels, pixel_format=frame.pixel_format)
    assert is_near(result.box, get_box(3))
    assert resize_to_i420(frames[0], (160, 120)).shape == (180, 160)


def test_convert_image_big_endian_keeps_values():
    samples = np.array([[1, 2], [0x1234, 0xFF00]], ">u2")
    fields = {"width": 2, "height": 2, "step": 4, "data": samples.tobytes(), "is_bigendian": 1}
    frame = convert_image(SimpleNamespace(encoding="mono16", **fields), 30)
    np.testing.assert_array_equal(frame.pixels, samples.astype(np.uint16), strict=True)


@pytest.mark.parametrize(
    ("encoding", "overrides", "expected"),
    [
        ("rgb8", {"step": 100}, "does not fit 230400 bytes in rows of 100"),
        ("rgb8", {"height": 241}, "does not fit"),
        ("rgb8", {"width": 0}, "too small"),
        ("rgb8", {"width": 20000}, "at most 16384"),
        ("yuv422", {"width": 319}, "odd dimension"),
        ("nv12", {"height": 239}, "odd dimension"),
    ],
)
def test_convert_image_inconsistent_fields_raise(encoding, overrides, expected):
    with pytest.raises(ValueError, match=expected):
        convert_image(create_image(encoding, **overrides), 30)


def test_convert_image_unsupported_encoding_lists_supported_ones():
    with pytest.raises(ValueError, match="'32fc1' is not one of bgr8"):
        convert_image(SimpleNamespace(encoding="32FC1"), 30)


def test_decode_compressed_image_decodes_png_and_rejects_video():
    data = array.array("B", cv2.imencode(".png", render_frame(0))[1].tobytes())
    frame = decode_compressed_image(SimpleNamespace(format="png", data=data), 30)
    np.testing.assert_array_equal(frame.pixels, render_frame(0))
    with pytest.raises(ValueError, match="format 'h264': not an image"):
        decode_compressed_image(SimpleNamespace(format="h264", data=b"\0\0\0\1"), 30)


MATRIX = np.array([[500.0, 0, 330], [0, 510, 235], [0, 0, 1]])
DISTORTION = [-0.3, 0.1, 0.001, -0.002, 0.0]


def create_info(roi=(0, 0, 0, 0), **overrides):
    fields = {
        "width": 640,
        "height": 480,
        "k": MATRIX.ravel(),
        "d": DISTORTION,
        "p": np.array([400.0, 0, 320, -20, 0, 400, 240, 0, 0, 0, 1, 0]),
        "distortion_model": "plumb_bob",
        "binning_x": 0,
        "binning_y": 0,
        "roi": SimpleNamespace(x_offset=roi[0], y_offset=roi[1], width=roi[2], height=roi[3]),
    }
    return SimpleNamespace(**fields | overrides)


@pytest.mark.parametrize(
    ("overrides", "size", "origin", "scale"),
    [
        ({}, (640, 480), (0, 0), (1, 1)),
        ({}, (320, 240), (0, 0), (2, 2)),
        ({"binning_x": 2}, (320, 480), (0, 0), (2, 1)),
        ({"roi": (100, 40, 400, 200), "binning_x": 2, "binning_y": 2}, (200, 100), (100, 40), 2),
    ],
)
def test_create_camera_model_matches_opencv_projection(overrides, size, origin, scale):
    model = create_camera_model(create_info(**overrides), "/camera/image_raw", size)
    point, zero = np.array([[0.3, -0.2, 1.0]]), np.zeros(3)
    pixel = cv2.projectPoints(point, zero, zero, MATRIX, np.array(DISTORTION))[0].ravel()
    expected = (pixel + 0.5 - origin) / scale
    assert model.ray_to_pixel((1.0, 0.3, -0.2)) == pytest.approx(expected)


def test_create_camera_model_rectified_topic_uses_projection_matrix():
    model = create_camera_model(create_info(), "/camera/image_rect_color/compressed", (640, 480))
    assert model == CameraModel((640, 480), (400, 400), (320.5, 240.5))
    assert create_camera_model(create_info(), "/direct/image", (640, 480)).distortion


def test_create_camera_model_uncalibrated_or_mismatched_gives_no_model():
    assert create_camera_model(create_info(k=np.zeros(9)), "/image", (640, 480)) is None
    with pytest.raises(ValueError, match="another aspect ratio"):
        create_camera_model(create_info(), "/image", (640, 360))


def test_get_camera_info_topic_is_sibling_of_base_topic():
    assert get_camera_info_topic("/a/image_raw/compressed") == "/a/camera_info"
    assert get_camera_info_topic("/image") == "/camera_info"


def assign_times(clock, stamp_seconds):
    frame = create_frame_from_image(render_frame(0), clock.frame_rate)
    stamp = SimpleNamespace(sec=int(stamp_seconds), nanosec=round(stamp_seconds % 1 * 1e9))
    clock.assign_times(frame, SimpleNamespace(stamp=stamp), frame.arrival_time)
    return frame


def test_frame_clock_supports_simulated_unix_and_unset_stamps():
    clock = FrameClock()
    frame = [assign_times(clock, seconds) for seconds in (5.0, 5.1, 5.3, 5.4)][-1]
    assert (frame.timestamp_seconds, clock.frame_rate) == pytest.approx((5.4, 10))
    assert frame.capture_time == frame.arrival_time
    frame = assign_times(clock, time.time() - 1)
    assert frame.arrival_time - frame.capture_time == pytest.approx(1, abs=0.5)
    frame = assign_times(clock, 0)
    assert frame.timestamp_seconds == frame.arrival_time


@pytest.mark.parametrize("rotate", [0, 90, 180, 270])
def test_compute_direction_is_in_unrotated_optical_frame(rotate):
    image = np.zeros((240, 320), np.uint8)
    image[20, 259] = 255
    frame = create_frame_from_image(image, 30)
    frame.camera_model = CameraModel((320, 240), (100, 100), (159.5, 70.5))
    frame = SourceTransform(rotate=rotate).rotate_frame(frame)
    [[y, x]] = np.argwhere(frame.pixels)
    direction = compute_direction((x, y, 1, 1), frame.camera_model, rotate)
    assert direction == pytest.approx(np.array([1, -0.5, 1]) / 1.5)


def test_compute_bounding_box_takes_corners_in_any_order():
    assert compute_bounding_box([(30, 5), (10, 25)]) == (10, 5, 20, 20)
    for points in ([], [(1, 1)], [(1, 1), (math.nan, 2)]):
        with pytest.raises(ValueError, match=r"two or more|finite"):
            compute_bounding_box(points)


def test_stamp_index_finds_frame_of_stamp():
    stamps = StampIndex()
    for frame_index in (10, 11, 13):
        stamps.add(frame_index / 10, frame_index)
    found = [stamps.find_frame_index(seconds) for seconds in (1.0, 1.2, 1.3, 0, 9)]
    assert found == [10, 11, 13, None, None]
    with pytest.raises(ValueError, match="too old"):
        stamps.find_frame_index(0.5)
    stamps.add(1.0, 14)
    assert stamps.find_frame_index(1.0) == 14


def test_load_config_ros_names_are_not_paths(tmp_path):
    (tmp_path / "a.toml").write_text('source = "ros2:/camera/image_raw"\nsend = "ros2:/edgetrack"')
    config = load_config(tmp_path / "a.toml")
    assert (config.source, config.urls) == ("ros2:/camera/image_raw", ["ros2:/edgetrack"])


@pytest.mark.parametrize("url", ["ros2:", "ros2:/a-b", "ros2:/a//b", "ros2:/1a", "ros2:/a?x=1"])
def test_load_config_invalid_ros_name_raises(url):
    for flags in ({"source": url}, {"source": "0", "send": [url]}):
        with pytest.raises(ValueError, match="a ROS name has"):
            load_config(None, **flags)


@pytest.mark.parametrize(
    ("distro", "expected"), [(None, r"source /opt/ros/"), ("humble", "Python of ROS humble")]
)
def test_source_without_rclpy_raises_with_remedy(monkeypatch, distro, expected):
    monkeypatch.setitem(sys.modules, "rclpy.executors", None)
    monkeypatch.delenv("ROS_DISTRO", raising=False)
    if distro:
        monkeypatch.setenv("ROS_DISTRO", distro)
    with pytest.raises(OSError, match=expected):
        Source("ros2:/image").check()
