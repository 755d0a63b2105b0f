"""Converts a ground station's selection on a delayed frame into a command for that frame."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Sequence

from edgetrack.protocol.commands import Track
from edgetrack.sources.frame import Frame

_MAX_FRAME_COUNT = 300  # The frame history's maximum.
# A drag may end slightly outside the image. Further out, the coordinates are not normalised.
_COORDINATE_MARGIN = 0.25
_MIN_BOX_PIXELS = 4


class SelectionLatencyCompensator:
    """`delay` is the seconds from a frame's capture until a selection on it arrives."""

    def __init__(self, delay: float) -> None:
        self._delay = delay
        self._frame_size = (0, 0)
        self._frames: deque[tuple[float, int]] = deque(maxlen=_MAX_FRAME_COUNT)

    def add_frame(self, frame: Frame) -> None:
        if frame.size != self._frame_size:
            self._frame_size = frame.size
            self._frames.clear()
        self._frames.append((frame.capture_time, frame.index))

    def build_track(self, coordinates: Sequence[float], now: float) -> Track:
        """Return the command for a point or two corners, from 0 to 1. Raises ValueError."""
        if not all(-_COORDINATE_MARGIN <= value <= 1 + _COORDINATE_MARGIN for value in coordinates):
            raise ValueError("coordinates must run from 0 to 1")
        if not self._frames:
            raise ValueError("there is no signal from the camera")
        xs, ys = (
            [min(max(value, 0), 1) * size for value in coordinates[axis::2]]
            for axis, size in enumerate(self._frame_size)
        )
        x, y, width, height = min(xs), min(ys), max(xs) - min(xs), max(ys) - min(ys)
        frame_index = self._frames[max(bisect_left(self._frames, (now - self._delay, 0)) - 1, 0)][1]
        if min(width, height) >= _MIN_BOX_PIXELS:
            return Track(box=(x, y, width, height), frame=frame_index)
        centre_x = min(math.floor(x + width / 2), self._frame_size[0] - 1)
        centre_y = min(math.floor(y + height / 2), self._frame_size[1] - 1)
        return Track(point=(centre_x, centre_y), frame=frame_index)
