"""Options for the video source and the camera model."""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from edgetrack.camera.camera_model import check_fov
from edgetrack.runtime.options.option import Option, PathResolver, Seconds, Text
from edgetrack.runtime.options.output import OutputOptions
from edgetrack.sources.source_type import SourceType, get_source_type, is_http_url
from edgetrack.utils.secrets import register_url_passwords

_FrameDimension = Annotated[int, Meta(ge=16, le=16384)]


def _convert_source(value: Any, resolve_path: PathResolver) -> Any:
    if type(value) is int:
        return str(value)
    if not isinstance(value, str):
        return value
    register_url_passwords(value)
    return resolve_path(value) if get_source_type(value) is SourceType.PATH else value


class SourceOptions(OutputOptions, frozen=True, kw_only=True):
    section: ClassVar[str] = "Source and camera"

    source: Annotated[Text, Option("The video source.", convert=_convert_source)]
    size: Annotated[
        tuple[_FrameDimension, _FrameDimension] | None,
        Option("The frame size to request from a camera.", "WxH"),
    ] = None
    fps: Annotated[
        Annotated[float, Meta(ge=0.01, le=1000)] | None,
        Option("The frame rate to request from a camera, or that of a file or directory."),
    ] = None
    start: Annotated[Seconds | None, Option("Start at this time in a file.", "SECONDS")] = None
    end: Annotated[Seconds | None, Option("Stop before this time in a file.", "SECONDS")] = None
    rotate: Annotated[Literal[0, 90, 180, 270], Option("Rotate frames clockwise, in degrees.")] = 0
    fov: Annotated[
        float | None, Option("The horizontal field of view.", "DEGREES", overrides="calibration")
    ] = None
    calibration: Annotated[
        Text | None,
        Option("An OpenCV or ROS calibration file.", "FILE", is_path=True, overrides="fov"),
    ] = None
    camera_password_file: Annotated[
        Text | None,
        Option(
            "The password for rtsp://USER@HOST, and for --pan-tilt onvif://USER@HOST.",
            "FILE",
            default_text="$EDGETRACK_CAMERA_PASSWORD",
            is_path=True,
        ),
    ] = None
    camera_ca_file: Annotated[
        Text | None,
        Option(
            "The camera's own certificate, or its authority's, for rtsps:// and https://.",
            "FILE",
            default_text="the system's authorities",
            is_path=True,
        ),
    ] = None

    def __post_init__(self) -> None:
        register_url_passwords(self.source)
        super().__post_init__()
        source_type = get_source_type(self.source)
        if self.size is not None and source_type not in (SourceType.V4L2, SourceType.PRESET):
            raise ValueError("size applies only to a V4L2, picam or jetson camera")
        if self.fps is not None and source_type in (
            SourceType.NETWORK,
            SourceType.SRT,
            SourceType.PIPELINE,
            SourceType.ROS2,
        ):
            raise ValueError("fps does not apply to a network camera, a pipeline or a ROS topic")
        is_trimmed = (self.start, self.end) != (None, None)
        may_be_file = source_type in (SourceType.PATH, SourceType.PIPELINE)
        if is_trimmed and not (may_be_file or is_http_url(self.source)):
            raise ValueError("start and end apply to a file or a directory, not to a live source")
        if self.camera_ca_file and not self.source.lower().startswith(("rtsps://", "https://")):
            raise ValueError("camera_ca_file applies only to an rtsps:// or https:// source")
        if self.end is not None and self.end <= (self.start or 0):
            raise ValueError(f"end ({self.end:g} s) must be after start ({self.start or 0:g} s)")
        if self.fov is not None:
            check_fov(self.fov)
            if self.calibration is not None:
                raise ValueError("give the lens as fov or as calibration, not as both")
