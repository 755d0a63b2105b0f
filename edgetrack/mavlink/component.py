"""Dispatches packets and results to the MAVLink services. It has no thread, socket or clock."""

import math

from edgetrack.camera.geolocation import GeoPose
from edgetrack.camera.rotation import Rotation
from edgetrack.mavlink import camera_messages
from edgetrack.mavlink.attitude import AttitudeEstimator
from edgetrack.mavlink.camera import CameraServer
from edgetrack.mavlink.dialect import Packet, mavlink
from edgetrack.mavlink.follow import FollowTargetSender
from edgetrack.mavlink.gimbal import GimbalClient
from edgetrack.mavlink.landing import LandingTargetSender
from edgetrack.mavlink.mount_profile import MountProfile, read_mount_profile
from edgetrack.mavlink.node import Firmware, Node, get_sender_id
from edgetrack.mavlink.options import MavlinkOptions
from edgetrack.mavlink.parameters import MissingValueError, ParameterCache
from edgetrack.mavlink.rate_limits import RateLimiter
from edgetrack.mavlink.rc_override import read_switch
from edgetrack.mavlink.stream_requests import StreamRequester
from edgetrack.mavlink.vehicle_position import VehiclePosition
from edgetrack.sinks.sink import FrameOutput
from edgetrack.sources.frame import Frame
from edgetrack.tracking.boxes import get_centre
from edgetrack.tracking.result import Box

# A ground station caches its first replies, so the heartbeat waits for the system id and a frame.
_AUTOPILOT_TIMEOUT_SECONDS, _FRAME_TIMEOUT_SECONDS = 1.2, 3.0
_MANAGER_STATUS_RATE, _POSITION_RATE, _FIX_RATE, _SWITCH_RATE = 5, 5, 1, 5  # In Hz.
_OTHER_MOUNT_IDS = range(2, 7)
_COMMAND_TYPES = ("COMMAND_LONG", "COMMAND_INT")
_POINTING_COMMANDS = (
    mavlink.MAV_CMD_DO_GIMBAL_MANAGER_PITCHYAW,
    mavlink.MAV_CMD_DO_MOUNT_CONTROL,
    mavlink.MAV_CMD_DO_SET_ROI_LOCATION,
)


