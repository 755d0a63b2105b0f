"""Zooms to keep a target at the size that it had when it was selected."""

import math

from edgetrack.control.drivers.driver import FULL_RANGE, clip_value

# Errors are natural logarithms of a size ratio.
_START_ERROR, _STOP_ERROR = 0.25, 0.08
_FILTER_SECONDS = 0.2
_GAIN_DELAY_PRODUCT = 0.35
_MAX_RATE = 0.5  # Of the error, in 1/s.
# The lens's rate at a velocity of 1, in 1/s. It starts at the highest, which gives the least gain.
_LENS_RATE_RANGE = (0.4, 3.0)
_LENS_RATE_FILTER_SECONDS, _MIN_MEASURED_SPEED = 0.7, 0.02
# Zooming in moves a target outward, so it waits until the target is this near the centre.
_MAX_ZOOM_IN_OFFSET = 0.12  # In frame widths.


class ZoomController:
    """A proportional controller with hysteresis. Sizes are in frame widths."""

    def __init__(self) -> None:
        self._lens_rate = _LENS_RATE_RANGE[1]
        self.reset_reference()

    def reset_reference(self) -> None:
        """Keep the next size that is measured."""
        self._reference_size: float | None = None
        self._error, self._previous_time, self._is_active = 0.0, -math.inf, False

    def add_sample(self, velocity: float, magnification: float, seconds: float) -> None:
        """Learn the lens's speed: a zoom `velocity` gave `magnification` in `seconds`."""
        if abs(velocity) < _MIN_MEASURED_SPEED or seconds <= 0:
            return
        # A lower rate indicates the end of the lens's range.
        if (rate := math.log(magnification) / seconds / velocity) > _LENS_RATE_RANGE[0] / 2:
            weight = 1 - math.exp(-seconds / _LENS_RATE_FILTER_SECONDS)
            self._lens_rate += weight * (clip_value(rate, _LENS_RATE_RANGE) - self._lens_rate)

    def compute_velocity(self, size: float, offset: complex, now: float, delay: float) -> float:
        """Return the zoom velocity for a target at `offset`. `now` and `delay` are in seconds."""
        self._reference_size = self._reference_size or size
        elapsed, self._previous_time = now - self._previous_time, now
        weight = 1 - math.exp(-elapsed / _FILTER_SECONDS)
        self._error += weight * (math.log(self._reference_size / size) - self._error)
        self._is_active = abs(self._error) > (_STOP_ERROR if self._is_active else _START_ERROR)
        if not self._is_active or (self._error > 0 and abs(offset) > _MAX_ZOOM_IN_OFFSET):
            return 0.0
        rate = self._error * _GAIN_DELAY_PRODUCT / (delay + _FILTER_SECONDS)
        return clip_value(clip_value(rate, (-_MAX_RATE, _MAX_RATE)) / self._lens_rate, FULL_RANGE)
