"""Derives a frame's times and the frame rate from header stamps."""

import statistics
import time
from collections import deque
from typing import Any

from edgetrack.sources.frame import DEFAULT_FRAME_RATE, MAX_AGE_SECONDS, Frame, sanitise_frame_rate

_INTERVAL_COUNT = 15


def get_stamp_seconds(header: Any) -> float:
    """Returns a std_msgs/Header's stamp, which is 0 if its publisher did not set it."""
    return float(header.stamp.sec + header.stamp.nanosec / 1e9)


class FrameClock:
    """A stamp may be Unix time, a simulation's or a bag's time, or unset."""

    def __init__(self) -> None:
        self.frame_rate = DEFAULT_FRAME_RATE
        self._intervals: deque[float] = deque(maxlen=_INTERVAL_COUNT)
        self._previous_seconds: float | None = None

    def assign_times(self, frame: Frame, header: Any, arrival_time: float) -> None:
        """Sets the times of `frame`, whose message arrived at the monotonic `arrival_time`."""
        stamp_seconds = get_stamp_seconds(header)
        frame.capture_time = arrival_time
        if 0 <= (age := time.time() - stamp_seconds) < MAX_AGE_SECONDS:
            frame.capture_time = min(time.monotonic() - age, arrival_time)
        frame.timestamp_seconds = stamp_seconds or arrival_time
        if self._previous_seconds is not None and frame.timestamp_seconds > self._previous_seconds:
            self._intervals.append(frame.timestamp_seconds - self._previous_seconds)
            self.frame_rate = sanitise_frame_rate(1 / statistics.median_low(self._intervals))
        self._previous_seconds = frame.timestamp_seconds
