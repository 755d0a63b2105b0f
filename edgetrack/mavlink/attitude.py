"""The camera's attitude at a given time, from the gimbal's and the vehicle's reports."""

import math

from edgetrack.camera.rotation import Ray, Rotation
from edgetrack.control.angle_setpoint import wrap_degrees
from edgetrack.mavlink.attitude_buffer import MAX_GAP_SECONDS, AttitudeBuffer
from edgetrack.mavlink.dialect import Packet, mavlink
from edgetrack.mavlink.mount_profile import ReportFrame
from edgetrack.mavlink.servo_model import ServoModel

_VEHICLE_TIMEOUT_SECONDS = 1.0
_YAW_IN_VEHICLE_FRAME, _YAW_IN_EARTH_FRAME = 32, 64  # Missing from older pymavlink.
_FRAME_HYSTERESIS_DEGREES = 5.0
# The camera's axes in the vehicle's. Looking down, the top of the image is forward.
_FIXED_MOUNTS = {"forward": Rotation(), "down": Rotation.from_euler(pitch=-math.pi / 2)}


def compute_yaw_pitch(attitude: Rotation) -> tuple[float, float]:
    """Return an upright camera's yaw and pitch in degrees. Unlike Euler's, they hold at nadir."""
    right_north, right_east, _ = attitude.rotate_ray((0.0, 1.0, 0.0))
    return math.degrees(math.atan2(-right_north, right_east)), math.degrees(attitude.pitch)


class AttitudeEstimator:
    """`mount` is the option of that name. Times are monotonic, in seconds."""

    def __init__(self, mount: str) -> None:
        self.commanded_yaw: float | None = None  # Degrees from north, while the gimbal is steered.
        self.mount = mount
        self._vehicle, self._gimbal = AttitudeBuffer(), AttitudeBuffer()
        self._servo_model = ServoModel()
        self._gimbal_component = 0
        self._report_frame = ReportFrame.HEADING
        self._locked_report_frame = ReportFrame.EARTH  # MAVLink's default for a locked yaw.
        self._previous_frame_time = -math.inf
        self._accumulated_rotation = Rotation()

    def handle_vehicle_report(self, report: Packet, now: float) -> None:
        if all(map(math.isfinite, angles := (report.roll, report.pitch, report.yaw))):
            self._vehicle.add_report(report.time_boot_ms / 1e3, Rotation.from_euler(*angles), now)

    def handle_gimbal_report(self, report: Packet, frame: ReportFrame | None, now: float) -> None:
        """Store a GIMBAL_DEVICE_ATTITUDE_STATUS. With `frame` None, its flags give the frame."""
        component = report.get_srcComponent()
        has_source = now - self._gimbal.last_arrival_time <= MAX_GAP_SECONDS
        if has_source and component != self._gimbal_component:
            return
        if not 0.9 < (norm := math.hypot(*report.q)) < 1.1:
            return
        attitude = Rotation(*(value / norm for value in report.q))
        is_locked = report.flags & (_YAW_IN_EARTH_FRAME | mavlink.GIMBAL_DEVICE_FLAGS_YAW_LOCK)
        if frame is None:
            is_earth_frame = is_locked and not report.flags & _YAW_IN_VEHICLE_FRAME
            frame = ReportFrame.EARTH if is_earth_frame else ReportFrame.HEADING
        elif frame is ReportFrame.AMBIGUOUS:
            frame = self._infer_locked_frame(attitude, now) if is_locked else ReportFrame.HEADING
        if frame is not self._report_frame:
            self._gimbal.clear()
        self._gimbal_component, self._report_frame = component, frame
        timestamp = report.time_boot_ms / 1e3
        self._gimbal.add_report(timestamp, attitude, now)
        if frame is ReportFrame.BODY:
            vehicle = self._vehicle.get_attitude(now) or Rotation()
            self._servo_model.add_report(timestamp, attitude, vehicle, now)

    def handle_target_ray(self, target_id: int | None, ray: Ray, time: float) -> None:
        """Refine a servo mount's model with a target's `ray`, in the camera's axes at `time`."""
        if self._report_frame is ReportFrame.BODY and (vehicle := self._vehicle.get_attitude(time)):
            self._servo_model.add_target_ray(target_id, ray, vehicle, time)

    def accumulate_rotation(self, time: float) -> Rotation | None:
        """Return the camera's total rotation up to a frame's `time`. Call it for each, in order.

        Both ends of each step come from the same reports, so a report that corrects an earlier
        extrapolation causes no apparent image motion.
        """
        start = self.get_camera_attitude(self._previous_frame_time)
        end, self._previous_frame_time = self.get_camera_attitude(time), time
        if start is None or end is None:
            return None
        rotation = self._accumulated_rotation @ start.inverse @ end
        self._accumulated_rotation = rotation.scale_angle(1)
        return self._accumulated_rotation

    def get_heading(self, time: float) -> float | None:
        """Return the vehicle's heading at `time`, in degrees from north."""
        vehicle = self._vehicle.get_attitude(time)
        return None if vehicle is None else math.degrees(vehicle.yaw)

    def get_mount_rotation(self, time: float) -> Rotation | None:
        """Return the rotation from the camera's axes to the vehicle's at `time`."""
        if self.mount != "gimbal":
            return _FIXED_MOUNTS.get(self.mount)
        vehicle, camera = self._vehicle.get_attitude(time), self.get_camera_attitude(time)
        return None if vehicle is None or camera is None else vehicle.inverse @ camera

    def get_camera_attitude(self, time: float) -> Rotation | None:
        """Return the rotation from the camera's axes to north, east and down at `time`.

        If the vehicle reports no attitude at all, a levelled gimbal's yaw has an arbitrary origin.
        """
        vehicle = self._vehicle.get_attitude(time)
        if self.mount != "gimbal":
            mount = _FIXED_MOUNTS.get(self.mount)
            return None if vehicle is None or mount is None else vehicle @ mount
        if self._report_frame is ReportFrame.BODY:
            mount = self._servo_model.get_rotation(time)
            return None if vehicle is None or mount is None else vehicle @ mount
        gimbal = self._gimbal.get_attitude(time)
        if gimbal is None or self._report_frame is ReportFrame.EARTH:
            return gimbal
        if vehicle is None:
            has_vehicle = time - self._vehicle.last_arrival_time < _VEHICLE_TIMEOUT_SECONDS
            return None if has_vehicle else gimbal
        return Rotation.from_euler(yaw=vehicle.yaw) @ gimbal

    def _infer_locked_frame(self, attitude: Rotation, now: float) -> ReportFrame:
        """Return the frame in which `attitude` agrees better with the commanded yaw."""
        if self.commanded_yaw is not None and (heading := self.get_heading(now)) is not None:
            error = compute_yaw_pitch(attitude)[0] - self.commanded_yaw
            margin = abs(wrap_degrees(error + heading)) - abs(wrap_degrees(error))
            if abs(margin) > _FRAME_HYSTERESIS_DEGREES:
                self._locked_report_frame = ReportFrame.EARTH if margin > 0 else ReportFrame.HEADING
        return self._locked_report_frame
