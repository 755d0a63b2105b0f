"""The state machine of a pan-tilt head. It runs in the frame loop, and never blocks."""

import math
import time
from collections.abc import Callable
from enum import Enum
from typing import NamedTuple, Protocol

from edgetrack.control.drivers.driver import (
    FULL_RANGE,
    REQUEST_TIMEOUT_SECONDS,
    STOPPED,
    Axes,
    DriverReport,
    DriverRequest,
    Motion,
    Range,
)
from edgetrack.control.head_calibration import Calibration, GainAdapter
from edgetrack.control.head_model import HeadModel, VelocityHistory, ViewSample
from edgetrack.control.image_motion import ImageMotion, ImageMotionEstimator, MotionHistory
from edgetrack.control.position_monitor import PositionMonitor, compute_homing_velocity
from edgetrack.control.target_follower import TargetFollower
from edgetrack.control.zoom_controller import ZoomController
from edgetrack.protocol.messages import PanTiltStatus
from edgetrack.sources.frame import Frame
from edgetrack.tracking.boxes import get_centre
from edgetrack.tracking.result import Box, State
from edgetrack.tracking.track import Track
from edgetrack.utils.log import log

_MANUAL_MOVE_SECONDS = 0.5
_MANUAL_WIDTHS_PER_SECOND, _MANUAL_ZOOM_SPEED = 0.6, 0.4
_PAUSE_SECONDS = 3.0  # After a person's last move.
_MAX_HOMING_SECONDS = 15.0
_MAX_GAP_COUNT = 5
_RECALIBRATION_SECONDS = 30.0  # After a failure. A new selection ends the wait.
_ZOOM_SETTLING_SECONDS = 0.5
_RESPONSE_TIMEOUT_SECONDS = 2.0
# For manual moves before calibration: ONVIF's directions, at a low speed.
_DEFAULT_MODEL = HeadModel(2 + 0j, -2j, 0.0)


class HeadState(Enum):
    """The values are those of the message field `pan_tilt.state`."""

    OFFLINE = "offline"
    UNCALIBRATED = "uncalibrated"
    CALIBRATING = "calibrating"
    IDLE = "idle"
    FOLLOWING = "following"
    HOMING = "homing"
    MANUAL = "manual"
    YIELDING = "yielding"


class HeadOptions(NamedTuple):
    """Positions are in the head's own units."""

    limits: tuple[Range, Range] = (FULL_RANGE, FULL_RANGE)  # Of pan and tilt.
    home: tuple[float, float] | None = None  # None is the position at the start.
    home_timeout_seconds: float = 5.0  # 0 disables the return after a loss.
    dead_band: float = 0.03  # In frame widths.
    auto_zoom: bool = True


class DriverConnection(Protocol):
    """The methods of `DriverClient` that the head uses."""

    def send_request(self, request: DriverRequest) -> None: ...

    def poll_report(self) -> DriverReport: ...


def _compute_offset(box: Box, frame: Frame) -> complex:
    return (complex(*get_centre(box)) - complex(*frame.size) / 2) / frame.size[0]


