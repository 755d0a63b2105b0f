"""What depends on a head's reported position: limits, homing, and moves by someone else."""

import math

from edgetrack.control.drivers.driver import (
    FULL_RANGE,
    STOPPED,
    Axes,
    PositionSample,
    Range,
    clip_value,
)
from edgetrack.control.head_model import VelocityHistory

# The velocity for each unit of distance to a limit, or to home.
_LIMIT_GAIN, _HOME_GAIN = 2.5, 1.2
_MIN_HOME_SPEED, _MAX_HOME_SPEED = 0.02, 0.4
_HOME_TOLERANCE = 0.005
# At -1 or 1 a camera either wraps or has an end stop. This speed suits both.
_END_SPEED, _END_POSITION = 0.03, 0.999
# Bounds on the motion that our own velocities can cause.
_MAX_UNITS_PER_SECOND, _MIN_EFFECTIVE_SPEED = 2.5, 0.03
_MAX_RESPONSE_SECONDS = 1.0
_POSITION_NOISE = 0.004


class PositionMonitor:
    """`limits` are those of pan and tilt, in the head's own units."""

    def __init__(self, limits: tuple[Range, Range], history: VelocityHistory) -> None:
        self.initial_position: Axes | None = None
        self._limits, self._history = limits, history
        self._sample: PositionSample | None = None
        self._reference: PositionSample | None = None  # Where the position last changed.
        self._has_changed = False

    @property
    def position(self) -> Axes | None:
        """The latest position. None until it has changed, since some cameras report a constant."""
        return self._sample.position if self._sample is not None and self._has_changed else None

    def get_inward_directions(self) -> tuple[float, float]:
        """Return the sign of the velocity, for pan and for tilt, away from the nearer limit."""
        position = STOPPED if self._sample is None else self._sample.position
        pan, tilt = (
            -1.0 if value > sum(limits) / 2 else 1.0
            for value, limits in zip(position[:2], self._limits, strict=True)
        )
        return pan, tilt

    def add_sample(self, sample: PositionSample | None) -> bool:
        """Record a reported position. Returns True if our velocities cannot explain its change."""
        previous, reference = self._sample, self._reference
        if sample is None or sample == previous:
            return False
        self._sample = sample
        if previous is None or reference is None:
            self._reference, self.initial_position = sample, sample.position
            return False
        changes = [new - old for new, old in zip(sample.position, reference.position, strict=True)]
        changes[0] = math.remainder(changes[0], 2)  # Pan may wrap.
        velocities = self._history.get_velocities_since(previous.time - _MAX_RESPONSE_SECONDS)
        is_changing = max(map(abs, changes)) > _POSITION_NOISE
        if is_changing or any(map(any, velocities)):
            self._reference = sample  # Otherwise a slow move accumulates until it is detected.
        self._has_changed = self._has_changed or is_changing
        # A camera may update its position less often than it is polled.
        reach = _MAX_UNITS_PER_SECOND * (sample.time - previous.time + _MAX_RESPONSE_SECONDS / 4)
        for change, speeds in zip(changes, zip(*velocities, strict=True), strict=True):
            speed = max(speed * math.copysign(1, change) for speed in speeds)
            max_change = reach * max(speed, _MIN_EFFECTIVE_SPEED) if speed > 0 else 0.0
            if abs(change) > max_change + _POSITION_NOISE:
                return True
        return False

    def limit_velocity(self, velocity: Axes) -> Axes:
        """Return `velocity`, within -1 to 1, and slowed on each axis that nears a limit."""
        if (position := self.position) is None:
            return (
                clip_value(velocity[0], FULL_RANGE),
                clip_value(velocity[1], FULL_RANGE),
                velocity[2],
            )
        pan, tilt = (
            clip_value(speed, (-_get_max_speed(-value, -minimum), _get_max_speed(value, maximum)))
            for speed, value, (minimum, maximum) in zip(
                velocity[:2], position[:2], self._limits, strict=True
            )
        )
        return pan, tilt, velocity[2]


def _get_max_speed(position: float, limit: float) -> float:
    """Return the highest velocity towards the upper `limit`."""
    if limit >= FULL_RANGE[1]:
        return _END_SPEED if position >= _END_POSITION else 1.0
    return clip_value(_LIMIT_GAIN * (limit - position), (0.0, 1.0))


def compute_homing_velocity(position: Axes, start: Axes, home: Axes) -> Axes:
    """Return the velocity towards `home`. An axis that has reached or passed it stops."""
    velocity = []
    for value, start_value, home_value in zip(position, start, home, strict=True):
        direction = math.copysign(1, home_value - start_value)
        distance = direction * (home_value - value)
        speed = clip_value(_HOME_GAIN * distance, (_MIN_HOME_SPEED, _MAX_HOME_SPEED))
        velocity.append(direction * speed if distance > _HOME_TOLERANCE else 0.0)
    return velocity[0], velocity[1], velocity[2]
