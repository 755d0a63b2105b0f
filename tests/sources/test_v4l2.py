"""Tests mode negotiation against a fake V4L2 driver."""

import cv2
import numpy as np
import pytest

from edgetrack.sources.v4l2 import V4l2Reader
from support import synthetic_video

# For each format, each size and its fastest rate.
WEBCAM = {
    "YUYV": {(640, 480): 30, (1280, 720): 10},
    "MJPG": {(640, 480): 30, (1280, 720): 30, (1920, 1080): 30},
}


class FakeDriver:
    """Selects the nearest supported mode, as V4L2 does."""

    def __init__(self, modes):
        self.modes, self.fourcc, self.properties = modes, next(iter(modes)), {}

    def isOpened(self):
        return True

    def set(self, key, value):
        self.properties[key] = value
        if key == cv2.CAP_PROP_FOURCC and value.to_bytes(4, "little").decode() in self.modes:
            self.fourcc = value.to_bytes(4, "little").decode()

    def get(self, key):
        sizes, width = self.modes[self.fourcc], self.properties.get(cv2.CAP_PROP_FRAME_WIDTH, 640)
        size = min(sizes, key=lambda size: abs(size[0] - width))
        return {
            cv2.CAP_PROP_FOURCC: cv2.VideoWriter_fourcc(*self.fourcc),
            cv2.CAP_PROP_FRAME_WIDTH: size[0],
            cv2.CAP_PROP_FRAME_HEIGHT: size[1],
            cv2.CAP_PROP_FPS: min(self.properties.get(cv2.CAP_PROP_FPS, 30), sizes[size]),
        }.get(key, 0)

    def read(self):
        size = self.get(cv2.CAP_PROP_FRAME_WIDTH), self.get(cv2.CAP_PROP_FRAME_HEIGHT)
        if self.properties.get(cv2.CAP_PROP_CONVERT_RGB) != 0:
            return True, cv2.resize(synthetic_video.render_frame(0), size)
        if self.fourcc == "Y16 ":
            return True, synthetic_video.render_thermal_frame(0)
        return True, np.zeros((size[1], size[0], 2), np.uint8)


@pytest.fixture
def open_camera(tmp_path, monkeypatch):
    def open_camera(modes, size=None, fps=None):
        driver = FakeDriver(modes)
        monkeypatch.setattr(cv2, "VideoCapture", lambda *_: driver)
        (tmp_path / "video0").touch()
        return driver, V4l2Reader(tmp_path / "video0", size, fps)

    return open_camera


@pytest.mark.parametrize(
    ("size", "fps", "fourcc"),
    [
        (None, None, "YUYV"),
        ((1280, 720), 10, "YUYV"),
        ((1280, 720), None, "MJPG"),
        ((1920, 1080), 30, "MJPG"),
    ],
)
def test_v4l2_reader_uses_mjpeg_only_if_raw_lacks_mode(open_camera, caplog, size, fps, fourcc):
    driver, reader = open_camera(WEBCAM, size, fps)
    assert (driver.fourcc, reader.read().frame_rate, caplog.text) == (fourcc, fps or 30, "")


def test_v4l2_reader_unsupported_mode_logs_granted_mode(open_camera, caplog):
    open_camera(WEBCAM, (1280, 720), 60)
    assert "has no 1280x720 at 60 fps, and gives 1280x720 at 30 fps (MJPG)" in caplog.text


def test_v4l2_reader_skips_empty_and_truncated_buffers(open_camera):
    driver, reader = open_camera(WEBCAM)
    driver.read = lambda: (True, cv2.imdecode(np.empty(0, np.uint8), cv2.IMREAD_COLOR))
    assert reader.read() is None
    driver.read = lambda: (True, np.zeros((1, 1000), np.uint8))
    assert reader.read() is None


def test_v4l2_reader_y16_keeps_depth(open_camera):
    _, reader = open_camera({"Y16 ": {synthetic_video.SIZE: 9}})
    np.testing.assert_array_equal(
        reader.read().pixels, synthetic_video.render_thermal_frame(0), strict=True
    )
