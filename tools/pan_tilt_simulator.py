"""A pan-tilt head that crops a moving window out of a scene, in simulated time.

A pair of axes is a complex number: pan + i tilt, or right + i down in the picture.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from edgetrack.control.drivers.driver import (
    FULL_RANGE,
    REQUEST_TIMEOUT_SECONDS,
    STOPPED,
    DriverReport,
    DriverRequest,
    PositionSample,
    clip_value,
)
from edgetrack.control.drivers.servo import ServoDriver
from edgetrack.control.pan_tilt_head import HeadOptions, PanTiltHead
from edgetrack.runtime.session import TrackingSession
from edgetrack.sources.frame import create_frame_from_image
from edgetrack.tracking.pixel_formats import Pixels
from edgetrack.tracking.result import Box
from edgetrack.tracking.track_manager import TrackManager
from edgetrack.utils.opencv import cv2

_STEP_SECONDS = 0.012
# A servo on a PCA9685: the pulse width's resolution, and the motor's lag and top speed.
_TICK_MICROSECONDS, _SERVO_LAG_SECONDS, _SERVO_UNITS_PER_SECOND = 4.88, 0.03, 3.0
# A PTZ camera: a lag, and discrete speeds that are not proportional to the velocity requested.
_CAMERA_LAG_SECONDS, _SPEED_STEPS, _SPEED_EXPONENT = 0.06, 64, 1.2
_CAMERA_REQUEST_SECONDS, _CAMERA_POLL_SECONDS = 0.09, 0.2
_MAX_ZOOM, _ZOOM_UNITS_PER_SECOND = 8.0, 0.4


class HeadSpecification(NamedTuple):
    """`delay` is the seconds from a request to the picture, besides the motors' own lag."""

    is_servo: bool
    delay: float
    # The view's motion for a unit of pan, and of tilt, in frame widths with no zoom.
    pan_direction: complex = 2 + 0j
    tilt_direction: complex = -2j
    has_zoom: bool = False
    reports_position: bool = True


class SimulatedHead:
    """The driver connection of `PanTiltHead`, and the motors behind it."""

    def __init__(self, specification: HeadSpecification, options: HeadOptions) -> None:
        self.specification = specification
        self.time, self.position, self.zoom = 1.0, 0j, 0.0
        self.velocity = STOPPED  # The request in force.
        self._speed = self._pulse_position = 0j
        self._requests: deque[tuple[float, DriverRequest]] = deque()
        self._sequence, self._expiry_time = 0, math.inf
        self._sample = PositionSample(self.time, STOPPED)
        self._servo = ServoDriver(self, options.limits, options.home, lambda: self.time)

    @property
    def view_offset(self) -> complex:
        """The view's centre, in frame widths with no zoom."""
        pan, tilt = self.specification.pan_direction, self.specification.tilt_direction
        return self.position.real * pan + self.position.imag * tilt

    @property
    def magnification(self) -> float:
        return float(_MAX_ZOOM**self.zoom)

    def send_request(self, request: DriverRequest) -> None:
        self._sequence = request.sequence
        self._requests.append((self.time + self.specification.delay, request))

    def poll_report(self) -> DriverReport:
        if self.specification.is_servo:
            return DriverReport(self._sequence, True, False, 0.0, self._servo.position)
        sample = self._sample if self.specification.reports_position else None
        has_zoom = self.specification.has_zoom
        return DriverReport(self._sequence, True, has_zoom, _CAMERA_REQUEST_SECONDS, sample)

    def set_pulse_widths(self, pan: float, tilt: float) -> None:
        pan, tilt = (
            round(width / _TICK_MICROSECONDS) * _TICK_MICROSECONDS for width in (pan, tilt)
        )
        self._pulse_position = complex(pan - 1500, tilt - 1500) / 1000

    def close(self) -> None:
        """Required of a servo output."""

    def advance_time(self, seconds: float) -> None:
        """Run the motors for `seconds`."""
        step_count = math.ceil(seconds / _STEP_SECONDS)
        for _ in range(step_count):
            self.time += seconds / step_count
            while self._requests and self._requests[0][0] <= self.time:
                motion = self._requests.popleft()[1].motion
                self.velocity = STOPPED if motion == "home" else motion
                self._expiry_time = self.time + REQUEST_TIMEOUT_SECONDS
                if motion == "home":
                    self.position, self.zoom = 0j, 0.0
            if self.time > self._expiry_time:
                self.velocity = STOPPED
            if self.specification.is_servo:
                self._advance_servos(seconds / step_count)
            else:
                self._advance_camera(seconds / step_count)

    def _advance_servos(self, seconds: float) -> None:
        self._servo.move(self.velocity)
        speed = (self._pulse_position - self.position) / _SERVO_LAG_SECONDS
        self.position += seconds * _clip_axes(speed, _SERVO_UNITS_PER_SECOND)

    def _advance_camera(self, seconds: float) -> None:
        pan, tilt = (
            math.copysign(
                (math.ceil(abs(value) * _SPEED_STEPS) / _SPEED_STEPS) ** _SPEED_EXPONENT, value
            )
            for value in self.velocity[:2]
        )
        self._speed += (complex(pan, tilt) - self._speed) * seconds / _CAMERA_LAG_SECONDS
        self.position = _clip_axes(self.position + self._speed * seconds, FULL_RANGE[1])
        zoom_step = self.velocity[2] * _ZOOM_UNITS_PER_SECOND * seconds
        self.zoom = clip_value(self.zoom + zoom_step, (0.0, 1.0))
        if self.time >= self._sample.time + _CAMERA_POLL_SECONDS:
            position = self.position.real, self.position.imag, self.zoom
            self._sample = PositionSample(self.time, position)


