"""The MAVLink camera protocol: replies to a ground station, and executes its commands."""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from edgetrack.mavlink import camera_messages
from edgetrack.mavlink.camera_messages import VideoStreamInfo
from edgetrack.mavlink.dialect import Packet, mavlink
from edgetrack.mavlink.node import Node, NodeId, get_sender_id
from edgetrack.mavlink.rate_limits import RateLimiter
from edgetrack.mavlink.selection_latency import SelectionLatencyCompensator
from edgetrack.mavlink.video_capture import VideoCapture
from edgetrack.protocol.command_queue import CommandChannel
from edgetrack.protocol.commands import Reply, Stop
from edgetrack.protocol.messages import Message
from edgetrack.sinks.sink import FrameOutput
from edgetrack.sources.frame import Frame
from edgetrack.utils.log import format_error

_ACCEPTED, _DENIED = mavlink.MAV_RESULT_ACCEPTED, mavlink.MAV_RESULT_DENIED
_FAILED, _UNSUPPORTED = mavlink.MAV_RESULT_FAILED, mavlink.MAV_RESULT_UNSUPPORTED
_STOP_TRACKING = mavlink.MAV_CMD_CAMERA_STOP_TRACKING
# Each tracking command's coordinate count, and the index of its camera id parameter.
_TRACKING_COMMANDS = {
    mavlink.MAV_CMD_CAMERA_TRACK_POINT: (2, 3),
    mavlink.MAV_CMD_CAMERA_TRACK_RECTANGLE: (4, 4),
    _STOP_TRACKING: (0, 0),
}
# The commands that REQUEST_MESSAGE replaced, and the message id that each requests.
_LEGACY_REQUESTS = {521: 259, 522: 260, 527: 262, 2504: 269, 2505: 270}
_STREAMING_COMMANDS = (mavlink.MAV_CMD_VIDEO_START_STREAMING, mavlink.MAV_CMD_VIDEO_STOP_STREAMING)
_DEFAULT_STATUS_RATE, _IDLE_STATUS_SECONDS = 10.0, 1.0
_MAX_GEO_STATUS_RATE = 2.0
_IMAGE_CENTRE = [0.5, 0.5]
_REPLY_BURST = 12
_RETRY_WINDOW_SECONDS = 3.0


@dataclass
class _PendingCommand:
    sender_id: NodeId | None  # None for the RC switch.
    command: int
    coordinates: list[float]
    arrival_time: float
    result: int | None = None


