"""Encodes I420 images with variable timestamps, in a codec that browsers support."""

import math
from fractions import Fraction
from typing import cast

import av
from av.container import OutputContainer
from av.video.frame import PictureType

from edgetrack.tracking.pixel_formats import Pixels

_TICKS_PER_SECOND = 1000
_TIME_BASE = Fraction(1, _TICKS_PER_SECOND)
_KEY_INTERVAL_SECONDS = 2
_H264 = "libx264"
# The VBV buffer: a key frame may use the whole bit rate for this long.
_VBV_BUFFER_SECONDS = 0.2
_MIN_STREAM_CRF = "18"
_BT601, _LIMITED_RANGE = 6, 1
# In order of preference; PyAV's 32-bit ARM wheels have no x264. Neither delays a frame.
_CODECS = {
    _H264: {"preset": "ultrafast", "tune": "zerolatency", "crf": "23"},
    "libvpx-vp9": {"deadline": "realtime", "cpu-used": "8", "lag-in-frames": "0", "crf": "32"},
}


def select_codec() -> str:
    """Return the name of the preferred available encoder. Raises ValueError if there is none."""
    for name in _CODECS:
        if name in av.codecs_available:
            return name
    raise ValueError(f"this PyAV has neither {' nor '.join(_CODECS)}: install it with pip")


def has_h264() -> bool:
    """Return whether PyAV has an H.264 encoder."""
    return _H264 in av.codecs_available


def _convert_frame_rate(frame_rate: float) -> Fraction:
    return Fraction(min(max(frame_rate, 1), _TICKS_PER_SECOND)).limit_denominator(1001)


class _BaseEncoder:
    """Configures `codec`. `frame_rate` affects only rate control and the key frame interval."""

    def __init__(
        self,
        codec: av.VideoCodecContext,
        size: tuple[int, int],
        frame_rate: float,
        key_interval_seconds: float,
    ) -> None:
        self._last_pts = -1
        codec.width, codec.height = size
        codec.pix_fmt, codec.bit_rate, codec.time_base = "yuv420p", 0, _TIME_BASE
        codec.colorspace, codec.color_range = _BT601, _LIMITED_RANGE
        codec.gop_size = round(key_interval_seconds * _convert_frame_rate(frame_rate))

    def _create_video_frame(self, image: Pixels, seconds: float) -> av.VideoFrame:
        """`image` is I420, of the encoder's size."""
        video_frame = av.VideoFrame.from_numpy_buffer(image, "yuv420p")
        # Rounded down, so that this is the frame that a player shows at `seconds`.
        self._last_pts = max(int(seconds * _TICKS_PER_SECOND + 1e-6), self._last_pts + 1)
        video_frame.pts, video_frame.time_base = self._last_pts, _TIME_BASE
        return video_frame


class Encoder(_BaseEncoder):
    """Adds a constant-quality video stream of `size` to `container`. Raises av.FFmpegError."""

    def __init__(
        self, container: OutputContainer, codec: str, size: tuple[int, int], frame_rate: float
    ) -> None:
        stream = container.add_stream(
            codec, _convert_frame_rate(frame_rate), options=dict(_CODECS[codec])
        )
        self._container, self._stream = container, cast(av.VideoStream, stream)
        super().__init__(self._stream.codec_context, size, frame_rate, _KEY_INTERVAL_SECONDS)
        self._stream.time_base = _TIME_BASE

    def write(self, image: Pixels, seconds: float) -> None:
        """Encode the I420 `image` with the timestamp `seconds`."""
        self._container.mux(self._stream.encode(self._create_video_frame(image, seconds)))

    def finish(self) -> None:
        """Flush the encoder."""
        self._container.mux(self._stream.encode(None))


class PacketEncoder(_BaseEncoder):
    """Single-threaded H.264 for streaming, limited to `bit_rate` bits per second."""

    def __init__(
        self, size: tuple[int, int], frame_rate: float, bit_rate: int, key_interval_seconds: float
    ) -> None:
        self._codec = codec = cast(av.VideoCodecContext, av.CodecContext.create(_H264, "w"))
        super().__init__(codec, size, frame_rate, key_interval_seconds)
        self._key_interval_seconds, self._next_key_seconds = key_interval_seconds, -math.inf
        codec.framerate, codec.thread_count = _convert_frame_rate(frame_rate), 1
        codec.options = {
            **_CODECS[_H264],
            "crf": _MIN_STREAM_CRF,
            "maxrate": str(bit_rate),
            "bufsize": str(round(bit_rate * _VBV_BUFFER_SECONDS)),
            "forced-idr": "1",
        }

    def encode(self, image: Pixels, seconds: float, *, key_frame: bool) -> list[bytes]:
        """Return the packets for the I420 `image` at `seconds`. `key_frame` forces an IDR."""
        video_frame = self._create_video_frame(image, seconds)
        # The GOP size counts frames, and a slow board delivers far fewer than `frame_rate`.
        if key_frame or seconds >= self._next_key_seconds:
            video_frame.pict_type, self._next_key_seconds = (
                PictureType.I,
                seconds + self._key_interval_seconds,
            )
        return [bytes(packet) for packet in self._codec.encode(video_frame)]
