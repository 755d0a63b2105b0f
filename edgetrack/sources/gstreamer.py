"""Reads a GStreamer pipeline through an appsink, in the pipeline's own pixel format."""

import ctypes
import functools
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from edgetrack.sources.colour_space import ColourSpace
from edgetrack.sources.frame import MAX_AGE_SECONDS, STALE_SECONDS, Frame, sanitise_frame_rate
from edgetrack.sources.gst_appsink import AppSink, Sample

INSTALL_BINDINGS = (
    "sudo apt install python3-gi gir1.2-gst-plugins-base-1.0 gstreamer1.0-plugins-base "
    "(a venv then needs --system-site-packages, or `pip install '.[gstreamer]'` in the clone)"
)

# By GStreamer's name: the pixel format, and each plane's subsampling and bytes per sample.
_FORMATS = {
    "NV12": ("nv12", ((1, 1), (2, 2))),
    "I420": ("i420", ((1, 1), (2, 1), (2, 1))),
    "YUY2": ("yuy2", ((1, 2),)),
    "BGRx": ("bgrx", ((1, 4),)),
    "BGRA": ("bgrx", ((1, 4),)),
    "BGR": ("bgr", ((1, 3),)),
    "RGB": ("rgb", ((1, 3),)),
    "GRAY8": ("grey", ((1, 1),)),
    "GRAY16_LE": ("grey", ((1, 2),)),
}
# videoconvert passes these formats through untouched, and converts any other. The sink drops
# nothing: the capture thread pulls all the time, keeps the newest frame, and counts the rest.
_PIPELINE_SUFFIX = (
    f" ! videoconvert ! video/x-raw,format={{{','.join(_FORMATS)}}}"
    " ! appsink name=edgetrack sync=false max-buffers=1 enable-last-sample=false"
)
# The property in which each of these sources names what it opens.
_PATH_PROPERTIES = {"filesrc": "location", "v4l2src": "device"}
_PULL_TIMEOUT_NANOSECONDS = 100_000_000
_CHECK_INTERVAL_FRAMES = 16
_FULL_RANGE = 1  # GST_VIDEO_COLOR_RANGE_0_255, whose Python name varies with the bindings.


@contextmanager
def _block_imports(*modules: str) -> Iterator[None]:
    """Makes imports of `modules` fail within the block, unless they are already loaded."""
    blocked: dict[str, Any] = {name: None for name in modules if name not in sys.modules}
    sys.modules.update(blocked)
    try:
        yield
    finally:
        for name in blocked:
            del sys.modules[name]


@functools.cache
def import_bindings() -> tuple[Any, Any, Any]:
    """Imports Gst, GstVideo and GLib: the part of `load_gstreamer` that holds the GIL."""
    # NumPy has bound C++ to libgcc's unwinder, and GStreamer brings libunwind's. A plugin that
    # mixes the two crashes on its first exception, as SRT's does when its peer goes away.
    ctypes.CDLL("libgcc_s.so.1", ctypes.RTLD_GLOBAL)
    try:
        # PyGObject would import Cairo, and OpenSSL for asyncio: 7 MB that video does not need.
        with _block_imports("gi._gi_cairo", "ssl"):
            import gi

        gi.require_version("Gst", "1.0")
        gi.require_version("GstVideo", "1.0")
        from gi.repository import GLib, Gst, GstVideo
    except (ImportError, ValueError):
        raise OSError(f"GStreamer needs PyGObject: {INSTALL_BINDINGS}") from None
    return Gst, GstVideo, GLib


@functools.cache
def load_gstreamer() -> tuple[Any, Any, Any]:
    """Initialises GStreamer, and returns the modules Gst, GstVideo and GLib."""
    gst, video, glib = import_bindings()
    gst.init([])
    return gst, video, glib


def _create_pipeline(description: str) -> Any:
    gst, _, glib = load_gstreamer()
    try:
        return gst.parse_launch_full(
            description + _PIPELINE_SUFFIX, None, gst.ParseFlags.FATAL_ERRORS
        )
    except glib.Error as error:
        missing = error.code == gst.ParseError.NO_SUCH_ELEMENT
        hint = "`edgetrack doctor` names the packages" if missing else "write it with no sink"
        raise ValueError(f"GStreamer: {error.message} ({hint})") from None


def _list_elements(bin_: Any) -> list[Any]:
    """Returns the elements that plugins provide, at any depth."""
    elements: list[Any] = []
    bin_.iterate_recurse().foreach(elements.append)
    return [element for element in elements if element.get_factory() is not None]


def _has_network_source(pipeline: Any) -> bool:
    classes = (element.get_factory().get_metadata("klass") for element in _list_elements(pipeline))
    return any({"Source", "Network"} <= set(element_class.split("/")) for element_class in classes)


def check_pipeline(description: str) -> bool:
    """Builds the pipeline and checks that its files exist. Returns False if it plays a file.

    It is not started, since that could claim a camera or truncate a file.
    """
    pipeline = _create_pipeline(description)
    elements = {element.get_factory().get_name(): element for element in _list_elements(pipeline)}
    for name, key in _PATH_PROPERTIES.items():
        if name in elements:
            Path(elements[name].get_property(key) or "").stat()
    return "filesrc" not in elements


class _Layout(NamedTuple):
    pixel_format: str
    size: tuple[int, int]
    frame_rate: float
    shapes: list[tuple[int, int, int]]
    offsets: list[int]
    strides: list[int]
    in_device_memory: bool
    colour_space: ColourSpace


