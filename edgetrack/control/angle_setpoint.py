"""Integrates the controller's rates into angles, which stay put if their sender dies."""

import math
from dataclasses import dataclass

# The furthest that one axis's setpoint may be ahead of the mount, in degrees of the optical axis.
# Both axes together then stay under 10.
MAX_LEAD_DEGREES = 7.0


def wrap_degrees(angle: float) -> float:
    """Return the equivalent of `angle` from -180 to 180."""
    return math.remainder(angle, 360)


@dataclass
class AxisSetpoint:
    """One axis's setpoint. All angles are in degrees, and `angle` is not wrapped."""

    angle: float
    limits: tuple[float, float]
    is_at_limit: bool = False
    is_saturated: bool = False  # Held back by a limit, or by the mount's lag.

    def clip_angle(self, angle: float) -> float:
        """Return the nearest angle within the limits."""
        return min(max(angle, self.limits[0]), self.limits[1])

    def advance(self, step: float, measured_angle: float | None, max_lead: float) -> float:
        """Move by `step`, but not past a limit, nor over `max_lead` ahead of `measured_angle`.

        A measurement only shortens the step, so a wrong one cannot move the mount. With none, the
        mount is assumed to have reached the setpoint. Returns the step that was taken.
        """
        lead = 0.0 if measured_angle is None else wrap_degrees(self.angle - measured_angle)
        allowed_step = min(max(step, min(-max_lead - lead, 0)), max(max_lead - lead, 0))
        previous_angle, requested_angle = self.clip_angle(self.angle), self.angle + allowed_step
        self.angle = self.clip_angle(requested_angle)
        self.is_at_limit = self.angle != requested_angle
        self.is_saturated = self.is_at_limit or allowed_step != step
        return self.angle - previous_angle
