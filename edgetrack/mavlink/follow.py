"""Sends the target's position for the autopilot's Follow mode. It never changes the mode."""

import math

from edgetrack.camera.geolocation import Position, compute_offset
from edgetrack.mavlink.dialect import mavlink
from edgetrack.mavlink.node import Node
from edgetrack.mavlink.rate_limits import RateLimiter
from edgetrack.sinks.sink import FrameOutput

_MAX_RATE = 10
_HAS_POSITION_AND_VELOCITY = 3
_VELOCITY_FILTER_SECONDS = 0.5
_MAX_GAP_SECONDS = 1.0
# A higher speed between two frames, in metres a second, is a jump of the box.
_MAX_SPEED = 100.0


class FollowTargetSender:
    """`system` is the source id: ArduPilot ignores a target that has the vehicle's own."""

    def __init__(self, node: Node, system: int) -> None:
        self._node, self._system = node, system
        self._limiter = RateLimiter(min(node.rates.setpoints, _MAX_RATE))
        self._target_id: int | None = None
        self._previous_position: Position = (0.0, 0.0, 0.0)
        self._previous_time = -math.inf
        self._velocity = 0j  # North, and east as the imaginary part, in metres a second.

    def handle_output(self, output: FrameOutput, now: float) -> None:
        position, frame = output.message.position, output.frame
        if output.message.state != "tracking" or frame is None or not self._node.is_connected(now):
            return
        if self._system == self._node.id[0]:
            self._node.send_warning("No follow: follow_system is the vehicle's id", now)
        elif position is None:
            self._node.send_warning("No follow: the target has no position", now)
        else:
            self._update_velocity(output.target, position, frame.capture_time)
            if self._limiter.try_acquire(now):
                self._send_target(position, frame.capture_time)

    def _update_velocity(self, target_id: int | None, position: Position, time: float) -> None:
        elapsed = time - self._previous_time
        if target_id != self._target_id or elapsed > _MAX_GAP_SECONDS:
            self._velocity = 0j
        elif elapsed > 0:
            velocity = complex(*compute_offset(self._previous_position, position)) / elapsed
            if abs(velocity) < _MAX_SPEED:
                weight = 1 - math.exp(-elapsed / _VELOCITY_FILTER_SECONDS)
                self._velocity += weight * (velocity - self._velocity)
        self._target_id, self._previous_position, self._previous_time = target_id, position, time

    def _send_target(self, position: Position, time: float) -> None:
        latitude, longitude, altitude = position
        packet = mavlink.MAVLink_follow_target_message(
            timestamp=max(round(time * 1e3), 0),
            est_capabilities=_HAS_POSITION_AND_VELOCITY,
            lat=round(latitude * 1e7),
            lon=round(longitude * 1e7),
            alt=altitude,
            vel=(self._velocity.real, self._velocity.imag, 0),
            acc=(0, 0, 0),
            attitude_q=(0, 0, 0, 0),
            rates=(0, 0, 0),
            position_cov=(0, 0, 0),
            custom_state=0,
        )
        self._node.send_packet(packet, system=self._system)
