"""Runs the pointing controller, and sends its output as gimbal angle setpoints.

Rates are never sent: several firmware versions keep the last one for ever.
"""

import math

from edgetrack.camera.rotation import Rotation
from edgetrack.control.angle_setpoint import MAX_LEAD_DEGREES, AxisSetpoint, wrap_degrees
from edgetrack.control.pointing_controller import (
    MAX_RATE,
    RESULT_TIMEOUT_SECONDS,
    PointingController,
    compute_yaw_scale,
)
from edgetrack.mavlink.attitude import AttitudeEstimator, compute_yaw_pitch
from edgetrack.mavlink.dialect import mavlink
from edgetrack.mavlink.mount_profile import YAW_LOCK, MountProfile, ReportFrame
from edgetrack.mavlink.node import Node

# The firmware converts the quaternion to Euler angles, which have no yaw at 90 degrees of pitch.
_MAX_PITCH = 89.0
# At 180 degrees the firmware's yaw wraps, and the gimbal unwinds by a full turn.
_YAW_MARGIN = 1.0
_MAX_STEP_SECONDS = 0.1
# At the nadir, yaw hardly moves the optical axis, and a slow gimbal needs a long lead in it.
_MIN_LEAD_YAW_SCALE = 1 / 7
# The assumed delay from a setpoint to the motors, by which the heading is extrapolated.
_ACTUATION_SECONDS = 0.1
# Yaw is unlocked this many actuation delays before the vehicle's turn takes it to a limit.
_UNLOCK_DELAYS = 3
_MAX_GAIN_DELAY_PRODUCT = 0.8
_STALL_SECONDS = 2.0
_MIN_STALL_RATE = 2.0  # In degrees a second.


