"""Selects the reader for a source."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TYPE_CHECKING

from edgetrack.sources.frame import Frame, Reader
from edgetrack.sources.seekable_source import SeekableSource, SeekableVideo, create_seekable_source
from edgetrack.sources.source_type import (
    GSTREAMER_TYPES,
    SourceType,
    build_pipeline,
    get_device_path,
    get_source_type,
    is_http_url,
    parse_ros_topic,
)
from edgetrack.sources.trim_rotate import SourceTransform, TransformedReader

if TYPE_CHECKING:
    from edgetrack.sources.network import CameraLocation


@dataclass(frozen=True)
class Source:
    """A SOURCE argument, with the options that affect how it is read."""

    name: str
    size: tuple[int, int] | None = None
    fps: float | None = None
    password_file: str | None = None
    transform: SourceTransform = field(default_factory=SourceTransform)
    ca_file: str | None = None
    is_cancelled: Callable[[], bool] = field(default=lambda: False)  # Polled during long waits.

    @cached_property
    def clip(self) -> SeekableSource | None:
        """None unless it is a file or a directory. A file at an HTTP URL is downloaded here."""
        if get_source_type(self.name) is SourceType.PATH:
            return create_seekable_source(Path(self.name), self.fps)
        if self._downloaded_file is None:
            return None
        return SeekableVideo(Path(f"/dev/fd/{self._downloaded_file.fileno()}"), self.fps, self.name)

    def create_opener(self) -> Callable[[], Reader]:
        """Returns the function that opens the source, and reopens it after a failure."""
        open_untransformed = self._create_untransformed_opener()
        return lambda: TransformedReader(open_untransformed(), self.transform)

    def check(self) -> tuple[Frame | None, bool]:
        """Raises what opening the source would, but starts no camera and connects to nothing.

        Returns a file's or directory's first frame, and whether the source is live.
        """
        source_type = get_source_type(self.name)
        if source_type is SourceType.NETWORK:
            self._create_location()
            return None, True
        open_reader, live = self.create_opener(), source_type is not SourceType.PATH
        if source_type in GSTREAMER_TYPES:
            from edgetrack.sources.gstreamer import check_pipeline

            live = check_pipeline(build_pipeline(self.name, self.size, self.fps))
        elif source_type is SourceType.V4L2:
            from edgetrack.sources.v4l2 import check_device

            check_device(get_device_path(self.name))
        elif source_type is SourceType.PATH and not Path(self.name).is_fifo():
            with closing(open_reader()) as reader:
                while (first_frame := reader.read()) is None:
                    pass
                return first_frame, False
        self.transform.check(live=live)
        return None, live

    @cached_property
    def _downloaded_file(self) -> IO[bytes] | None:
        if not is_http_url(self.name):
            return None
        from edgetrack.sources.http_file import download_if_file

        return download_if_file(self._create_location(), self.is_cancelled)

    def _create_location(self) -> "CameraLocation":
        from edgetrack.sources.network import CameraLocation, add_password

        location = CameraLocation(add_password(self.name, self.password_file), self.ca_file)
        location.check_tls_support()
        return location

    def _create_untransformed_opener(self) -> Callable[[], Reader]:
        source_type = get_source_type(self.name)
        if source_type in GSTREAMER_TYPES:
            from edgetrack.sources.gstreamer import PipelineReader, import_bindings

            import_bindings()  # On this thread, so that the rest of the opening runs concurrently.
            return partial(PipelineReader, build_pipeline(self.name, self.size, self.fps))
        if source_type is SourceType.V4L2:
            from edgetrack.sources.v4l2 import V4l2Reader

            return partial(V4l2Reader, get_device_path(self.name), self.size, self.fps)
        if source_type is SourceType.ROS2:
            from edgetrack.sources.ros2.node import check_ros_packages

            check_ros_packages()
            from edgetrack.sources.ros2.reader import Ros2Reader

            return partial(Ros2Reader, parse_ros_topic(self.name), self.is_cancelled)
        if self.clip is not None:
            return partial(self.clip.open, self.transform.start)
        if source_type is SourceType.NETWORK:
            from edgetrack.sources.capture import AdaptiveTimeout
            from edgetrack.sources.network import NetworkReader

            return partial(NetworkReader, self._create_location(), AdaptiveTimeout())
        from edgetrack.sources.video import VideoReader

        return partial(VideoReader, Path(self.name), self.fps)
