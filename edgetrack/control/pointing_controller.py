"""The pointing control law: from a target's angles in the image to a mount's angular rates.

A two-axis quantity is a complex number in degrees: yaw to the right is the real part, and pitch
upward is the imaginary part.
"""

import math

MAX_RATE = 60.0  # Of the optical axis, in degrees a second.
MAX_COASTING_DEGREES = 15.0
# A driver must stop the mount and call `pause` after this long with no result.
RESULT_TIMEOUT_SECONDS = 0.25
UNLIMITED = (-math.inf, math.inf)

# The time for a stop to reach the motors, and for them to brake.
_STOPPING_SECONDS = 0.2
_MIN_COASTING_RATE = 0.5
# An error beyond this fraction of the field of view is a step, and is clipped in the integral.
_INTEGRAL_FOV_FRACTION = 0.1
_INTEGRAL_DECAY_SECONDS = 0.3
_DERIVATIVE_GAIN, _DERIVATIVE_FILTER_SECONDS = 0.3, 0.05
# While coasting, the weight of the predicted position decays with this time constant.
_PREDICTION_DECAY_SECONDS = 0.15
_MIN_YAW_SCALE = 0.25
# The further yaw that a target is expected to need as it recedes behind the nadir.
_RECEDING_DEGREES = 45.0
# In a half turn, the pitch starts to rise with this much yaw left.
_PITCH_START_DEGREES = 170.0
# Yaw is undefined at the nadir. Its error is zero within this cone, and full at twice its radius.
_NADIR_RADIUS = math.tan(math.radians(2.5))


def compute_yaw_scale(pitch: float, min_scale: float = _MIN_YAW_SCALE) -> float:
    """Return the optical axis's motion per degree of yaw at `pitch` degrees."""
    return max(math.cos(math.radians(pitch)), min_scale)


def _select_direction(yaw_error: float, yaw_range: tuple[float, float]) -> float:
    """Return the sign of the turn towards a receding target that best fits `yaw_range`."""
    final_error = math.copysign(min(abs(yaw_error) + _RECEDING_DEGREES, 180), yaw_error)
    turn = min(
        (final_error, final_error - math.copysign(360, yaw_error)),
        key=lambda yaw: max(yaw_range[0] - yaw, yaw - yaw_range[1], 0),
    )
    return math.copysign(1, turn)


def _clip_magnitude(vector: complex, limit: float) -> complex:
    return vector if abs(vector) <= limit else vector * limit / abs(vector)


