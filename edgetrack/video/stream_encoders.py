"""Selects the stream's H.264 encoder, and writes frames to a GStreamer pipeline."""

from typing import Any, NamedTuple

from edgetrack.sources.gstreamer import load_gstreamer
from edgetrack.tracking.pixel_formats import Pixels
from edgetrack.video.encoding import PacketEncoder, has_h264
from edgetrack.video.stream_settings import StreamSettings

INSTALL_ENCODER = "sudo apt install gstreamer1.0-plugins-ugly"
_SOURCE = "appsrc name=frames is-live=true do-timestamp=true format=time"
_PAYLOADER = "rtph264pay name=pay0 pt=96 config-interval=-1 mtu=1200"
_PROBE_TIMEOUT_NANOSECONDS = 3_000_000_000
_KEY_FRAME_SECONDS = 1
_DEFAULT_SIZE = (1280, 720)


class EncoderBackend(NamedTuple):
    name: str
    elements: str  # GStreamer elements from I420 to H.264. If empty, PyAV encodes.

    def describe_pipeline(self, bit_rate: int) -> str:
        return " ! ".join(filter(None, (_SOURCE, self.describe_encoder(bit_rate), _PAYLOADER)))

    def describe_encoder(self, bit_rate: int) -> str:
        return self.elements.format(bits=bit_rate, kilobits=bit_rate // 1000)


# The hardware encoders of a Pi up to the 4, and of most Jetsons.
HARDWARE = (
    EncoderBackend(
        "v4l2h264enc",
        'v4l2h264enc extra-controls="controls,video_bitrate={bits},h264_i_frame_period=30,'
        'repeat_sequence_header=1" ! video/x-h264,level=(string)4',
    ),
    EncoderBackend(
        "nvv4l2h264enc",
        "nvvidconv ! video/x-raw(memory:NVMM),format=NV12 "
        "! nvv4l2h264enc bitrate={bits} idrinterval=30 iframeinterval=30 insert-sps-pps=true",
    ),
)
SOFTWARE = EncoderBackend("libx264", "")
# For PyAV's 32-bit ARM wheels, which have no x264.
SYSTEM_SOFTWARE = EncoderBackend(
    "x264enc",
    "x264enc tune=zerolatency speed-preset=ultrafast threads=1 key-int-max=30 bitrate={kilobits}",
)


def probe_backend(backend: EncoderBackend, size: tuple[int, int]) -> bool:
    """Encode test frames, since an installed element may lack its hardware or reject `size`."""
    if not backend.elements:
        return has_h264()
    gst, _, glib = load_gstreamer()
    if gst.ElementFactory.find(backend.name) is None:
        return False
    test_source = f"videotestsrc num-buffers=3 ! {_format_raw_caps(size, 30)}"
    try:
        pipeline = gst.parse_launch(
            f"{test_source} ! {backend.describe_encoder(1_000_000)} ! fakesink"
        )
    except glib.Error:
        return False
    pipeline.set_state(gst.State.PLAYING)
    message_types = gst.MessageType.EOS | gst.MessageType.ERROR
    message = pipeline.get_bus().timed_pop_filtered(_PROBE_TIMEOUT_NANOSECONDS, message_types)
    pipeline.set_state(gst.State.NULL)
    return message is not None and bool(message.type == gst.MessageType.EOS)


def find_working_backend(size: tuple[int, int] = _DEFAULT_SIZE) -> EncoderBackend | None:
    return next(
        (
            backend
            for backend in (*HARDWARE, SOFTWARE, SYSTEM_SOFTWARE)
            if probe_backend(backend, size)
        ),
        None,
    )


def select_backend(settings: StreamSettings) -> EncoderBackend:
    if load_gstreamer()[0].ElementFactory.find("rtph264pay") is None:
        raise OSError("the stream needs RTP: sudo apt install gstreamer1.0-plugins-good")
    if (backend := find_working_backend(settings.get_output_size(_DEFAULT_SIZE))) is None:
        raise OSError(f"the stream needs an H.264 encoder: {INSTALL_ENCODER}")
    return backend


def _format_raw_caps(size: tuple[int, int], frame_rate: float) -> str:
    return (
        f"video/x-raw,format=I420,width={size[0]},height={size[1]},colorimetry=bt601,"
        f"interlace-mode=progressive,framerate={max(round(frame_rate), 1)}/1"
    )


class AppSrcWriter:
    """Encodes for one pipeline, at the size of its first frame."""

    def __init__(
        self,
        source: Any,
        backend: EncoderBackend,
        size: tuple[int, int],
        frame_rate: float,
        bit_rate: int,
    ) -> None:
        self.source, self.size = source, size
        self._gst, self._gst_video, _ = load_gstreamer()
        self._encoder = None
        caps = _format_raw_caps(size, frame_rate)
        if not backend.elements:
            self._encoder = PacketEncoder(size, frame_rate, bit_rate, _KEY_FRAME_SECONDS)
            caps = "video/x-h264,stream-format=byte-stream,alignment=au"
        source.set_property("caps", self._gst.Caps.from_string(caps))

    @property
    def is_ready(self) -> bool:
        """Frames are dropped before encoding, since a dropped packet corrupts later frames."""
        # A starting pipeline has its clock before its base time. A frame timestamped in between
        # would be delayed by the system's uptime, and block all later ones.
        is_playing = self.source.get_state(0)[1] == self._gst.State.PLAYING
        return is_playing and not self.source.get_property("current-level-bytes")

    def write(self, image: Pixels, seconds: float, *, key_frame: bool) -> None:
        if self._encoder is not None:
            for packet in self._encoder.encode(image, seconds, key_frame=key_frame):
                self.source.emit("push-buffer", self._gst.Buffer.new_wrapped(packet))
            return
        if key_frame:
            no_time = self._gst.CLOCK_TIME_NONE
            event = self._gst_video.video_event_new_downstream_force_key_unit
            self.source.send_event(event(no_time, no_time, no_time, True, 0))
        self.source.emit("push-buffer", self._create_raw_buffer(image))

    def _create_raw_buffer(self, image: Pixels) -> Any:
        """State the strides: by default GStreamer assumes rows padded to four bytes."""
        video, (width, height) = self._gst_video, self.size
        buffer = self._gst.Buffer.new_wrapped(image.tobytes())
        offsets = [0, width * height, width * height * 5 // 4, 0]
        strides = [width, width // 2, width // 2, 0]
        flags, layout = video.VideoFrameFlags.NONE, video.VideoFormat.I420
        video.buffer_add_video_meta_full(buffer, flags, layout, width, height, 3, offsets, strides)
        return buffer
