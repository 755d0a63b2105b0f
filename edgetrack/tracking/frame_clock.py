"""A monotonic clock that advances with the frames."""

from array import array

from edgetrack_core.base.base_tracker import MAX_AGE

NOMINAL_FRAME_RATE = 30


class FrameClock:
    """`now` is the time of the latest update, in seconds from an arbitrary origin."""

    def __init__(self) -> None:
        self.now = 0.0
        self._last_timestamp: float | None = None
        self._update_times = array("d", [0.0]) * (MAX_AGE + 1)
        self._index = 0
        for age in range(1, MAX_AGE + 1):
            self._update_times[-age] = -age / NOMINAL_FRAME_RATE

    def advance(self, timestamp: float | None) -> None:
        """Counts one nominal frame if `timestamp`, in seconds, is None or has not increased."""
        previous, self._last_timestamp = self._last_timestamp, timestamp
        if timestamp is not None and previous is not None and timestamp > previous:
            self.now += timestamp - previous
        else:
            self.now += 1 / NOMINAL_FRAME_RATE
        self._index = (self._index + 1) % len(self._update_times)
        self._update_times[self._index] = self.now

    def get_time(self, age: int) -> float:
        """Returns the value that `now` had `age` updates ago."""
        return self._update_times[self._index - age]
