"""Sends the landing pad's direction to the autopilot."""

import math

from edgetrack.camera.camera_model import CameraModel
from edgetrack.mavlink.attitude import AttitudeEstimator
from edgetrack.mavlink.dialect import mavlink
from edgetrack.mavlink.node import Firmware, Node
from edgetrack.mavlink.options import MavlinkOptions
from edgetrack.mavlink.rate_limits import RateLimiter
from edgetrack.protocol.messages import Rectangle
from edgetrack.sinks.sink import FrameOutput

PAD_LABEL = "pad"
# In packets a second. ArduPilot forwards each one to every link, including a telemetry radio.
_MAX_ARDUPILOT_RATE, _MAX_RATE = 15, 50
# The tangent is unbounded at the horizon. This is about 80 degrees from the vehicle's down axis.
_MIN_DOWN_COSINE = 0.17
_ATTITUDE_TIMEOUT_SECONDS = 2.0
# A box that covers this much of the image on both axes no longer measures the pad's centre, and
# may then shrink onto a part of the pad. It is valid again below the second fraction.
_OVERFLOW_FRACTION, _RECOVERY_FRACTION = 0.8, 0.5


def _estimate_distance(camera_model: CameraModel, box: Rectangle, pad_size: float) -> float:
    """Return the metres to a pad `pad_size` metres wide, or 0 if the image clips both its axes."""
    (x, y, w, h), (image_width, image_height) = box, camera_model.size
    diameters = []
    if x > 0 and x + w < image_width:
        diameters.append(((x, y + h / 2), (x + w, y + h / 2)))
    if y > 0 and y + h < image_height:
        diameters.append(((x + w / 2, y), (x + w / 2, y + h)))
    # The distance between two unit rays. The longer diameter is the less foreshortened.
    chord = 0.0
    for ends in diameters:
        rays = [camera_model.pixel_to_ray(end) for end in ends]
        start, end = ([value / math.hypot(*ray) for value in ray] for ray in rays)
        chord = max(chord, math.dist(start, end))
    return pad_size * math.sqrt(max(1 - chord * chord / 4, 0)) / chord if chord else 0.0


class LandingTargetSender:
    def __init__(self, node: Node, attitude: AttitudeEstimator, options: MavlinkOptions) -> None:
        self._node, self._attitude, self._options = node, attitude, options
        self._ardupilot_limiter = RateLimiter(min(node.rates.setpoints, _MAX_ARDUPILOT_RATE))
        self._limiter = RateLimiter(min(node.rates.setpoints, _MAX_RATE))
        self._attitude_loss_time = math.inf
        self._overflowed_target_id: int | None = None

    def handle_output(self, output: FrameOutput, now: float) -> None:
        """Send nothing until the autopilot is connected: its firmware decides the convention."""
        message, frame = output.message, output.frame
        if message.state != "tracking" or not self._node.is_connected(now):
            return
        if message.box is None or frame is None or frame.pose is None:
            return
        # A steered gimbal films arbitrary targets, and the vehicle would land on them.
        if self._options.gimbal and (message.label or "").strip().lower() != PAD_LABEL:
            return
        if self._update_overflow(output.target, message.box, frame.size):
            return
        exposure_time = frame.capture_time - self._options.camera_delay
        if (mount_rotation := self._attitude.get_mount_rotation(exposure_time)) is None:
            self._attitude_loss_time = min(self._attitude_loss_time, now)
            if now - self._attitude_loss_time > _ATTITUDE_TIMEOUT_SECONDS:
                self._node.send_warning("No landing target: no gimbal attitude", now)
            return
        self._attitude_loss_time = math.inf
        camera_model, (x, y, width, height) = frame.pose.camera_model, message.box
        ray = camera_model.pixel_to_ray((x + width / 2, y + height / 2))
        forward, right, down = mount_rotation.rotate_ray(ray)
        is_px4 = self._node.firmware is Firmware.PX4
        limiter = self._limiter if is_px4 else self._ardupilot_limiter
        if down < _MIN_DOWN_COSINE * math.hypot(*ray) or not limiter.try_acquire(now):
            return
        top_left = camera_model.pixel_to_angles((x, y))
        bottom_right = camera_model.pixel_to_angles((x + width, y + height))
        size = [math.radians(min(abs(bottom_right[axis] - top_left[axis]), 89)) for axis in (0, 1)]
        direction = [right / down, -forward / down]
        if is_px4:  # It reads tangents where MAVLink specifies radians.
            size = [*map(math.tan, size)]
        else:
            direction = [*map(math.atan, direction)]
        pad_size = self._options.pad_size
        distance = _estimate_distance(camera_model, message.box, pad_size) if pad_size else 0.0
        # The extension fields stay zero, so they are truncated from the packet.
        microseconds = max(round(exposure_time * 1e6), 0)
        self._node.send_packet(
            mavlink.MAVLink_landing_target_message(
                microseconds, 0, mavlink.MAV_FRAME_BODY_FRD, *direction, distance, *size
            )
        )

    def _update_overflow(
        self, target_id: int | None, box: Rectangle, size: tuple[int, int]
    ) -> bool:
        """Return whether the pad is too near to be located."""
        fractions = box[2] / size[0], box[3] / size[1]
        if min(fractions) > _OVERFLOW_FRACTION:
            self._overflowed_target_id = target_id
        elif max(fractions) < _RECOVERY_FRACTION:
            self._overflowed_target_id = None
        return target_id is not None and target_id == self._overflowed_target_id
