"""Options for MAVLink and for the H.264 stream."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from edgetrack.mavlink.options import (
    MAX_URI_BYTES,
    check_stream_url,
    parse_mavlink_address,
    read_signing_key,
)
from edgetrack.runtime.options.option import Option, Text
from edgetrack.runtime.options.preview import PreviewOptions
from edgetrack.sinks.schemes import parse_endpoints
from edgetrack.video.stream_settings import StreamSettings

_StreamDimension = Annotated[int, Meta(ge=16, le=4096, multiple_of=2)]
_DelayMs = Annotated[float, Meta(ge=0, le=3000)]
_LONGEST_IPV4_HOST = "203.100.100.100"  # Only its length is used.


class DroneOptions(PreviewOptions, frozen=True, kw_only=True):
    section: ClassVar[str] = "MAVLink and stream"

    mavlink: Annotated[
        Text | None,
        Option(
            "Act as a MAVLink camera: udpout://, udpin:// or tcp://HOST:PORT, or "
            "serial:///dev/PORT?baud=N.",
            "URL",
        ),
    ] = None
    gimbal: Annotated[bool, Option("Point the autopilot's gimbal at the target.")] = False
    gimbal_gain: Annotated[
        float, Meta(ge=0.1, le=10), Option("Lower it if the gimbal oscillates.", "GAIN")
    ] = 4.0
    landing_target: Annotated[bool, Option("Send angles for precision landing.")] = False
    pad_size: Annotated[
        Annotated[float, Meta(ge=0.01, le=100)] | None,
        Option("The landing pad's width, which gives its distance.", "METRES"),
    ] = None
    follow: Annotated[bool, Option("Send the target's position for Follow mode.")] = False
    follow_system: Annotated[
        int, Meta(ge=1, le=255), Option("The target's system id, for FOLL_SYSID.", "ID")
    ] = 200
    rc_track_channel: Annotated[
        Annotated[int, Meta(ge=1, le=18)] | None,
        Option("The RC switch that starts a track on the image's centre.", "CHANNEL"),
    ] = None
    mount: Annotated[
        Literal["gimbal", "forward", "down", "none"] | None,
        Option("How the camera is mounted.", default_text="gimbal; down for landing alone"),
    ] = None
    video_delay_ms: Annotated[
        _DelayMs, Option("The latency of the ground station's video.", "MS")
    ] = 200.0
    camera_delay_ms: Annotated[
        _DelayMs, Option("The camera's latency before a frame's timestamp.", "MS")
    ] = 0.0
    mavlink_key_file: Annotated[
        Text | None,
        Option(
            "The passphrase for signing.",
            "FILE",
            default_text="$EDGETRACK_MAVLINK_KEY",
            is_path=True,
        ),
    ] = None
    mavlink_system: Annotated[
        Annotated[int, Meta(ge=1, le=255)] | None,
        Option("The MAVLink system id.", "ID", default_text="the autopilot's"),
    ] = None
    mavlink_component: Annotated[
        int, Meta(ge=100, le=105), Option("The MAVLink component id.", "ID")
    ] = 100
    mavlink_stream_url: Annotated[
        Text | None, Option("The RTSP URL to announce to the ground station.", "URL")
    ] = None
    capture: Annotated[
        Text,
        Option(
            "The file that the ground station's record button writes.", "FILE.mp4", is_path=True
        ),
    ] = "edgetrack-{time}.mp4"
    stream: Annotated[
        Text | None, Option("Stream H.264: rtsp://HOST:PORT/PATH or rtp://HOST:PORT.", "URL")
    ] = None
    stream_size: Annotated[
        tuple[_StreamDimension, _StreamDimension] | None,
        Option("The stream's frame size.", "WxH", default_text="the source's, up to 1280"),
    ] = None
    stream_kbps: Annotated[
        int, Meta(ge=50, le=50_000), Option("The stream's maximum bit rate.", "KBPS")
    ] = 2000
    stream_overlay: Annotated[
        bool | None, Option("Draw the box and state on the stream.", default_text="as --overlay")
    ] = None
    stream_password_file: Annotated[
        Text | None,
        Option(
            "The password that RTSP clients must give.",
            "FILE",
            default_text="$EDGETRACK_STREAM_PASSWORD",
            is_path=True,
        ),
    ] = None
    announce_stream_password: Annotated[
        bool, Option("Send the stream's password to the ground station, by MAVLink.")
    ] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        for key in ("gimbal", "landing_target", "follow"):
            if getattr(self, key) and self.fov is None and self.calibration is None:
                raise ValueError(f"{key} needs a lens: give --fov or --calibration")
        for key in ("gimbal", "landing_target", "follow", "rc_track_channel"):
            if getattr(self, key) and self.mavlink is None:
                raise ValueError(f"{key} needs --mavlink")
        if self.gimbal and self.mount in ("forward", "down"):
            raise ValueError(f"gimbal cannot point a camera whose mount is {self.mount}")
        for key in ("landing_target", "follow"):
            if getattr(self, key) and self.mount == "none":
                raise ValueError(f"{key} needs to know the mount: down, forward or gimbal")
        if self.pad_size is not None and not self.landing_target:
            raise ValueError("pad_size needs --landing-target")
        if self.show_log is not None and (self.mavlink or self.stream):
            raise ValueError("show_log does not go with mavlink or stream")
        if self.mavlink is not None and (address := parse_mavlink_address(self.mavlink)):
            urls = [str(endpoint) for endpoint in parse_endpoints(self.urls)]
            if str(address) in urls or str(address).removeprefix("serial://") in self.files:
                raise ValueError(f"{address} cannot carry both MAVLink and JSON")
        if self.mavlink_stream_url is not None:
            check_stream_url(self.mavlink_stream_url)
        if self.stream is not None:
            StreamSettings.parse(self.stream)

    @property
    def accepts_commands(self) -> bool:
        return self.mavlink is not None or super().accepts_commands

    def check_secret(self) -> None:
        super().check_secret()
        if self.mavlink is not None:
            read_signing_key(parse_mavlink_address(self.mavlink), self.mavlink_key_file)
        if self.stream is not None:
            stream = StreamSettings.parse(self.stream)
            credentials = stream.read_credentials(self.stream_password_file)
            if self.announce_stream_password and (
                len(stream.get_uri(_LONGEST_IPV4_HOST, credentials)) > MAX_URI_BYTES
            ):
                raise ValueError(
                    f"announce_stream_password: the stream's URL with its user and password "
                    f"exceeds MAVLink's {MAX_URI_BYTES} bytes"
                )
