"""The frame, and the interface that every source implements."""

import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from edgetrack.camera.camera_model import CameraModel
from edgetrack.camera.pose import CameraPose
from edgetrack.sources.colour_space import BT601, ColourSpace, convert_to_bt601
from edgetrack.tracking.pixel_formats import MAX_FRAME_DIMENSION, Pixels, get_planes, to_bgr
from edgetrack.utils.limits import MAX_PIXELS

DEFAULT_FRAME_RATE = 30.0
# A live frame that has been queued for this long is dropped.
STALE_SECONDS = 0.2
# A timestamp that makes a frame older than this is assumed to use a different clock.
MAX_AGE_SECONDS = 5.0
SIZE_LIMIT_MESSAGE = (
    f"a frame is at most {MAX_FRAME_DIMENSION} pixels a side, and {MAX_PIXELS // 10**6} megapixels"
)


@dataclass(slots=True)
class Frame:
    """One decoded frame. A reader never reuses its planes, so any thread may retain it."""

    planes: tuple[Pixels, ...]  # uint8, or uint16 for grey.
    pixel_format: str
    size: tuple[int, int]  # Width and height.
    frame_rate: float  # Nominal frames per second.
    arrival_time: float  # This and `capture_time` are seconds on time.monotonic's clock.
    capture_time: float
    timestamp_seconds: float  # Strictly increasing scene time. In a file, from its start.
    index: int = 0
    skipped_frame_count: int = 0  # A file's frames skipped or lost just before this one.
    pose: CameraPose | None = None  # Set before tracking, if there is a camera model.
    colour_space: ColourSpace = BT601  # Applies only to the YUV pixel formats.
    camera_model: CameraModel | None = None  # Set if the source provides its intrinsics.
    ros_header: Any = None  # The std_msgs/Header of an image from ROS 2.

    @property
    def pixels(self) -> Pixels | tuple[Pixels, ...]:
        """The planes, in the form that `Tracker.update` takes."""
        return self.planes if len(self.planes) > 1 else self.planes[0]

    @property
    def nbytes(self) -> int:
        return sum(plane.nbytes for plane in self.planes)

    def copy(self) -> "Frame":
        """Returns a frame that owns contiguous copies of the planes."""
        return replace(self, planes=tuple(plane.copy() for plane in self.planes))

    def convert_to_bgr(self) -> Pixels:
        """Returns a new (height, width, 3) BGR image, decoded with the frame's colour space."""
        planes = get_planes(self.pixels, self.pixel_format)
        if self.colour_space == BT601 or len(planes) == 1:
            return to_bgr(self.pixels, self.pixel_format)
        if self.pixel_format == "yuy2":
            planes = (planes[0], planes[1][::2], planes[2][::2])
        height, width = planes[0].shape
        i420 = np.empty((len(planes[1]) * 3, planes[1].shape[1] * 2), np.uint8)
        luma, u, v = get_planes(i420, "i420")
        convert_to_bt601(planes, self.colour_space, (luma[:height, :width], u, v))
        return np.ascontiguousarray(to_bgr(i420, "i420")[:height, :width])


class Orientation(NamedTuple):
    """The operations that make a frame upright, in the order of application."""

    transposed: bool = False
    mirrored: bool = False
    flipped: bool = False

    def apply(self, frame: Frame) -> Frame:
        """Returns a view of `frame`. YUY2 is not supported, since its pixels are paired."""
        if not any(self):
            return frame
        planes = (plane.swapaxes(0, 1) if self.transposed else plane for plane in frame.planes)
        slices = tuple(
            slice(None, None, -1 if reverse else 1) for reverse in (self.flipped, self.mirrored)
        )
        size = frame.size[::-1] if self.transposed else frame.size
        return replace(frame, planes=tuple(plane[slices] for plane in planes), size=size)


def create_frame(
    planes: tuple[Pixels, ...],
    pixel_format: str,
    frame_rate: float,
    timestamp_seconds: float | None = None,
) -> Frame:
    """Returns a frame that arrived now. `timestamp_seconds` defaults to the arrival time."""
    now = time.monotonic()
    size = (planes[0].shape[1], planes[0].shape[0])
    timestamp_seconds = now if timestamp_seconds is None else timestamp_seconds
    return Frame(planes, pixel_format, size, frame_rate, now, now, timestamp_seconds)


def create_frame_from_image(
    image: Pixels, frame_rate: float, timestamp_seconds: float | None = None
) -> Frame:
    """As `create_frame`, for a (height, width) grey or (height, width, 3) BGR image."""
    pixel_format = "grey" if image.ndim == 2 else "bgr"
    return create_frame((image,), pixel_format, frame_rate, timestamp_seconds)


def check_size(width: int, height: int) -> None:
    """Raises ValueError if a frame of this size, in pixels, exceeds the limits."""
    if max(width, height) > MAX_FRAME_DIMENSION or width * height > MAX_PIXELS:
        raise ValueError(f"it is {width}x{height}, but {SIZE_LIMIT_MESSAGE}")


def sanitise_frame_rate(frame_rate: float) -> float:
    """Returns the default for an unknown rate, which streams give as 0, NaN or 90 kHz."""
    return frame_rate if 0 < frame_rate < 10_000 else DEFAULT_FRAME_RATE


class Reader(Protocol):
    """An open source. The constructor raises if the source can never be used."""

    live: bool

    def read(self) -> Frame | None:
        """Returns None after a short timeout. Raises EOFError at the end, OSError on a failure."""

    def close(self) -> None: ...
