"""Reads network video through FFmpeg: RTSP, HTTP and UDP."""

import io
import ipaddress
import math
import socket
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

import av
from av.container import InputContainer

from edgetrack.sources.capture import AdaptiveTimeout
from edgetrack.sources.ffmpeg import (
    FrameConverter,
    get_container_format,
    get_video_stream,
    has_timestamps,
    open_input,
)
from edgetrack.sources.frame import MAX_AGE_SECONDS, Frame, sanitise_frame_rate
from edgetrack.sources.source_type import parse_camera_address
from edgetrack.utils.addresses import Address, bind_socket, resolve_address
from edgetrack.utils.secrets import read_secret, register_url_passwords

# By default FFmpeg probes a stream for seconds, and then delivers those frames late.
_LOW_LATENCY_OPTIONS = {"fpsprobesize": "0", "analyzeduration": "1", "max_delay": "0"}
_RTSP_OPTIONS = {"rtsp_flags": "prefer_tcp", "allowed_media_types": "video", "probesize": "32"}
_OPTIONS_BY_SCHEME = {
    "rtsp": _RTSP_OPTIONS,
    "rtsps": _RTSP_OPTIONS,
    "http": {},
    "https": {},
    "udp": {"overrun_nonfatal": "1"},
}
_RTP_PROBE_SECONDS = 0.2
_RTP_MPEG_TS, _RTP_FIRST_DYNAMIC = 33, 96
# The camera's clock may run slower than the local one by this fraction.
_MAX_DRIFT = 0.002
# Before this major version of libavformat, RTSP ignores every TLS option.
_MIN_RTSPS_LIBAVFORMAT = 62


class CameraLocation(NamedTuple):
    """A network source's URL, including any password, and the certificates to trust for it."""

    url: str
    ca_file: str | None = None

    @property
    def address(self) -> Address:
        return parse_camera_address(self.url)

    def check_tls_support(self) -> None:
        """Raises ValueError or OSError if no certificate could be verified. Does not connect."""
        libavformat_major = av.library_versions["libavformat"][0]
        if self.address.scheme == "rtsps" and libavformat_major < _MIN_RTSPS_LIBAVFORMAT:
            raise ValueError(
                f"PyAV {av.__version__} cannot verify an rtsps:// certificate: "
                "run `pip install 'av>=16'`, or use gst:rtspsrc"
            )
        if self.ca_file is not None:
            from edgetrack.sources.tls import create_tls_context

            create_tls_context(self.ca_file)


def add_password(url: str, password_file: str | None) -> str:
    """Completes SCHEME://USER@HOST with the password from the file or the environment."""
    parts = urlsplit(url)
    password = read_secret("EDGETRACK_CAMERA_PASSWORD", password_file)
    if password is not None and parts.username and parts.password is None:
        host = parts.netloc.rpartition("@")[2]
        parts = parts._replace(netloc=f"{parts.username}:{quote(password, safe='')}@{host}")
        register_url_passwords(parts.geturl())
    return parts.geturl()


def open_network_input(location: CameraLocation, timeout_seconds: float) -> InputContainer:
    """Connects with minimal buffering. Any TLS connection, even after a redirect, is verified."""
    address = location.address
    source: str | io.BytesIO = location.url
    options = _LOW_LATENCY_OPTIONS | _OPTIONS_BY_SCHEME[address.scheme] | {"tls_verify": "1"}
    if address.scheme in ("rtsps", "https"):
        from edgetrack.sources.tls import verify_server

        options |= verify_server(address, location.ca_file, timeout_seconds).ffmpeg_options
    elif address.scheme == "udp":
        host = resolve_address(address)[1][0]
        if not ipaddress.ip_address(host).is_multicast:
            options["localaddr"] = host  # Otherwise FFmpeg listens on every address.
            if description := _probe_rtp_description(address._replace(host=host)):
                source, options["protocol_whitelist"] = io.BytesIO(description), "udp,rtp"
    return open_input(source, options, timeout_seconds)


def has_declared_duration(container: InputContainer) -> bool:
    """Whether its header gives a duration, as a complete file's does and a live stream's cannot."""
    is_file_format = get_container_format(container) in ("mov", "matroska", "avi")
    # FFmpeg derives a fragmented MP4's duration from its first fragment, but not a frame count.
    is_fragmented = get_container_format(container) == "mov" and not any(
        stream.frames for stream in container.streams
    )
    return is_file_format and not is_fragmented and bool(container.duration)


