"""A video file or a directory of images, which can be opened at any time offset."""

import math
from bisect import bisect_right
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from edgetrack.sources.frame import DEFAULT_FRAME_RATE, Reader

if TYPE_CHECKING:
    from edgetrack.sources.keyframe_index import SeekPoint
    from edgetrack.sources.video import VideoReader


class SeekableVideo:
    def __init__(self, path: Path, fps: float | None, name: str | None = None) -> None:
        """`fps` overrides the file's timestamps. `name` replaces `path` in error messages."""
        self._path, self._fps, self._name = path, fps, name
        self._resolved_points: dict[SeekPoint, SeekPoint | None] = {}

    def get_duration(self) -> float:
        """Returns the approximate duration, in seconds."""
        with closing(self._open_reader(None)) as reader:
            return reader.get_duration()

    def get_seek_time(self, seconds: float) -> float:
        """Returns the time of the first frame that `open(seconds)` would read."""
        seek_point = self._find_seek_point(seconds)
        return 0.0 if seek_point is None else self._get_time(seek_point)

    def open(self, seconds: float) -> Reader:
        """Opens at or before `seconds`. Earlier frames count in `skipped_frame_count`."""
        return self._open_reader(self._find_seek_point(seconds))

    @cached_property
    def _seek_points(self) -> "list[SeekPoint]":
        with closing(self._open_reader(None)) as reader:
            return reader.list_seek_points()

    def _find_seek_point(self, seconds: float) -> "SeekPoint | None":
        index = bisect_right(self._seek_points, seconds, key=self._get_time) if seconds > 0 else 0
        for candidate in reversed(self._seek_points[:index] if index else ()):
            seek_point = self._resolve_seek_point(candidate)
            if seek_point is not None and self._get_time(seek_point) <= seconds:
                return seek_point
        return None

    def _resolve_seek_point(self, seek_point: "SeekPoint") -> "SeekPoint | None":
        if seek_point.position is not None and seek_point not in self._resolved_points:
            with closing(self._open_reader(None)) as reader:
                self._resolved_points[seek_point] = reader.resolve_seek_point(seek_point)
        return self._resolved_points.get(seek_point, seek_point)

    def _get_time(self, seek_point: "SeekPoint") -> float:
        return seek_point.frame_index / self._fps if self._fps else seek_point.seconds

    def _open_reader(self, seek_point: "SeekPoint | None") -> "VideoReader":
        from edgetrack.sources.video import VideoReader

        return VideoReader(self._path, self._fps, seek_point=seek_point, name=self._name)


class SeekableImageSequence:
    """Has the methods of `SeekableVideo`. The directory is listed once, not for each seek."""

    def __init__(self, directory: Path, fps: float | None) -> None:
        from edgetrack.sources.image_sequence import list_image_paths

        self._directory, self._frame_rate = directory, fps or DEFAULT_FRAME_RATE
        self._paths = list_image_paths(directory)

    def get_duration(self) -> float:
        return len(self._paths) / self._frame_rate

    def get_seek_time(self, seconds: float) -> float:
        return self._get_index(seconds) / self._frame_rate

    def open(self, seconds: float) -> Reader:
        from edgetrack.sources.image_sequence import ImageSequenceReader

        first_index = self._get_index(seconds)
        return ImageSequenceReader(self._directory, self._paths, self._frame_rate, first_index)

    def _get_index(self, seconds: float) -> int:
        return max(0, math.floor(min(seconds * self._frame_rate, len(self._paths) - 1)))


SeekableSource = SeekableVideo | SeekableImageSequence


def create_seekable_source(path: Path, fps: float | None) -> SeekableSource | None:
    """Returns None if `path` can be read only once, as a pipe can."""
    if path.is_dir():
        return SeekableImageSequence(path, fps)
    return SeekableVideo(path, fps) if path.is_file() else None