class GimbalDriver:
    """Steers at one target. `gain` is the controller's, in 1/s."""

    def __init__(
        self, node: Node, attitude: AttitudeEstimator, profile: MountProfile, gain: float
    ) -> None:
        self.profile = profile
        self.last_setpoint_time = -math.inf
        self._node, self._attitude = node, attitude
        max_rate = MAX_RATE
        if profile.filter_seconds:  # The filter's lag is in no report.
            delay = profile.filter_seconds + 2 * _ACTUATION_SECONDS
            gain, max_rate = min(gain, _MAX_GAIN_DELAY_PRODUCT / delay), MAX_LEAD_DEGREES / delay
        self._controller = PointingController(gain, max_rate)
        min_yaw, max_yaw = profile.yaw_limits
        margin = min(_YAW_MARGIN, (max_yaw - min_yaw) / 2)
        min_pitch, max_pitch = (
            min(max(limit, -_MAX_PITCH), _MAX_PITCH) for limit in profile.pitch_limits
        )
        self._yaw = AxisSetpoint(0.0, (min_yaw + margin, max_yaw - margin))  # From the heading.
        self._pitch = AxisSetpoint(0.0, (min_pitch, max_pitch))
        self._heading: float | None = None  # At the last setpoint; None while paused.
        self._last_progress_time = -math.inf

    def steer(
        self, angles: tuple[float, float], fov: float, now: float, *, is_tracking: bool
    ) -> bool:
        """Send one setpoint, with the controller's arguments. False if the attitude is unknown."""
        state, next_heading = (
            self._get_state(now),
            self._attitude.get_heading(now + _ACTUATION_SECONDS),
        )
        if state is None or next_heading is None:
            return False
        heading, yaw, pitch = state
        if now - self.last_setpoint_time > RESULT_TIMEOUT_SECONDS:
            self.pause(now)
        if self._heading is None:
            self._yaw.angle, self._pitch.angle, self._last_progress_time = yaw, pitch, now
        else:
            self._yaw.angle -= wrap_degrees(heading - self._heading)
        self._heading = heading
        min_yaw, max_yaw = (limit - yaw for limit in self._yaw.limits)
        rates = self._controller.compute_rates(
            angles, fov, now, is_tracking=is_tracking, pitch=pitch, yaw_range=(min_yaw, max_yaw)
        )
        self._advance_setpoints(rates, yaw, pitch, now)
        self._attitude.commanded_yaw = heading + self._yaw.angle
        turn = wrap_degrees(next_heading - heading)
        future_yaw = self._yaw.angle - _UNLOCK_DELAYS * turn
        is_near_limit = self._yaw.is_at_limit or self._yaw.clip_angle(future_yaw) != future_yaw
        if self.profile.lock_flags & YAW_LOCK and not is_near_limit:
            self._send_angles(heading + self._yaw.angle, now, is_locked=True)
        else:
            self._send_angles(self._yaw.clip_angle(self._yaw.angle - turn), now, is_locked=False)
        return True

    def pause(self, now: float) -> None:
        """Stop steering. The gimbal stays at the last setpoint, so nothing need be sent."""
        self._controller.pause(min(now, self.last_setpoint_time + _MAX_STEP_SECONDS))
        self._heading = self._attitude.commanded_yaw = None

    def unlock_yaw(self, now: float) -> None:
        """Leave the gimbal where it points, and turning with the vehicle."""
        if math.isfinite(self.last_setpoint_time) and (state := self._get_state(now)) is not None:
            self._send_angles(self._yaw.clip_angle(state[1]), now, is_locked=False)

    def _get_state(self, now: float) -> tuple[float, float, float] | None:
        """Return the heading, the camera's yaw from it and the camera's pitch, in degrees."""
        heading, camera = self._attitude.get_heading(now), self._attitude.get_camera_attitude(now)
        if heading is None or camera is None:
            return None
        yaw, pitch = compute_yaw_pitch(camera)
        return heading, wrap_degrees(yaw - heading), pitch

    def _advance_setpoints(self, rates: complex, yaw: float, pitch: float, now: float) -> None:
        elapsed = min(max(now - self.last_setpoint_time, 1e-3), _MAX_STEP_SECONDS)
        # A servo's joint angles are the firmware's outputs, not measurements.
        has_feedback = self.profile.report_frame is not ReportFrame.BODY
        yaw_scale = compute_yaw_scale(pitch, _MIN_LEAD_YAW_SCALE)
        max_rates = []
        for name, axis, rate, angle, scale in (
            ("yaw", self._yaw, rates.real, yaw, yaw_scale),
            ("pitch", self._pitch, rates.imag, pitch, 1.0),
        ):
            max_lead = MAX_LEAD_DEGREES / scale
            step = axis.advance(rate * elapsed, angle if has_feedback else None, max_lead)
            max_rates.append(abs(step) / elapsed if axis.is_saturated else math.inf)
            is_at_nadir = axis is self._pitch and axis.angle == -_MAX_PITCH
            if axis.is_at_limit and not is_at_nadir and abs(rate) > _MIN_STALL_RATE:
                self._node.send_warning(f"Gimbal is at its {name} limit", now)
        self._controller.limit_integral(*max_rates)
        if min(max_rates) > _MIN_STALL_RATE or self._yaw.is_at_limit or self._pitch.is_at_limit:
            self._last_progress_time = now
        elif now - self._last_progress_time > _STALL_SECONDS:
            self._node.send_warning("Gimbal is not moving: at a limit, or blocked", now)

    def _send_angles(self, yaw: float, now: float, *, is_locked: bool) -> None:
        assert self._node.autopilot_id is not None
        flags = self.profile.lock_flags if is_locked else self.profile.lock_flags & ~YAW_LOCK
        attitude = Rotation.from_euler(0.0, math.radians(self._pitch.angle), math.radians(yaw))
        self.last_setpoint_time = now
        self._node.send_packet(
            mavlink.MAVLink_gimbal_manager_set_attitude_message(
                *self._node.autopilot_id, flags, 0, attitude, *[math.nan] * 3
            )
        )