class StreamClock:
    """Maps a stream's timestamps to the local clock, using the frame with the least delay."""

    def __init__(self) -> None:
        self._last_pts_seconds = math.inf
        self._offset = self._origin = 0.0

    def assign_times(self, frame: Frame, pts_seconds: float) -> None:
        interval, self._last_pts_seconds = pts_seconds - self._last_pts_seconds, pts_seconds
        delay = frame.arrival_time - pts_seconds
        if interval <= 0 or abs(delay - self._offset) > MAX_AGE_SECONDS:
            self._offset = self._origin = delay  # The timestamps have started, or jumped.
        else:
            self._offset = min(self._offset + _MAX_DRIFT * interval, delay)
        frame.capture_time, frame.timestamp_seconds = (
            pts_seconds + self._offset,
            pts_seconds + self._origin,
        )


class NetworkReader:
    """Connects on the first read, so that a camera that boots after the runner is retried."""

    live = True

    def __init__(self, location: CameraLocation, timeout: AdaptiveTimeout) -> None:
        self._location = location
        self._timeout = timeout
        self._container: InputContainer | None = None
        self._stream: av.VideoStream
        self._packets: Iterator[av.Packet[Any]]
        self._decoded_frames: deque[av.VideoFrame] = deque()
        self._converter = FrameConverter()
        self._clock: StreamClock | None = None
        self._has_delivered_frame = False
        self._is_http_file = False

    def read(self) -> Frame | None:
        start_time = time.monotonic()
        try:
            if self._container is None:
                self._connect()
            if not self._decoded_frames:
                self._decode_packet()
        except (av.FFmpegError, ValueError) as error:
            if time.monotonic() - start_time < self._timeout.seconds:
                # FFmpeg's full message would quote the URL.
                raise OSError(getattr(error, "strerror", error)) from None
            if not self._has_delivered_frame:
                self._timeout.increase()
            raise OSError("no frames are coming") from None
        if self._is_http_file:
            raise ValueError(
                f"{self._location.url} is a video file, but was unreachable at the start "
                "and so was opened as a live stream, which drops frames: run the command again"
            )
        return self._convert_frame(self._decoded_frames.popleft()) if self._decoded_frames else None

    def close(self) -> None:
        if self._container is not None:
            self._container.close()

    def _connect(self) -> None:
        self._container = open_network_input(self._location, self._timeout.seconds)
        is_http = self._location.address.scheme.startswith("http")
        self._is_http_file = is_http and has_declared_duration(self._container)
        self._stream = get_video_stream(self._container, threads=1)
        self._packets = self._container.demux(self._stream)
        self._clock = StreamClock() if has_timestamps(self._container) else None

    def _decode_packet(self) -> None:
        if (packet := next(self._packets, None)) is None:
            raise EOFError
        # A corrupt packet loses its frame, but does not close the connection.
        with suppress(av.FFmpegError):
            self._decoded_frames.extend(self._stream.codec_context.decode(packet))

    def _convert_frame(self, av_frame: av.VideoFrame) -> Frame | None:
        if av_frame.is_corrupt and not self._has_delivered_frame:
            return None  # Joined between key frames.
        self._has_delivered_frame = True
        frame_rate = self._stream.codec_context.framerate or self._stream.guessed_rate
        frame = self._converter.convert(av_frame, sanitise_frame_rate(float(frame_rate or 0)))
        if self._clock is not None and av_frame.pts is not None:
            self._clock.assign_times(frame, av_frame.pts * float(self._stream.time_base or 0))
        return frame


def _probe_rtp_description(address: Address) -> bytes | None:
    """Returns the SDP that FFmpeg needs if RTP arrives at `address`. Drones send no SDP."""
    with bind_socket(address, socket.SOCK_DGRAM) as listener:
        listener.settimeout(_RTP_PROBE_SECONDS)
        try:
            header = listener.recv(2)
        except TimeoutError:
            return None
    if len(header) < 2 or header[0] & 0xCF != 0x80:
        return None
    payload_type = header[1] & 0x7F
    if payload_type != _RTP_MPEG_TS and payload_type < _RTP_FIRST_DYNAMIC:
        return None
    lines = ["v=0", f"c=IN IP{6 if ':' in address.host else 4} {address.host}"]
    lines.append(f"m=video {address.port} RTP/AVP {payload_type}")
    if payload_type != _RTP_MPEG_TS:
        lines.append(f"a=rtpmap:{payload_type} H264/90000")
    return "\r\n".join([*lines, ""]).encode()
