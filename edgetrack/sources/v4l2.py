"""A V4L2 camera, through OpenCV."""

import functools
import os
from pathlib import Path
from typing import NamedTuple, cast

from edgetrack.sources.frame import (
    DEFAULT_FRAME_RATE,
    MAX_AGE_SECONDS,
    Frame,
    create_frame,
    create_frame_from_image,
    sanitise_frame_rate,
)
from edgetrack.sources.raw_frames import get_buffer_shape, view_planes
from edgetrack.sources.v4l2_format import read_buffer_format
from edgetrack.tracking.pixel_formats import Pixels
from edgetrack.utils.log import log
from edgetrack.utils.opencv import cv2

# These bypass OpenCV's conversion, which ignores the colour space and keeps only 8 bits. In 4.6 it
# also swaps the red and blue of BA81, and in 4.11 it gives BGR3 the wrong shape.
_LAYOUTS = {
    "BGR3": "bgr",
    "RGB3": "rgb",
    "BA81": "bggr",
    "GBRG": "gbrg",
    "GRBG": "grbg",
    "YUYV": "yuy2",
    "UYVY": "uyvy",
    "NV12": "nv12",
    "NV21": "nv21",
    "YU12": "i420",
    "YV12": "yv12",
    "GREY": "grey",
    **dict.fromkeys(("Y10", "Y12", "Y16"), "grey16le"),
    "Y16\xa0": "grey16be",  # The top bit marks a big-endian format.
}
# A relative tolerance, so that 29.97 matches 30.
_RATE_TOLERANCE = 0.02


class CameraMode(NamedTuple):
    fourcc: str
    size: tuple[int, int]
    frame_rate: float

    def __str__(self) -> str:
        return f"{self.size[0]}x{self.size[1]} at {self.frame_rate:g} fps ({self.fourcc})"

    def compute_mismatch(self, requested: "CameraMode") -> tuple[bool, float]:
        rate_error = abs(self.frame_rate / requested.frame_rate - 1)
        return self.size != requested.size, rate_error if rate_error > _RATE_TOLERANCE else 0.0


def check_device(device: Path) -> None:
    """Raises OSError with the cause if `device` cannot be opened. OpenCV gives no cause."""
    if not device.exists():
        raise OSError(f"{device}: no such camera; `edgetrack doctor` lists them")
    os.close(os.open(device, os.O_RDWR | os.O_NONBLOCK))


class V4l2Reader:
    live = True

    def __init__(self, device: Path, size: tuple[int, int] | None, fps: float | None) -> None:
        check_device(device)
        os.environ.setdefault("OPENCV_VIDEOIO_V4L_SELECT_TIMEOUT", "3")
        self._camera = cv2.VideoCapture(str(device), cv2.CAP_V4L2)
        if not self._camera.isOpened():
            raise OSError(f"{device}: it is in use, or is not a camera (for a CSI one, use picam)")
        current = self._get_mode()
        requested = CameraMode(current.fourcc, size or current.size, fps or DEFAULT_FRAME_RATE)
        self._mode = self._negotiate_mode(requested)
        size_mismatch, rate_mismatch = self._mode.compute_mismatch(requested)
        if size_mismatch or (
            rate_mismatch and (fps or self._mode.frame_rate < requested.frame_rate)
        ):
            _warn_once(device, requested, self._mode)
        self._layout = _LAYOUTS.get(self._mode.fourcc)
        self._buffer_format = read_buffer_format(device)
        if self._layout is not None:
            self._camera.set(cv2.CAP_PROP_CONVERT_RGB, 0)

    def read(self) -> Frame | None:
        try:
            is_read, image = self._camera.read()
            if not is_read:
                raise OSError("no frames are coming")
            frame = self._create_frame(cast(Pixels, image))
        except (cv2.error, ValueError):
            return None  # An empty MJPEG buffer, or a truncated frame.
        timestamp = self._camera.get(cv2.CAP_PROP_POS_MSEC) / 1e3
        # Most drivers use the monotonic clock. Some give the predicted end of the frame.
        if abs(frame.arrival_time - timestamp) < MAX_AGE_SECONDS:
            frame.timestamp_seconds = timestamp
            frame.capture_time = min(timestamp, frame.arrival_time)
        return frame

    def close(self) -> None:
        self._camera.release()

    def _create_frame(self, image: Pixels) -> Frame:
        if self._layout is None:
            return create_frame_from_image(image, self._mode.frame_rate)
        # OpenCV gives either the driver's whole buffer, or rows without their padding.
        row_count, row_bytes = get_buffer_shape(self._layout, self._mode.size)
        is_unpadded = image.nbytes == row_count * row_bytes
        stride = row_bytes if is_unpadded else self._buffer_format.stride
        planes, pixel_format = view_planes(image, self._layout, self._mode.size, stride)
        frame = create_frame(planes, pixel_format, self._mode.frame_rate)
        frame.colour_space = self._buffer_format.colour_space
        return frame

    def _negotiate_mode(self, requested: CameraMode) -> CameraMode:
        """Prefers raw frames, which need no decoding, unless only MJPEG reaches the mode."""
        raw = self._request_mode(requested)
        if not any(raw.compute_mismatch(requested)) or "16" in _LAYOUTS.get(raw.fourcc, ""):
            return raw
        compressed = self._request_mode(requested._replace(fourcc="MJPG"))
        return (
            compressed
            if compressed.compute_mismatch(requested) < raw.compute_mismatch(requested)
            else self._request_mode(requested)
        )

    def _request_mode(self, mode: CameraMode) -> CameraMode:
        # The order matters: the format determines the sizes, and the size the frame rates.
        code = int.from_bytes(mode.fourcc.ljust(4).encode("latin-1"), "little", signed=True)
        self._camera.set(cv2.CAP_PROP_FOURCC, code)
        self._camera.set(cv2.CAP_PROP_FRAME_WIDTH, mode.size[0])
        self._camera.set(cv2.CAP_PROP_FRAME_HEIGHT, mode.size[1])
        self._camera.set(cv2.CAP_PROP_FPS, mode.frame_rate)
        return self._get_mode()

    def _get_mode(self) -> CameraMode:
        get_property = self._camera.get
        code = (int(get_property(cv2.CAP_PROP_FOURCC)) & 0xFFFFFFFF).to_bytes(4, "little")
        size = (
            int(get_property(cv2.CAP_PROP_FRAME_WIDTH)),
            int(get_property(cv2.CAP_PROP_FRAME_HEIGHT)),
        )
        return CameraMode(
            code.decode("latin-1").strip(" "),
            size,
            sanitise_frame_rate(get_property(cv2.CAP_PROP_FPS)),
        )


@functools.cache
def _warn_once(device: Path, requested: CameraMode, granted: CameraMode) -> None:
    log.warning(
        "%s: has no %dx%d at %g fps, and gives %s",
        device,
        *requested.size,
        requested.frame_rate,
        granted,
    )
