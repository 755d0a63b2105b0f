"""Converts between results or commands and the values of geometry_msgs."""

import math
from collections import deque
from collections.abc import Sequence

from edgetrack.camera.camera_model import CameraModel
from edgetrack.protocol.messages import Pair, Rectangle

_MAX_STAMP_COUNT = 600  # More than the frame history holds.


def get_corners(box: Rectangle) -> list[Pair]:
    """Returns the corners of `box` in pixels, clockwise from the top left."""
    x, y, w, h = box
    return [(x, y), (x + w, y), (x + w, y + h), (x, y + h)]


def compute_bounding_box(points: Sequence[Pair]) -> Rectangle:
    """Returns (x, y, w, h) around `points`. Raises ValueError if there are fewer than two."""
    check_points(points)
    if len(points) < 2:
        raise ValueError(f"a box needs two or more points, not {len(points)}")
    x_values, y_values = zip(*points, strict=True)
    x, y = min(x_values), min(y_values)
    return x, y, max(x_values) - x, max(y_values) - y


def check_points(points: Sequence[Pair]) -> None:
    """Raises ValueError if a coordinate is NaN or infinite."""
    if not all(math.isfinite(value) for point in points for value in point):
        raise ValueError("x and y must be finite")


def compute_direction(
    box: Rectangle, camera_model: CameraModel, rotate: int
) -> tuple[float, float, float]:
    """Returns the unit vector to the centre of `box`, in the optical frame: right, down, forward.

    `box` and `camera_model` are of an image that was rotated clockwise by `rotate` degrees.
    The vector is in the frame of the camera itself, which the image's header names.
    """
    x, y, w, h = box
    forward, right, down = camera_model.pixel_to_ray((x + w / 2, y + h / 2))
    for _ in range(rotate // 90):
        right, down = down, -right
    length = math.hypot(forward, right, down)
    return right / length, down / length, forward / length


class StampIndex:
    """The stamps of the recent frames. One thread may add while another searches."""

    def __init__(self) -> None:
        self._entries: deque[tuple[float, int]] = deque(maxlen=_MAX_STAMP_COUNT)

    def add(self, stamp_seconds: float, frame_index: int) -> None:
        """Records a frame. If the stamps restart, as in a looped bag, earlier ones are removed."""
        if self._entries and stamp_seconds < self._entries[-1][0]:
            self._entries.clear()
        self._entries.append((stamp_seconds, frame_index))

    def find_frame_index(self, stamp_seconds: float) -> int | None:
        """Returns the last frame at or before the stamp, or None, meaning the newest, for 0.

        Raises ValueError if every recorded frame is later.
        """
        entries = self._entries.copy()
        if not entries or not 0 < stamp_seconds <= entries[-1][0]:
            return None
        for entry_seconds, frame_index in reversed(entries):
            if entry_seconds <= stamp_seconds:
                return frame_index
        raise ValueError(
            f"the stamp {stamp_seconds:.3f} is too old: the oldest kept is {entries[0][0]:.3f}"
        )