class PanTiltHead:
    """For each frame, call `measure_motion` before tracking and `steer` after it.

    `get_time` returns seconds on the clock of the frames' capture times.
    """

    def __init__(
        self,
        connection: DriverConnection,
        options: HeadOptions,
        get_time: Callable[[], float] = time.monotonic,
    ) -> None:
        self.state = HeadState.OFFLINE
        self.motion_history = MotionHistory()
        self._connection, self._options, self._get_time = connection, options, get_time
        self._history = VelocityHistory()
        self._monitor = PositionMonitor(options.limits, self._history)
        self._estimator = ImageMotionEstimator()
        self._report = DriverReport()
        self._sequence, self._request_time = 0, -math.inf
        self._capture_time: float | None = None
        self._steer_time = -math.inf
        self._calibration: Calibration | None = None
        self._calibration_time = -math.inf  # Of the earliest next attempt.
        self._calibrates_without_target = True
        self._adapter: GainAdapter | None = None
        self._track: Track | None = None
        self._follower: TargetFollower | None = None
        self._zoom = ZoomController()
        self._zoom_velocity, self._manual_velocity = 0.0, STOPPED
        self._pause_state = HeadState.MANUAL
        self._motion: Motion = STOPPED  # The last that was sent.
        self._gap_count = 0  # Of consecutive frames that arrived after the driver's timeout.
        self._manual_end_time = self._pause_end_time = -math.inf
        self._home_time = math.inf  # When homing starts.
        self._homing_start: Axes | None = None

    @property
    def model(self) -> HeadModel | None:
        """The current model, or None before calibration."""
        return None if self._adapter is None else self._adapter.model

    def get_status(self) -> PanTiltStatus:
        """Return the message field `pan_tilt`."""
        position = self._monitor.position
        if position is not None:
            position = round(position[0], 4), round(position[1], 4), round(position[2], 4)
        return PanTiltStatus(self.state.value, position, self._report.has_zoom)

    def measure_motion(self, frame: Frame, target_box: Box | None) -> float:
        """Add the motion into `frame` to `motion_history`. Returns the factor of any zoom.

        `target_box` is the target in the previous frame, which is not background.
        """
        start_time, self._capture_time = self._capture_time, frame.capture_time
        motion = self._estimator.estimate_motion(frame, target_box)
        model, magnification = self.model, 1.0
        if start_time is None:
            return magnification
        if motion is not None:
            sample = ViewSample(start_time, frame.capture_time, -motion.shift)
            if self._calibration is not None:
                self._calibration.add_sample(sample)
            if self._is_zooming(start_time):
                magnification = abs(motion.scale)
            if self._adapter is not None and model is not None:
                if magnification != 1:
                    self._adapter.apply_zoom(magnification)
                    zoom = self._history.get_velocities_since(start_time - model.delay)[0][2]
                    self._zoom.add_sample(zoom, magnification, frame.capture_time - start_time)
                if self.state is not HeadState.YIELDING:
                    self._adapter.add_sample(sample)
        elif model is not None:  # A featureless background, such as the sky.
            start, end = (
                self._history.get_travel(capture_time - model.delay)
                for capture_time in (start_time, frame.capture_time)
            )
            motion = ImageMotion(model.convert_to_view(start - end))
        self.motion_history.add_motion(frame.index, motion or ImageMotion())
        return magnification

    def steer(self, frame: Frame, track: Track | None) -> None:
        """Send the velocity for `track`, the selected target in `frame`."""
        now = self._get_time()
        self._handle_frame_gap(now)
        self._read_report(now)
        if track is not self._track:
            self._track, self._follower = track, None
            self._zoom.reset_reference()
            if track is not None and track.is_user_selected:
                self._pause_end_time = self._calibration_time = -math.inf
        previous_state, self.state = self.state, self._select_state(now)
        if self.state is not previous_state:
            self._follower = self._calibration = self._homing_start = None
        if self.state is HeadState.FOLLOWING:
            self._add_measurement(frame, now)
        elif self._calibration is not None and track and track.result.state is State.TRACKING:
            offset = _compute_offset(track.result.box, frame)
            self._calibration.add_target_offset(frame.capture_time, offset)
        is_due = now - self._request_time >= self._report.min_interval_seconds
        if is_due and self._report.sequence == self._sequence:
            self._send_motion(STOPPED if self._gap_count else self._compute_motion(frame, now), now)
        elif self.state is not previous_state and self._motion != STOPPED:
            self._send_motion(STOPPED, now)

    def move_manually(self, right: float, up: float, zoom_in: float) -> None:
        """Move the view for 0.5 s, at speeds from -1 to 1. Raises ValueError if it cannot."""
        self.require_connection()
        if zoom_in and not self._report.has_zoom:
            raise ValueError("this pan-tilt head has no zoom")
        view_velocity = complex(right, -up) * _MANUAL_WIDTHS_PER_SECOND
        axes = (self.model or _DEFAULT_MODEL).convert_to_axes(view_velocity)
        self._manual_velocity = axes.real, axes.imag, zoom_in * _MANUAL_ZOOM_SPEED
        self._manual_end_time = self._get_time() + _MANUAL_MOVE_SECONDS
        self._pause_following(HeadState.MANUAL, self._get_time())

    def move_home(self) -> None:
        """Start homing, unless there is a target to follow."""
        self._home_time, self._pause_end_time = self._get_time(), -math.inf

    def stop_moving(self) -> None:
        """Stop the head, and cancel calibration, a manual move and any return to home."""
        self._calibrates_without_target, self._calibration = False, None
        self._manual_end_time, self._home_time = -math.inf, math.inf
        if self._motion != STOPPED:
            self._send_motion(STOPPED, self._get_time())

    def require_connection(self) -> None:
        """Raise ValueError if the head is offline."""
        if self.state is HeadState.OFFLINE:
            raise ValueError("the pan-tilt head is not connected")

    def _handle_frame_gap(self, now: float) -> None:
        expiry_time, self._steer_time = self._steer_time + REQUEST_TIMEOUT_SECONDS, now
        self._gap_count = self._gap_count + 1 if now > expiry_time else 0
        if self._gap_count:  # The driver has stopped the head.
            self._history.add_velocity(expiry_time, STOPPED)
            self._follower = self._calibration = None
        if self._gap_count == _MAX_GAP_COUNT:
            log.warning("pan-tilt: the head stays still, since it needs 5 frames a second or more")

    def _is_zooming(self, capture_time: float) -> bool:
        delay = (self.model or _DEFAULT_MODEL).delay + _ZOOM_SETTLING_SECONDS
        velocities = self._history.get_velocities_since(capture_time - delay)
        is_external = self.state is HeadState.YIELDING or self._motion == "home"
        return self._report.has_zoom and (is_external or any(zoom for *_, zoom in velocities))

    def _pause_following(self, state: HeadState, now: float) -> None:
        """The view that a person has chosen is kept: its zoom, and its position after a loss."""
        self._pause_state, self._pause_end_time = state, now + _PAUSE_SECONDS
        self._home_time = math.inf
        self._zoom.reset_reference()

    def _read_report(self, now: float) -> None:
        self._report = self._connection.poll_report()
        is_unexplained = self._monitor.add_sample(self._report.position)
        if is_unexplained and self.state is not HeadState.OFFLINE and self._motion != "home":
            if self.state is not HeadState.YIELDING:
                log.info("pan-tilt: yielding, since someone else is moving the camera")
            self._pause_following(HeadState.YIELDING, now)

    def _select_state(self, now: float) -> HeadState:
        is_waiting = self._report.sequence != self._sequence
        has_timed_out = is_waiting and now - self._request_time > _RESPONSE_TIMEOUT_SECONDS
        if has_timed_out or not self._report.is_connected:
            return HeadState.OFFLINE
        if now < self._pause_end_time:
            return self._pause_state
        has_target = self._track is not None and self._track.result.state is not State.LOST
        if has_target and self._adapter is not None:
            return HeadState.FOLLOWING
        if self._home_time <= now < self._home_time + _MAX_HOMING_SECONDS:
            return HeadState.HOMING
        if self._adapter is not None:
            return HeadState.IDLE
        is_needed = has_target or self._calibrates_without_target or self._calibration is not None
        if is_needed and now >= self._calibration_time:
            return HeadState.CALIBRATING
        return HeadState.UNCALIBRATED

    def _add_measurement(self, frame: Frame, now: float) -> None:
        assert self._track is not None and self.model is not None
        box, _, state = self._track.result
        offset = _compute_offset(box, frame)
        self._follower = self._follower or TargetFollower(self._history, self._options.dead_band)
        is_tracking = state is State.TRACKING
        self._follower.add_measurement(
            offset, frame.capture_time, self.model, is_tracking=is_tracking
        )
        self._zoom_velocity = 0.0
        if is_tracking and self._options.auto_zoom and self._report.has_zoom:
            size = math.sqrt(box[2] * box[3]) / frame.size[0]
            self._zoom_velocity = self._zoom.compute_velocity(size, offset, now, self.model.delay)
        self._home_time = now + (self._options.home_timeout_seconds or math.inf)

    def _compute_motion(self, frame: Frame, now: float) -> Motion:
        if self.state is HeadState.FOLLOWING:
            assert self._follower is not None and self.model is not None
            requested = self._follower.compute_velocity(now, self.model)
            velocity = self._monitor.limit_velocity(
                (requested.real, requested.imag, self._zoom_velocity)
            )
            self._follower.limit_integral(complex(*velocity[:2]), requested, self.model)
            return velocity
        velocity = STOPPED
        if self.state is HeadState.CALIBRATING:
            velocity = self._advance_calibration(frame, now)
        elif self.state is HeadState.HOMING:
            return self._advance_homing()
        elif self.state is HeadState.MANUAL and now < self._manual_end_time:
            velocity = self._manual_velocity
        return self._monitor.limit_velocity(velocity)

    def _advance_calibration(self, frame: Frame, now: float) -> Axes:
        if self._calibration is None:
            directions = self._monitor.get_inward_directions()
            self._calibration = Calibration(self._history, directions, now)
        calibration = self._calibration
        velocity = calibration.compute_velocity(now)
        if (model := calibration.model) is not None:
            self._adapter = GainAdapter(model, self._history, has_zoom=self._report.has_zoom)
            fov = None if frame.pose is None else frame.pose.camera_model.fov
            log.info("pan-tilt: calibrated: %s", model.format_summary(fov))
            if self._monitor.position is None:
                log.warning(
                    "pan-tilt: the camera reports no position, so limits, home_position and "
                    "yielding do not apply, and it returns to its own home"
                )
        elif calibration.has_failed:
            log.warning(
                "pan-tilt: calibration failed, since the picture does not follow the head: "
                "check its power and limits, point it at a scene with detail, and select a target"
            )
            self._calibrates_without_target, self._calibration = False, None
            self._calibration_time = now + _RECALIBRATION_SECONDS
        return velocity

    def _advance_homing(self) -> Motion:
        position, initial = self._monitor.position, self._monitor.initial_position
        if position is None or initial is None:
            return "home"
        self._homing_start = self._homing_start or position
        home = *(self._options.home or initial[:2]), initial[2]
        velocity = compute_homing_velocity(position, self._homing_start, home)
        if (velocity := self._monitor.limit_velocity(velocity)) == STOPPED:
            self._home_time = math.inf
        return velocity

    def _send_motion(self, motion: Motion, now: float) -> None:
        self._sequence, self._request_time, self._motion = self._sequence + 1, now, motion
        self._history.add_velocity(now, STOPPED if motion == "home" else motion)
        self._connection.send_request(DriverRequest(self._sequence, motion))
