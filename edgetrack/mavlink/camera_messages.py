"""Builds the packets that describe the camera, its stream and its track."""

import math
from typing import NamedTuple

from edgetrack.mavlink.dialect import Packet, mavlink
from edgetrack.protocol.messages import Message

_NAME = b"edgetrack"
_NAME_BYTES = 32
_H264 = 1
_ACTIVE, _COASTING = 1, 8
_TRACKING_STATUSES = {"tracking": _ACTIVE, "coasting": _ACTIVE | _COASTING}


class VideoStreamInfo(NamedTuple):
    uri: str  # An RTSP URL, or the port to which RTP is sent.
    size: tuple[int, int]
    frame_rate: float
    bit_rate: int
    fov: float


def build_heartbeat() -> Packet:
    return mavlink.MAVLink_heartbeat_message(
        mavlink.MAV_TYPE_CAMERA, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE, 3
    )


def build_camera_information(time_ms: int, size: tuple[int, int], has_stream: bool) -> Packet:
    flags = mavlink.CAMERA_CAP_FLAGS_HAS_TRACKING_POINT
    flags |= mavlink.CAMERA_CAP_FLAGS_HAS_TRACKING_RECTANGLE
    flags |= mavlink.CAMERA_CAP_FLAGS_HAS_TRACKING_GEO_STATUS
    # QGroundControl 5.0 shows its tracking button only for a camera that can capture.
    flags |= mavlink.CAMERA_CAP_FLAGS_CAPTURE_VIDEO
    flags |= mavlink.CAMERA_CAP_FLAGS_HAS_VIDEO_STREAM * has_stream
    name, lens_dimensions = _NAME.ljust(_NAME_BYTES, b"\0"), [math.nan] * 3
    return mavlink.MAVLink_camera_information_message(
        time_ms, name, name, 0, *lens_dimensions, *size, 0, flags, 0, b""
    )


def build_camera_settings(time_ms: int) -> Packet:
    mode = mavlink.CAMERA_MODE_VIDEO
    return mavlink.MAVLink_camera_settings_message(time_ms, mode, math.nan, math.nan)


def build_capture_status(time_ms: int, duration: float | None) -> Packet:
    """`duration` is the running recording's, in seconds, or None."""
    is_recording, duration_ms = duration is not None, int((duration or 0) * 1e3) % 2**32
    return mavlink.MAVLink_camera_capture_status_message(
        time_ms, 0, is_recording, 0, duration_ms, 0
    )


def build_stream_information(info: VideoStreamInfo) -> Packet:
    stream_type = (
        mavlink.VIDEO_STREAM_TYPE_RTPUDP if info.uri.isdigit() else mavlink.VIDEO_STREAM_TYPE_RTSP
    )
    packet = mavlink.MAVLink_video_stream_information_message(
        1, 1, stream_type, *_get_stream_fields(info), _NAME, info.uri.encode()
    )
    packet.encoding = _H264  # By name: the pymavlink of 32-bit ARM has no such field.
    return packet


def build_stream_status(info: VideoStreamInfo) -> Packet:
    return mavlink.MAVLink_video_stream_status_message(1, *_get_stream_fields(info))


def _get_stream_fields(info: VideoStreamInfo) -> tuple[float, ...]:
    running = mavlink.VIDEO_STREAM_STATUS_FLAGS_RUNNING
    return running, info.frame_rate, *info.size, info.bit_rate, 0, round(info.fov)


def build_geo_status(message: Message | None) -> Packet:
    """Idle if the target has no position. Its accuracy, velocity and distance are left unknown."""
    status, (latitude, longitude, altitude) = 0, (0.0, 0.0, math.nan)
    if message is not None and message.position is not None:
        status, (latitude, longitude, altitude) = (
            _TRACKING_STATUSES[message.state],
            message.position,
        )
    return mavlink.MAVLink_camera_tracking_geo_status_message(
        status, round(latitude * 1e7), round(longitude * 1e7), altitude, *[math.nan] * 9
    )


def build_tracking_status(message: Message | None, has_overlay: bool) -> Packet:
    """A lost target is reported as idle: QGroundControl draws a box for any other status."""
    if message is None or message.box is None:
        return mavlink.MAVLink_camera_tracking_image_status_message(0, 0, 0, *[math.nan] * 7)
    (x, y, w, h), (width, height) = message.box, message.size
    left, top, right, bottom = (
        min(max(coordinate, 0), 1)
        for coordinate in (x / width, y / height, (x + w) / width, (y + h) / height)
    )
    target_data = mavlink.CAMERA_TRACKING_TARGET_DATA_IN_STATUS
    target_data |= mavlink.CAMERA_TRACKING_TARGET_DATA_RENDERED * has_overlay
    circle = (left + right) / 2, (top + bottom) / 2, (right - left) / 2
    mode = mavlink.CAMERA_TRACKING_MODE_RECTANGLE
    return mavlink.MAVLink_camera_tracking_image_status_message(
        _TRACKING_STATUSES[message.state], mode, target_data, *circle, left, top, right, bottom
    )
