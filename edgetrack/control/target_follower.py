"""Runs the pointing controller for a head whose delay is known, with a Smith predictor.

A vector in the picture is a complex number in frame widths: right is real, and down is imaginary.
"""

import math

from edgetrack.control.head_model import HeadModel, VelocityHistory
from edgetrack.control.pointing_controller import PointingController

# The controller works in degrees. Any field of view serves, since it cancels in the loop.
_NOMINAL_FOV = 60.0
_MAX_WIDTHS_PER_SECOND = 2.0
_GAIN = 6.0
_MAX_GAIN_DELAY_PRODUCT = 2.0
# The time constant of the target's velocity is the longer of these.
_MIN_VELOCITY_SECONDS, _VELOCITY_DELAY_FRACTION = 0.15, 2.0
_EXTRAPOLATION_FRACTION = 0.25
_REST_DELAY_SECONDS = 0.5


class TargetFollower:
    """Steers at one target, and rests while it stays within `dead_band` frame widths."""

    def __init__(self, history: VelocityHistory, dead_band: float) -> None:
        self._history, self._dead_band = history, dead_band
        self._controller: PointingController | None = None
        self._target_velocity = 0j  # Relative to the scene, in frame widths a second.
        self._previous: tuple[float, complex, complex] | None = None  # Time, offset and travel.
        self._rest_time = -math.inf

    def add_measurement(
        self, offset: complex, capture_time: float, model: HeadModel, *, is_tracking: bool
    ) -> None:
        """Record the target's `offset` from the centre of the frame at `capture_time` seconds."""
        self._offset, self._capture_time, self._is_tracking = offset, capture_time, is_tracking
        travel = self._history.get_travel(capture_time - model.delay)
        previous = self._previous
        self._previous = (capture_time, offset, travel) if is_tracking else None
        if previous is not None and is_tracking and (elapsed := capture_time - previous[0]) > 0:
            motion = offset - previous[1] + model.convert_to_view(travel - previous[2])
            seconds = max(_MIN_VELOCITY_SECONDS, _VELOCITY_DELAY_FRACTION * model.delay)
            weight = 1 - math.exp(-elapsed / seconds)
            self._target_velocity += weight * (motion / elapsed - self._target_velocity)

    def compute_velocity(self, now: float, model: HeadModel) -> complex:
        """Return the head's velocity to send at `now` seconds, as pan + i tilt."""
        if self._controller is None:
            gain = min(_GAIN, _MAX_GAIN_DELAY_PRODUCT / max(model.delay, 1e-3))
            self._controller = PointingController(gain, _MAX_WIDTHS_PER_SECOND * _NOMINAL_FOV)
        error = self._predict_error(now, model)
        travel = self._history.get_travel(now) - self._history.get_travel(now - _REST_DELAY_SECONDS)
        is_moving = abs(model.convert_to_view(travel)) > self._dead_band / 2
        if abs(self._offset) > self._dead_band or (is_moving and now < self._rest_time):
            self._rest_time = now + _REST_DELAY_SECONDS
        if now >= self._rest_time:
            self._controller.pause(now)
            return 0j
        angles = error.real * _NOMINAL_FOV, error.imag * _NOMINAL_FOV
        rates = self._controller.compute_rates(
            angles, _NOMINAL_FOV, now, is_tracking=self._is_tracking
        )
        return model.convert_to_axes(rates.conjugate() / _NOMINAL_FOV)

    def limit_integral(self, applied: complex, requested: complex, model: HeadModel) -> None:
        """Prevent windup, after the `requested` velocity was clipped to the `applied` one."""
        assert self._controller is not None
        excess, view = model.convert_to_view(requested - applied), model.convert_to_view(applied)
        self._controller.limit_integral(
            *(
                abs(rate) * _NOMINAL_FOV if abs(difference) > abs(excess) / 2 else math.inf
                for rate, difference in ((view.real, excess.real), (view.imag, excess.imag))
            )
        )

    def _predict_error(self, now: float, model: HeadModel) -> complex:
        """Return the target's offset at the time when a velocity sent `now` takes effect."""
        start_time = self._capture_time - model.delay
        pending_travel = self._history.get_travel(now) - self._history.get_travel(start_time)
        target_motion = _EXTRAPOLATION_FRACTION * self._target_velocity * (now - start_time)
        return self._offset - model.convert_to_view(pending_travel) + target_motion