class Component:
    """With `sends_first`, the peer cannot reach this component before its first heartbeat."""

    def __init__(
        self, options: MavlinkOptions, node: Node, camera: CameraServer, *, sends_first: bool
    ) -> None:
        self._attitude = AttitudeEstimator("gimbal" if options.gimbal else options.mount)
        self._options, self._node, self._camera = options, node, camera
        self._sends_first = sends_first
        self._gimbal = (
            GimbalClient(node, self._attitude, options.gimbal_gain) if options.gimbal else None
        )
        self._landing = (
            LandingTargetSender(node, self._attitude, options) if options.landing_target else None
        )
        follow_system = options.follow_system
        self._follow = None if follow_system is None else FollowTargetSender(node, follow_system)
        self._vehicle_position = VehiclePosition()
        self._parameters = ParameterCache(node)
        self._parameter_revision = -1
        self._mount_profile: MountProfile | None = None
        self._has_gimbal = options.gimbal
        self._stream_requester = StreamRequester(node)
        self._heartbeat_limiter = RateLimiter(1, burst=1)
        self._start_time = math.inf
        self._announced_system: int | None = None

    def get_attitude(self, frame: Frame) -> Rotation | None:
        """Return the camera's accumulated rotation at `frame`. Call it for each, in order."""
        if self._options.mount == "none":
            return None
        return self._attitude.accumulate_rotation(frame.capture_time - self._options.camera_delay)

    def get_geo_pose(self, frame: Frame) -> GeoPose | None:
        """Return the camera's pose on the Earth at `frame`, if all of it is known."""
        time = frame.capture_time - self._options.camera_delay
        if self._options.mount == "none" or self._attitude.get_heading(time) is None:
            return None
        attitude = self._attitude.get_camera_attitude(time)
        return None if attitude is None else self._vehicle_position.get_geo_pose(time, attitude)

    def handle_output(self, output: FrameOutput, now: float) -> None:
        if self._gimbal is not None:
            self._gimbal.handle_output(output, now)
        if self._landing is not None:
            self._landing.handle_output(output, now)
        if self._follow is not None:
            self._follow.handle_output(output, now)
        self._camera.handle_output(output)
        self._camera.send_replies(now)
        if self._announced_system is not None:
            self._camera.publish_status(now)
        message, frame = output.message, output.frame
        if message.state == "tracking" and message.box and frame and frame.pose:
            ray = frame.pose.camera_model.pixel_to_ray(get_centre(Box(*message.box)))
            exposure_time = frame.capture_time - self._options.camera_delay
            self._attitude.handle_target_ray(output.target, ray, exposure_time)

    def handle_tick(self, now: float) -> None:
        """Send what is due. Call it about 50 times a second."""
        self._start_time = min(self._start_time, now)
        self._camera.send_replies(now)
        system, is_connected = self._node.id[0], self._node.is_connected(now)
        if self._is_ready(now) and (
            self._heartbeat_limiter.try_acquire(now) or system != self._announced_system
        ):
            self._announced_system = system
            self._node.send_packet(camera_messages.build_heartbeat())
            if is_connected:
                self._stream_requester.request_rates(self._get_required_rates())
        if is_connected and self._has_gimbal and self._attitude.mount == "gimbal":
            self._parameters.send_requests(now)
            if self._parameter_revision != self._parameters.revision:
                self._parameter_revision = self._parameters.revision
                self._read_configuration()

    def handle_packet(self, packet: Packet, now: float) -> None:
        packet_type, sender_id = packet.get_type(), get_sender_id(packet)
        if sender_id == self._node.id:  # A router may echo this component's packets.
            return
        if packet_type == "HEARTBEAT":
            self._node.handle_heartbeat(packet, now)
        elif packet_type in _COMMAND_TYPES and packet.command not in _POINTING_COMMANDS:
            self._camera.handle_command(packet, now)
        elif packet_type.startswith((*_COMMAND_TYPES, "GIMBAL_MANAGER_SET")):
            self._handle_pointing_request(packet, now)
        elif getattr(packet, "gimbal_device_id", 0) in _OTHER_MOUNT_IDS:
            return
        elif packet_type == "GIMBAL_DEVICE_ATTITUDE_STATUS" and sender_id[0] == self._node.id[0]:
            self._handle_gimbal_report(packet, now)
        elif sender_id == self._node.autopilot_id:
            self._handle_autopilot_packet(packet, now)

    def close(self, now: float) -> None:
        if self._gimbal is not None:
            self._gimbal.close(now)
        self._camera.send_replies(now)
        self._camera.close()

    def _read_configuration(self) -> None:
        """Update the mount's profile. Steering is refused while any input is missing."""
        missing_names: list[str] = []
        try:
            self._mount_profile = read_mount_profile(self._node.firmware, self._parameters)
        except MissingValueError as error:
            missing_names += error.args
        if self._gimbal is None:
            return
        try:
            if self._node.firmware is Firmware.ARDUPILOT:
                self._gimbal.rc_override.read_configuration(self._parameters)
        except MissingValueError as error:
            missing_names += error.args
        if missing_names:
            self._gimbal.profile = MountProfile(refusal=f"cannot read {missing_names[0]}")
        elif self._mount_profile is not None:
            self._gimbal.profile = self._mount_profile

    def _handle_pointing_request(self, packet: Packet, now: float) -> None:
        target_id = packet.target_system, packet.target_component
        autopilot_ids = (self._node.autopilot_id, (self._node.id[0], 0))
        if target_id == self._node.id and packet.get_type() in _COMMAND_TYPES:
            self._camera.handle_command(packet, now)
        elif self._gimbal is not None and target_id in autopilot_ids:
            self._gimbal.handle_foreign_setpoint(now)

    def _handle_gimbal_report(self, report: Packet, now: float) -> None:
        self._has_gimbal = True
        self._stream_requester.count_packet(report)
        if self._gimbal is not None:
            self._gimbal.handle_device_status(report, now)
        # A device's own flags are correct. The autopilot's depend on its version and parameters.
        if report.get_srcComponent() != mavlink.MAV_COMP_ID_AUTOPILOT1:
            self._attitude.handle_gimbal_report(report, None, now)
        elif self._mount_profile is not None:
            self._attitude.handle_gimbal_report(report, self._mount_profile.report_frame, now)

    def _handle_autopilot_packet(self, packet: Packet, now: float) -> None:
        self._stream_requester.count_packet(packet)
        self._parameters.handle_packet(packet)
        self._vehicle_position.handle_packet(packet, now)
        packet_type, switch_channel = packet.get_type(), self._options.rc_track_channel
        if packet_type == "RC_CHANNELS" and switch_channel is not None:
            self._camera.handle_track_switch(read_switch(packet, switch_channel), now)
        if packet_type == "ATTITUDE":
            self._attitude.handle_vehicle_report(packet, now)
        elif self._gimbal is None:
            return
        elif packet_type == "GIMBAL_MANAGER_STATUS":
            self._gimbal.handle_manager_status(packet, now)
        elif packet_type == "COMMAND_ACK" and packet.target_component in (0, self._node.id[1]):
            self._gimbal.handle_acknowledgement(packet, now)
        elif packet_type == "RC_CHANNELS":
            self._gimbal.handle_rc_channels(packet, now)

    def _is_ready(self, now: float) -> bool:
        elapsed = now - self._start_time
        has_system_id = self._node.autopilot_id is not None or self._options.system is not None
        return (has_system_id or self._sends_first or elapsed > _AUTOPILOT_TIMEOUT_SECONDS) and (
            self._camera.latest_frame is not None or elapsed > _FRAME_TIMEOUT_SECONDS
        )

    def _get_required_rates(self) -> dict[int, float]:
        """Return the rate in Hz of each message id that the autopilot must stream."""
        rates: dict[int, float] = {}
        frame, mount = self._camera.latest_frame, self._options.mount
        rate = self._node.rates.attitude
        if frame is not None and frame.pose is not None:
            if self._gimbal is not None or (mount == "gimbal" and self._has_gimbal):
                rates[mavlink.MAVLINK_MSG_ID_GIMBAL_DEVICE_ATTITUDE_STATUS] = rate
            if rates or mount in ("forward", "down"):
                rates[mavlink.MAVLINK_MSG_ID_ATTITUDE] = rate
                rates[mavlink.MAVLINK_MSG_ID_GLOBAL_POSITION_INT] = min(rate, _POSITION_RATE)
                rates[mavlink.MAVLINK_MSG_ID_GPS_RAW_INT] = _FIX_RATE
        if self._options.rc_track_channel is not None:
            rates[mavlink.MAVLINK_MSG_ID_RC_CHANNELS] = min(rate, _SWITCH_RATE)
        if self._gimbal is not None:
            rates[mavlink.MAVLINK_MSG_ID_GIMBAL_MANAGER_STATUS] = min(rate, _MANAGER_STATUS_RATE)
            if self._gimbal.rc_override.has_channels:
                rates[mavlink.MAVLINK_MSG_ID_RC_CHANNELS] = rate
        return rates