class CameraServer:
    """A MAVLink camera.

    Args:
        node: Sends the packets.
        channel: Receives the tracking commands.
        video_delay: Seconds from a frame's capture until a selection on it arrives.
        get_stream_info: Describes the video stream, if there is one.
        capture: The recording that the ground station controls.
        has_overlay: Whether the stream shows the box.
    """

    def __init__(
        self,
        node: Node,
        channel: CommandChannel,
        video_delay: float,
        get_stream_info: Callable[[Frame], VideoStreamInfo] | None,
        capture: VideoCapture,
        *,
        has_overlay: bool,
    ) -> None:
        self.latest_frame: Frame | None = None
        self._node, self._channel, self._capture = node, channel, capture
        self._get_stream_info, self._has_overlay = get_stream_info, has_overlay
        self._selections = SelectionLatencyCompensator(video_delay)
        self._latest_message: Message | None = None
        self._reply_limiter = RateLimiter(node.rates.replies, _REPLY_BURST)
        self._stop_limiter = RateLimiter(node.rates.replies, _REPLY_BURST)
        self._status_limiter: RateLimiter | None = None
        self._set_status_interval(0)
        self._last_status_time, self._was_active = -math.inf, False
        self._geo_status_limiter = RateLimiter(_MAX_GEO_STATUS_RATE, burst=1)
        self._had_position = False
        self._is_switch_high: bool | None = None
        self._last_command: _PendingCommand | None = None
        self._is_stream_info_pending = False
        # The frame loop appends to it, from its own thread.
        self._replies: deque[tuple[_PendingCommand, Reply]] = deque()

    def handle_output(self, output: FrameOutput) -> None:
        self._latest_message = output.message
        self._capture.handle_output(output)
        if output.frame is not None:
            self.latest_frame = output.frame
            self._selections.add_frame(output.frame)
            self._send_pending_stream_info()

    def handle_track_switch(self, is_high: bool | None, now: float) -> None:
        """Start a track on the image's centre at a rising edge, and stop at a falling one."""
        if is_high is None:
            return
        was_high, self._is_switch_high = self._is_switch_high, is_high
        if was_high is not None and is_high != was_high:
            command = mavlink.MAV_CMD_CAMERA_TRACK_POINT if is_high else _STOP_TRACKING
            self._submit_command(_PendingCommand(None, command, _IMAGE_CENTRE, now), is_retry=False)

    def publish_status(self, now: float) -> None:
        self._publish_geo_status(now)
        is_active = self._latest_message is not None and self._latest_message.box is not None
        is_due = now - self._last_status_time >= _IDLE_STATUS_SECONDS
        if self._status_limiter is None or not (is_active or self._was_active or is_due):
            return
        if self._status_limiter.try_acquire(now):
            self._last_status_time, self._was_active = now, is_active
            self._node.send_packet(self._build_tracking_status())

    def send_replies(self, now: float) -> None:
        """Acknowledge the tracking commands that the frame loop has executed."""
        while self._replies:
            pending, reply = self._replies.popleft()
            pending.result = _ACCEPTED if reply.ok else _FAILED
            self._send_acknowledgement(pending.sender_id, pending.command, pending.result)
            if not reply.ok:
                self._node.send_status_text(f"Not tracking: {reply.error}", now)

    def handle_command(self, packet: Packet, now: float) -> None:
        """Execute a COMMAND_LONG or COMMAND_INT, if it is for this camera."""
        system, component = self._node.id
        if packet.target_system not in (0, system) or packet.target_component not in (0, component):
            return
        is_addressed = packet.target_component != 0
        command, sender_id = packet.command, get_sender_id(packet)
        param5 = packet.param5 if packet.get_type() == "COMMAND_LONG" else packet.x
        parameters = [packet.param1, packet.param2, packet.param3, packet.param4, param5]
        if command in _TRACKING_COMMANDS:
            count, camera_index = _TRACKING_COMMANDS[command]
            if is_addressed or _parse_integer(parameters[camera_index]) in (0, component):
                pending = _PendingCommand(sender_id, command, parameters[:count], now)
                self._submit_command(pending, is_retry=getattr(packet, "confirmation", 0) > 0)
            return
        result, reply = self._execute_command(command, parameters, now)
        # A broadcast command may be for another component, so it is never rejected.
        if (is_addressed or result == _ACCEPTED) and self._reply_limiter.try_acquire(now):
            self._send_acknowledgement(sender_id, command, result)
            if reply is not None:
                self._node.send_packet(reply)
                if reply.get_type() == "CAMERA_INFORMATION":
                    self._is_stream_info_pending = True
                    self._send_pending_stream_info()

    def close(self) -> None:
        self._capture.stop_recording()

    def _publish_geo_status(self, now: float) -> None:
        message = self._latest_message
        has_position = message is not None and message.position is not None
        if (has_position or self._had_position) and self._geo_status_limiter.try_acquire(now):
            self._had_position = has_position
            self._node.send_packet(camera_messages.build_geo_status(message))

    def _send_pending_stream_info(self) -> None:
        """Send it unrequested, once there is a frame: MAVSDK would not request it for 20 s."""
        frame = self.latest_frame
        if self._is_stream_info_pending and self._get_stream_info is not None and frame is not None:
            self._is_stream_info_pending = False
            info = self._get_stream_info(frame)
            self._node.send_packet(camera_messages.build_stream_information(info))

    def _submit_command(self, pending: _PendingCommand, *, is_retry: bool) -> None:
        now, last = pending.arrival_time, self._last_command
        is_stop = pending.command == _STOP_TRACKING
        if not (self._stop_limiter if is_stop else self._reply_limiter).try_acquire(now):
            return
        # Only the acknowledgement was lost, and the target has since left those coordinates.
        if (
            is_retry
            and last is not None
            and now - last.arrival_time < _RETRY_WINDOW_SECONDS
            and (last.sender_id, last.command, last.coordinates)
            == (pending.sender_id, pending.command, pending.coordinates)
        ):
            if last.result is not None:
                self._send_acknowledgement(last.sender_id, last.command, last.result)
            return
        try:
            command = Stop() if is_stop else self._selections.build_track(pending.coordinates, now)
        except ValueError as error:
            self._send_acknowledgement(pending.sender_id, pending.command, _DENIED)
            self._node.send_status_text(f"Not tracking: {error}", now)
            return
        # QGroundControl 4.4 and 5.0 disable the status at a stop, and never enable it again.
        if not is_stop and self._status_limiter is None:
            self._set_status_interval(0)
        self._last_command = pending
        self._channel.submit(command, partial(self._enqueue_reply, pending))

    def _enqueue_reply(self, pending: _PendingCommand, reply: Reply) -> None:
        self._replies.append((pending, reply))

    def _execute_command(
        self, command: int, parameters: list[float], now: float
    ) -> tuple[int, Packet]:
        """Return the MAV_RESULT, and the packet that follows the acknowledgement or None."""
        param1, param2 = map(_parse_integer, parameters[:2])
        if command == mavlink.MAV_CMD_REQUEST_MESSAGE:
            return self._build_reply(param1, param2, now)
        if command in _LEGACY_REQUESTS:
            return self._build_reply(_LEGACY_REQUESTS[command], param1, now)
        if command == mavlink.MAV_CMD_SET_MESSAGE_INTERVAL:
            if param1 != mavlink.MAVLINK_MSG_ID_CAMERA_TRACKING_IMAGE_STATUS:
                return _DENIED, None
            self._set_status_interval(param2)
            return _ACCEPTED, None
        if command in _STREAMING_COMMANDS and self._get_stream_info is not None:
            return _ACCEPTED, None  # The stream runs whenever it has a client.
        if command == mavlink.MAV_CMD_VIDEO_START_CAPTURE:
            try:
                self._capture.start_recording(now)
            except (OSError, ValueError) as error:
                self._node.send_status_text(f"Not recording: {format_error(error)}", now)
                return _FAILED, None
        elif command == mavlink.MAV_CMD_VIDEO_STOP_CAPTURE:
            self._capture.stop_recording()
        else:
            return _UNSUPPORTED, None
        return self._build_reply(mavlink.MAVLINK_MSG_ID_CAMERA_CAPTURE_STATUS, 0, now)

    def _build_reply(self, message_id: int, stream_id: int, now: float) -> tuple[int, Packet]:
        time_ms = int(now * 1e3) % 2**32
        match message_id:
            case mavlink.MAVLINK_MSG_ID_CAMERA_INFORMATION:
                size = (0, 0) if self.latest_frame is None else self.latest_frame.size
                has_stream = self._get_stream_info is not None
                packet = camera_messages.build_camera_information(time_ms, size, has_stream)
            case mavlink.MAVLINK_MSG_ID_CAMERA_SETTINGS:
                packet = camera_messages.build_camera_settings(time_ms)
            case mavlink.MAVLINK_MSG_ID_CAMERA_CAPTURE_STATUS:
                duration = self._capture.get_duration(now)
                packet = camera_messages.build_capture_status(time_ms, duration)
            case mavlink.MAVLINK_MSG_ID_CAMERA_TRACKING_IMAGE_STATUS:
                packet = self._build_tracking_status()
            case mavlink.MAVLINK_MSG_ID_CAMERA_TRACKING_GEO_STATUS:
                packet = camera_messages.build_geo_status(self._latest_message)
            case mavlink.MAVLINK_MSG_ID_VIDEO_STREAM_INFORMATION:
                return self._build_stream_reply(stream_id, camera_messages.build_stream_information)
            case mavlink.MAVLINK_MSG_ID_VIDEO_STREAM_STATUS:
                return self._build_stream_reply(stream_id, camera_messages.build_stream_status)
            case _:
                return _DENIED, None
        return _ACCEPTED, packet

    def _build_stream_reply(
        self, stream_id: int, build_packet: Callable[[VideoStreamInfo], Packet]
    ) -> tuple[int, Packet]:
        if self._get_stream_info is None or stream_id > 1:
            return _DENIED, None
        if self.latest_frame is None:  # QGroundControl caches the first reply, so no estimate.
            return mavlink.MAV_RESULT_TEMPORARILY_REJECTED, None
        return _ACCEPTED, build_packet(self._get_stream_info(self.latest_frame))

    def _build_tracking_status(self) -> Packet:
        return camera_messages.build_tracking_status(self._latest_message, self._has_overlay)

    def _set_status_interval(self, microseconds: int) -> None:
        """0 selects the default rate, and a negative interval disables the status."""
        rate = 1e6 / microseconds if microseconds > 0 else _DEFAULT_STATUS_RATE
        limiter = RateLimiter(min(rate, self._node.rates.status))
        self._status_limiter = None if microseconds < 0 else limiter

    def _send_acknowledgement(self, target_id: NodeId | None, command: int, result: int) -> None:
        if target_id is not None:
            packet = mavlink.MAVLink_command_ack_message(command, result, 0, 0, *target_id)
            self._node.send_packet(packet)


def _parse_integer(parameter: float) -> int:
    """An unused parameter may be NaN, and reads as 0."""
    return round(parameter) if math.isfinite(parameter) else 0