class PointingController:
    """A PID controller whose critically damped integral is the target's angular velocity.

    The derivative compensates part of the delay from a frame to the motors. The state is in
    degrees of the optical axis's motion, so it stays valid as the pitch changes.

    Args:
        gain: The rate for each degree of error, in 1/s.
        max_rate: The limit on the optical axis's rate, in degrees a second.
    """

    def __init__(self, gain: float, max_rate: float = MAX_RATE) -> None:
        self._gain, self._max_rate = gain, max_rate
        self._integral = self._derivative = self._rates = 0j
        self._previous_error: complex | None = None
        self._previous_time: float | None = None
        self._error_weight = self._yaw_scale = 1.0
        self._turn_direction = 0.0  # 1 or -1 while the target is behind the nadir.
        self._remaining_degrees: float | None = None  # Of `MAX_COASTING_DEGREES`.

    def compute_rates(
        self,
        angles: tuple[float, float],
        fov: float,
        now: float,
        *,
        is_tracking: bool,
        pitch: float = 0.0,
        yaw_range: tuple[float, float] = UNLIMITED,
    ) -> complex:
        """Return the mount's rates for one result, in degrees a second.

        Args:
            angles: The target's degrees right of and below the optical axis.
            fov: The horizontal field of view, in degrees.
            now: A monotonic time, in seconds.
            is_tracking: False while coasting, when `angles` is only a prediction.
            pitch: The camera's degrees above the horizon.
            yaw_range: The signed degrees from the current yaw to the left and right limits.
        """
        elapsed = 0.0 if self._previous_time is None else now - self._previous_time
        self._previous_time, self._yaw_scale = now, compute_yaw_scale(pitch)
        error = self._update_error(angles, pitch, yaw_range)
        error = complex(error.real * self._yaw_scale, error.imag)
        # A low frame rate adds delay.
        gain = min(self._gain, 0.5 / elapsed) if elapsed > 0 else self._gain
        max_rate = self._max_rate
        if is_tracking:
            self._remaining_degrees, self._error_weight = None, 1.0
            self._update_integral(error, _INTEGRAL_FOV_FRACTION * fov, gain, elapsed)
        else:
            max_rate = min(max_rate, self._update_coasting_limit(elapsed))
            self._error_weight *= math.exp(-elapsed / _PREDICTION_DECAY_SECONDS)
        self._update_derivative(error if is_tracking else None, elapsed)
        rates = self._error_weight * gain * error + self._integral
        self._rates = _clip_magnitude(rates + _DERIVATIVE_GAIN * self._derivative, max_rate)
        return complex(self._rates.real / self._yaw_scale, self._rates.imag)

    def limit_integral(self, max_yaw_rate: float, max_pitch_rate: float) -> None:
        """Prevent windup, given the degrees a second at which saturated axes really move."""
        max_yaw_rate *= self._yaw_scale
        self._integral = complex(
            min(max(self._integral.real, -max_yaw_rate), max_yaw_rate),
            min(max(self._integral.imag, -max_pitch_rate), max_pitch_rate),
        )

    def pause(self, now: float) -> None:
        """Record that the mount has stopped. Its motion while coasting stays counted."""
        if self._remaining_degrees is not None and self._previous_time is not None:
            self._remaining_degrees -= abs(self._rates) * (now - self._previous_time)
        self._integral = self._derivative = self._rates = 0j
        self._previous_time = self._previous_error = None

    def _update_error(
        self, angles: tuple[float, float], pitch: float, yaw_range: tuple[float, float]
    ) -> complex:
        """Return the yaw and pitch, in degrees, that would centre the target."""
        right, down = (math.tan(math.radians(min(max(angle, -89), 89))) for angle in angles)
        sine, cosine = math.sin(math.radians(pitch)), math.cos(math.radians(pitch))
        forward, up = cosine + down * sine, sine - down * cosine  # In level axes.
        distance = math.hypot(right, forward)
        if (weight := min(distance / _NADIR_RADIUS - 1, 1)) <= 0:
            self._turn_direction, self._integral = 0.0, complex(0, self._integral.imag)
            return complex(0, -angles[1])
        yaw_error = math.degrees(math.atan2(right, forward))
        if forward >= 0:
            self._turn_direction = 0.0
        else:
            # Directly behind the nadir, noise would keep reversing the shorter turn.
            self._turn_direction = self._turn_direction or _select_direction(yaw_error, yaw_range)
            yaw_error %= 360 * self._turn_direction
        # Early in a half turn, pitching to the target's elevation would move away from it.
        elevation_weight = weight * min(max((_PITCH_START_DEGREES - abs(yaw_error)) / 60, 0), 1)
        elevation_error = math.degrees(math.atan2(up, distance)) - pitch
        pitch_error = elevation_weight * elevation_error - (1 - elevation_weight) * angles[1]
        return complex(weight * yaw_error, pitch_error)

    def _update_derivative(self, error: complex | None, elapsed: float) -> None:
        previous, self._previous_error = self._previous_error, error
        if previous is None or error is None:
            self._derivative = 0j
        elif elapsed > 0:
            weight = 1 - math.exp(-elapsed / _DERIVATIVE_FILTER_SECONDS)
            # A step in the error, as when the yaw reverses at the nadir, is not a velocity.
            velocity = _clip_magnitude((error - previous) / elapsed, 2 * MAX_RATE)
            self._derivative += weight * (velocity - self._derivative)

    def _update_integral(
        self, error: complex, max_error: float, gain: float, elapsed: float
    ) -> None:
        # A large error that opposes the integral indicates windup.
        if (error * self._integral.conjugate()).real < -max_error * abs(self._integral):
            self._integral *= math.exp(-elapsed / _INTEGRAL_DECAY_SECONDS)
        increment = gain * gain / 4 * _clip_magnitude(error, max_error) * elapsed
        self._integral = _clip_magnitude(self._integral + increment, self._max_rate)

    def _update_coasting_limit(self, elapsed: float) -> float:
        """Return a rate that stays within `MAX_COASTING_DEGREES` even if no result follows."""
        if self._remaining_degrees is None:
            self._remaining_degrees = MAX_COASTING_DEGREES - abs(self._rates) * _STOPPING_SECONDS
        else:
            self._remaining_degrees -= abs(self._rates) * elapsed
        limit = self._remaining_degrees / (RESULT_TIMEOUT_SECONDS + _STOPPING_SECONDS)
        return limit if limit > _MIN_COASTING_RATE else 0.0
