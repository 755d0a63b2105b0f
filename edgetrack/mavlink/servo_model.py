"""A servo mount's joint order and lag, which no parameter states, learnt from the image.

The firmware reports the commanded joint angles, as if the joints from the vehicle outward were yaw,
pitch and roll. On many mounts they are yaw, roll and pitch, and every servo lags its command. Each
error moves the target's computed direction as the vehicle leans, which makes Follow mode oscillate.
"""

import math
from collections import deque

from edgetrack.camera.rotation import Ray, Rotation
from edgetrack.mavlink.attitude_buffer import AttitudeBuffer
from edgetrack.utils.log import log

# At 90 degrees of pitch, a quaternion holds only the sum of the yaw and the roll.
_MIN_PITCH_COSINE = 1e-3
_ROLL_ITERATIONS = 4
# The residual is a direction's offset from the line between the ends of a window of this length.
_WINDOW_SECONDS = 0.6
_MAX_GAP_SECONDS = 0.3
# A window is used if the models' residuals differ by this much, in radians.
_MIN_DIFFERENCE = math.radians(1)
_MIN_WINDOW_COUNT = 8
_DECAY = 0.995  # Of the sums, for each window that is used.
_SWITCH_COST_RATIO = 0.5
# The residual is linearised between no lag and the reference lag. All are in seconds.
_INITIAL_LAG, _REFERENCE_LAG, _MAX_LAG = 0.03, 0.08, 0.2
_INITIAL_WEIGHT = 5 * _MIN_DIFFERENCE**2


def convert_to_roll_first(report: Rotation, vehicle: Rotation) -> Rotation:
    """Return the camera's rotation in the vehicle's axes, if the roll joint precedes the pitch."""
    pitch = report.pitch
    if math.cos(pitch) > _MIN_PITCH_COSINE:
        yaw = report.yaw
        if report.rotate_ray((0.0, 0.0, 1.0))[2] < 0:  # The pitch joint is past the vertical.
            yaw, pitch = yaw + math.pi, math.copysign(math.pi, pitch) - pitch
        roll = _get_roll(Rotation.from_euler(pitch=pitch, yaw=yaw).inverse @ report)
    else:  # The firmware sets the roll joint to cancel the vehicle's bank.
        yaw = yaw_at_zero_roll = (report @ Rotation.from_euler(pitch=-pitch)).yaw
        for _ in range(_ROLL_ITERATIONS):
            roll = -_get_roll(vehicle @ Rotation.from_euler(yaw=yaw))
            yaw = yaw_at_zero_roll + math.sin(pitch) * roll
    return Rotation.from_euler(roll=roll, yaw=yaw) @ Rotation.from_euler(pitch=pitch)


def _get_roll(rotation: Rotation) -> float:
    _, right, down = rotation.inverse.rotate_ray((0.0, 0.0, 1.0))
    return math.atan2(right, down)


class _LagFit:
    """The least-squares lag for one joint order."""

    def __init__(self) -> None:
        self.reports = AttitudeBuffer()
        self._slope_sum = _INITIAL_WEIGHT
        self._product_sum = _INITIAL_WEIGHT * _INITIAL_LAG / _REFERENCE_LAG
        self._residual_sum = self._product_sum**2 / self._slope_sum

    @property
    def lag(self) -> float:
        return min(max(_REFERENCE_LAG * self._product_sum / self._slope_sum, 0), _MAX_LAG)

    @property
    def cost(self) -> float:
        """The sum of the squared residuals at `lag`."""
        ratio = self.lag / _REFERENCE_LAG
        return self._residual_sum - 2 * ratio * self._product_sum + ratio**2 * self._slope_sum

    def add_residuals(self, at_no_lag: list[float], at_reference_lag: list[float]) -> None:
        product = sum(a * (a - b) for a, b in zip(at_no_lag, at_reference_lag, strict=True))
        self._product_sum = _DECAY * self._product_sum + product
        self._slope_sum = _DECAY * self._slope_sum + math.dist(at_no_lag, at_reference_lag) ** 2
        self._residual_sum = _DECAY * self._residual_sum + math.hypot(*at_no_lag) ** 2


class ServoModel:
    """Selects the joint order and lag with which the target's direction is smoothest."""

    def __init__(self) -> None:
        self._fits = _LagFit(), _LagFit()  # As reported, and with roll first.
        self._is_roll_first = False
        self._samples: deque[tuple[float, list[list[float]]]] = deque()
        self._target_id: int | None = None
        self._window_count = 0

    def add_report(self, timestamp: float, report: Rotation, vehicle: Rotation, now: float) -> None:
        """Store joint angles, with the arguments of `AttitudeBuffer.add_report`."""
        self._fits[0].reports.add_report(timestamp, report, now)
        self._fits[1].reports.add_report(timestamp, convert_to_roll_first(report, vehicle), now)

    def get_rotation(self, time: float) -> Rotation | None:
        """Return the rotation from the camera's axes to the vehicle's at `time`."""
        fit = self._fits[self._is_roll_first]
        return fit.reports.get_attitude(time - fit.lag)

    def add_target_ray(
        self, target_id: int | None, ray: Ray, vehicle: Rotation, time: float
    ) -> None:
        """Learn from a target's `ray` in the camera's axes, and the attitude at its exposure."""
        samples, length, directions = self._samples, math.hypot(*ray), []
        for fit in self._fits:
            for lag in (0, _REFERENCE_LAG):
                if (mount := fit.reports.get_attitude(time - lag)) is None:
                    return
                directions.append([value / length for value in (vehicle @ mount).rotate_ray(ray)])
        if target_id != self._target_id or (samples and time - samples[-1][0] > _MAX_GAP_SECONDS):
            samples.clear()
        self._target_id = target_id
        samples.append((time, directions))
        if time - samples[0][0] >= _WINDOW_SECONDS:
            self._update_fits(self._compute_residuals())
            samples.popleft()

    def _compute_residuals(self) -> list[list[float]]:
        (start_time, starts), (middle_time, middles), (end_time, ends) = (
            self._samples[index] for index in (0, len(self._samples) // 2, -1)
        )
        fraction = (middle_time - start_time) / (end_time - start_time)
        return [
            [b - a - fraction * (c - a) for a, b, c in zip(*directions, strict=True)]
            for directions in zip(starts, middles, ends, strict=True)
        ]

    def _update_fits(self, residuals: list[list[float]]) -> None:
        if max(math.dist(residuals[0], other) for other in residuals[1:]) < _MIN_DIFFERENCE:
            return
        self._fits[0].add_residuals(*residuals[:2])
        self._fits[1].add_residuals(*residuals[2:])
        self._window_count += 1
        fit, other = self._fits[self._is_roll_first], self._fits[not self._is_roll_first]
        if self._window_count >= _MIN_WINDOW_COUNT and other.cost < _SWITCH_COST_RATIO * fit.cost:
            self._is_roll_first = not self._is_roll_first
            order = "roll, pitch" if self._is_roll_first else "pitch, roll"
            log.info("MAVLink: the order of the mount's joints is yaw, %s", order)
