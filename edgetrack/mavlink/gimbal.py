"""Arbitrates control of the autopilot's gimbal between the tracker, the pilot and other senders."""

import math
from enum import Enum, auto

from edgetrack.mavlink.attitude import AttitudeEstimator
from edgetrack.mavlink.dialect import Packet, mavlink
from edgetrack.mavlink.gimbal_driver import GimbalDriver
from edgetrack.mavlink.mount_profile import MountProfile
from edgetrack.mavlink.node import Firmware, Node, NodeId
from edgetrack.mavlink.rate_limits import RateLimiter
from edgetrack.mavlink.rc_override import RcOverrideDetector
from edgetrack.sinks.sink import FrameOutput

_NO_OWNER: NodeId = (0, 0)
_UNCHANGED, _RELEASE = -1, -3
_ACQUIRE_INTERVAL_SECONDS, _MODE_RETRY_SECONDS = 0.5, 0.25
# For this long after a request or a setpoint, the autopilot's reports may predate it.
_ROUND_TRIP_SECONDS = 1.0
# For this long after a stick has moved, not even a new selection acquires the gimbal.
_PILOT_HOLD_SECONDS = 1.0
# A refusal is reported once it has lasted this long: parameters take a moment to arrive.
_REFUSAL_DELAY_SECONDS = 2.0


class GimbalOwnership(Enum):
    NONE = auto()
    REQUESTED = auto()
    GRANTED = auto()
    YIELDED = auto()  # Until the user selects another target.


