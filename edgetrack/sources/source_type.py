"""Classifies a SOURCE argument, and builds the GStreamer pipeline for one that needs it."""

import os
import re
from enum import Enum, auto
from pathlib import Path

from edgetrack.utils.addresses import Address, is_url, parse_address, validate_url_scheme

_DEFAULT_PORTS = {"rtsp": 554, "rtsps": 322, "http": 80, "https": 443, "udp": None, "srt": None}
_USERINFO = re.compile(r"/*[^\s/:@]+:.*@")
_PRESET_SIZE = (1280, 720)
_PRESET_FPS = 30.0
PRESETS = {
    # Without explicit caps, libcamerasrc may choose grey or raw.
    "picam": "libcamerasrc ! video/x-raw,format=NV12,{mode}",
    "jetson": "nvarguscamerasrc ! video/x-raw(memory:NVMM),format=NV12,{mode} "
    "! nvvidconv ! video/x-raw,format=NV12",
}


class SourceType(Enum):
    V4L2 = auto()
    PRESET = auto()
    PIPELINE = auto()
    NETWORK = auto()
    SRT = auto()
    ROS2 = auto()
    PATH = auto()


# PyAV's wheels are built without SRT.
GSTREAMER_TYPES = (SourceType.PRESET, SourceType.PIPELINE, SourceType.SRT)


def get_source_type(source: str) -> SourceType:
    if source in PRESETS:
        return SourceType.PRESET
    if source.startswith("gst:"):
        if not build_pipeline(source, None, None):
            raise ValueError("the pipeline is empty: write it after gst:")
        return SourceType.PIPELINE
    if source.lower().startswith("ros2:"):
        parse_ros_topic(source)
        return SourceType.ROS2
    if is_url(source) or (_USERINFO.match(source) and not os.path.lexists(source)):
        return (
            SourceType.SRT if parse_camera_address(source).scheme == "srt" else SourceType.NETWORK
        )
    if source.isdecimal() or source.startswith(("/dev/video", "/dev/v4l/")):
        return SourceType.V4L2
    return SourceType.PATH


def is_http_url(source: str) -> bool:
    """Whether the source may be either a live stream or a file to download."""
    return source.lower().startswith(("http://", "https://"))


def parse_camera_address(url: str) -> Address:
    url_forms = {
        scheme: f"{scheme}://HOST:PORT{'/PATH' if port else ''}"
        for scheme, port in _DEFAULT_PORTS.items()
    }
    with validate_url_scheme(url, url_forms) as scheme:
        return parse_address(url, _DEFAULT_PORTS[scheme])


def parse_ros_topic(url: str) -> str:
    from edgetrack.sources.ros2.node import parse_ros_name

    with validate_url_scheme(url, {"ros2": "ros2:/TOPIC"}):
        return parse_ros_name(url)


def get_device_path(source: str) -> Path:
    return Path(f"/dev/video{int(source)}" if source.isdecimal() else source)


def uses_argus(source: str) -> bool:
    """Whether the source's frames come through the Jetson's camera daemon."""
    return "nvarguscamerasrc" in PRESETS.get(source, source)


def build_pipeline(source: str, size: tuple[int, int] | None, fps: float | None) -> str:
    if source.lower().startswith("srt://"):
        quoted = re.sub(r'["\\]', r"\\\g<0>", source[3:])
        return f'srtsrc uri="srt{quoted}" ! decodebin'
    if source not in PRESETS:
        return source.removeprefix("gst:").strip().rstrip("!")
    from fractions import Fraction

    width, height = size or _PRESET_SIZE
    frame_rate = Fraction(fps or _PRESET_FPS).limit_denominator(1001)
    mode = (
        f"width={width},height={height},framerate={frame_rate.numerator}/{frame_rate.denominator}"
    )
    return PRESETS[source].format(mode=mode)
