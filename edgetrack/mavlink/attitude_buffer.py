"""Interpolates one sender's attitude reports, on the local clock."""

import math
from bisect import bisect_left
from collections import deque

from edgetrack.camera.rotation import Rotation

# The longest gap between reports, and the furthest extrapolation.
MAX_GAP_SECONDS = 0.35
_CAPACITY = 256
# An autopilot repeats a slow gimbal's last report, so a rate is measured over at least this long.
_MIN_RATE_SECONDS = 0.08
# The clock offset is the minimum latency in this window, so it follows a slip within that time.
_OFFSET_WINDOW_SECONDS = 0.3
# A higher rate, in radians a second, is an estimator reset.
_MAX_ANGULAR_RATE = math.radians(400)


class AttitudeBuffer:
    """Times are in seconds: `timestamp` on the sender's clock, and all others on the local one."""

    def __init__(self) -> None:
        self.last_arrival_time = -math.inf
        self._timestamps: deque[float] = deque(maxlen=_CAPACITY)
        self._attitudes: deque[Rotation] = deque(maxlen=_CAPACITY)
        self._offset_samples: deque[tuple[float, float]] = deque(maxlen=_CAPACITY)
        self._clock_offset = 0.0

    def clear(self) -> None:
        self._timestamps.clear()
        self._attitudes.clear()
        self._offset_samples.clear()

    def add_report(self, timestamp: float, attitude: Rotation, now: float) -> None:
        """Store the unit quaternion `attitude`, unless it is a duplicate or out of order."""
        if self._timestamps:
            step = timestamp - self._timestamps[-1]
            if max(now - self.last_arrival_time, abs(step)) > MAX_GAP_SECONDS:
                self.clear()
            elif step <= 0:
                return
        self.last_arrival_time = now
        self._timestamps.append(timestamp)
        self._attitudes.append(attitude)
        self._offset_samples.append((now, now - timestamp))
        while now - self._offset_samples[0][0] > _OFFSET_WINDOW_SECONDS:
            self._offset_samples.popleft()
        self._clock_offset = min(offset for _, offset in self._offset_samples)

    def get_attitude(self, time: float) -> Rotation | None:
        """Return the attitude at `time`, or None if no report is near it."""
        timestamps, timestamp = self._timestamps, time - self._clock_offset
        if not timestamps:
            return None
        if not timestamps[0] - MAX_GAP_SECONDS < timestamp < timestamps[-1] + MAX_GAP_SECONDS:
            return None
        last = min(bisect_left(timestamps, timestamp), len(timestamps) - 1)
        if last == 0:
            return self._attitudes[0]
        min_span = _MIN_RATE_SECONDS if timestamp > timestamps[last] else 0.0
        first = max(bisect_left(timestamps, timestamps[last] - min_span) - 1, 0)
        elapsed = timestamps[last] - timestamps[first]
        rotation = self._attitudes[first].inverse @ self._attitudes[last]
        if rotation.angle > _MAX_ANGULAR_RATE * elapsed:
            return None
        fraction = (timestamp - timestamps[first]) / elapsed
        return self._attitudes[first] @ rotation.scale_angle(fraction)
