"""A constant-velocity Kalman filter for one box."""

import math
from collections.abc import Sequence

from edgetrack.tracking.boxes import get_centre
from edgetrack.tracking.result import Box

# Lengths are in box sizes (the square root of the area), and times in seconds.
_MEASUREMENT_VARIANCE = 0.05**2
_INITIAL_VELOCITY_VARIANCE = 3.0**2
_ACCELERATION_NOISE_DENSITY = 0.5
_MAX_PREDICTION_SECONDS = 1.5


class MotionModel:
    """Filters the box centre. Both axes have the same noise, so they share one covariance.

    `box` is the estimate in pixels at `timestamp`, the time of the last measurement in seconds.
    """

    def __init__(self, box: Box, timestamp: float) -> None:
        self.box, self.timestamp = box, timestamp
        self._velocity = (0.0, 0.0)  # pixels per second
        self._has_velocity = False
        # Position variance, position-velocity covariance, velocity variance.
        self._covariance = (_MEASUREMENT_VARIANCE, 0.0, _INITIAL_VELOCITY_VARIANCE)

    def can_predict(self, timestamp: float) -> bool:
        """Whether the velocity is known, and recent enough to extrapolate to `timestamp`."""
        return self._has_velocity and timestamp - self.timestamp <= _MAX_PREDICTION_SECONDS

    def predict_box(self, timestamp: float) -> Box:
        """Returns the box extrapolated to `timestamp`, in seconds."""
        elapsed, (x, y, w, h) = timestamp - self.timestamp, self.box
        return Box(x + self._velocity[0] * elapsed, y + self._velocity[1] * elapsed, w, h)

    def predict_variance(self, timestamp: float) -> float:
        """Returns the innovation variance of the centre at `timestamp`, in squared box sizes."""
        return self._predict_covariance(timestamp)[0] + _MEASUREMENT_VARIANCE

    def update(self, box: Box, timestamp: float) -> None:
        """Applies the measurement `box`, in pixels, that was taken at `timestamp`."""
        if timestamp <= self.timestamp:
            self.box, self.timestamp = box, timestamp
            return
        position, cross, velocity = self._predict_covariance(timestamp)
        position_gain = position / (position + _MEASUREMENT_VARIANCE)
        velocity_gain = cross / (position + _MEASUREMENT_VARIANCE)
        (x, y), (measured_x, measured_y) = get_centre(self.predict_box(timestamp)), get_centre(box)
        error_x, error_y = measured_x - x, measured_y - y
        self.box = box._replace(
            x=x + position_gain * error_x - box.w / 2, y=y + position_gain * error_y - box.h / 2
        )
        self._velocity = (
            self._velocity[0] + velocity_gain * error_x,
            self._velocity[1] + velocity_gain * error_y,
        )
        self._covariance = (
            (1 - position_gain) * position,
            (1 - position_gain) * cross,
            velocity - velocity_gain * cross,
        )
        self.timestamp, self._has_velocity = timestamp, True

    def apply_camera_motion(self, motion: Sequence[float]) -> None:
        """Warps the state by `motion`, the six values of a 2x3 affine matrix in row order."""
        (xx, xy, x0, yx, yy, y0), (x, y) = motion, get_centre(self.box)
        w, h = self.box.w * math.hypot(xx, yx), self.box.h * math.hypot(xy, yy)
        self.box = Box(xx * x + xy * y + x0 - w / 2, yx * x + yy * y + y0 - h / 2, w, h)
        velocity_x, velocity_y = self._velocity
        self._velocity = xx * velocity_x + xy * velocity_y, yx * velocity_x + yy * velocity_y

    def _predict_covariance(self, timestamp: float) -> tuple[float, float, float]:
        elapsed, (position, cross, velocity) = abs(timestamp - self.timestamp), self._covariance
        noise = _ACCELERATION_NOISE_DENSITY * elapsed
        return (
            position + 2 * elapsed * cross + elapsed**2 * (velocity + noise / 3),
            cross + elapsed * (velocity + noise / 2),
            velocity + noise,
        )