def _clip_axes(axes: complex, limit: float) -> complex:
    return complex(clip_value(axes.real, (-limit, limit)), clip_value(axes.imag, (-limit, limit)))


class ClosedLoop:
    """The runner's tracking session on a simulated head, whose frames have `size` pixels.

    `origin` is the scene's pixel at which the head points from position 0.
    """

    def __init__(
        self,
        specification: HeadSpecification,
        options: HeadOptions,
        size: tuple[int, int],
        origin: complex,
        frame_rate: float,
    ) -> None:
        self.motors = SimulatedHead(specification, options)
        self.head = PanTiltHead(self.motors, options, lambda: self.motors.time)
        tracks = TrackManager(1, auto_select=True, has_spare=True)
        self.session = TrackingSession(tracks, head=self.head)
        self.size, self.origin, self.frame_rate = size, origin, frame_rate
        self._frame_index = 0

    def project_point(self, point: complex) -> complex:
        """Return the frame's pixel that shows the scene's pixel `point`."""
        view_centre = self.origin + self.motors.view_offset * self.size[0]
        return (point - view_centre) * self.motors.magnification + complex(*self.size) / 2

    def project_box(self, box: Box) -> Box:
        """As `project_point`, for a box."""
        corner, scale = self.project_point(complex(box[0], box[1])), self.motors.magnification
        return Box(corner.real, corner.imag, box[2] * scale, box[3] * scale)

    def process_scene(self, scene: Pixels) -> None:
        """Advance by a frame period, and track in a window of `scene`. Beyond it all is grey."""
        self.motors.advance_time(1 / self.frame_rate)
        shift, scale = self.project_point(0j), self.motors.magnification
        matrix = np.array([[scale, 0, shift.real], [0, scale, shift.imag]])
        image = np.asarray(
            cv2.warpAffine(scene, matrix, self.size, borderValue=(110,) * 3), np.uint8
        )
        frame = create_frame_from_image(image, self.frame_rate, self.motors.time)
        frame.index, frame.capture_time = self._frame_index, self.motors.time
        self._frame_index += 1
        self.session.process_frame(frame)
        self.session.run_deferred_work()