class GimbalClient:
    """A client of the autopilot's gimbal manager. `gain` is the pointing controller's, in 1/s."""

    def __init__(self, node: Node, attitude: AttitudeEstimator, gain: float) -> None:
        self.profile = MountProfile(refusal="no autopilot")
        self.rc_override = RcOverrideDetector()
        self._node, self._attitude, self._gain = node, attitude, gain
        self._driver = GimbalDriver(node, attitude, self.profile, gain)
        self._setpoint_limiter = RateLimiter(node.rates.setpoints)
        self._ownership = GimbalOwnership.NONE
        self._owner_id = _NO_OWNER
        self._target_id: int | None = None
        self._reports_retract = False
        self._pending_mode: int | None = None  # A mount mode that awaits its acknowledgement.
        self._mode_time = -math.inf
        self._acquire_time = self._request_time = self._release_time = -math.inf
        self._last_stick_time = self._last_setpoint_time = -math.inf
        self._refusal_start_time = math.inf

    def handle_output(self, output: FrameOutput, now: float) -> None:
        """Steer at the selected target, if the gimbal is available and it is safe."""
        message, pose = output.message, None if output.frame is None else output.frame.pose
        if output.target != self._target_id:
            self._change_target(output, now)
        if self._ownership is GimbalOwnership.YIELDED:
            return
        if message.angles is None or pose is None or not self._node.is_connected(now):
            self._driver.pause(now)
            return
        if (refusal := self._get_refusal(now)) is not None:
            self._refusal_start_time = min(self._refusal_start_time, now)
            if now - self._refusal_start_time >= _REFUSAL_DELAY_SECONDS:
                self._node.send_warning(f"Gimbal refused: {refusal}", now)
            return
        self._refusal_start_time = math.inf
        if not self._acquire_control(output.is_user_selected, now):
            return
        if self._driver.profile != self.profile:
            self._driver = GimbalDriver(self._node, self._attitude, self.profile, self._gain)
        is_tracking = message.state == "tracking"
        if self._setpoint_limiter.try_acquire(now) and self._driver.steer(
            message.angles, pose.camera_model.fov, now, is_tracking=is_tracking
        ):
            self._last_setpoint_time, self.rc_override.is_rc_targeting = now, False
            self._pending_mode = None

    def close(self, now: float) -> None:
        self._stop_steering(now)
        self._ownership = GimbalOwnership.YIELDED

    def handle_manager_status(self, status: Packet, now: float) -> None:
        system, component = status.primary_control_sysid, status.primary_control_compid
        previous_id = self._owner_id
        self._owner_id = (system, component) if system else _NO_OWNER
        if not self._has_control:
            # PX4 releases the two ids separately, so a release that crosses another component's
            # takeover clears that component's system id, and locks it out.
            is_after_release = now - self._release_time < _ROUND_TRIP_SECONDS
            if is_after_release and not system and component not in (0, self._node.id[1]):
                self._release_time = -math.inf
                self._send_owner(self._node.id[0], component)
        elif self._owner_id == self._node.id:
            self._ownership = GimbalOwnership.GRANTED
        elif self._owner_id == _NO_OWNER:  # The request was lost, or the autopilot has restarted.
            self._ownership = GimbalOwnership.REQUESTED
        elif self._owner_id != previous_id or now - self._acquire_time > _ROUND_TRIP_SECONDS:
            is_pilot = self._owner_id == self._node.autopilot_id
            self._ownership = GimbalOwnership.NONE  # There is nothing left to release.
            self._yield_control("the pilot" if is_pilot else "another controller", now)

    def handle_device_status(self, status: Packet, now: float) -> None:
        """Obey a retraction from any source, which the next setpoint would otherwise undo."""
        was_retracted = self._reports_retract
        self._reports_retract = bool(status.flags & mavlink.GIMBAL_DEVICE_FLAGS_RETRACT)
        if self._reports_retract and not was_retracted:
            self._restore_mount_mode(mavlink.MAV_MOUNT_MODE_RETRACT, "a retraction", now)

    def handle_acknowledgement(self, acknowledgement: Packet, now: float) -> None:
        if acknowledgement.command == mavlink.MAV_CMD_DO_MOUNT_CONFIGURE:
            self._pending_mode = None
        is_configure = acknowledgement.command == mavlink.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE
        if not is_configure or self._ownership is not GimbalOwnership.REQUESTED:
            return
        if acknowledgement.result == mavlink.MAV_RESULT_ACCEPTED:
            self._ownership = GimbalOwnership.GRANTED
        elif acknowledgement.result != mavlink.MAV_RESULT_IN_PROGRESS:
            self._driver.pause(now)
            self._ownership = GimbalOwnership.YIELDED
            self._node.send_status_text("The autopilot refuses gimbal control", now)

    def handle_foreign_setpoint(self, now: float) -> None:
        """Yield to another sender that points the gimbal without acquiring it."""
        if self._has_control:
            self._yield_control("another controller", now)

    def handle_rc_channels(self, channels: Packet, now: float) -> None:
        was_retracted = self.rc_override.is_retracted
        has_moved = self.rc_override.handle_channels(channels, now)
        if self.rc_override.is_retracted:
            if not was_retracted:
                self._restore_mount_mode(mavlink.MAV_MOUNT_MODE_RETRACT, "a retraction", now)
        elif has_moved:
            self._last_stick_time = now
            self._restore_mount_mode(mavlink.MAV_MOUNT_MODE_RC_TARGETING, "the pilot", now)
        elif was_retracted:
            self._pending_mode = None
        if self._pending_mode is not None and now - self._mode_time >= _MODE_RETRY_SECONDS:
            self._send_mount_mode(self._pending_mode, now)

    @property
    def _has_control(self) -> bool:
        return self._ownership in (GimbalOwnership.REQUESTED, GimbalOwnership.GRANTED)

    def _get_refusal(self, now: float) -> str | None:
        if self.profile.refusal is not None:
            return self.profile.refusal
        if self.rc_override.is_stale(now):
            return "no RC_CHANNELS"
        if self._attitude.get_heading(now) is None:
            return "no vehicle attitude"
        return "no gimbal attitude" if self._attitude.get_camera_attitude(now) is None else None

    def _change_target(self, output: FrameOutput, now: float) -> None:
        self._target_id = output.target
        if output.target is None:
            self._stop_steering(now)
            return
        self._driver = GimbalDriver(self._node, self._attitude, self.profile, self._gain)
        if output.is_user_selected and not self._has_control:
            self._ownership = GimbalOwnership.NONE

    def _acquire_control(self, is_user_selected: bool, now: float) -> bool:
        """Request control if it is needed. Returns False if the gimbal must be left alone."""
        if self._ownership is GimbalOwnership.NONE:
            if self.rc_override.is_retracted or (self._reports_retract and not is_user_selected):
                self._yield_control("a retraction", now)
            elif now - self._last_stick_time < _PILOT_HOLD_SECONDS:
                self._yield_control("the pilot", now)
            elif self._owner_id not in (_NO_OWNER, self._node.id) and not is_user_selected:
                self._yield_control("another controller", now)
            else:
                self._ownership, self._acquire_time = GimbalOwnership.REQUESTED, now
                self._request_time = -math.inf
                if self.profile.warning is not None and self.rc_override.has_sticks:
                    self._node.send_warning(self.profile.warning, now)
        is_request_due = now - self._request_time >= _ACQUIRE_INTERVAL_SECONDS
        if self._ownership is GimbalOwnership.REQUESTED and is_request_due:
            self._request_time = now
            self._send_owner(*self._node.id)
        return self._has_control

    def _restore_mount_mode(self, mode: int, successor: str, now: float) -> None:
        """Yield, and restore the `mode` that a setpoint in transit has overridden on ArduPilot."""
        if self._has_control:
            self._yield_control(successor, now)
        is_recent = now - self._last_setpoint_time < _ROUND_TRIP_SECONDS
        if is_recent and self._node.firmware is Firmware.ARDUPILOT:
            self._send_mount_mode(mode, now)

    def _send_mount_mode(self, mode: int, now: float) -> None:
        """DO_MOUNT_CONTROL would also yaw an ArduCopter 4.5 whose mount has no pan axis."""
        self._pending_mode, self._mode_time = mode, now
        self._node.send_command(mavlink.MAV_CMD_DO_MOUNT_CONFIGURE, mode)

    def _yield_control(self, successor: str, now: float) -> None:
        self._release_control(now)
        self._ownership = GimbalOwnership.YIELDED
        self._node.send_status_text(f"Tracker leaves the gimbal to {successor}", now)

    def _stop_steering(self, now: float) -> None:
        if self._has_control and self._get_refusal(now) is None:
            self._driver.unlock_yaw(now)
            self._last_setpoint_time = now
        self._release_control(now)

    def _release_control(self, now: float) -> None:
        self._driver.pause(now)
        if self._has_control:
            self._ownership, self._release_time = GimbalOwnership.NONE, now
            self._send_owner(_RELEASE, _RELEASE)

    def _send_owner(self, system: int, component: int) -> None:
        command = mavlink.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE
        self._node.send_command(command, system, component, _UNCHANGED, _UNCHANGED)
