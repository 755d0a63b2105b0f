"""PyAV code shared by files and network streams: opening them, and converting their frames."""

import io
from collections.abc import Mapping
from typing import Any

import av
import numpy as np
from av.container import InputContainer
from av.video.reformatter import ColorRange, VideoReformatter

from edgetrack.sources.colour_space import ColourSpace
from edgetrack.sources.frame import Frame, Orientation, check_size, create_frame
from edgetrack.tracking.pixel_formats import Pixels
from edgetrack.utils.limits import MAX_PIXELS

# By FFmpeg's name: the pixel format, and each plane's channel count.
_FORMATS = {
    "yuv420p": ("i420", (1, 1, 1)),
    "nv12": ("nv12", (1, 2)),
    "bgr24": ("bgr", (3,)),
    "gray": ("grey", (1,)),
    "gray16le": ("grey", (1,)),
}
# FFmpeg rejects a larger declared size before it allocates the memory.
_SIZE_LIMIT_OPTIONS = {"max_pixels": str(MAX_PIXELS)}
# Before 19, PyAV refuses a file for a title that is not UTF-8.
_METADATA_ARGUMENTS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.partition(".")[0]) < 19 else {}
)


def open_input(
    source: str | io.BytesIO, options: Mapping[str, str], timeout: float | None = None
) -> InputContainer:
    options = {**options, **_SIZE_LIMIT_OPTIONS}
    container: InputContainer = av.open(
        source, "r", options=options, timeout=timeout, **_METADATA_ARGUMENTS
    )
    return container


def get_video_stream(container: InputContainer, threads: int) -> av.VideoStream:
    """Returns the main video stream. Each thread after the first adds a frame of latency."""
    stream = container.streams.best("video")
    if not isinstance(stream, av.VideoStream):
        raise ValueError("it has no video stream")
    if (decoder := stream.codec_context) is None:
        raise ValueError("FFmpeg has no decoder for its codec")
    check_size(decoder.width, decoder.height)
    decoder.options = dict(_SIZE_LIMIT_OPTIONS)
    decoder.thread_type, decoder.thread_count = "AUTO", threads
    return stream


def get_container_format(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def has_timestamps(container: InputContainer) -> bool:
    """False for raw H.264 or JPEG streams, for which FFmpeg generates timestamps."""
    return not container.format.flags & av.format.Flags.no_timestamps.value


class FrameConverter:
    """Converts one stream's decoded frames to upright `Frame`s, copying only if it must."""

    def __init__(self, *, bgr: bool = False) -> None:
        """With `bgr`, every format except 16-bit grey is converted to BGR."""
        self._bgr = bgr
        self._reformatter = VideoReformatter()
        self._orientation: Orientation | None = None

    def convert(
        self, av_frame: av.VideoFrame, frame_rate: float, timestamp_seconds: float | None = None
    ) -> Frame:
        if self._orientation is None:
            self._orientation = _get_orientation(av_frame)
        name = self._select_format(av_frame)
        matrix_code, is_full_range = av_frame.colorspace, av_frame.color_range == ColorRange.JPEG
        if name == "yuv420p" and is_full_range:
            av_frame = self._reformatter.reformat(
                av_frame, format=name, src_color_range="JPEG", dst_color_range="MPEG"
            )
            is_full_range = False
        elif name != av_frame.format.name:
            av_frame = self._reformatter.reformat(av_frame, format=name)
        pixel_format, channel_counts = _FORMATS[name]
        dtype = np.dtype(np.uint16 if name == "gray16le" else np.uint8)
        planes = (
            _view_plane(*pair, dtype) for pair in zip(av_frame.planes, channel_counts, strict=True)
        )
        frame = create_frame(tuple(planes), pixel_format, frame_rate, timestamp_seconds)
        frame.colour_space = ColourSpace.from_tags(matrix_code, is_full_range)
        return self._orientation.apply(frame)

    def _select_format(self, av_frame: av.VideoFrame) -> str:
        av_format = av_frame.format
        is_grey = av_format.name.startswith(("gray", "ya"))
        if is_grey and av_format.components[0].bits > 8:
            return "gray16le"
        if self._bgr or av_format.is_rgb or av_format.has_palette:
            return "bgr24"
        return "gray" if is_grey else "nv12" if av_format.name == "nv12" else "yuv420p"


def _view_plane(plane: Any, channel_count: int, dtype: np.dtype[Any]) -> Pixels:
    strides = plane.line_size, channel_count * dtype.itemsize, dtype.itemsize
    view: Pixels = np.ndarray((plane.height, plane.width, channel_count), dtype, plane, 0, strides)
    return view[..., 0] if channel_count == 1 else view


def _get_orientation(av_frame: av.VideoFrame) -> Orientation:
    """Reads the display matrix, which phones write instead of rotating the pixels."""
    matrix = av_frame.side_data.get("DISPLAYMATRIX")
    if matrix is None:
        return Orientation()
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    return Orientation(True, c < 0, b < 0) if abs(b) > abs(a) else Orientation(False, a < 0, d < 0)