class PipelineReader:
    def __init__(self, description: str) -> None:
        self._gst, self._gst_video, _ = load_gstreamer()
        gst = self._gst
        self._pipeline = _create_pipeline(description)
        self._sink = AppSink(self._pipeline.get_by_name("edgetrack"))
        self._bus = self._pipeline.get_bus()
        self._caps_text = ""
        self._layout: _Layout
        self._frame_count = 0
        self._is_playing = False
        self._pts_origin = 0.0
        self._start_error: str | None = None
        state_change = self._pipeline.set_state(gst.State.PAUSED)
        # Only a live pipeline's timestamps are on the pipeline's clock.
        self._is_clocked: bool = state_change == gst.StateChangeReturn.NO_PREROLL
        is_network = _has_network_source(self._pipeline)
        self.live = self._is_clocked or is_network
        if state_change == gst.StateChangeReturn.FAILURE:
            self._start_error = self._pop_error() or "GStreamer: the pipeline does not start"
            if not is_network:  # A network peer that is not up yet is retried.
                self.close()
                raise OSError(self._start_error)
        if not self.live:
            self._sink.element.set_property("max-buffers", 4)

    def read(self) -> Frame | None:
        if self._start_error is not None:
            raise OSError(self._start_error)
        if not self._is_playing:
            self._is_playing = True
            self._pipeline.set_state(self._gst.State.PLAYING)
        sample = self._sink.pull_sample(_PULL_TIMEOUT_NANOSECONDS)
        arrival_time = time.monotonic()
        # An unread bus grows. A file's error is raised after the frames that precede it.
        if sample is None or (self.live and self._frame_count % _CHECK_INTERVAL_FRAMES == 1):
            is_at_end = sample is None and self._sink.element.get_property("eos")
            if error_text := self._pop_error():
                raise self._create_error(error_text)
            if is_at_end:
                raise EOFError
        if sample is None:
            return None
        self._frame_count += 1
        return self._create_frame(sample, arrival_time)

    def close(self) -> None:
        self._pipeline.set_state(self._gst.State.NULL)
        self._sink.release_caps()

    def _create_error(self, text: str) -> Exception:
        # A caps negotiation failure is a configuration error, which no retry fixes.
        return (
            ValueError(text)
            if "not-negotiated" in text and not self._frame_count
            else OSError(text)
        )

    def _pop_error(self) -> str | None:
        message = self._bus.pop_filtered(self._gst.MessageType.ERROR)
        if message is None:
            return None
        error, debug = message.parse_error()
        # The first line of the debug text is a location in GStreamer's source code.
        details = " ".join((debug or "").splitlines()[1:])
        return f"GStreamer: {error.message} {details}".rstrip(" .")

    def _create_frame(self, sample: Sample, arrival_time: float) -> Frame:
        if self._sink.caps_text != self._caps_text:
            self._caps_text = self._sink.caps_text
            self._layout = self._read_layout(sample)
        layout = self._layout
        offsets, strides = sample.get_plane_layout() or (layout.offsets, layout.strides)
        capture_time = (
            self._get_capture_time(sample, arrival_time) if self._is_clocked else arrival_time
        )
        content = sample.get_bytes()
        if layout.in_device_memory:
            # A driver's buffer pool is small, and may be uncached and so slow to sample.
            content = content.copy()
        planes = []
        for shape, offset, stride in zip(layout.shapes, offsets, strides, strict=False):
            plane = np.ndarray(shape, np.uint8, content, offset, (stride, shape[2], 1))
            if layout.pixel_format == "grey":
                plane = plane.view(f"<u{shape[2]}")
            planes.append(plane[..., 0] if plane.shape[2] == 1 else plane)
        timestamp_seconds = capture_time if self.live else self._get_file_time(sample.pts)
        return Frame(
            tuple(planes),
            layout.pixel_format,
            layout.size,
            layout.frame_rate,
            arrival_time,
            capture_time,
            timestamp_seconds,
            colour_space=layout.colour_space,
        )

    def _get_file_time(self, pts: int) -> float:
        if pts == self._gst.CLOCK_TIME_NONE:
            return (self._frame_count - 1) / self._layout.frame_rate
        if self._frame_count == 1:
            self._pts_origin = pts / 1e9
        return pts / 1e9 - self._pts_origin

    def _get_capture_time(self, sample: Sample, arrival_time: float) -> float:
        capture_time = sample.pts / 1e9 + self._pts_origin
        # Querying the running time is slow, and the offset rarely changes.
        if (
            self._frame_count % _CHECK_INTERVAL_FRAMES == 1
            or not 0 <= arrival_time - capture_time < STALE_SECONDS
        ):
            age = (self._pipeline.get_current_running_time() - sample.get_running_time()) / 1e9
            capture_time = time.monotonic() - age
            self._pts_origin = capture_time - sample.pts / 1e9
        return capture_time if 0 <= arrival_time - capture_time < MAX_AGE_SECONDS else arrival_time

    def _read_layout(self, sample: Sample) -> _Layout:
        video = self._gst_video
        info = video.VideoInfo.new_from_caps(self._gst.Caps.from_string(self._caps_text))
        pixel_format, planes = _FORMATS[info.finfo.name]
        width, height = info.width, info.height
        if pixel_format == "yuy2":
            width -= width % 2  # An odd last column has half a chroma pair.
        return _Layout(
            pixel_format,
            (width, height),
            sanitise_frame_rate(info.fps_n / (info.fps_d or 1)),
            [
                (-(-height // subsampling), -(-width // subsampling), sample_bytes)
                for subsampling, sample_bytes in planes
            ],
            info.offset,
            info.stride,
            not sample.is_in_system_memory(),
            ColourSpace.from_tags(
                video.video_color_matrix_to_iso(info.colorimetry.matrix),
                info.colorimetry.range == _FULL_RANGE,
            ),
        )
